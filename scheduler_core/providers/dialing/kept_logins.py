"""Runs a script in a machine, over a login that is kept for the next: a handshake costs far more than a script."""

import asyncio
import functools
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass

from asyncssh import SSHClientConnection

from scheduler_core.model.observation import SshAddress
from scheduler_core.providers.dialing.login import log_in, output_of
from scheduler_core.providers.protocol import AttemptSpec, Dialer, Launcher, ProviderError

IDLE_SECONDS = 45  # longer than between two measurements


@dataclass(eq=False)
class _Login:
    connection: SSHClientConnection
    opened: AsyncExitStack


_idle: dict[tuple[str, SshAddress], _Login] = {}  # only the loop's thread touches it
_closers: dict[_Login, asyncio.Task[None]] = {}
_starting = threading.Lock()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="machine-logins", daemon=True).start()
    return loop


def run_script(launcher: Launcher, attempt: AttemptSpec, script: str, most_bytes: int, seconds: float) -> bytes:
    """The script is the input of a POSIX shell, whatever the login's own shell is."""
    if (address := attempt.ssh) is None or not address.host_key:
        raise ProviderError("Nodeyard does not know the machine's address and host key yet.")
    with _starting:
        loop = _loop()
    key = attempt.id, address

    async def run(login: _Login | None, dialer: Dialer | None) -> bytes:
        opened = login.opened if login else AsyncExitStack()
        async with AsyncExitStack() as unless_kept, asyncio.timeout(seconds):
            unless_kept.push_async_callback(opened.aclose)
            if dialer:
                login = _Login(await opened.enter_async_context(log_in(dialer, address, attempt.login_key)), opened)
            said = await output_of(login.connection, "/bin/sh", script, most_bytes, seconds) if login else b""
            if login and said and key not in _idle:
                unless_kept.pop_all()
                _idle[key], _closers[login] = login, asyncio.create_task(_close_later(key, login))
        return said

    kept = asyncio.run_coroutine_threadsafe(_take(key), loop).result()
    try:
        # A kept login may have died unnoticed, with an earlier run of its machine.
        if kept and (said := asyncio.run_coroutine_threadsafe(run(kept, None), loop).result()):
            return said
        return asyncio.run_coroutine_threadsafe(run(None, launcher.dialer(attempt, address)), loop).result()
    except TimeoutError:
        raise ProviderError(f"The machine did not answer within {seconds} seconds.") from None


async def _take(key: tuple[str, SshAddress]) -> _Login | None:
    if login := _idle.pop(key, None):
        _closers.pop(login).cancel()
    return login


async def _close_later(key: tuple[str, SshAddress], login: _Login) -> None:
    await asyncio.sleep(IDLE_SECONDS)
    del _idle[key]
    try:
        await login.opened.aclose()
    finally:
        del _closers[login]
