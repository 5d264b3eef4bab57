"""What the two engines have in common: `embedded` runs tasks on this process's threads, and `broker` on Celery's."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence

from django.db import connection

from dashboard.background.registry import Task, Work

# Work that is due later than this is not booked. A later sweep finds it in the database.
HORIZON_SECONDS = 15

logger = logging.getLogger(__name__)


class Engine(ABC):
    @abstractmethod
    def book(self, task: Task, works: Sequence[Work]) -> None:
        """Run each after its delay, unless a run on that key is booked to begin by then. It never raises."""

    @abstractmethod
    def book_forgotten(self, task: Task, works: Sequence[Work]) -> None:
        """Only those that are neither booked nor under way."""

    @abstractmethod
    def tick(self) -> bool:
        """Called each second. Says whether this process is to sweep now."""

    @abstractmethod
    def start_over(self) -> None:
        """Forget every booking, and sweep at the next tick."""


def perform(task: Task, work: Work) -> Work | None:
    """Returns its next run."""
    try:
        return task.run(work.key)
    except Exception:
        where = f" on {work.key}" if work.key else ""
        logger.exception("The task %s failed%s, and will be tried again", task.name, where)
        connection.close()
        return task.retry
