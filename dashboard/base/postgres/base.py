"""The fleet's lock, text of any length, and connections that are only borrowed.

Every transaction but a `recording`, and every write outside one, first takes one advisory lock. So code that asks for
nothing else, such as Django's admin, is as safe here as on SQLite. Readers never wait.

A thread has a connection only during a statement or a transaction. Threads that wait on a slow provider therefore
hold none, and cannot empty the pool.
"""

import json
import re
import select
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from django.conf import settings
from django.db import transaction
from django.db.backends import utils
from django.db.backends.postgresql import base, operations
from psycopg.types.json import Jsonb

from dashboard.base.transactions import allowed_ms, open_kind

FLEET_LOCK = int.from_bytes(b"nodeyard")
LOCK_WAIT_SECONDS = 60
_WRITES = ("INSERT", "UPDATE", "DELETE")
# PostgreSQL can neither store nor look up a NUL. In JSON it is \u0000 after an even number of backslashes.
_FOR_NUL = "\N{REPLACEMENT CHARACTER}"
_NUL_IN_JSON = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


class Operations(operations.DatabaseOperations):
    def adapt_json_value(self, value: Any, encoder: Any) -> Any:
        def dumps(value: Any) -> str:
            text = json.dumps(value, cls=encoder)
            return _NUL_IN_JSON.sub(rf"\1{_FOR_NUL}", text) if r"\u0000" in text else text

        return Jsonb(value, dumps)


class Cursor(utils.CursorWrapper):
    def close(self) -> None:
        self.cursor.close()
        self.db.open_cursors.discard(self)
        self.db.give_back()


class DebugCursor(Cursor, utils.CursorDebugWrapper):
    pass


def _run_statement(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    database = context["connection"]
    if isinstance(params, list | tuple) and not many:
        params = [value.replace("\0", _FOR_NUL) if isinstance(value, str) else value for value in params]
    if database.in_atomic_block or not sql.startswith(_WRITES):
        return execute(sql, params, many, context)
    with transaction.atomic(database.alias):
        return execute(sql, params, many, context)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = Operations
    # SQLite enforces neither lengths nor 32 bits, so whatever it holds or accepts must fit here too.
    data_types = base.DatabaseWrapper.data_types | {
        "CharField": "varchar",
        "SlugField": "varchar",
        "IntegerField": "bigint",
        "PositiveIntegerField": "bigint",
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.open_cursors: WeakSet[Cursor] = WeakSet()
        self._connecting = False
        self.execute_wrappers.append(_run_statement)

    def make_cursor(self, cursor: Any) -> Cursor:
        self.open_cursors.add(made := Cursor(cursor, self))
        return made

    def make_debug_cursor(self, cursor: Any) -> DebugCursor:
        self.open_cursors.add(made := DebugCursor(cursor, self))
        return made

    def connect(self) -> None:
        self._connecting = True
        self.open_cursors.clear()
        try:
            super().connect()
        finally:
            self._connecting = False

    def get_new_connection(self, conn_params: Any) -> Any:
        """A server that has ended a connection has left word of that, so no question to it is needed to find out."""
        while True:
            found, news = super().get_new_connection(conn_params), select.poll()
            news.register(found.fileno(), select.POLLIN)
            if not (self.pool and news.poll(0)):  # type: ignore[attr-defined]
                return found
            found.close()
            self.pool.putconn(found)  # type: ignore[attr-defined]

    def get_autocommit(self) -> bool:
        return (self.connection is None and not self.in_atomic_block) or super().get_autocommit()

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        """The outermost `atomic` turns it off at its start, and on again at its end."""
        if autocommit and self.connection is None:
            return  # it broke during the transaction, and the next statement borrows another
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if autocommit:
            self.give_back()
        else:
            self._begin()

    def _set_autocommit(self, autocommit: bool) -> None:
        """The driver's stays on, or its BEGIN would take a round trip of its own."""
        with self.wrap_database_errors:
            if not self.connection.autocommit:
                self.connection.autocommit = True

    def _begin(self) -> None:
        """The server ends the session of a writer that freezes or is cut off."""
        silence_ms = allowed_ms(settings.WRITER_SILENCE_SECONDS)
        lock = "" if open_kind() == "recording" else f"SELECT pg_advisory_xact_lock({FLEET_LOCK})"
        try:
            with self.wrap_database_errors:
                self.connection.execute(
                    # At a stricter level, the snapshot would date from before the wait for the lock.
                    "BEGIN ISOLATION LEVEL READ COMMITTED;"
                    f"SET LOCAL idle_in_transaction_session_timeout = {silence_ms};"
                    f"SET LOCAL tcp_user_timeout = {silence_ms};"
                    f"SET LOCAL lock_timeout = {allowed_ms(LOCK_WAIT_SECONDS)};{lock}"
                )
        except BaseException:
            self.close()
            raise

    def give_back(self) -> None:
        is_idle = self.connection and self.autocommit and not (self.open_cursors or self._connecting)
        if is_idle and self.pool:  # type: ignore[attr-defined]
            self.close()  # which returns it to the pool
