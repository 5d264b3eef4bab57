"""What a Celery worker does besides running tasks, however it was started."""

import warnings
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from django.urls import get_resolver

from dashboard.background import runner
from dashboard.background.broker import BROKER

warnings.simplefilter("ignore", SecurityWarning)  # of running as root, with advice on a flag that we do not have


def _keep_our_logging(**details: Any) -> None:
    """Celery sets up its own unless somebody listens to this signal."""


def _set_up(instance: Any, **details: Any) -> None:
    BROKER.become_worker(instance.hostname, instance.concurrency)
    # Or the link in its first notification would import every view, with the fleet's lock held.
    bool(get_resolver().url_patterns)


def _start(**details: Any) -> None:
    runner.start(works=True)


def _stop(**details: Any) -> None:
    runner.stop()


signals.setup_logging.connect(_keep_our_logging)
signals.celeryd_after_setup.connect(_set_up)
signals.worker_ready.connect(_start)
signals.worker_shutdown.connect(_stop)
