"""The product's settings, with the source kind `chaos` and a Redis that loses messages."""

import random

from celery import Celery

from dashboard.live.outbox import Outbox
from dashboard.settings import *  # noqa: F403
from scheduler_core.providers.registry import KINDS
from tests.chaos.kind import KIND

DROPPED_MESSAGES = 0.02

KINDS["chaos"] = KIND

_add, _send_task = Outbox.add, Celery.send_task
Outbox.add = lambda outbox, items: _add(outbox, [item for item in items if random.random() > DROPPED_MESSAGES])
Celery.send_task = lambda *task, **options: random.random() > DROPPED_MESSAGES and _send_task(*task, **options)
