import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

_turn = threading.RLock()


@contextmanager
def writing() -> Iterator[None]:
    """A transaction for which this process's threads queue.

    SQLite has one writer and makes the others sleep and retry, so a launch could lose to background work for seconds.
    """
    with _turn, transaction.atomic():
        yield
