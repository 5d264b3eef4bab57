"""The tasks that apps register in their `tasks` modules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from uuid import UUID


class Queue(StrEnum):
    MACHINES = "machines"  # what somebody's launch, stop or delete waits for
    READINGS = "readings"
    DELIVERIES = "deliveries"
    UPKEEP = "upkeep"


@dataclass(frozen=True)
class Work:
    """One run of a task. It may be lost or repeated, so the task finds out for itself what there is to do."""

    key: int | str | UUID | None = None
    waits_on: str = ""  # the source or service that it calls, which gets only a share of the threads
    computer: str = ""  # the only one that can do it
    delay_seconds: float = 0


@dataclass(frozen=True)
class Task:
    """`run` takes a key, and may return its next run. `find` lists for the sweep what is due, or soon will be."""

    name: str
    queue: Queue
    run: Callable[[Any], Work | None]
    find: Callable[[], Iterable[Work]]
    in_every_process: bool = False  # it looks after its own process or data folder, so it is never sent elsewhere
    retry: Work | None = None  # after it has failed. Otherwise the next sweep finds it


TASKS: dict[str, Task] = {}


def register(task: Task) -> None:
    TASKS[task.name] = task


def every(
    seconds: float, function: Callable[[], float | None], queue: Queue = Queue.UPKEEP, *, in_every_process: bool = False
) -> None:
    """Run a function at start, when it is dispatched, and after these seconds or the fewer that it returns."""

    def run(_: None) -> Work:
        sooner = function()
        return Work(delay_seconds=seconds if sooner is None else min(sooner, seconds))

    register(Task(function.__name__, queue, run, lambda: [Work()], in_every_process, Work(delay_seconds=seconds)))
