"""A change to a machine that outlasts its call goes on by itself, and a later call picks it up.

So a slow computer is never asked to begin a step again, only to be cut off at the same place.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from scheduler_core.model.observation import Observation

KEPT_SECONDS = 120  # for an end that no call has picked up, as when another process has taken the machine over


@dataclass(eq=False)
class Change:
    name: Hashable
    future: Future[Observation] = field(default_factory=Future)
    ended_at: float = float("inf")


_changes: dict[Hashable, Change] = {}  # by machine
_changes_lock = threading.Lock()


def unfinished(machine: Hashable, name: Hashable) -> Change | None:
    """One of this name that still runs, or whose end is untold and still holds."""
    with _changes_lock:
        for key, change in list(_changes.items()):
            if not change.future.done():
                continue
            is_of_no_use = key == machine and (change.name != name or not _still_holds(change))
            if is_of_no_use or time.monotonic() - change.ended_at > KEPT_SECONDS:
                del _changes[key]
        return found if (found := _changes.get(machine)) and found.name == name else None


def runs_on(machine: Hashable, wait_seconds: float = 0) -> bool:
    with _changes_lock:
        change = _changes.get(machine)
    return change is not None and not wait([change.future], wait_seconds).done


def begin(machine: Hashable, name: Hashable, work: Callable[[], Observation]) -> Change:
    change = Change(name)

    def run() -> None:
        try:
            change.future.set_result(work())
        except BaseException as error:
            change.future.set_exception(error)
        change.ended_at = time.monotonic()

    with _changes_lock:
        _changes[machine] = change
    # A daemon, since every step may be repeated by whoever comes after this process.
    threading.Thread(target=run, name="host-change", daemon=True).start()
    return change


def pick_up(machine: Hashable, change: Change, deadline: float) -> Observation | None:
    """None if it is not over by then."""
    if not wait([change.future], max(deadline - time.monotonic(), 0)).done:
        return None
    with _changes_lock:
        if _changes.get(machine) is change:
            del _changes[machine]
    return change.future.result()


def _still_holds(change: Change) -> bool:
    """Whatever else a success saw may be out of date by now."""
    return change.future.exception() is not None or change.future.result().presence == "absent"
