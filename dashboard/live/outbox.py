"""Messages for other processes. They are only hints, so whoever sends one never waits for Redis."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

RETRY_SECONDS = 2
EXIT_WAIT_SECONDS = 2

Item = TypeVar("Item", bound=Hashable)

logger = logging.getLogger(__name__)


class Outbox(Generic[Item]):
    """Sends batches from a thread of its own. A batch that fails is dropped, and `after_loss` is sent in its place."""

    def __init__(self, send: Callable[[list[Item]], None], pause_seconds: float, after_loss: Iterable[Item] = ()):
        self._send, self._pause_seconds, self._after_loss = send, pause_seconds, tuple(after_loss)
        self._items: dict[Item, None] = {}
        self._sending = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="outbox", daemon=True)

    def add(self, items: Iterable[Item]) -> None:
        with self._changed:
            self._items.update(dict.fromkeys(items))
            self._changed.notify_all()
            if self._thread.ident is None:
                self._thread.start()
                _started.append(self)

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._items or self._sending), EXIT_WAIT_SECONDS)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._items)
                batch, self._items, self._sending = list(self._items), {}, True
            try:
                self._send(batch)
                time.sleep(self._pause_seconds)
            except Exception:
                logger.warning("A message to other processes was lost", exc_info=True)
                time.sleep(RETRY_SECONDS)
                self.add(self._after_loss)


_started: list[Outbox[Any]] = []


def flush_all() -> None:
    """So that a command's last changes are announced. At exit it would be too late: connecting needs a new thread."""
    for outbox in _started:
        outbox.flush()
