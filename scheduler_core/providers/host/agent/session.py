"""One ssh session: a command or a shell, joined to its channel by pipes or by a terminal."""

import asyncio
import contextlib
import fcntl
import os
import signal
import termios
from collections.abc import Callable
from io import FileIO

import asyncssh

from .pulse import Work
from .state import Spec

Session = asyncssh.SSHServerProcess[bytes]
Child = asyncio.subprocess.Process
SHELLS = ("/bin/bash", "/usr/bin/bash", "/bin/sh")
NODEYARDS_COMMAND = "/bin/sh"  # with which it reads a log, which is nobody's work
CHUNK_BYTES = 64 * 1024
TRANSFER_BYTES = 4096  # less than this at once on a pipe may be a program that keeps its connection alive
LAST_READS = 64  # a terminal gives as little as 1 KiB a read, and holds up to 64


async def run_session(spec: Spec, session: Session) -> None:
    _note_work(session)
    work = asyncio.create_task(_run(spec, session))
    hang_up = asyncio.create_task(session.channel.wait_closed())
    await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
    work.cancel()
    hang_up.cancel()


def _note_work(session: Session) -> None:
    if session.command != NODEYARDS_COMMAND:
        Work.note()


async def _run(spec: Spec, session: Session) -> None:
    try:
        with contextlib.ExitStack() as files:
            code = await (_on_terminal if session.term_type is not None else _on_pipes)(spec, session, files)
    except OSError as error:
        with contextlib.suppress(OSError):
            session.stderr.write(f"The shell cannot start: {error}.\r\n".encode())
        code = 127
    session.exit(code if code >= 0 else 128 - code)


async def _on_pipes(spec: Spec, session: Session, files: contextlib.ExitStack) -> int:
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (_own(files, os.pipe()) for _ in range(3))
    child = await _spawn(spec, session, stdin, stdout, stderr)
    feeding = asyncio.create_task(_feed(session, child, to_stdin))
    try:
        await asyncio.gather(_relay(session, from_stdout, session.stdout), _relay(session, from_stderr, session.stderr))
        return await child.wait()
    finally:
        await _end(feeding)


async def _on_terminal(spec: Spec, session: Session, files: contextlib.ExitStack) -> int:
    ours, theirs = _own(files, os.openpty())
    os.set_blocking(ours.fileno(), False)
    termios.tcsetwinsize(ours, (session.term_size[1], session.term_size[0]))
    child = await _spawn(spec, session, theirs, theirs, theirs)
    feeding = asyncio.create_task(_feed(session, child, ours))
    relaying = asyncio.create_task(_relay(session, ours, session.stdout))
    try:
        code = await child.wait()
    finally:
        await _end(feeding, relaying)
    # A job left in the background keeps the terminal open, so take what is there rather than wait for the end.
    with contextlib.suppress(OSError):
        for _ in range(LAST_READS):
            session.stdout.write(ours.read(CHUNK_BYTES) or b"")
    return code


def _own(files: contextlib.ExitStack, descriptors: tuple[int, int]) -> tuple[FileIO, FileIO]:
    first, second = (files.enter_context(FileIO(descriptor, "r+")) for descriptor in descriptors)
    return first, second


async def _end(*tasks: asyncio.Task[None]) -> None:
    """They must let go of their files before those are closed."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _spawn(spec: Spec, session: Session, stdin: FileIO, stdout: FileIO, stderr: FileIO) -> Child:
    shell = next((path for path in SHELLS if os.access(path, os.X_OK)), SHELLS[-1])
    arguments = ["-c", session.command] if session.command else ["-l"]
    peer, here = session.get_extra_info("peername"), session.get_extra_info("sockname")
    extras = {
        "SHELL": shell,
        "TERM": session.term_type,
        "SSH_AUTH_SOCK": session.channel.get_agent_path(),
        "SSH_CLIENT": f"{peer[0]} {peer[1]} {here[1]}",  # by which bash knows to read ~/.bashrc for a command
        "SSH_TTY": os.ttyname(stdin.fileno()) if stdin.isatty() else None,
        "SSH_CONNECTION": f"{peer[0]} {peer[1]} {here[0]} {here[1]}",
    }
    locale = {name: value for name, value in session.env.items() if name == "LANG" or name.startswith("LC_")}
    with stdin, stdout, stderr:
        return await asyncio.create_subprocess_exec(
            shell,
            *arguments,
            env=locale | spec.environment | {name: value for name, value in extras.items() if value},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=_take_terminal if stdin.isatty() else None,
        )


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


async def _feed(session: Session, child: Child, file: FileIO) -> None:
    """Pass on what the client sends, until it or the child has had enough."""
    os.set_blocking(file.fileno(), False)
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError, asyncssh.Error):
        while data := memoryview(await _next_input(session, child, file)):
            if session.term_type is not None or len(data) >= TRANSFER_BYTES:
                _note_work(session)
            while data := data[file.write(data) or 0 :]:
                await _ready(file, loop.add_writer, loop.remove_writer)
    if session.term_type is None:
        file.close()


async def _next_input(session: Session, child: Child, file: FileIO) -> bytes:
    while True:
        try:
            return await session.stdin.read(CHUNK_BYTES)
        except asyncssh.TerminalSizeChanged as change:
            if file.isatty():
                termios.tcsetwinsize(file, (change.height, change.width))
        except asyncssh.SignalReceived as received:
            if number := signal.Signals.__members__.get(f"SIG{received.signal}"):
                child.send_signal(number)
        except asyncssh.BreakReceived:
            child.send_signal(signal.SIGINT)


async def _relay(session: Session, file: FileIO, stream: asyncssh.SSHWriter[bytes]) -> None:
    os.set_blocking(file.fileno(), False)
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError, asyncssh.Error):  # Linux reports the end of a terminal as an error
        while True:
            await _ready(file, loop.add_reader, loop.remove_reader)
            data = file.read(CHUNK_BYTES)
            if data == b"":
                return
            if session.term_type is None and len(data or b"") >= TRANSFER_BYTES:
                _note_work(session)
            stream.write(data or b"")
            await stream.drain()


async def _ready(file: FileIO, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
    ready, descriptor = asyncio.Event(), file.fileno()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)
