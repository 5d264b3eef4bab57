"""A machine's ssh server: who may log in, file transfer and port forwarding."""

import asyncio
import contextlib
import signal
import socket
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import asyncssh

from .flow_control import bound_buffers, drained
from .keys import Keys
from .pulse import Work
from .session import Session, run_session
from .state import NOTICE, NOTICE_WITHDRAWN, Spec, tail

NOTICE_POLL_SECONDS = 0.5
KEYS_POLL_SECONDS = 1
LINGER_SECONDS = 5
PACKET_BYTES = 128 * 1024  # four times the usual, since an upload's cost is mostly by the packet


class Door:
    """Lets keys in, and puts out the connections of those that Nodeyard takes away."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        # All keys that each was told would do, since we are not told which of them it proved to have.
        self.accepted: dict[asyncssh.SSHServerConnection, set[bytes]] = {}

    def admits(self, connection: asyncssh.SSHServerConnection, key: bytes) -> bool:
        self.look()
        if is_usable := key in _usable_keys(self._keys.lines()):
            self.accepted.setdefault(connection, set()).add(key)
        return is_usable

    def look(self) -> None:
        if self._keys.refresh():
            usable = _usable_keys(self._keys.lines())
            for connection in [one for one, keys in self.accepted.items() if not keys <= usable]:
                connection.disconnect(asyncssh.DISC_BY_APPLICATION, "This key no longer logs in to the machine.")


class KeyLogin(asyncssh.SSHServer):
    def __init__(self, login: str, door: Door) -> None:
        self._login = login
        self._door = door

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def connection_lost(self, exc: Exception | None) -> None:
        self._door.accepted.pop(self._connection, None)

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return username == self._login and self._door.admits(self._connection, key.public_data)

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        return True

    def unix_connection_requested(self, dest_path: str) -> bool:
        return True

    def server_requested(self, listen_host: str, listen_port: int) -> bool:
        """Like OpenSSH, never open a remote forward to the whole network."""
        return listen_host in ("localhost", "127.0.0.1", "::1")


class Files(asyncssh.SFTPServer):
    """Serves sftp and both protocols of scp. Relative paths start at our working folder, the home."""

    def map_path(self, path: bytes) -> bytes:
        # The old scp protocol counts on a shell to expand this.
        return bytes(Path.cwd()) + path[1:] if path == b"~" or path.startswith(b"~/") else path

    async def read(self, file_obj: object, offset: int, size: int) -> bytes:
        Work.note()
        await drained(self.channel)
        return cast("bytes", super().read(file_obj, offset, size))

    def write(self, file_obj: object, offset: int, data: bytes) -> int:
        Work.note()
        return cast("int", super().write(file_obj, offset, data))

    def exit(self) -> None:
        # OpenSSH's scp reports a failure unless the sftp session ends with an exit status.
        channel = cast("asyncssh.SSHServerChannel[bytes]", self.channel)
        if channel.get_subsystem() == "sftp":
            channel.exit(0)


class Sessions:
    def __init__(self, spec: Spec, notice: Path) -> None:
        self._spec = spec
        self._notice = notice
        self._open: set[asyncio.Task[None]] = set()

    async def run(self, session: Session) -> None:
        work = asyncio.create_task(run_session(self._spec, session))
        self._open.add(work)
        work.add_done_callback(self._open.discard)
        shown = ""
        while session.term_type is not None and not work.done():
            with contextlib.suppress(OSError):
                if (text := tail(self._notice)) != shown:
                    session.stdout.write(f"\r\n\aNodeyard: {text.strip() or NOTICE_WITHDRAWN}\r\n".encode())
                shown = text
            await asyncio.wait([work], timeout=NOTICE_POLL_SECONDS)
        await work

    async def linger(self) -> None:
        """Hanging up would kill the programs in them, which were just asked to end and may be saving their work."""
        if self._open:
            await asyncio.wait(self._open, timeout=LINGER_SECONDS)


def serve(spec: Spec, listener: socket.socket, folder: Path) -> None:
    bound_buffers()
    asyncio.run(_serve(spec, listener, Door(Keys(folder, Path(spec.home))), Sessions(spec, folder / NOTICE)))


async def _serve(spec: Spec, listener: socket.socket, door: Door, sessions: Sessions) -> None:
    asked_to_end = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asked_to_end.set)
    await asyncssh.listen(
        sock=listener,
        config=None,
        server_factory=partial(KeyLogin, spec.login, door),
        server_host_keys=[asyncssh.import_private_key(spec.host_key)],
        process_factory=sessions.run,
        sftp_factory=Files,
        allow_scp=True,
        encoding=None,
        max_pktsize=PACKET_BYTES,
        line_editor=False,
        gss_host=None,
        keepalive_interval=60,
        keepalive_count_max=10,
    )
    while not asked_to_end.is_set():
        door.look()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asked_to_end.wait(), KEYS_POLL_SECONDS)
    await sessions.linger()
    # The supervisor replaces a server that a signal ended, and takes any other end for a fault.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


@lru_cache(maxsize=1)  # so that a bad key is logged once, not at every login
def _usable_keys(lines: frozenset[str]) -> frozenset[bytes]:
    keys = set()
    for line in lines:
        try:
            keys.add(asyncssh.import_public_key(line.strip().encode()).public_data)
        except Exception as error:  # a mistyped key fails in many ways, and must not lock the others out
            print(f"A public key was left out: {error}.", file=sys.stderr)
    return frozenset(keys)
