import sys
from pathlib import Path

import pytest

from dashboard import servers


def test_without_an_address_the_database_is_a_file_in_the_data_folder():
    assert servers.database("  ", Path("/data"))["NAME"] == Path("/data/nodeyard.sqlite3")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", " Postgres"])
def test_a_postgres_address_keeps_its_password_and_options(scheme):
    found = servers.database(f"{scheme}://yard:p%40ss@db.example.org:6432/nodes?sslmode=require\n", Path())
    assert [found[name] for name in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == [
        *("yard", "p@ss", "db.example.org", "6432", "nodes")
    ]
    assert found["OPTIONS"]["sslmode"] == "require"


@pytest.mark.parametrize(
    "url",
    [
        "mysql://u:hidden@db/x",
        "postgres://u:hidden@db",
        "postgres://u:hidden@db/x?what=1",
        "postgres://u:a@hidden@db/x",
    ],
)
def test_a_bad_database_address_is_refused_without_repeating_it(url):
    with pytest.raises(SystemExit, match="Write it as postgres://") as refusal:
        servers.database(url, Path())
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", ""),
        (" redis://cache ", "redis://cache/0"),
        ("REDIS://:pw@cache:6380/2/", "redis://:pw@cache:6380/2"),
        ("rediss://cache/1", "rediss://cache/1?ssl_cert_reqs=required"),
    ],
)
def test_a_redis_address_is_read_as_it_is_typed(typed, meant):
    assert servers.redis_url(typed) == meant


@pytest.mark.parametrize("url", ["cache:6379", "http://cache", "redis://cache:port", "redis://cache/name"])
def test_a_bad_redis_address_is_refused(url):
    with pytest.raises(SystemExit, match="Write it as redis://"):
        servers.redis_url(url)


@pytest.mark.parametrize("read", [servers.redis_url, lambda url: servers.database(url, Path())])
def test_a_missing_extra_names_the_install_command(monkeypatch, read):
    for module in ("celery", "psycopg"):
        monkeypatch.setitem(sys.modules, module, None)  # which Python takes for not installed
    with pytest.raises(SystemExit, match=r'pip install "\.\[scale\]"'):
        read("anything")
