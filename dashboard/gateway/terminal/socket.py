"""The terminal page's socket."""

import asyncio
import json
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Literal
from uuid import UUID

from django.conf import settings
from django.http import QueryDict
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from dashboard.base.refusals import Forbidden, Invalid, Refusal
from dashboard.gateway.activity import is_typing, saw_work
from dashboard.gateway.connections import Socket
from dashboard.gateway.passes import Admission, Limit, NoDatabase, Pass, TooMany, admit, in_thread, visiting
from dashboard.gateway.routes import NotRunningYet
from dashboard.gateway.terminal import relay
from dashboard.gateway.terminal.shells import SHELLS, Message, Shell, ShellId, shells
from dashboard.live.consumer import is_our_origin

TERMINAL_PAGES = Limit(2 * SHELLS.most, "terminal pages")
NUMBERS = {str(number): number for number in range(1, SHELLS.most + 1)}


class _Size(BaseModel):
    columns: Annotated[int, Field(ge=1, le=2000)]
    rows: Annotated[int, Field(ge=1, le=2000)]


class _Progress(BaseModel):
    drawn_bytes: Annotated[int, Field(ge=0)]


_CONTROL: TypeAdapter[_Size | _Progress] = TypeAdapter(_Size | _Progress)


class _Browser:
    """Its first use puts the visit in the audit trail, so a page that keeps asking a booting machine adds nothing."""

    def __init__(self, socket: Socket, admission: Admission, machine_id: UUID) -> None:
        self._machine_id = machine_id
        self._socket, self._admission, self._sent_bytes = socket, admission, 0

    @cached_property
    def _recording(self) -> asyncio.Task[None]:
        return asyncio.create_task(self._socket.record(self._admission, "opened a terminal in"))

    async def receive(self) -> Message | None:
        await self._recording
        if not isinstance(message := await self._socket.receive(), str):
            if message and is_typing(message):
                saw_work(self._machine_id)
            return message
        try:
            control = _CONTROL.validate_json(message)
        except ValidationError:
            raise Invalid("The terminal was sent a message that it does not know.") from None
        if isinstance(control, _Progress):  # a page that claimed more would have the server buffer for it
            control.drawn_bytes = min(control.drawn_bytes, self._sent_bytes)
        return control.model_dump()

    async def send(self, message: Message) -> None:
        await self._recording
        await self._socket.send(message if isinstance(message, bytes) else json.dumps(message))
        self._sent_bytes += len(message) if isinstance(message, bytes) else 0


async def terminal(socket: Socket, machine_id: UUID) -> None:
    if not is_our_origin(socket.headers.get("origin", ""), socket.headers.get("host", "")):
        return await socket.refuse(Forbidden("Only Nodeyard's own pages may open a terminal."))
    permit = Pass(machine_id, socket.cookie(settings.SESSION_COOKIE_NAME))
    with suppress(OSError):
        await socket.accept()  # first, since a browser tells its page nothing about a refused handshake
        try:
            admission = await in_thread(admit, permit)
            async with visiting(admission.user.pk, permit, TERMINAL_PAGES):
                wanted = QueryDict(socket.scope["query_string"]).get("shell", "")
                await _show(_Browser(socket, admission, machine_id), permit, admission, wanted)
        except Refusal as refusal:
            end: Literal["retry", "refused"] = "retry" if isinstance(refusal, NotRunningYet | NoDatabase) else "refused"
            await socket.send(json.dumps({"end": end, "text": str(refusal)}))
    return await socket.close()


async def _show(page: _Browser, permit: Pass, admission: Admission, wanted: str) -> None:
    """The numbered shell, even if another page has it. Without a number, the first that no page has."""
    takes = wanted in NUMBERS
    for number in [NUMBERS[wanted]] if takes else NUMBERS.values():
        name = ShellId(permit.machine_id, admission.user.pk, number)
        relayed = None if name in shells else await relay.show_from_holder(name, page, permit, takes=takes)
        if relayed:
            return None
        if relayed is None:
            shell = shells.get(name) or Shell(name, permit, admission.route, relay.offer)
            await shell.opened()
            if takes or not shell.is_shown:
                return await shell.show_to(page, permit)
    raise TooMany(f"You have {SHELLS.most} terminals open in this machine, which is the limit. Close one first.")
