"""A machine's folder in the data folder."""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from scheduler_core.providers.host.agent.state import tail, write_whole
from scheduler_core.providers.host.commands import RunCommand
from scheduler_core.providers.host.folder import LOCK_WAIT_SECONDS, PULL_EXIT, PULL_LOG, Folder
from scheduler_core.providers.local import processes
from scheduler_core.providers.local.commands import tool_environment
from scheduler_core.providers.protocol import ProviderError, Refused, Site

# Only a pull gets these: a proxy's address may hold a password.
PULL_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REGISTRY_AUTH_FILE", "SSL_CERT_DIR", "SSL_CERT_FILE")


def machines_root(site: Site) -> Path:
    return site.data_dir.absolute() / "machines" / site.installation_id


@contextlib.contextmanager
def locked(folder: Path, seconds: float = LOCK_WAIT_SECONDS) -> Iterator[bool]:
    """Whether we got the folder to ourselves. The system frees the lock when its holder dies."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        yield False
        return
    try:
        deadline = time.monotonic() + seconds
        while not (held := processes.try_lock(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.02)
        # The holder before us may have removed it.
        yield held and folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat())
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _full_disk_refuses() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Refused(f"The machine's record cannot be written: {error.strerror}.") from error


class MachineFolder(Folder):
    def __init__(self, site: Site, attempt_id: str, run: RunCommand) -> None:
        super().__init__(str(machines_root(site)), attempt_id)
        self.tag = f"{site.installation_id}/{attempt_id}"
        self.path = Path(self.place)
        self.home = self.path / "home"
        self._run = run

    def exists(self) -> bool:
        return self.path.exists()

    @_full_disk_refuses()
    def make(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)

    def remove(self) -> None:
        """Commands do the work, because a large home may take several calls."""
        for path in (str(self.home), self.place):
            if self._run(["rm", "-rf", path]).code:
                self._run(["find", path, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"])
                if (result := self._run(["rm", "-rf", path])).code:
                    raise ProviderError(f"The machine's files cannot be removed: {result.cause}.")

    def locked(self) -> contextlib.AbstractContextManager[bool]:
        return locked(self.path)

    def is_locked(self) -> bool:
        with locked(self.path, 0) as ours:
            return not ours and self.exists()

    def read(self, name: str) -> str | None:
        text = tail(self.path / name)
        # Read again if it has appeared meanwhile.
        return text or (tail(self.path / name) if (self.path / name).exists() else None)

    @_full_disk_refuses()
    def write(self, name: str, text: str) -> None:
        write_whole(self.path / name, text)

    def unlink(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def start_pull(self, argv: Sequence[str]) -> None:
        passed_on = {name: value for name, value in os.environ.items() if name.upper() in PULL_VARIABLES}
        environment = tool_environment() | passed_on | {"TMPDIR": self.place}  # half a download goes with the machine
        noting_the_end = ["/bin/sh", "-c", '"$@"; echo $? > "$0"', str(self.path / PULL_EXIT)]
        processes.start_detached(self.path, self.tag, [*noting_the_end, *argv], environment, self.path / PULL_LOG)

    def is_pulling(self) -> bool:
        return processes.detached_is_alive(self.path)

    def end_pull(self) -> bool:
        return processes.end_processes(self.tag)
