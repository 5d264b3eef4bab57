"""A machine's ssh server: who may log in, file transfer and port forwarding."""

import asyncio
import socket
import sys
from functools import partial
from pathlib import Path
from typing import cast

import asyncssh

from .session import run_session
from .state import Spec


class Access(asyncssh.SSHServer):
    def __init__(self, login: str, keys: frozenset[bytes]) -> None:
        self._login = login
        self._keys = keys

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return username == self._login and key.public_data in self._keys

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

    def exit(self) -> None:
        # OpenSSH's scp reports a failure unless the sftp session ends with an exit status.
        channel = cast("asyncssh.SSHServerChannel[bytes]", self.channel)
        if channel.get_subsystem() == "sftp":
            channel.exit(0)


def serve(spec: Spec, listener: socket.socket) -> None:
    asyncio.run(_serve(spec, listener))


async def _serve(spec: Spec, listener: socket.socket) -> None:
    server = await asyncssh.listen(
        sock=listener,
        config=None,
        server_factory=partial(Access, spec.login, _usable_keys(spec.public_keys)),
        server_host_keys=[asyncssh.import_private_key(spec.host_key)],
        process_factory=partial(run_session, spec),
        sftp_factory=Files,
        allow_scp=True,
        encoding=None,
        line_editor=False,
        gss_host=None,
        keepalive_interval=60,
        keepalive_count_max=10,
    )
    await server.wait_closed()


def _usable_keys(lines: list[str]) -> frozenset[bytes]:
    keys = set()
    for line in lines:
        try:
            keys.add(asyncssh.import_public_key(line.strip().encode()).public_data)
        except asyncssh.KeyImportError as error:
            print(f"A public key was left out: {error}.", file=sys.stderr)
    return frozenset(keys)
