"""The socket: a page lists its fragments, and gets each again whenever it would read differently."""

import asyncio
import logging
from importlib import import_module
from typing import Annotated, Any

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.core.exceptions import SuspiciousOperation
from django.http import Http404, HttpRequest
from django.http.cookie import parse_cookie
from django.http.request import split_domain_port, validate_host
from django.template.loader import render_to_string
from pydantic import BaseModel, Field, TypeAdapter

from dashboard.base.refusals import Refusal
from dashboard.live.registry import FRAGMENTS, digest
from dashboard.live.topics import GROUP
from scheduler_core.model.errors import InvalidInput

MAX_FRAGMENTS = 20
PAUSE_SECONDS = 0.3  # between two rounds of rendering, so that a busy fleet cannot occupy the server
CLOCK_SECONDS = 5
# Some things change by time alone and with nobody to announce it, such as readings going stale under a dead worker.
REDRAW_SECONDS = 30
SIGNED_OUT, BAD_MESSAGE = 4401, 4400

logger = logging.getLogger(__name__)


class Subscription(BaseModel):
    name: str
    query: str
    token: str
    digest: str  # of what the page shows now


SUBSCRIPTIONS: TypeAdapter[list[Subscription]] = TypeAdapter(
    Annotated[list[Subscription], Field(max_length=MAX_FRAGMENTS)]
)


def is_our_origin(origin: str, host: str) -> bool:
    """The port counts: whatever a machine serves on localhost gets our cookie too."""
    known_host = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return origin in settings.CSRF_TRUSTED_ORIGINS or (known_host and origin in (f"http://{host}", f"https://{host}"))


def signed_in_user(session_key: str | None) -> Any | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = auth.get_user(request)
    return user if user.is_authenticated else None


def draw(user: Any, subscription: Subscription) -> str:
    try:
        return FRAGMENTS[subscription.name].render(user, subscription.query, subscription.token)
    except (Refusal, InvalidInput, Http404) as error:
        problem = str(error)
    except Exception:
        logger.exception("The fragment %s could not be drawn", subscription.name)
        problem = "This part of the page could not be updated. Reload to try again."
    return render_to_string("live/problem.html", {"problem": problem})


class LiveConsumer(AsyncJsonWebsocketConsumer):  # type: ignore[misc]
    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        self.session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
        self.subscriptions: list[tuple[Subscription, set[str]]] = []
        self.outdated: dict[tuple[str, str], Subscription] = {}
        self.wake = asyncio.Event()
        self.tasks: list[asyncio.Task[None]] = []
        if not is_our_origin(headers.get("origin", ""), headers.get("host", "")) or not await self.user():
            await self.close()
            return
        await self.channel_layer.group_add(GROUP, self.channel_name)
        await self.accept()
        self.tasks = [asyncio.create_task(self.push()), asyncio.create_task(self.tick())]

    async def disconnect(self, code: int) -> None:
        for task in self.tasks:
            task.cancel()
        await self.channel_layer.group_discard(GROUP, self.channel_name)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """Take the page's whole list. Drawing all of it is the snapshot that follows every connect."""
        try:
            wanted = SUBSCRIPTIONS.validate_json(text_data or "")
            self.subscriptions = [(one, FRAGMENTS[one.name].topics_for(one.query)) for one in wanted]
        except (ValueError, KeyError, SuspiciousOperation):
            await self.close(BAD_MESSAGE)
            return
        self.outdated.clear()
        self.mark(None)

    async def changed(self, event: dict[str, Any]) -> None:
        self.mark(set(event["topics"]))

    def mark(self, changed: set[str] | None) -> None:
        for one, topics in self.subscriptions:
            if changed is None or not topics.isdisjoint(changed):
                self.outdated[one.name, one.query] = one
                self.wake.set()

    async def user(self) -> Any | None:
        return await database_sync_to_async(signed_in_user, thread_sensitive=False)(self.session_key)

    async def push(self) -> None:
        while await self.wake.wait():
            self.wake.clear()
            outdated, self.outdated = self.outdated, {}
            # Asked every round, so that signing out or losing a role takes effect on an open page.
            if not (user := await self.user()):
                await self.close(SIGNED_OUT)
                return
            for one in outdated.values():
                html = await database_sync_to_async(draw, thread_sensitive=False)(user, one)
                if digest(html) != one.digest:
                    one.digest = digest(html)
                    await self.send_json({"name": one.name, "query": one.query, "digest": one.digest, "html": html})
            await asyncio.sleep(PAUSE_SECONDS)

    async def tick(self) -> None:
        while True:
            for _ in range(REDRAW_SECONDS // CLOCK_SECONDS):
                await asyncio.sleep(CLOCK_SECONDS)
                self.mark({"clock"})
            self.mark(None)
            # The layer forgets a member after a day.
            await self.channel_layer.group_add(GROUP, self.channel_name)
