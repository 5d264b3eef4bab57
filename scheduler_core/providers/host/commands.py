"""The one thing that this package asks of a computer: to run a command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from scheduler_core.providers.protocol import ProviderError

NOT_INSTALLED = 127  # the exit code that a shell gives for a program it cannot find


class CommandTimeout(ProviderError):
    """A command was ended because it took too long."""


@dataclass(frozen=True, slots=True)
class Result:
    code: int
    output: str = ""
    errors: str = ""

    @property
    def cause(self) -> str:
        return last_line(self.errors) or last_line(self.output) or f"exit code {self.code}"


class Run(Protocol):
    def __call__(self, argv: Sequence[str], stdin: bytes = b"", seconds: float | None = None) -> Result:
        """Run a program with no shell between, or raise CommandTimeout. Output past a few MiB is cut off."""


def last_line(text: str) -> str:
    """Where a failing program says why. Docker follows that line with a pointer to its help."""
    lines = [line.strip() for line in text.splitlines() if line.strip() and "--help'" not in line]
    return lines[-1][-500:].rstrip(".") if lines else ""


def output_of(result: Result, program: str) -> str:
    if result.code:
        raise ProviderError(f"{program} failed: {result.cause}.")
    return result.output
