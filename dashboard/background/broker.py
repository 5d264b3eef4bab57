"""Runs tasks as Celery's, on the threads of whichever worker takes their message from Redis.

Beside Celery's queues, Redis has two sorted sets of tasks and keys. `booked` has when a message's run is to begin, so
that a hundred changes send one. `taken` has when a worker last said that it has the run. The sweep sends what is in
neither.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, groupby, zip_longest
from typing import Any, cast

from celery import Celery
from django.conf import settings
from kombu.entity import Exchange
from kombu.entity import Queue as CeleryQueue
from kombu.exceptions import OperationalError
from redis import RedisError

from dashboard.background.computers import this_computer
from dashboard.background.engine import Engine, perform
from dashboard.background.leases import LEASE
from dashboard.background.memory import PREFIX, REDIS_TIMEOUTS, redis
from dashboard.background.registry import TASKS, Queue, Task, Work
from dashboard.background.shares import THREADS, Shares, Turn

BOOKED, TAKEN, SWEEP = (f"{PREFIX}{name}" for name in ("booked", "taken", "sweep"))
SWEEP_SECONDS = 3
LOST_AFTER_SECONDS = 2  # since a booked run was to begin
# A request sends no more than this, and asks for a sweep to send the rest.
MOST_AT_ONCE = 25
# The sweep fills no queue beyond this, since it may have no worker.
MOST_IN_QUEUE = 1000
QUIET_SECONDS = 2  # after Redis has failed, so that requests do not each wait for it

logger = logging.getLogger(__name__)


def celery_queue(name: str) -> CeleryQueue:
    """No acknowledgements: the sweep makes up for a dead worker's, and kombu crashes on them when Redis goes down."""
    return CeleryQueue(name, Exchange(""), name, no_ack=True)  # type: ignore[no-untyped-call]


app = Celery("nodeyard", broker=settings.REDIS_URL, fixups=[], set_as_current=False)
app.conf.update(
    task_queues=[celery_queue(queue.value) for queue in Queue],
    task_default_queue=Queue.UPKEEP.value,
    task_ignore_result=True,
    task_publish_retry=False,
    # Tasks wait for providers and share the process's Fleet, its ssh connections and the renewal of its leases.
    worker_pool="threads",
    worker_concurrency=THREADS,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # threads ignore it, but Celery warns until it is told
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={**REDIS_TIMEOUTS, "max_retries": 0, "global_keyprefix": PREFIX},
)


