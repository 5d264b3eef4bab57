"""What a machine's start-up script and a job's command print, and how far they have come."""

from dataclasses import dataclass
from typing import Literal

KEPT_BYTES = 10_000_000  # of the end of each machine's log
READ_BYTES = 1_000_000  # at a time

Program = Literal["script", "command"]
# "cut_off": it began, is no longer there, and left no exit code.
Phase = Literal["unstarted", "running", "exited", "cut_off"]


@dataclass(frozen=True, slots=True)
class Output:
    phase: Phase
    exit_code: int | None = None
    data: bytes = b""
    start: int = 0  # of the data. Not the offset asked for if that is past the end
    unread_bytes: int = 0  # after the data

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    @property
    def is_complete(self) -> bool:
        """The program is over, and all that it printed has been read."""
        return self.phase != "running" and not self.unread_bytes
