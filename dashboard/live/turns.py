"""Whose fragment is drawn next: each user gets a fair share of the server's time, however much they subscribe to."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Protocol

SHARE = 0.1  # of a core, for one user in the long run
ALLOWANCE_SECONDS = 1  # of CPU time, which a user who has rested may use at once
# Threads share one interpreter, so two drawings at once only slow each other. But one that waits must not hold up all.
PATIENCE_SECONDS = 0.25


class Shares:
    """A token bucket for each user, kept as the moment at which it is full again."""

    def __init__(self) -> None:
        self._full_at: dict[int, float] = {}

    def charge(self, user_ids: Collection[int], cpu_seconds: float, now: float) -> None:
        """Those who share a drawing share its cost."""
        for user_id in user_ids:
            self._full_at[user_id] = max(self._full_at.get(user_id, now), now) + cpu_seconds / len(user_ids) / SHARE

    def used_seconds(self, user_id: int, now: float) -> float:
        return max(self._full_at.get(user_id, now) - now, 0) * SHARE

    def wait_seconds(self, user_id: int, now: float) -> float:
        return max(self.used_seconds(user_id, now) - ALLOWANCE_SECONDS, 0) / SHARE


class Drawable(Protocol):
    async def draw_for(self, user_id: int) -> tuple[Collection[int], float]:
        """The users whom the drawing served, and its CPU seconds."""


class Turns:
    """The user who has lately used least goes first, with the fragment that they have waited for longest."""

    def __init__(self) -> None:
        self._shares = Shares()
        self._waiting = defaultdict[int, dict[Drawable, None]](dict)
        self._under_way: dict[int, Drawable] = {}  # no user and no fragment has two drawings at once
        self._changed = asyncio.Event()

    def add(self, drawable: Drawable, user_ids: Collection[int]) -> None:
        for user_id in user_ids:
            self._waiting[user_id][drawable] = None
        self._changed.set()

    def discard(self, drawable: Drawable, user_ids: Collection[int]) -> None:
        for user_id in user_ids:
            self._waiting[user_id].pop(drawable, None)
            if not self._waiting[user_id]:
                del self._waiting[user_id]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as drawings:
            while True:
                self._changed.clear()
                turn, now = self._next(), time.monotonic()
                wait_seconds = self._shares.wait_seconds(turn[0], now) if turn else None
                if turn and not wait_seconds:
                    self._under_way[turn[0]] = turn[1]
                    await asyncio.wait([drawings.create_task(self._draw(*turn))], timeout=PATIENCE_SECONDS)
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), wait_seconds)

    def _next(self) -> tuple[int, Drawable] | None:
        now, taken = time.monotonic(), set(self._under_way.values())

        def place(user_id: int) -> tuple[float, int]:
            return self._shares.used_seconds(user_id, now), len(self._waiting[user_id])

        users = sorted(self._waiting.keys() - self._under_way.keys(), key=place)
        return next(((user, one) for user in users for one in self._waiting[user] if one not in taken), None)

    async def _draw(self, user_id: int, drawable: Drawable) -> None:
        try:
            served, cpu_seconds = await drawable.draw_for(user_id)
            self._shares.charge(served, cpu_seconds, time.monotonic())
        finally:
            del self._under_way[user_id]
            self._changed.set()
