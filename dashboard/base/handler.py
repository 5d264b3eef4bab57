"""Serves Django's pages to an ASGI server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.http.response import HttpResponseBase
from django.urls import set_script_prefix

MOST_THREADS = 1000  # they are started only when all others are busy


class PooledHandler(ASGIHandler):
    """Hands a request once to a thread that exists. Django's own handler starts one, and crosses to it three times."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        pool = ThreadPoolExecutor(MOST_THREADS, "request")
        self._respond_in_thread = sync_to_async(self._respond, thread_sensitive=False, executor=pool)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return None
        with body:
            response = await self._respond_in_thread(scope, body)
            if response.streaming:
                return await self._stream(response, receive, send)
            return await self.send_response(response, send)

    async def _stream(self, response: HttpResponseBase, receive: Any, send: Any) -> None:
        """Only while the client stays. After that the server would take the rest at full speed, and drop it."""
        disconnect = asyncio.ensure_future(receive())  # the one message that can follow a body

        async def send_if_heard(message: Any) -> None:
            if disconnect.done():
                raise RequestAborted
            await send(message)

        async with ThreadSensitiveContext():
            try:
                with suppress(RequestAborted):
                    await self.send_response(response, send_if_heard)
            finally:
                disconnect.cancel()
                await sync_to_async(response.close)()

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        set_script_prefix(get_script_prefix(scope))
        signals.request_started.send(type(self), scope=scope)
        request, refusal = self.create_request(scope, body)
        response: HttpResponseBase = refusal if request is None else self.get_response(request)  # type: ignore[assignment]
        if not response.streaming:
            response.close()
        return response
