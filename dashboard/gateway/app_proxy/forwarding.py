"""Passes one request or WebSocket on to an app, streaming both ways. Host and Origin stay, since apps compare them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID

import httpcore
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES

from dashboard.gateway.activity import is_working_message, saw_work
from dashboard.gateway.connections import MAX_MESSAGE_BYTES, NORMAL_CLOSE, Connection, Socket
from dashboard.gateway.routes import Unreachable
from scheduler_core.providers.dialing.login import ChannelStream
from scheduler_core.providers.dialing.streams import as_socket, until_one_ends

Headers = list[tuple[bytes, bytes]]

HANDSHAKE_SECONDS = 60
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"te", b"trailer", b"upgrade", b"expect"}
_OF_HANDSHAKE = {b"host", *(b"sec-websocket-" + name for name in (b"key", b"version", b"extensions", b"protocol"))}
_OF_OUR_SERVER = {b"date", b"transfer-encoding"}
_NO_FOREIGN_FRAME = (b"content-security-policy", b"frame-ancestors 'self'")  # also for a page that comes from the cache
_BROKEN_HTTP = (httpcore.NetworkError, httpcore.ProtocolError)
_NO_HTTP = "What listens on that port did not answer in HTTP."


class _Wire(httpcore.AsyncNetworkStream):
    def __init__(self, stream: ChannelStream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        data = await self._stream.read()  # its parser takes any amount
        if not data and self._stream.is_cut_off:  # a reply may have no length, and end only by closing
            raise httpcore.ReadError
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            await self._stream.write(buffer)
        except OSError as error:
            raise httpcore.WriteError from error

    async def aclose(self) -> None:
        pass  # whoever opened the stream closes it


async def forward_request(client: Connection, headers: Headers, stream: ChannelStream) -> None:
    is_sent = asyncio.Event()

    async def body() -> AsyncIterator[bytes]:
        while not is_sent.is_set():
            if (event := await client.receive_event())["type"] == "http.disconnect":
                raise BrokenPipeError
            yield event.get("body", b"")
            if not event.get("more_body"):
                is_sent.set()

    async def until_client_leaves() -> None:
        await is_sent.wait()
        await client.receive_event()

    url = httpcore.URL(scheme=b"http", host=b"app", port=80, target=_target(client))
    request = httpcore.Request(client.scope["method"], url, headers=_without(headers, _HOP_BY_HOP), content=body())
    app = httpcore.AsyncHTTP11Connection(url.origin, _Wire(stream))
    await until_one_ends(_pass_reply_on(app, request, client), until_client_leaves())


async def _pass_reply_on(app: httpcore.AsyncHTTP11Connection, request: httpcore.Request, client: Connection) -> None:
    try:
        reply = await app.handle_async_request(request)
    except _BROKEN_HTTP as error:
        raise Unreachable(_NO_HTTP) from error
    headers = [*_without(reply.headers, _HOP_BY_HOP | _OF_OUR_SERVER), _NO_FOREIGN_FRAME]
    await client.send_event({"type": "http.response.start", "status": reply.status, "headers": headers})
    # A reply that breaks off is left unfinished, so that no browser takes half a file for the whole.
    with suppress(*_BROKEN_HTTP):
        async for chunk in reply.aiter_stream():
            await client.send_event({"type": "http.response.body", "body": chunk, "more_body": True})
        await client.send_event({"type": "http.response.body"})


async def forward_socket(client: Socket, headers: Headers, stream: ChannelStream, machine_id: UUID) -> None:
    passed = _without(headers, _HOP_BY_HOP | _OF_HANDSHAKE)
    async with as_socket(stream) as sock:
        try:
            app = await connect(
                f"ws://{client.headers['host']}{_target(client).decode('latin-1')}",
                sock=sock,
                additional_headers=[(name.decode("latin-1"), value.decode("latin-1")) for name, value in passed],
                subprotocols=client.scope.get("subprotocols") or None,
                user_agent_header=None,
                compression=None,
                proxy=None,
                open_timeout=HANDSHAKE_SECONDS,
                ping_interval=None,
                close_timeout=2,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=1,
            )
        except InvalidStatus as refusal:
            return await client.answer(refusal.response.status_code, [])
        except (WebSocketException, OSError, ValueError) as error:
            raise Unreachable(_NO_HTTP) from error
        try:
            with suppress(OSError):
                await client.accept(app.subprotocol)
                await until_one_ends(_to_app(client, app, machine_id), _to_client(app, client))
            await client.close(_sendable(app.close_code), app.close_reason or "")
        finally:
            await app.close(_sendable(client.close_code))
    return None


async def _to_app(client: Socket, app: ClientConnection, machine_id: UUID) -> None:
    with suppress(ConnectionClosed):
        while (message := await client.receive()) is not None:
            if is_working_message(client, message):
                saw_work(machine_id)
            await app.send(message)


async def _to_client(app: ClientConnection, client: Socket) -> None:
    with suppress(ConnectionClosed):
        while True:
            await client.send(await app.recv())


def _sendable(code: int | None) -> int:
    """Some codes only tell what became of a connection, and must not stand in a frame."""
    if code is None or code == 1005:  # none was given
        return NORMAL_CLOSE
    return code if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000 else 1011


def _target(client: Connection) -> bytes:
    scope: dict[str, Any] = client.scope
    return bytes(scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b""))


def _without(headers: Iterable[tuple[bytes, bytes]], names: Collection[bytes]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]
