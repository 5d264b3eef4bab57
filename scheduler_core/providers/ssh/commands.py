"""Running commands on a host, whatever the login's shell is and whatever its start-up files print."""

import asyncio
import contextlib
import math
import shlex
import time
from collections.abc import AsyncIterator, Iterator, Sequence

import asyncssh

from scheduler_core.providers.dialing.login import BROKEN
from scheduler_core.providers.host.commands import (
    NOT_INSTALLED,
    OUTPUT_LIMIT_BYTES,
    CommandResult,
    CommandTimeout,
    Unreachable,
    last_line,
)
from scheduler_core.providers.host.launch import ANSWER_SECONDS, GREETING
from scheduler_core.providers.ssh.connections import Connection, Route, channel, wait_for

CHUNK_BYTES = 256 * 1024
RELEASE_SECONDS = 2
# All that the login's shell sees, since csh and fish quote differently. The script is the first line of the input.
SHELL = """/bin/sh -c 'read -r script; eval "$(printf %b "$script")"'"""
BEGIN = "--nodeyard--"
# Closing a channel ends no command, so the host keeps the time too. A tool that is there but lacks a library exits
# like one that is not there.
SCRIPT = f"""
cd "$HOME" || exit
command -v timeout > /dev/null || {{ echo "coreutils is not installed" >&2; exit 1; }}
echo {BEGIN}; echo {BEGIN} >&2
export LC_ALL=C PATH="$PATH:/opt/rocm/bin:/snap/bin"
command -v "$2" > /dev/null || exit {NOT_INSTALLED}
timeout -k 2 "$@"; code=$?
exit $((code == {NOT_INSTALLED} ? 1 : code))
"""

Process = asyncssh.SSHClientProcess[bytes]


class RemoteRun:
    """Runs commands in the login's home folder. They share one allowance of time."""

    def __init__(self, route: Route, seconds: float, limit_bytes: int = OUTPUT_LIMIT_BYTES) -> None:
        self._route = route
        self._limit_bytes = limit_bytes  # of a command's output
        self._deadline = time.monotonic() + seconds

    def __call__(
        self, argv: Sequence[str], stdin: bytes | memoryview = b"", seconds: float | None = None
    ) -> CommandResult:
        with self._in_time(argv[0]):
            return wait_for(self._run(argv, stdin, min(self._seconds_left, seconds or math.inf)))

    @contextlib.contextmanager
    def holding(self, argv: Sequence[str], more_seconds: float) -> Iterator[str]:
        """Gives the first line that a command prints. Its input ends with the block, or with our connection.

        The host ends it at the latest `more_seconds` after the allowance.
        """
        held = contextlib.AsyncExitStack()
        with self._in_time(argv[0]):
            process, line = wait_for(self._hold(held, argv, more_seconds + ANSWER_SECONDS))
        try:
            yield line
        finally:
            with contextlib.suppress(Unreachable, TimeoutError):
                wait_for(_release(held, process))

    def greets(self, address: str, port: int) -> bool | None:
        """Whether an ssh server answers there, seen from the host. None where sshd forwards no connections."""
        with self._in_time("The machine"):
            return wait_for(self._greets(address, port))

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextlib.contextmanager
    def _in_time(self, what: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            what = "A command" if what == "/bin/sh" else what
            raise CommandTimeout(f"{what} did not answer in time on {self._route.host.name}.") from None

    @contextlib.asynccontextmanager
    async def _started(self, argv: Sequence[str], seconds: float) -> AsyncIterator[Process]:
        script = f"set -- {math.ceil(seconds) + 1} {shlex.join(argv)}{SCRIPT}"
        async with channel(self._route, lambda connection: connection.create_process(SHELL, encoding=None)) as process:
            with contextlib.suppress(BrokenPipeError):  # what it printed says why
                process.stdin.write(script.replace("\\", "\\\\").replace("\n", "\\n").encode() + b"\n")
            yield process

    async def _run(self, argv: Sequence[str], stdin: bytes | memoryview, seconds: float) -> CommandResult:
        if seconds <= 0:
            raise TimeoutError
        async with asyncio.timeout(seconds), self._started(argv, seconds) as process:
            output, errors, _ = await asyncio.gather(
                _text(process.stdout, self._limit_bytes), _text(process.stderr), _feed(process, stdin)
            )
            await process.wait_closed()
            if process.returncode is None:
                raise ConnectionResetError
        if BEGIN not in output:
            raise self._runs_nothing(errors or output)
        return CommandResult(process.returncode, output.partition(f"{BEGIN}\n")[2], errors.partition(f"{BEGIN}\n")[2])

    async def _hold(
        self, held: contextlib.AsyncExitStack, argv: Sequence[str], more_seconds: float
    ) -> tuple[Process, str]:
        async with asyncio.timeout(self._seconds_left), contextlib.AsyncExitStack() as starting:
            process = await starting.enter_async_context(self._started(argv, self._seconds_left + more_seconds))
            try:
                await process.stdout.readuntil(f"{BEGIN}\n".encode())
            except asyncio.IncompleteReadError as ended:
                raise self._runs_nothing(
                    await _text(process.stderr) or ended.partial.decode(errors="replace")
                ) from None
            line = (await process.stdout.readline()).decode(errors="replace").strip()
            held.push_async_exit(starting.pop_all())
        return process, line

    async def _greets(self, address: str, port: int) -> bool | None:
        async def ask(connection: Connection) -> bool | None:
            try:
                reader, writer = await connection.open_connection(address, port)
            except asyncssh.ChannelOpenError as error:
                if connection.is_closed():
                    raise
                return None if error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED else False
            with contextlib.closing(writer), contextlib.suppress(*BROKEN):
                return bytes(await asyncio.wait_for(reader.read(64), ANSWER_SECONDS)).startswith(GREETING)
            return False

        async with asyncio.timeout(self._seconds_left + ANSWER_SECONDS), channel(self._route, ask) as answer:
            return answer

    def _runs_nothing(self, printed: str) -> Unreachable:
        host = self._route.host
        return Unreachable(host.name, f"runs no commands for {host.login}: {last_line(printed) or 'it says nothing'}")


async def _release(held: contextlib.AsyncExitStack, process: Process) -> None:
    async with asyncio.timeout(RELEASE_SECONDS), held:
        await _feed(process, b"")
        await process.wait()


async def _feed(process: Process, data: bytes | memoryview) -> None:
    with contextlib.suppress(*BROKEN):  # a command need not read its input
        for start in range(0, len(data), CHUNK_BYTES):
            process.stdin.write(bytes(data[start : start + CHUNK_BYTES]))
            await process.stdin.drain()
        process.stdin.write_eof()


async def _text(stream: asyncssh.SSHReader[bytes], limit_bytes: int = OUTPUT_LIMIT_BYTES) -> str:
    read = bytearray()
    while chunk := await stream.read(CHUNK_BYTES):
        read += chunk
        if len(read) > limit_bytes:
            raise TimeoutError
    return read.decode(errors="replace")
