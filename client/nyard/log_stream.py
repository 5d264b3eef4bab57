"""Printing a machine's log as it grows."""

import codecs
import re
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from nyard.api import Api, Json, polls
from nyard.failures import Failure, Refused
from nyard.terminal import harmless, tell

AT_REST = ("stopped", "deleted", "failed")
FLOWING_SECONDS = 0.4  # between looks at a log that grows
OUTAGE_SECONDS = 600  # for which a server that has gone away is asked again
# What colours and progress bars are made of: a style, erasing in a line, a short move, a return or a backspace.
_DRAWING = re.compile(r"(\x1b\[[0-9;:]*m|\x1b\[[0-2]?K|\x1b\[[0-9]{0,2}[A-DG]|[\r\x08])")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;:?]{0,40})?\Z")

T = TypeVar("T")


class Printer:
    """A terminal gets colours and progress bars, and no other control. Anything else gets each line's last state."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._draws, self._held = sys.stdout.isatty(), ""

    def write(self, data: bytes, *, is_last: bool = False) -> None:
        text = self._held + self._decode(data, is_last)
        if is_last:
            ready = len(text)
        elif self._draws:
            ready = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        else:
            ready = text.rfind("\n") + 1
        text, self._held = text[:ready], text[ready:]
        if self._draws:
            parts = _DRAWING.split(text)
            shown = "".join(part if at % 2 else harmless(part) for at, part in enumerate(parts))
        else:
            shown = harmless("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")))
        print(shown, end="\x1b[0m" if is_last and self._draws else "", flush=True)


class ExactPrinter(Printer):
    """For a user's own command, whose output may be a file's bytes."""

    def write(self, data: bytes, *, is_last: bool = False) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()


def follow_log(
    api: Api, machine: Json, printer: Printer, is_over: Callable[[Json], bool], only: str | None = None
) -> Json:
    """Returns the machine as it was last. Its state is read before its log, so that the last lines are not missed."""
    path, offset, pace = f"/machines/{machine['id']}", 0, polls()
    try:
        while True:
            next(pace)
            data, headers = patiently(api.exchange, "GET", f"{path}/log", offset=offset, only=only)
            if lost := int(headers["Log-Start"]) - offset:
                tell(f"{lost:,} bytes are left out, since only the end of a log is kept.")
            printer.write(data)
            offset = int(headers["Log-End"])
            if is_over(machine):
                return machine
            if data:
                time.sleep(FLOWING_SECONDS)
                pace = polls()
            machine = patiently(api.call, "GET", path)
    finally:
        printer.write(b"", is_last=True)


def patiently(call: Callable[..., T], *arguments: str, **query: object) -> T:
    """A job outlasts a restart of the server, and so should whoever waits for it."""
    give_up_at = None
    while True:
        try:
            return call(*arguments, **query)
        except Failure as failure:
            is_final = isinstance(failure, Refused) and failure.status < 500
            if is_final or time.monotonic() > (give_up_at or float("inf")):
                raise
            if give_up_at is None:
                give_up_at = time.monotonic() + OUTAGE_SECONDS
                tell(f"{failure} Trying again.")
            time.sleep(2)
