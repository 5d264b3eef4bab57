from datetime import timedelta

import pytest

from dashboard.alerts.incidents import survey
from dashboard.alerts.models import Channel
from tests.dashboard.machines.conftest import clock  # noqa: F401
from tests.rigs.tasks import run_due
from tests.rigs.webhook import webhook  # noqa: F401


@pytest.fixture
def boss(api_as, admin):
    return api_as(admin)


@pytest.fixture
def chat(boss, webhook):  # noqa: F811
    """The receiver behind the channel `chat`, which takes every topic."""
    reply = boss.post("/alert-channels", json={"name": "chat", "address": webhook.address()})
    assert reply.status_code == 201, reply.content
    return webhook


@pytest.fixture
def later(clock):  # noqa: F811
    """Looks now, and again after this long. Each look is made twice, as by two workers."""

    def later(**length):
        for shift in (timedelta(), timedelta(**length)):
            clock.shift(shift)
            survey(), survey()
            run_due(Channel.TASK)

    return later
