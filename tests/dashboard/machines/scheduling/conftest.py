from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from dashboard.inventory.models import Hold
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.concerns import DRIFT
from dashboard.machines.scheduling.queue import queue_state


@pytest.fixture
def later(clock):
    return lambda **span: (timezone.now() + timedelta(**span)).isoformat()


@pytest.fixture
def live(wait):
    """As `wait`, but it stops at every moment at which something is due, as a server does."""

    def live(**length):
        end = timezone.now().timestamp() + timedelta(**length).total_seconds()
        wait()
        while (now := timezone.now().timestamp()) < end:
            machines = map(datetime.timestamp, Machine.objects.exclude(due_at=None).values_list("due_at", flat=True))
            windows = Hold.objects.exclude(due_at=None).values_list("due_at", flat=True)
            plans = (at for concern, at in queue_state().due.items() if concern != DRIFT)
            due = min(at for at in (*machines, *windows, *plans, end) if at > now)
            wait(seconds=max(due - now, 1e-6))
            wait()

    return live
