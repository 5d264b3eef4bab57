"""A machine's folder on its computer. It is made first and removed last, so it says that the machine exists."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from scheduler_core.model.observation import RunSize
from scheduler_core.providers.protocol import AttemptSpec, ProviderError, Refused

ATTEMPT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
LOCK_WAIT_SECONDS = 1
CHANGE_SECONDS = 300  # for all that is done under a folder's lock
RECORD = "record.json"
STARTS = "starts"
PULL_LOG = "pull.log"
PULL_EXIT = "pull.exit"

# unstarted: it is being made and has never run. installed: its container is complete, and holds its files.
# deleting: there is no way back.
Mark = Literal["unstarted", "installed", "deleting"]


@dataclass(frozen=True, slots=True)
class MachineRecord:
    """What is settled at the first create, and the size that it last started with. A stored format."""

    runtime: str
    address: str
    port: int
    login: str
    host_key: str
    public_host_key: str
    disk_gib: float = 0
    cpus: float = 0
    memory_gib: float = 0
    device_ids: list[str] = field(default_factory=list)
    # Containers only.
    image: str = ""
    pulls_anonymously: bool = False
    limits_cpus: bool = False
    limits_memory: bool = False
    limits_threads: bool = False

    @property
    def size(self) -> RunSize | None:
        """The first release did not record it."""
        return RunSize(self.cpus, self.memory_gib, tuple(self.device_ids)) if self.cpus else None

    def sized_for(self, attempt: AttemptSpec) -> "MachineRecord":
        device_ids = sorted(card.device_id for card in attempt.cards)
        return replace(self, cpus=attempt.cpus, memory_gib=attempt.memory_gib, device_ids=device_ids)


class Folder(ABC):
    def __init__(self, root: str, attempt_id: str) -> None:
        if not ATTEMPT_ID.fullmatch(attempt_id):
            raise Refused(f"“{attempt_id}” is not the id of an attempt.")
        self.id = attempt_id
        self.place = f"{root}/{attempt_id}"

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def make(self) -> None: ...

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def locked(self) -> AbstractContextManager[bool]:
        """Whether we got the folder to ourselves. The lock is freed when its holder dies."""

    @abstractmethod
    def is_locked(self) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> str | None:
        """The end of a file, or None if there is none."""

    @abstractmethod
    def write(self, name: str, text: str) -> None:
        """Whole or not at all."""

    @abstractmethod
    def unlink(self, name: str) -> None: ...

    @abstractmethod
    def start_pull(self, argv: Sequence[str]) -> None:
        """Or a container's save. It outlives us. Its output goes to PULL_LOG, then its exit code to PULL_EXIT."""

    @abstractmethod
    def is_pulling(self) -> bool: ...

    @abstractmethod
    def end_pull(self) -> bool:
        """Says whether it has ended."""

    def record(self) -> MachineRecord | None:
        try:
            return None if (text := self.read(RECORD)) is None else MachineRecord(**json.loads(text))
        except (ValueError, TypeError) as error:
            raise ProviderError(f"{self.place}/{RECORD} is damaged. Remove that file to delete the machine.") from error

    def has_record(self) -> bool:
        """Even a damaged one."""
        return self.read(RECORD) is not None

    def save(self, record: MachineRecord) -> None:
        self.write(RECORD, json.dumps(asdict(record)))

    def has(self, mark: Mark) -> bool:
        return self.read(mark) is not None

    def mark(self, mark: Mark) -> None:
        self.write(mark, "")

    def unmark(self, mark: Mark) -> None:
        self.unlink(mark)

    def count_start(self, within_seconds: float) -> int:
        """Note a start, and say how many came just before it."""
        now = time.time()
        recent = [moment for moment in json.loads(self.read(STARTS) or "[]") if abs(now - moment) < within_seconds]
        self.write(STARTS, json.dumps([*recent, now]))
        return len(recent)

    def forget_starts(self) -> None:
        self.unlink(STARTS)
