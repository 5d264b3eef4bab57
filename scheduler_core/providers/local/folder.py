"""A machine's folder in the data folder. It is made first and removed last, so it says that the machine exists."""

import contextlib
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from scheduler_core.providers.host.agent.state import write_whole
from scheduler_core.providers.host.commands import Run
from scheduler_core.providers.protocol import ProviderError, Refused, Site

MACHINE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
LOCK_WAIT_SECONDS = 1

# unstarted: it is being made and has never run. installed: its container holds the agent.
# deleting: there is no way back.
Mark = Literal["unstarted", "installed", "deleting"]


@dataclass(frozen=True, slots=True)
class Record:
    """What is settled at the first create and kept for the machine's life. A stored format."""

    runtime: str
    address: str
    port: int
    login: str
    host_key: str
    public_host_key: str
    disk_gib: float = 0
    # Containers only.
    image: str = ""
    device_ids: list[str] = field(default_factory=list)
    limits_cpus: bool = False
    limits_memory: bool = False


def machines_root(site: Site) -> Path:
    return site.data_dir.absolute() / "machines" / site.installation_id


def all_folders(site: Site) -> list["MachineFolder"]:
    paths = machines_root(site).glob("*")
    return [MachineFolder(site, path.name) for path in paths if path.is_dir() and MACHINE_ID.fullmatch(path.name)]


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
        while not (held := try_lock(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.02)
        # The holder before us may have removed it.
        yield held and folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat())
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class MachineFolder:
    def __init__(self, site: Site, machine_id: str) -> None:
        if not MACHINE_ID.fullmatch(machine_id):
            raise Refused(f"“{machine_id}” is not a machine id.")
        self.id = machine_id
        self.tag = f"{site.installation_id}/{machine_id}"
        self.path = machines_root(site) / machine_id
        self.home = self.path / "home"
        self._record_path = self.path / "record.json"

    def make(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)

    def record(self) -> Record | None:
        try:
            return Record(**json.loads(self._record_path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise ProviderError(f"{self._record_path} is damaged. Remove that file to delete the machine.") from error

    def save(self, record: Record) -> None:
        write_whole(self._record_path, json.dumps(asdict(record)))

    def has(self, mark: Mark) -> bool:
        return (self.path / mark).exists()

    def mark(self, mark: Mark) -> None:
        (self.path / mark).touch()

    def unmark(self, mark: Mark) -> None:
        (self.path / mark).unlink(missing_ok=True)

    def count_start(self, within_seconds: float) -> int:
        """Note a start, and say how many came just before it."""
        path, now = self.path / "starts", time.time()
        earlier = json.loads(path.read_bytes()) if path.exists() else []
        recent = [moment for moment in earlier if abs(now - moment) < within_seconds]
        write_whole(path, json.dumps([*recent, now]))
        return len(recent)

    def forget_starts(self) -> None:
        (self.path / "starts").unlink(missing_ok=True)

    def remove(self, run: Run) -> None:
        """Commands do the work, because a large home may take several calls."""
        for path in (self.home, self.path):
            if run(["rm", "-rf", str(path)]).code:
                run(["find", str(path), "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"])
                if (result := run(["rm", "-rf", str(path)])).code:
                    raise ProviderError(f"The machine's files cannot be removed: {result.cause}.")
