"""The whole server as one ASGI application: pages, sockets, the gateway, and background work unless workers do it."""

import asyncio
import os
from typing import Any

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.urls import path, re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
django.setup(set_prefix=False)

# These import models, which Django allows only from here on.
from dashboard.background import runner  # noqa: E402
from dashboard.base.handler import PooledHandler  # noqa: E402
from dashboard.body_limit import Receive, Send, with_body_limit  # noqa: E402
from dashboard.gateway.passes import watch_visits  # noqa: E402
from dashboard.gateway.routing import with_gateway  # noqa: E402
from dashboard.live.consumer import LiveConsumer  # noqa: E402
from dashboard.live.hub import Hub  # noqa: E402


async def lifespan(scope: Any, receive: Receive, send: Send) -> None:
    await receive()
    hub, watch = asyncio.create_task(Hub().run()), asyncio.create_task(watch_visits())
    await asyncio.to_thread(runner.start, works=not settings.REDIS_URL)
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(runner.stop)
    hub.cancel()
    watch.cancel()
    await send({"type": "lifespan.shutdown.complete"})


async def no_such_socket(scope: Any, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


sockets: list[Any] = [path("live", LiveConsumer.as_asgi()), re_path("", no_such_socket)]  # type: ignore[arg-type]
pages = PooledHandler()
dashboard = ProtocolTypeRouter({"http": with_body_limit(pages), "websocket": URLRouter(sockets), "lifespan": lifespan})
application = with_gateway(dashboard)
