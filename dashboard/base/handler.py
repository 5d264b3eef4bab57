"""Serves Django's pages to an ASGI server."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.db import close_old_connections
from django.http.response import HttpResponseBase
from django.urls import set_script_prefix

MOST_THREADS = 1000  # they are started only when all others are busy
MOST_IDLE = 32


class _Threads:
    """Lends single threads. One large ThreadPoolExecutor never ends any, and in Python 3.12 it loses count of the idle
    ones, so that a steady load makes it start all that it may."""

    def __init__(self) -> None:
        self._idle: list[ThreadPoolExecutor] = []
        self._room = asyncio.Semaphore(MOST_THREADS)

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[ThreadPoolExecutor]:
        async with self._room:
            thread = self._idle.pop() if self._idle else ThreadPoolExecutor(1, "request")
            yield thread  # after a cancellation it may still be busy, so it is not lent again
            if len(self._idle) < MOST_IDLE:
                self._idle.append(thread)
            else:
                thread.shutdown(wait=False)


class PooledHandler(ASGIHandler):
    """Hands a request once to a thread that exists. Django's own handler starts one, and crosses to it three times."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self._threads = _Threads()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return None
        with body:
            async with self._threads.borrowed() as thread:
                response = await sync_to_async(self._respond, thread_sensitive=False, executor=thread)(scope, body)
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
        if response.streaming:
            close_old_connections()  # it is closed later, on another thread
        else:
            response.close()
        return response
