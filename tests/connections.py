"""Other connections to the test's database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection

from tests.rigs.waiting import until

only_on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs TEST_DATABASE=postgres")


def _run(work):
    try:
        return work()
    finally:
        connection.close()


def in_threads(*works):
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(_run, works))


@contextmanager
def meanwhile(work):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(_run, work)
        yield future
        future.result()


@contextmanager
def held_open(transaction, first=lambda: None, last=lambda found: None):
    """Another connection stays in this transaction, between `first` and `last`, which gets what `first` returned."""
    is_open, may_end = threading.Event(), threading.Event()

    def hold():
        with transaction:
            found = first()
            is_open.set()
            may_end.wait(60)
            last(found)

    with meanwhile(hold):
        assert is_open.wait(60)
        try:
            yield
        finally:
            may_end.set()


def until_one_waits():
    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()

    until(is_waiting, "a connection waits for a lock")


@contextmanager
def before_the_next_transaction(action):
    """As if another process did this between what is read first and what is then written. For a test in `db`."""
    pending = [action]

    def run(execute, sql, *rest):
        if pending and sql.startswith("SAVEPOINT"):
            pending.pop()()
        return execute(sql, *rest)

    with connection.execute_wrapper(run):
        yield
    assert not pending
