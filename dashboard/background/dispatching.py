"""How any code starts a task."""

from collections.abc import Sequence

from django.conf import settings
from django.db import transaction

from dashboard.background.engine import Engine
from dashboard.background.registry import TASKS, Task, Work

# Set by `runner` while this process has threads for tasks.
embedded: Engine | None = None


def dispatch(task_name: str, *works: Work) -> None:
    """Once this transaction commits. If the message is lost, the sweep finds the work a few seconds later."""
    task = TASKS[task_name]
    transaction.on_commit(lambda: _book(task, works or [Work()]), robust=True)


def _book(task: Task, works: Sequence[Work]) -> None:
    if settings.REDIS_URL and not task.in_every_process:
        from dashboard.background.broker import BROKER  # Celery is an extra

        BROKER.book(task, works)
    elif engine := embedded:
        engine.book(task, works)
    elif not settings.REDIS_URL:
        from dashboard.background.embedded import ring_doorbell  # its model dispatches too

        ring_doorbell()
