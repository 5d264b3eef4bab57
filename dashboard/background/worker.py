"""What a Celery worker does besides running tasks, however it was started."""

import warnings
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from celery.utils.nodenames import worker_direct

from dashboard.background import runner
from dashboard.background.broker import BROKER, app, queue_of_computer
from dashboard.background.computers import this_computer

warnings.simplefilter("ignore", SecurityWarning)  # of running as root, with advice on a flag that we do not have


def _keep_our_logging(**details: Any) -> None:
    """Celery sets up its own unless somebody listens to this signal."""


def _set_up(instance: Any, **details: Any) -> None:
    app.amqp.queues.select_add(queue_of_computer(this_computer()))
    BROKER.become_worker(instance.concurrency, worker_direct(instance.hostname).name)


def _start(**details: Any) -> None:
    runner.start(works=True)


def _stop(**details: Any) -> None:
    runner.stop()


signals.setup_logging.connect(_keep_our_logging)
signals.celeryd_after_setup.connect(_set_up)
signals.worker_ready.connect(_start)
signals.worker_shutdown.connect(_stop)
