"""The socket: a page lists its fragments, and gets each again whenever it would read differently."""

import asyncio
import zlib
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.db import DatabaseError
from django.http.cookie import parse_cookie
from django.http.request import split_domain_port, validate_host
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from dashboard.live.audience import OpenFragment
from dashboard.live.hub import Hub
from dashboard.live.registry import FRAGMENTS, digest
from dashboard.live.sharing import for_page, has_token
from dashboard.live.viewers import Viewer

MAX_SOCKETS = 30  # of one user, on one server
MAX_FRAGMENTS = 20  # on one socket
MAX_MESSAGE_CHARACTERS = 256 * 1024
MESSAGE_PAUSE_SECONDS = 0.2  # before a socket's next list is read
SIGNED_OUT = 4401
# static/live/live.js shows the reason that goes with these.
BAD_MESSAGE, TOO_LARGE, TOO_MANY = 4400, 4413, 4429


class Subscription(BaseModel):
    name: str
    query: str
    token: str = Field(max_length=64)
    digest: str  # of what the page shows now


SUBSCRIPTIONS = TypeAdapter(list[Subscription])


def is_our_origin(origin: str, host: str) -> bool:
    """The port counts: whatever a machine serves on localhost gets our cookie too."""
    known_host = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return origin in settings.CSRF_TRUSTED_ORIGINS or (known_host and origin in (f"http://{host}", f"https://{host}"))


def _digest_and_message(part: OpenFragment, html: str) -> tuple[str, bytes]:
    """Compressed here and not by the socket, which would do it again for each page."""
    new = digest(html)
    return new, zlib.compress(to_json({"name": part.name, "query": part.query, "digest": new, "html": html}), level=3)


@lru_cache(maxsize=16)
def _same_for_all(part: OpenFragment, html: str) -> tuple[str, bytes] | None:
    """Most drawings go to many pages unchanged."""
    return None if has_token(html) else _digest_and_message(part, html)


class LiveConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None  # the hub listens for all of them

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        self.session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
        self.hub, self.wake = Hub.running, asyncio.Event()
        self.viewer: Viewer | None = None
        self.subscriptions: dict[OpenFragment, Subscription] = {}
        self.unsent: dict[OpenFragment, str] = {}  # only the newest, however slowly the browser reads
        self.pusher: asyncio.Task[None] | None = None
        if is_our_origin(headers.get("origin", ""), headers.get("host", "")):
            with suppress(DatabaseError):  # the page tries again
                await self.hub.look_up([self])
        if not self.viewer:
            await self.close()
            return
        self.user_id: int = self.viewer.pk
        await self.accept()  # also to refuse it, since a browser hides why a handshake failed
        if self.hub.count_sockets(self.user_id) >= MAX_SOCKETS:
            await self.close(TOO_MANY, f"The limit on one user's open pages is {MAX_SOCKETS}. Close another.")
            return
        self.hub.join(self)
        self.pusher = asyncio.create_task(self.push())

    async def disconnect(self, code: int) -> None:
        self.leave()

    def leave(self) -> None:
        if self.pusher:
            self.pusher.cancel()
            self.pusher = None
            self.hub.leave(self)

    async def refuse(self, code: int, reason: str) -> None:
        self.leave()
        await self.close(code, reason)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """Take the page's whole list."""
        if not self.pusher:  # it was sent before the page heard of its refusal
            return
        if len(text_data or bytes_data or "") > MAX_MESSAGE_CHARACTERS:
            await self.refuse(TOO_LARGE, f"This page's request is over {MAX_MESSAGE_CHARACTERS // 1024} KiB.")
            return
        try:
            wanted = {OpenFragment(one.name, one.query): one for one in SUBSCRIPTIONS.validate_json(text_data or "")}
            for part in islice(wanted, MAX_FRAGMENTS):
                FRAGMENTS[part.name].topics_for(part.query)
        except (ValueError, KeyError, SuspiciousOperation):
            await self.refuse(BAD_MESSAGE, "The server did not understand this page.")
            return
        if len(wanted) > MAX_FRAGMENTS:
            await self.refuse(TOO_MANY, f"This page has over {MAX_FRAGMENTS} live parts.")
            return
        self.subscriptions = wanted
        self.unsent.clear()
        self.hub.subscribe(self, wanted)
        await asyncio.sleep(MESSAGE_PAUSE_SECONDS)

    def show(self, part: OpenFragment, html: str) -> None:
        if part in self.subscriptions:
            self.unsent[part] = html
            self.wake.set()

    def sign_out(self) -> None:
        self.viewer = None
        self.wake.set()

    async def push(self) -> None:
        while self.viewer:
            if not self.unsent:
                self.wake.clear()
                await self.wake.wait()
                continue
            part, html = self.unsent.popitem()
            one = self.subscriptions[part]
            new, message = _same_for_all(part, html) or _digest_and_message(part, for_page(html, one.token))
            if new != one.digest:
                one.digest = new
                await self.send(bytes_data=message)
        await self.close(SIGNED_OUT)
