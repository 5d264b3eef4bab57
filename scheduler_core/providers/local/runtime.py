"""What the provider needs from a way of running machines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from scheduler_core.providers.protocol import Order


@dataclass(frozen=True, slots=True)
class Status:
    alive: bool = False  # its agent is running
    preparing: str = ""  # otherwise, the step that is under way


class Runtime(Protocol):
    """One machine. Calls that change it are made under its folder's lock."""

    starting_step: str

    def status(self) -> Status: ...

    def prepare(self, order: Order) -> bool:
        """Do the next part of what comes before a start, and say whether it can start now."""

    def start(self) -> None: ...

    def report(self, alive: bool) -> str | None:
        """The agent's report, or None when it cannot be read."""

    def last_words(self) -> str:
        """Why the agent ended."""

    def pids(self) -> set[int]:
        """Its processes, as this computer numbers them."""

    def written_bytes(self, disk: Path) -> int:
        """The least that its files take of the disk that this path is on. It may be slow."""

    def warn(self, line: str) -> None:
        """Write the notice file, if the machine is running."""

    def authorize(self, order: Order) -> None:
        """Replace the keys that log in, if the machine is running."""

    def stop(self) -> bool:
        """Says whether everything has ended."""

    def remove(self) -> bool:
        """Remove all that lies outside its folder, and say whether that is done."""
