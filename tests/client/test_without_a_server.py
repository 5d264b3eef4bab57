import re
import stat
from datetime import datetime

import pytest

from nyard.commands.listings import _limit, _price
from nyard.failures import Failure
from nyard.log_stream import Printer
from nyard.manifest import read_manifest
from nyard.ssh import config, options
from nyard.terminal import harmless
from tests.programs import need
from tests.rigs.ports import free_port

MACHINE_ID = "00000000-0000-0000-0000-000000000001"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"rich", "yaml", "websockets"}), (["tunnel", "box"], {"rich", "yaml", "typer"})],
)
def test_it_loads_only_what_the_command_needs(new_laptop, arguments, unwanted):
    loaded = set(re.findall(r"\| +(\w+)", new_laptop.nyard(*arguments, PYTHONPROFILEIMPORTTIME="1").stderr))
    assert "nyard" in loaded
    assert loaded & {"django", "dashboard", "scheduler_core", *unwanted} == set()


def test_a_missing_token_or_server_is_one_sentence(new_laptop):
    assert new_laptop.nyard("list").stderr.startswith("nyard: You are not signed in.")
    done = new_laptop.nyard("list", NODEYARD_URL=f"http://127.0.0.1:{free_port()}", NODEYARD_TOKEN="dummy")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("nyard: Cannot reach")


def test_ssh_config_can_leave_the_users_files_alone(new_laptop):
    assert new_laptop.output_of("ssh-config", "--print").startswith("Include ")
    assert not (new_laptop.home / ".ssh").exists()


def test_a_linked_ssh_configuration_keeps_its_link_mode_and_bytes(tmp_path):
    (real := tmp_path / "dotfile").write_bytes(b"# caf\xe9\r\n")
    real.chmod(0o644)
    (link := tmp_path / "config").symlink_to(real)
    assert config.add_first_line(link, "Include x")
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o644)
    assert real.read_bytes() == b"Include x\n# caf\xe9\r\n"


@pytest.mark.parametrize("told", [{"login": "a\n  LocalCommand x"}, {"host_key": "ssh-ed25519 A*"}])
def test_a_servers_odd_words_never_become_ssh_options(told, tmp_path, monkeypatch):
    need("ssh-keygen")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    usual = {"id": MACHINE_ID, "state": "running", "login": "a", "host_key": None}

    class Server:
        def call(self, method, path):
            return usual | {"fingerprints": [options.own_key().fingerprint]} | told

    with pytest.raises(Failure, match="not safe"):
        options.ssh_options(Server(), MACHINE_ID)


def test_text_cannot_steer_the_terminal():
    assert harmless("\x1b[31mé\x1b[0m\t1\r2\r\n\x1b]52;x\x07\x9b\u202e") == "é\t1\n2\n\ufffd]52;x\ufffd\ufffd\ufffd"


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("is_terminal", "shown"),
    [
        (True, "\x1b[31mé\x1b[0m\n 1%\r\x1b[K██ 100%\r\n\ufffd]0;x\ufffdend\x1b[0m"),
        (False, "é\n██ 100%\n\ufffd]0;x\ufffdend"),
    ],
)
def test_a_log_is_drawn_the_same_wherever_it_is_cut(monkeypatch, capsys, size, is_terminal, shown):
    log = "\x1b[31mé\x1b[0m\n 1%\r\x1b[K██ 100%\r\n\x1b[2J\x1b]0;x\x07end".encode()
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    printer = Printer()
    for start in range(0, len(log), size):
        printer.write(log[start : start + size])
    printer.write(b"", is_last=True)
    assert capsys.readouterr().out == shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_means_what_it_shows(encoding):
    text = (
        "templates:\r\n  2030: &a {a: NO, b: 1:30, c: 010, d: 2030-01-01, e: 1e3, f: true, g: é}\r\n  b: {<<: *a, a: }"
    )
    fields = {"a": "NO", "b": "1:30", "c": "010", "d": "2030-01-01", "e": 1000, "f": True, "g": "é"}
    assert read_manifest(text.encode(encoding)) == [
        ("templates", "2030", fields),
        ("templates", "b", fields | {"a": None}),
    ]


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "one or more of these sections"),
        (b"template: {}", "“template” is not a section"),
        (b"templates: [a]", "names as its keys"),
        (b"templates:\n  a: {}\n  a: {}", "Line 3: a is given twice"),
        (b"templates: {a: {}, A: {}}", "the same name"),
        (b"templates: {a/export: {}}", "is not a name"),
        (b"templates:\n  a:\n  request: {}", "indented below it"),
        (b"templates:\n\ta: {}", "Line 2 has a tab"),
        (b"templates:\n  a:\xc2\xa0b\n  c: {}", "Line 2 has a tab or a no-break space"),
        (b"templates: {}\n---\nprojects: {}", "Line 2: expected a single document"),
        (b"templates: {a: {description: caf\xe9}}", "not UTF-8"),
        (b"templates: &a {a: *a}", "JSON cannot"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(content, fault):
    with pytest.raises(Failure, match=fault):
        read_manifest(content)


def test_a_nodes_row_says_how_many_gpus_are_free_only_for_a_time():
    def card(share=1, until=None, for_s=None):
        return {"free_share": share, "free_until": until, "free_for_s": for_s}

    soon = "2031-03-04T09:00:00Z"
    here = f"{datetime.fromisoformat(soon).astimezone():%a %b %d %H:%M}"
    cards = [card(), card(until="2031-03-05T09:00:00Z"), card(0.5, soon)]
    assert [_limit(some) for some in (cards[:1], cards, [card(for_s=86400)])] == [
        "",
        f" (1.5 until {here})",
        " (1 for up to a day)",
    ]


def test_a_small_price_keeps_three_figures():
    prices = (None, 0, 0.000042, 0.008333, 0.53, 0.9999, 12.5)
    assert list(map(_price, prices)) == ["-", "0", "0.000042", "0.00833", "0.53", "1", "12.5"]
