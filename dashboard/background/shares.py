"""Who may have a thread now, so that nothing slow takes them all. The rest wait their turn here."""
# Celery's prefetch and rate limits cannot do this, since they know no source.

import threading
from collections import Counter
from dataclasses import dataclass

from dashboard.background.registry import Queue, Task, Work

THREADS = 64  # they are started only when needed, and mostly wait for a provider
SHARES = 16  # each task has one for each source


@dataclass(frozen=True)
class Turn:
    task: Task
    work: Work

    @property
    def name(self) -> str:
        """The same for all runs of one task on one key."""
        return f"{self.task.name}:{self.work.key}"

    @property
    def share(self) -> tuple[str, str]:
        return self.task.name, self.work.waits_on

    @property
    def can_wait(self) -> bool:
        return self.task.queue != Queue.MACHINES


class Shares:
    def __init__(self, threads: int = THREADS) -> None:
        self._per_share, self._for_what_can_wait = max(threads // SHARES, 1), max(threads // 2, 1)
        self._running: dict[str, Turn] = {}
        self._counts = Counter[tuple[str, str]]()
        self._waiting: dict[tuple[str, str], dict[str, Turn]] = {}
        self._lock = threading.Lock()

    def enter(self, turn: Turn) -> bool:
        """Whether it may run now, and must then `leave`. If not, `next_turn` gives it back in time."""
        with self._lock:
            if not self._has_room(turn) or turn.name in self._running:
                self._waiting.setdefault(turn.share, {})[turn.name] = turn
                return False
            self._stop_waiting(turn)
            self._running[turn.name] = turn
            self._counts[turn.share] += 1
            return True

    def leave(self, turn: Turn) -> None:
        with self._lock:
            del self._running[turn.name]
            self._counts[turn.share] -= 1

    def next_turn(self) -> Turn | None:
        """One that could `enter` now. Shares take turns, and within one the oldest is first."""
        with self._lock:
            for share, line in self._waiting.items():
                turn = next((turn for name, turn in line.items() if name not in self._running), None)
                if turn and self._has_room(turn):
                    self._waiting[share] = self._waiting.pop(share)
                    self._stop_waiting(turn)
                    return turn
            return None

    def names(self) -> set[str]:
        """Of all that run or wait."""
        with self._lock:
            return {*self._running, *(name for line in self._waiting.values() for name in line)}

    def _has_room(self, turn: Turn) -> bool:
        # Where nothing is waited for, a second thread would only take the processor from requests.
        if self._counts[turn.share] >= (self._per_share if turn.work.waits_on else 1):
            return False
        return not turn.can_wait or sum(one.can_wait for one in self._running.values()) < self._for_what_can_wait

    def _stop_waiting(self, turn: Turn) -> None:
        line = self._waiting.get(turn.share, {})
        if line.pop(turn.name, None) and not line:
            del self._waiting[turn.share]
