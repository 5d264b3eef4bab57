"""Starts this process's engines, and has the one thread that sweeps, renews leases and shows a sign of life."""

import logging
import threading
import time
from collections.abc import Iterable

from django.conf import settings
from django.db import connection

from dashboard.background import dispatching, health, leases
from dashboard.background.clock import ClockWatch, Jump, on_clock_jump
from dashboard.background.embedded import Embedded
from dashboard.background.engine import Engine
from dashboard.background.registry import TASKS, Task

TICK_SECONDS = 1

logger = logging.getLogger(__name__)


class Runner:
    """Unless it `works`, it runs only what every process does for itself, and is no sign of life."""

    def __init__(self, *, works: bool) -> None:
        self.works, self.clock = works, ClockWatch()
        self.embedded = Embedded(hears_doorbell=not settings.REDIS_URL)
        self.tasks: dict[Engine, Iterable[Task]] = {self.embedded: TASKS.values()}
        if settings.REDIS_URL:
            self.tasks[self.embedded] = [task for task in TASKS.values() if task.in_every_process]
        if settings.REDIS_URL and works:
            from dashboard.background.broker import BROKER  # Celery is an extra

            self.tasks[BROKER] = [task for task in TASKS.values() if not task.in_every_process]
        self._next_beat = 0.0
        self._stopping, self._ticked = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_ticking, name="sweep", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._ticked.wait(health.BEAT_SECONDS)  # so that the first page already finds the worker healthy

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self.embedded.stop()
        for engine in self.tasks:
            engine.start_over()  # a worker's messages for later end with it, and the others need not wait to find out

    def _keep_ticking(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                self._tick()
                if failing:
                    logger.info("Background work is running again")
                failing = False
                self._ticked.set()
            except Exception:
                logger.exception("The sweep failed and will be tried again")
                connection.close()
                failing = True
            self._stopping.wait(TICK_SECONDS)
        connection.close()

    def _tick(self) -> None:
        """The sign of life comes last, since a worker that cannot reach Redis does no work."""
        if self.works:
            self.clock.check()
        if is_beat := self.works and time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + health.BEAT_SECONDS
            leases.renew_held()
        for engine, tasks in self.tasks.items():
            for task in tasks if engine.tick() else ():
                if works := list(task.find()):
                    engine.book_forgotten(task, works)
        if is_beat:
            health.beat()


_runner: Runner | None = None


def start(*, works: bool) -> None:
    global _runner
    _runner = Runner(works=works)
    dispatching.embedded = _runner.embedded
    _runner.start()


def stop() -> None:
    global _runner
    if _runner:
        _runner.stop()
    _runner = dispatching.embedded = None


def check_clock() -> None:
    """For work that is about to act on a time, and began before the last tick."""
    if runner := _runner:
        runner.clock.check()


@on_clock_jump
def _start_over(jump: Jump) -> None:
    for engine in _runner.tasks if _runner else ():
        engine.start_over()
