"""Runs tasks on a pool of this process's threads, which sleeps until something is due."""

import heapq
import itertools
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf

from django.db import connection
from django.db.models import F

from dashboard.background.computers import this_computer
from dashboard.background.engine import Engine, perform
from dashboard.background.models import Doorbell
from dashboard.background.registry import Task, Work
from dashboard.background.shares import THREADS, Shares, Turn
from dashboard.base.transactions import recording

SWEEP_SECONDS = 10  # no message is lost here, so it finds little but what lay beyond the horizon


def ring_doorbell() -> None:
    """For a command, which has no other way to tell the server that there is work."""
    with recording():
        if not Doorbell.objects.update(rings=F("rings") + 1):
            Doorbell.objects.get_or_create(pk=1)


def _rings() -> int:
    """In plain SQL, since building a query each second would be a tenth of what an idle server costs."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT rings FROM {Doorbell._meta.db_table}")
        return sum(rings for (rings,) in cursor.fetchall())


class Embedded(Engine):
    def __init__(self, *, hears_doorbell: bool) -> None:
        self._hears_doorbell, self._rings, self._sweep_at = hears_doorbell, 0, -inf
        self._has_just_rung = False
        self._pool, self._shares = ThreadPoolExecutor(THREADS, "task"), Shares()
        # By the steady clock. An entry of the heap that is not in `_booked` has been replaced by an earlier one.
        self._booked: dict[str, float] = {}
        self._heap: list[tuple[float, int, Turn]] = []
        self._numbers = itertools.count()
        self._changed, self._is_stopping = threading.Condition(), False
        self._timer = threading.Thread(target=self._keep_time, name="timer", daemon=True)
        self._timer.start()

    def stop(self) -> None:
        with self._changed:
            self._is_stopping = True
            self._changed.notify()
        self._timer.join()
        self._pool.shutdown(cancel_futures=True)

    def book(self, task: Task, works: Sequence[Work]) -> None:
        turns = [Turn(task, work) for work in works if not work.computer or work.computer == this_computer()]
        with self._changed:
            for turn in turns:
                at = time.monotonic() + turn.work.delay_seconds
                if turn.work.delay_seconds <= 0:
                    self._begin(turn)
                elif at < self._booked.get(turn.name, inf):
                    self._booked[turn.name] = at
                    heapq.heappush(self._heap, (at, next(self._numbers), turn))
                    if self._heap[0][2] is turn:
                        self._changed.notify()

    def book_forgotten(self, task: Task, works: Sequence[Work]) -> None:
        with self._changed:
            # A run that is under way may have begun before the command's change.
            known = set() if self._has_just_rung else self._shares.names() | self._booked.keys()
        self.book(task, [work for work in works if Turn(task, work).name not in known])

    def tick(self) -> bool:
        rings = _rings() if self._hears_doorbell else 0
        self._has_just_rung, self._rings = rings != self._rings, rings
        if self._has_just_rung:
            self.start_over()
        if is_due := time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        return is_due

    def start_over(self) -> None:
        with self._changed:
            self._booked, self._heap, self._sweep_at = {}, [], -inf

    def _keep_time(self) -> None:
        with self._changed:
            while not self._is_stopping:
                if (seconds := self._heap[0][0] - time.monotonic() if self._heap else None) is None or seconds > 0:
                    self._changed.wait(seconds)
                    continue
                at, _, turn = heapq.heappop(self._heap)
                if self._booked.get(turn.name) == at:
                    self._begin(turn)

    def _begin(self, turn: Turn) -> None:
        self._booked.pop(turn.name, None)
        if not self._is_stopping and self._shares.enter(turn):
            self._pool.submit(self._run, turn)

    def _run(self, turn: Turn) -> None:
        try:
            if again := perform(turn.task, turn.work):
                self.book(turn.task, [again])
        finally:
            with self._changed:
                self._shares.leave(turn)
                while not self._is_stopping and (waiting := self._shares.next_turn()):
                    self._begin(waiting)
