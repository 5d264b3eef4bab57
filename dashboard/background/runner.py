"""Runs the registered jobs on threads of this process."""

import logging
import threading
import time
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor

from django.db import connection, transaction

from dashboard.background import health, leases
from dashboard.background.registry import JOBS, Job

SWEEP_SECONDS = 0.25
THREADS_PER_LANE = 4
# Work that never waits on the outside world: more threads would only take the processor from requests.
QUICK_LANE = "quick"

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self._lanes: dict[str, ThreadPoolExecutor] = {}
        self._submitted: set[tuple[Job, Hashable]] = set()
        self._lock = threading.Lock()
        self._stopping, self._swept = threading.Event(), threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, name="sweep", daemon=True)

    def start(self) -> None:
        self._sweeper.start()
        self._swept.wait(health.BEAT_SECONDS)  # so that the first page already finds the worker healthy

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
        self._sweeper.join()
        for lane in self._lanes.values():
            lane.shutdown(cancel_futures=True)

    def submit(self, job: Job, work: Iterable[tuple[Hashable, str]]) -> None:
        for key, lane in work:
            with self._lock:
                if self._stopping.is_set() or (job, key) in self._submitted:
                    continue
                self._submitted.add((job, key))
                if lane not in self._lanes:
                    self._lanes[lane] = ThreadPoolExecutor(1 if lane == QUICK_LANE else THREADS_PER_LANE, lane)
                self._lanes[lane].submit(self._run, job, key)

    def _run(self, job: Job, key: Hashable) -> None:
        try:
            job.run(key)
        except Exception:
            logger.exception("Background work on %s failed and will be tried again", key or "a schedule")
            connection.close()
        finally:
            self._submitted.discard((job, key))

    def _sweep(self) -> None:
        next_beat = 0.0
        while not self._stopping.is_set():
            try:
                for job in JOBS:
                    self.submit(job, job.due())
                if time.monotonic() >= next_beat:
                    leases.renew_held()
                    health.beat()
                    self._swept.set()
                    next_beat = time.monotonic() + health.BEAT_SECONDS
            except Exception:
                logger.exception("The sweep failed and will be tried again")
                connection.close()
                self._stopping.wait(health.BEAT_SECONDS)
            self._stopping.wait(SWEEP_SECONDS)
        connection.close()


_runner: Runner | None = None


def start() -> None:
    global _runner
    _runner = Runner()
    _runner.start()


def stop() -> None:
    global _runner
    if _runner:
        _runner.stop()
    _runner = None


def dispatch(job: Job, work: Iterable[tuple[Hashable, str]]) -> None:
    """Start due work once this transaction commits. Only a hint: the sweep finds whatever it misses."""
    if runner := _runner:
        transaction.on_commit(lambda: runner.submit(job, work))
