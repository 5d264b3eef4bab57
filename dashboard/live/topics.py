"""Announces what changed, to the pages of every server. A topic carries no data, so it shows nobody anything."""

import asyncio
import uuid
from collections.abc import Callable, Collection
from functools import cache

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

from dashboard.live.outbox import Outbox

GROUP = "live"
BATCH_SECONDS = 0.01
EVERYTHING = "*"
SIGN_INS = "sign-ins"  # closes the sockets of whoever is no longer signed in
THIS_PROCESS = uuid.uuid4().hex

# Of this process's own pages, which need no Redis to hear of its changes.
# Empty while none is open. Any thread calls them.
listeners: set[Callable[[Collection[str]], None]] = set()


def publish(*topics: str) -> None:
    """Once this transaction commits. Without Redis a command reaches nobody, and the server notices for itself."""
    transaction.on_commit(lambda: _announce(topics))


def _announce(topics: tuple[str, ...]) -> None:
    for listener in listeners.copy():
        listener(topics)
    if settings.REDIS_URL:
        outbox.add(topics)


@cache
def _outbox_loop() -> asyncio.AbstractEventLoop:
    """The layer keeps one connection for each loop."""
    return asyncio.new_event_loop()


def _send(topics: list[str]) -> None:
    sending = get_channel_layer().group_send(GROUP, {"topics": topics, "sender": THIS_PROCESS})
    _outbox_loop().run_until_complete(sending)


outbox = Outbox(_send, BATCH_SECONDS, after_loss=[EVERYTHING])
