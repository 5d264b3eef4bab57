"""Those who show one fragment, and which of them are owed a new drawing."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from channels.db import database_sync_to_async

from dashboard.live import topics
from dashboard.live.registry import FRAGMENTS
from dashboard.live.sharing import Drawing, draw
from dashboard.live.turns import Turns
from dashboard.live.viewers import Viewer

PAUSE_SECONDS = 0.3  # between two rounds of one fragment, so that a busy fleet cannot occupy the server
RETRY_SECONDS = 2
SETTLING_SECONDS = 5  # by when those who connect together, as after a restart, can be counted
# Some things change by time alone and with nobody to announce it, such as readings going stale under a dead worker.
REDRAW_SECONDS = 30
MAX_REDRAWS_PER_SECOND = 5  # of that sort, among the parts that only one page shows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenFragment:
    name: str
    query: str


class Socket(Protocol):
    session_key: str
    user_id: int
    viewer: Viewer | None  # as last looked up; None once signed out

    def show(self, part: OpenFragment, html: str) -> None: ...

    def sign_out(self) -> None: ...


class Audience:
    """Each fragment goes at its own pace, and so does each user in its audience: one who waits holds up no other."""

    def __init__(
        self,
        part: OpenFragment,
        turns: Turns,
        look_up: Callable[[Collection[Socket]], Awaitable[None]],
        count_audiences: Callable[[], int],
    ) -> None:
        self._turns, self._look_up, self._count_audiences = turns, look_up, count_audiences
        self.part, self.topics = part, {topics.EVERYTHING, *FRAGMENTS[part.name].topics_for(part.query)}
        self.sockets: set[Socket] = set()
        self._outdated: set[Socket] = set()
        self._owed: dict[int, set[Socket]] = {}  # by user: outdated, looked up since, and waiting for a turn
        self._is_personal = False
        self._wake = asyncio.Event()
        self._tasks = [asyncio.create_task(self._keep_current()), asyncio.create_task(self._redraw_now_and_then())]

    def mark(self, sockets: Collection[Socket]) -> None:
        self._outdated.update(sockets)
        self._wake.set()

    def remove(self, socket: Socket) -> None:
        """The audience ends with its last socket."""
        self.sockets.discard(socket)
        self._settle([socket])
        if not self.sockets:
            for task in self._tasks:
                task.cancel()

    async def _redraw_now_and_then(self) -> None:
        """Each at its own moment: all at once, they would hold up real changes for seconds."""
        await asyncio.sleep(SETTLING_SECONDS)
        await asyncio.sleep(random.uniform(0, self._period_seconds() - SETTLING_SECONDS))
        while True:
            self.mark(self.sockets)
            await asyncio.sleep(self._period_seconds())

    def _period_seconds(self) -> float:
        return max(REDRAW_SECONDS, self._count_audiences() / MAX_REDRAWS_PER_SECOND / len(self.sockets))

    async def _keep_current(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            outdated, self._outdated = self._outdated, set()
            try:
                await self._look_up(outdated)
            except Exception:
                logger.exception("The viewers of the fragment %s could not be looked up", self.part.name)
                self.mark(outdated)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            self._is_personal = False
            self._owe(outdated & self.sockets)
            await asyncio.sleep(PAUSE_SECONDS)

    def _owe(self, sockets: Collection[Socket]) -> None:
        for socket in sockets:
            # A new set, by which a drawing that is under way knows that it comes too early to settle this.
            self._owed[socket.user_id] = {socket, *self._owed.get(socket.user_id, ())}
        self._turns.add(self, [socket.user_id for socket in sockets])

    def _settle(self, sockets: Collection[Socket]) -> None:
        for socket in sockets:
            self._owed.get(socket.user_id, set()).discard(socket)
        settled = {socket.user_id for socket in sockets if self._owed.get(socket.user_id) == set()}
        for user_id in settled:
            del self._owed[user_id]
        self._turns.discard(self, settled)

    async def draw_for(self, user_id: int) -> tuple[Collection[int], float]:
        """Shows it also to all others who are owed one and would see the same."""
        owed = dict(self._owed)
        own = list(owed.get(user_id, ()))
        if not (viewer := next((socket.viewer for socket in own if socket.viewer), None)):
            self._settle(own)
            return (), 0
        try:
            drawing, cpu_seconds = await database_sync_to_async(self._timed_draw, thread_sensitive=False)(viewer)
        except Exception:
            logger.exception("The fragment %s could not be updated", self.part.name)
            self._settle(failed := [socket for sockets in self._owed.values() for socket in sockets])
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self.mark, failed)
            return (), 0
        self._is_personal = drawing.is_personal
        shown = [
            socket
            for sockets in ([owed[user_id]] if drawing.is_personal else owed.values())
            for socket in sockets & self.sockets
            if socket.viewer and drawing.holds_for(socket.viewer)
        ]
        for socket in shown:
            socket.show(self.part, drawing.html)
        self._settle([socket for socket in shown if self._owed.get(socket.user_id) is owed[socket.user_id]])
        served = {user_id, *(socket.user_id for socket in shown)}
        # Those who are owed another go to the back, or a fragment that keeps changing would starve their others.
        self._turns.discard(self, served)
        self._turns.add(self, served & self._owed.keys())
        return served, cpu_seconds

    def _timed_draw(self, viewer: Viewer) -> tuple[Drawing, float]:
        began = time.thread_time()
        drawing = draw(self.part.name, self.part.query, viewer, tries_sharing=not self._is_personal)
        return drawing, time.thread_time() - began
