"""Turns NODEYARD_DATABASE_URL and NODEYARD_REDIS_URL into Django's settings.

A bad value ends the program with one sentence, since this runs before any command can catch an error. The sentence
never repeats the value, which may hold a password.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

POOL_CONNECTIONS = 8
REDIS_TIMEOUTS = {"socket_connect_timeout": 3, "socket_timeout": 5}
_ENCODE = "Percent-encode any of / ? # @ in the password."


def database(url: str, data_dir: Path) -> dict[str, Any]:
    return _postgres(url.strip()) if url.strip() else _sqlite(data_dir)


def _sqlite(data_dir: Path) -> dict[str, Any]:
    return {
        "ENGINE": "dashboard.base.sqlite",
        "NAME": data_dir / "nodeyard.sqlite3",
        "OPTIONS": {
            # A deferred transaction that reads and then writes fails at once under contention instead of waiting.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            # With less than FULL, a power cut can lose the row of a machine that exists.
            "init_command": "PRAGMA journal_mode=WAL;PRAGMA synchronous=FULL",
        },
    }


def _postgres(url: str) -> dict[str, Any]:
    _require_extra("DATABASE_URL", "psycopg", "psycopg_pool")
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    scheme, _, rest = url.partition("://")
    try:
        given = conninfo_to_dict(f"postgresql://{rest}") if scheme.lower() in ("postgres", "postgresql") else {}
    except ProgrammingError:
        given = {}
    if not given.get("dbname") or "@" in f"{given['dbname']}{given.get('host')}":
        raise SystemExit(
            "NODEYARD_DATABASE_URL is not a PostgreSQL database's address. Write it as "
            f"postgres://USER:PASSWORD@HOST:PORT/DATABASE, or unset it to use SQLite in the data folder. {_ENCODE}"
        )
    named = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {setting: given.pop(name, "") for setting, name in named.items()} | {
        "ENGINE": "dashboard.base.postgres",
        "DISABLE_SERVER_SIDE_CURSORS": True,
        "OPTIONS": {
            "application_name": "nodeyard",
            "connect_timeout": 10,
            # So that a server that has vanished from the network is missed in seconds and not in hours.
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 30_000,
            **given,
            # Giving up soon keeps the pauses between attempts short; the next statement starts new ones.
            "pool": {"min_size": 1, "max_size": POOL_CONNECTIONS, "timeout": 10, "reconnect_timeout": 1},
        },
    }


def redis_url(url: str) -> str:
    """Checked, or empty when there is no Redis."""
    if not (url := url.strip()):
        return ""
    _require_extra("REDIS_URL", "celery", "channels_redis")
    try:
        parts = urlsplit(url)
        number = unquote(parts.path).strip("/") or "0"
        if parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0 and number.isdecimal():
            # Celery would otherwise accept any certificate.
            unstated = parts.scheme == "rediss" and "ssl_cert_reqs" not in dict(parse_qsl(parts.query))
            query = "&".join(filter(None, [parts.query, "ssl_cert_reqs=required" if unstated else ""]))
            return parts._replace(path=f"/{int(number)}", query=query).geturl()
    except ValueError:
        pass
    raise SystemExit(
        "NODEYARD_REDIS_URL is not a Redis server's address. Write it as redis://:PASSWORD@HOST:PORT/NUMBER, "
        f"or with rediss:// for TLS. {_ENCODE}"
    )


def channel_layers(url: str) -> dict[str, Any]:
    if not url:
        return {}
    host = {"address": url, "health_check_interval": 10} | REDIS_TIMEOUTS
    # Redis has one set of channels for all its numbered databases.
    config = {"hosts": [host], "prefix": f"nodeyard{urlsplit(url).path}"}
    return {"default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": config}}


def _require_extra(variable: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SystemExit(
            f'NODEYARD_{variable} needs the extra scale. In Nodeyard\'s folder, run pip install ".[scale]".'
        )
