import sqlite3
import threading

import pytest
from django.db import close_old_connections, connection

from dashboard.base.sqlite.base import MOST_SPARE
from tests.connections import in_threads

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL has a pool")


def is_open(raw):
    try:
        return bool(raw.execute("SELECT 1").fetchall())
    except sqlite3.ProgrammingError:
        return False


def test_a_burst_of_requests_leaves_a_few_connections_open_for_the_next(transactional_db):
    together = threading.Barrier(3 * MOST_SPARE, timeout=60)

    def request(meanwhile=together.wait):
        connection.ensure_connection()
        raw = connection.connection
        meanwhile()
        close_old_connections()
        return raw

    kept = list(filter(is_open, in_threads(*[request] * together.parties)))
    assert len(kept) == MOST_SPARE
    assert in_threads(lambda: request(meanwhile=list))[0] in kept
