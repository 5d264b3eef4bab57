"""A request takes a spare connection, since a new one would first parse the whole schema."""

from collections import defaultdict
from contextlib import suppress
from queue import Empty, Full, LifoQueue
from sqlite3 import Connection
from typing import Any

from django.db.backends.sqlite3 import base

MOST_SPARE = 4

_spare = defaultdict[str, LifoQueue[Connection]](lambda: LifoQueue(MOST_SPARE))  # by file


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        try:
            return _spare[str(self.settings_dict["NAME"])].get_nowait()
        except Empty:
            return super().get_new_connection(conn_params)

    def close_if_unusable_or_obsolete(self) -> None:
        """Django calls it around each request. One too many is closed, or it would keep its files until a full GC."""
        if self.connection and not (self.in_atomic_block or self.connection.in_transaction or self.errors_occurred):
            with suppress(Full):
                _spare[str(self.settings_dict["NAME"])].put_nowait(self.connection)
                self.connection = None
        super().close_if_unusable_or_obsolete()
