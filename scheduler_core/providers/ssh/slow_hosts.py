"""A look at a host that outlasts its call goes on by itself, and its answer is given to the calls that follow."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

STANDS_SECONDS = 180  # from its end

T = TypeVar("T")


@dataclass(eq=False)
class _Look(Generic[T]):
    earlier: "_Look[T] | None"
    future: Future[T] = field(default_factory=Future)
    ended_at: float = float("inf")
    is_told: bool = False

    @property
    def is_outdated(self) -> bool:
        return time.monotonic() - self.ended_at > STANDS_SECONDS


class Answer(NamedTuple, Generic[T]):
    value: T
    is_news: bool  # no call has been given it before


_looks: dict[Hashable, _Look[Any]] = {}
_looks_lock = threading.Lock()


def latest(key: Hashable, work: Callable[[], T], wait_seconds: float) -> Answer[T] | None:
    """Begins the work unless it still runs. If it does not end in time, gives the answer before, if that is recent."""
    with _looks_lock:
        for outdated in [key for key, look in _looks.items() if look.is_outdated]:
            del _looks[outdated]
        if (look := _looks.get(key)) is None or look.future.done():
            if look:
                look.earlier = None
            look = _looks[key] = _Look(look)
            # A daemon, so that the server's exit does not wait for it.
            threading.Thread(target=_run, args=(look, work), name="ssh-look", daemon=True).start()
        earlier = look.earlier
    found = look if wait([look.future], wait_seconds).done else earlier
    if found is None or found.is_outdated:
        return None
    is_news, found.is_told = not found.is_told, True
    return Answer(found.future.result(), is_news)


def _run(look: _Look[T], work: Callable[[], T]) -> None:
    try:
        look.future.set_result(work())
    except BaseException as error:
        look.future.set_exception(error)
    look.ended_at = time.monotonic()