class Broker(Engine):
    def __init__(self) -> None:
        self._shares, self._own_queue, self._quiet_until = Shares(), "", 0.0

    def become_worker(self, name: str, threads: int) -> None:
        self._shares, self._own_queue = Shares(threads), f"worker.{name}"
        for queue in (self._own_queue, _queue_of_computer(this_computer())):
            app.amqp.queues.select_add(celery_queue(queue))

    def book(self, task: Task, works: Sequence[Work]) -> None:
        if time.monotonic() < self._quiet_until:
            return
        turns = [Turn(task, work) for work in works]
        try:
            self._book(turns[:MOST_AT_ONCE])
            if rest := [turn.name for turn in turns[MOST_AT_ONCE:]]:
                redis().zrem(BOOKED, *rest)  # or the sweep would leave those that are booked for later
                redis().delete(SWEEP)
        except (RedisError, OperationalError):
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            logger.warning("A task could not be sent. The sweep will find it", exc_info=True)

    def book_forgotten(self, task: Task, works: Sequence[Work]) -> None:
        turns = [Turn(task, work) for work in works]
        names, queues = [turn.name for turn in turns], {_queue_of(turn) for turn in turns}
        asking = redis().pipeline()
        asking.zmscore(BOOKED, names)
        asking.zmscore(TAKEN, names)
        for queue in queues:
            asking.llen(f"{PREFIX}{queue}")
        booked, taken, *lengths = asking.execute()
        open_queues = {queue for queue, length in zip(queues, lengths, strict=True) if length < MOST_IN_QUEUE}
        forgotten = [
            turn
            for turn, *known in zip(turns, booked, taken, strict=True)
            if not any(known) and _queue_of(turn) in open_queues
        ]
        self._book(_in_turns(forgotten)[:MOST_IN_QUEUE])

    def tick(self) -> bool:
        now = time.time()
        if names := self._shares.names():
            redis().zadd(TAKEN, dict.fromkeys(names, now))
            self._pass_turn_on()  # in case its message was lost
        if not redis().set(SWEEP, self._own_queue, nx=True, ex=SWEEP_SECONDS):
            return False
        redis().zremrangebyscore(BOOKED, 0, now - LOST_AFTER_SECONDS)
        redis().zremrangebyscore(TAKEN, 0, now - LEASE.total_seconds())
        return True

    def start_over(self) -> None:
        with suppress(RedisError):  # what was booked then only runs late
            redis().delete(BOOKED, TAKEN, SWEEP)

    def receive(self, turn: Turn, booked_at: float | None) -> None:
        """Without `booked_at`, it has been waiting for its share in this worker."""
        if (booked_at is None or self._take(turn, booked_at)) and self._shares.enter(turn):
            try:
                if again := perform(turn.task, turn.work):
                    self.book(turn.task, [again])
            finally:
                self._shares.leave(turn)
                self._pass_turn_on()
                redis().zrem(TAKEN, turn.name)

    def _take(self, turn: Turn, booked_at: float) -> bool:
        """Not if it is booked for later, since a run has then begun after this message was sent."""
        now = time.time()
        if cast(float, redis().zscore(BOOKED, turn.name) or 0) > max(booked_at, now):
            return False
        taking = redis().pipeline()
        taking.zrem(BOOKED, turn.name)
        taking.zadd(TAKEN, {turn.name: now})
        taking.execute()
        return True

    def _pass_turn_on(self) -> None:
        """Through this worker's own queue, so that Celery starts, counts and times it like any other."""
        if turn := self._shares.next_turn():
            _send(turn, self._own_queue)

    def _book(self, turns: Sequence[Turn]) -> None:
        now, booking = time.time(), redis().pipeline(transaction=False)
        times = [now + max(turn.work.delay_seconds, 0) for turn in turns]
        for turn, at in zip(turns, times, strict=True):
            booking.zadd(BOOKED, {turn.name: at}, lt=True, ch=True)
        for turn, at, is_earliest in zip(turns, times, booking.execute(), strict=True):
            if is_earliest:
                _send(turn, _queue_of(turn), at, eta=datetime.fromtimestamp(at, UTC) if at > now else None)


def _queue_of_computer(name: str) -> str:
    return f"computer.{name}"


def _queue_of(turn: Turn) -> str:
    return _queue_of_computer(turn.work.computer) if turn.work.computer else turn.task.queue.value


def _in_turns(turns: list[Turn]) -> list[Turn]:
    """One of each share, then a second of each, so that a source with thousands hides no other."""
    lines = [list(line) for _, line in groupby(sorted(turns, key=lambda one: one.share), lambda one: one.share)]
    return list(filter(None, chain(*zip_longest(*lines))))


def _send(turn: Turn, queue: str, booked_at: float | None = None, **options: Any) -> None:
    work = turn.work
    arguments = work.key, work.waits_on, work.computer, booked_at
    app.send_task(f"nodeyard.{turn.task.name}", arguments, queue=queue, ignore_result=True, **options)


def declare(task: Task) -> None:
    def run(key: Any, waits_on: str, computer: str, booked_at: float | None) -> None:
        try:
            BROKER.receive(Turn(task, Work(key, waits_on, computer)), booked_at)
        except (RedisError, OperationalError):
            logger.warning("A task was dropped. The sweep will find it", exc_info=True)

    app.task(run, name=f"nodeyard.{task.name}", shared=False, lazy=False)


BROKER = Broker()
for registered in TASKS.values():
    if not registered.in_every_process:
        declare(registered)
