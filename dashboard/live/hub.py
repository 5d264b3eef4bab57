"""All the sockets of one server, grouped by the fragments that they show."""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from channels.layers import get_channel_layer

from dashboard.live import topics
from dashboard.live.audience import RETRY_SECONDS, Audience, OpenFragment, Socket
from dashboard.live.turns import Turns
from dashboard.live.viewers import Lookups, signed_in

CLOCK_SECONDS = 5

logger = logging.getLogger(__name__)


class Hub:
    running: "Hub"

    def __init__(self) -> None:
        Hub.running = self
        self._loop = asyncio.get_running_loop()
        self._parts: dict[Socket, set[OpenFragment]] = {}
        self._sockets_by_user = Counter[int]()
        self._audiences: dict[OpenFragment, Audience] = {}
        self._changed: set[str] = set()
        self._has_joined, self._has_news, self._check_sign_ins = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._lookups, self._turns = Lookups(signed_in), Turns()

    async def look_up(self, sockets: Collection[Socket]) -> None:
        """Gives each its viewer as of now, or signs it out."""
        found = await self._lookups.including([one.session_key for one in sockets])
        for socket in sockets:
            if viewer := found.get(socket.session_key):
                socket.viewer = viewer
            else:
                socket.sign_out()

    def count_sockets(self, user_id: int) -> int:
        return self._sockets_by_user[user_id]

    def join(self, socket: Socket) -> None:
        self._parts[socket] = set()
        self._sockets_by_user[socket.user_id] += 1
        topics.listeners.add(self._hear)
        self._has_joined.set()

    def subscribe(self, socket: Socket, parts: Collection[OpenFragment]) -> None:
        """In place of what it showed before, top first. Drawing all is the snapshot that follows every connect."""
        for part in self._parts[socket].difference(parts):
            self._audiences[part].remove(socket)
            if not self._audiences[part].sockets:
                del self._audiences[part]
        for part in parts:
            if part not in self._audiences:
                self._audiences[part] = Audience(part, self._turns, self.look_up, self._audiences.__len__)
            self._audiences[part].sockets.add(socket)
            self._audiences[part].mark([socket])
        self._parts[socket] = set(parts)

    def leave(self, socket: Socket) -> None:
        self.subscribe(socket, set())
        del self._parts[socket]
        self._sockets_by_user[socket.user_id] -= 1

    async def run(self) -> None:
        try:
            await asyncio.gather(self._pass_news_on(), self._watch_sign_ins(), self._turns.run(), self._attend())
        finally:
            topics.listeners.discard(self._hear)

    async def _attend(self) -> None:
        """The clock ticks, and changes are listened for, only while a page is open."""
        while await self._has_joined.wait():
            async with asyncio.TaskGroup() as tasks:
                hearing = tasks.create_task(self._hear_others())
                while self._parts:
                    await asyncio.sleep(CLOCK_SECONDS)
                    self._note(["clock", topics.SIGN_INS])  # a user who waits long for a turn may lose rights meanwhile
                topics.listeners.discard(self._hear)
                self._has_joined.clear()
                hearing.cancel()

    def _hear(self, changed: Collection[str]) -> None:
        self._loop.call_soon_threadsafe(self._note, changed)

    def _note(self, changed: Collection[str]) -> None:
        self._changed.update(changed)
        self._has_news.set()

    async def _pass_news_on(self) -> None:
        while await self._has_news.wait():
            await asyncio.sleep(topics.BATCH_SECONDS)
            self._has_news.clear()
            changed, self._changed = self._changed, set()
            for audience in self._audiences.values():
                if not audience.topics.isdisjoint(changed):
                    audience.mark(audience.sockets)
            if changed & {topics.SIGN_INS, topics.EVERYTHING}:
                self._check_sign_ins.set()

    async def _watch_sign_ins(self) -> None:
        while await self._check_sign_ins.wait():
            self._check_sign_ins.clear()
            try:
                await self.look_up(list(self._parts))
            except Exception:
                logger.exception("The sign-ins of open pages could not be checked")

    async def _hear_others(self) -> None:
        """One subscription for the whole process. Once it is made, the layer renews it whenever Redis comes back."""
        if not (layer := get_channel_layer()):
            return
        channel = None
        try:
            while True:
                try:
                    channel = channel or await layer.new_channel()
                    await layer.group_add(topics.GROUP, channel)
                    self._note([topics.EVERYTHING])  # for what has changed since the first pages were drawn
                    while message := await layer.receive(channel):
                        if message["sender"] != topics.THIS_PROCESS:
                            self._note(message["topics"])
                except Exception:
                    logger.exception("Other processes' changes cannot be heard")
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            with suppress(Exception):  # Redis may be down
                await layer.flush()  # or it would go on polling its connection ten times a second
