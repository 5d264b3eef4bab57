"""Announces what changed. A topic carries no data: each socket renders what its own user may see."""

import asyncio

from channels.layers import get_channel_layer
from django.db import transaction

GROUP = "live"
BATCH_SECONDS = 0.05


class Publisher:
    """Batches topics on the server's event loop; the in-memory layer does not wake for a send from another thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._topics: set[str] = set()
        self._pending = asyncio.Event()

    def add_from_any_thread(self, topics: tuple[str, ...]) -> None:
        self._loop.call_soon_threadsafe(self._add, topics)

    def _add(self, topics: tuple[str, ...]) -> None:
        self._topics.update(topics)
        self._pending.set()

    async def run(self) -> None:
        global _publisher
        _publisher = self
        try:
            while await self._pending.wait():
                await asyncio.sleep(BATCH_SECONDS)
                self._pending.clear()
                topics, self._topics = list(self._topics), set()
                await get_channel_layer().group_send(GROUP, {"type": "changed", "topics": topics})
        finally:
            _publisher = None


_publisher: Publisher | None = None


def publish(*topics: str) -> None:
    """Tell open pages, once this transaction commits. A command has none; the server notices its changes itself."""
    if publisher := _publisher:
        transaction.on_commit(lambda: publisher.add_from_any_thread(topics))
