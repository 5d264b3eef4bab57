"""What the driver needs from a way of running machines."""

from dataclasses import dataclass
from typing import Protocol

from scheduler_core.providers.protocol import AttemptSpec


@dataclass(frozen=True, slots=True)
class RuntimeStatus:
    alive: bool = False  # its agent is running
    preparing: str = ""  # otherwise, the step that is under way
    vanished: bool = False  # it has run, and someone else has removed its files


@dataclass(frozen=True, slots=True)
class Written:
    taken_bytes: int  # of the disk, for certain
    apparent_bytes: int = 0  # beside those, by an engine's own figure, which can count the holes in sparse files

    @property
    def at_most_bytes(self) -> int:
        return self.taken_bytes + self.apparent_bytes


class Runtime(Protocol):
    """One machine. Calls that change it are made under its folder's lock."""

    starting_step: str
    login: str

    def check(self, attempt: AttemptSpec) -> None:
        """Raise Refused for an attempt that this runtime may not run."""

    def status(self) -> RuntimeStatus: ...

    def prepare(self, attempt: AttemptSpec) -> bool:
        """Do the next part of what comes before a start, and say whether it can start now."""

    def start(self) -> None: ...

    def script_report(self, offset: int) -> str:
        """As agent/script_output.py writes it, for a machine that is running."""

    def last_words(self) -> str:
        """Why the agent ended."""

    def pids(self) -> set[int]:
        """Processes that all of its own are or descend from, as its computer numbers them."""

    def written(self, disk: str) -> Written:
        """What its files take of this disk. It may be slow."""

    def warn(self, line: str) -> None:
        """Write the notice file, if the machine is running. An empty line removes it."""

    def authorize(self, attempt: AttemptSpec) -> None:
        """Replace the keys that log in, if the machine is running."""

    def stop(self) -> bool:
        """Says whether everything has ended."""

    def remove(self) -> bool:
        """Remove all that lies outside its folder, and say whether that is done."""
