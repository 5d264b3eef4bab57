"""With several servers, a page may come back to another than the one that holds its shell. Redis then joins the two."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import UUID

from channels.layers import get_channel_layer

from dashboard.base.refusals import Refusal
from dashboard.base.transactions import recording
from dashboard.gateway.models import ShellHolder
from dashboard.gateway.passes import Pass, in_thread
from dashboard.gateway.terminal.shells import Message, Page, Shell, ShellId
from scheduler_core.providers.dialing.streams import until_one_ends

ANSWER_SECONDS = 3  # after which the holder is taken for gone, and its shell with it
BEAT_SECONDS = 5
SILENCE_SECONDS = 20

_showing: set[asyncio.Task[None]] = set()  # each outlasts its shell, to say how that ended


class _Peer:
    """The other server, as a page. Redis tells nobody that a listener has gone, so both sides keep saying something."""

    def __init__(self, inbox: asyncio.Queue[dict[str, Any]], channel: str) -> None:
        self._inbox, self._channel = inbox, channel

    async def receive(self) -> Message | None:
        with suppress(TimeoutError):
            while "beat" in (letter := await asyncio.wait_for(self._inbox.get(), SILENCE_SECONDS)):
                pass
            message: Message | None = letter["message"]
            return message
        return None

    async def send(self, message: Message | None) -> None:
        await _post(self._channel, message=message)

    async def beat(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            await _post(self._channel, beat=True)


async def _post(channel: str, /, **letter: Any) -> None:
    from redis import RedisError  # of the extra scale

    try:
        await get_channel_layer().send(channel, letter)
    except RedisError as error:
        raise BrokenPipeError from error


@asynccontextmanager
async def _listening() -> AsyncIterator[tuple[str, asyncio.Queue[dict[str, Any]]]]:
    from redis import RedisError

    layer, inbox = get_channel_layer(), asyncio.Queue[dict[str, Any]]()
    try:
        channel = await layer.new_channel()
    except RedisError as error:
        raise BrokenPipeError from error

    async def listen() -> None:
        while True:
            inbox.put_nowait(await layer.receive(channel))

    listening = asyncio.create_task(listen())
    await asyncio.sleep(0)  # the layer gives a channel up only when a receive on it is cancelled
    try:
        yield channel, inbox
    finally:
        listening.cancel()


async def offer(shell: Shell) -> None:
    """Shows the shell to the pages of other servers. While Redis or the database is away, it is only this server's."""
    if not get_channel_layer():
        return
    with suppress(OSError, Refusal):
        async with _listening() as (channel, inbox):
            try:
                await in_thread(_note_holder, shell.name, channel)
                while wish := await inbox.get():
                    _showing.add(task := asyncio.create_task(_show_to_server(shell, wish)))
                    task.add_done_callback(_showing.discard)
            finally:
                await in_thread(_forget_holder, shell.name, channel)


@recording()
def _note_holder(name: ShellId, channel: str) -> None:
    ShellHolder.objects.update_or_create(**name._asdict(), defaults={"channel": channel})


@recording()
def _forget_holder(name: ShellId, channel: str) -> None:
    ShellHolder.objects.filter(**name._asdict(), channel=channel).delete()


async def _show_to_server(shell: Shell, wish: dict[str, Any]) -> None:
    with suppress(OSError):
        if shell.is_shown and not wish["takes"]:
            return await _post(wish["channel"], channel="")
        async with _listening() as (channel, inbox):
            await _post(wish["channel"], channel=channel)
            peer, permit = _Peer(inbox, wish["channel"]), Pass(UUID(wish["machine"]), wish["session_key"])
            await until_one_ends(shell.show_to(peer, permit), peer.beat())
    return None


async def show_from_holder(name: ShellId, page: Page, permit: Pass, *, takes: bool) -> bool | None:
    """None if no other server holds that shell, and False if a page has it already and `takes` is not set."""
    if not get_channel_layer():
        return None
    holders = ShellHolder.objects.filter(**name._asdict()).values_list("channel", flat=True)
    if not (holder := await in_thread(holders.first)):
        return None
    async with _listening() as (channel, inbox):
        await _post(holder, channel=channel, takes=takes, machine=str(name.machine_id), session_key=permit.session_key)
        try:
            answer = await asyncio.wait_for(inbox.get(), ANSWER_SECONDS)
        except TimeoutError:
            return None
        if not answer["channel"]:
            return False
        peer = _Peer(inbox, answer["channel"])
        try:
            await until_one_ends(_pass_on(page, peer), _pass_on(peer, page), peer.beat())
        finally:
            await peer.send(None)
    return True


async def _pass_on(origin: Page, target: Page) -> None:
    while (message := await origin.receive()) is not None:
        await target.send(message)
        if isinstance(message, dict) and "end" in message:
            return
