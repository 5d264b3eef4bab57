"""Each machine's log: bytes that are only ever appended, of which the last `KEPT_BYTES` are kept.

An offset counts from the first byte that was ever stored, so a reader can go on from where it was.
"""

import re
from typing import NamedTuple
from uuid import UUID

from dashboard.live.topics import publish
from dashboard.machines.models import Log, LogChunk
from scheduler_core.model.output import KEPT_BYTES, READ_BYTES, Output, Program

CHUNK_BYTES = 16 * 1024  # a chunk grows up to this, or a progress bar would take a row for each step
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\0")
_LEAST_OVERLAP = 32  # bytes. A shorter match is likely to be chance


class Part(NamedTuple):
    data: bytes
    start: int  # after the offset asked for, if that is no longer kept
    end: int


def read_log(machine_id: UUID, offset: int = 0, only: Program | None = None) -> Part:
    chunks = list(LogChunk.objects.filter(log=machine_id, end__gt=offset).order_by("end"))
    if not chunks:
        return Part(b"", offset, offset)
    end = chunks[-1].end
    start = max(offset, end - KEPT_BYTES, chunks[0].start)
    wanted = (chunk for chunk in chunks if only in (None, chunk.program))
    return Part(b"".join(bytes(chunk.data)[max(start - chunk.start, 0) :] for chunk in wanted), start, end)


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def plain_end(machine_id: UUID) -> str:
    """For a page without scripts: no colours, and of a line that was drawn again only its last state."""
    size = Log.objects.filter(machine=machine_id).values_list("size", flat=True).first() or 0
    text = read_log(machine_id, max(size - CHUNK_BYTES, 0)).data.decode(errors="replace")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in without_escapes(text).split("\n"))


def take_output(log: Log, program: Program, output: Output) -> None:
    """With its machine's row locked, as is all that follows. The caller saves the log."""
    offset, data = log.offsets.get(program, 0), output.data
    if program == "script" and not offset:  # an earlier release stored its end
        data = unseen(log.console.encode(), data)
    if output.start > offset:  # what is kept has no hole, which a reader could not know of
        log.size += output.start - offset
        log.chunks.all().delete()
    log.offsets[program] = output.end
    for first in range(0, len(data), READ_BYTES):  # old output goes a chunk at a time
        _append(log, program, data[first : first + READ_BYTES])


def take_console(machine_id: UUID, console: str) -> None:
    """Once a program's own output is being read, a console would only interrupt it."""
    log, console = Log.objects.get_or_create(machine_id=machine_id)[0], console.replace("\0", "")
    if console != log.console and not any(log.offsets.values()):
        _append(log, "script", unseen(log.console.encode(), console.encode()))
        log.console = console
        log.save(update_fields=["size", "console"])


def unseen(before: bytes, now: bytes) -> bytes:
    """What one piece of a log adds to an earlier one, which it may overlap or contain."""
    if before and (at := now.find(before)) >= 0:
        return now[at + len(before) :]
    start = -1
    while now and (start := before.find(now[:_LEAST_OVERLAP], start + 1)) >= 0:
        if now.startswith(before[start:]):
            return now[len(before) - start :]
    return now


def _append(log: Log, program: Program, data: bytes) -> None:
    if not data:
        return
    chunk = log.chunks.filter(end=log.size, program=program).first()
    if chunk is None or len(chunk.data) >= CHUNK_BYTES:
        chunk = LogChunk(log=log, program=program, data=b"")
    log.size += len(data)
    chunk.data, chunk.end = bytes(chunk.data) + data, log.size
    chunk.save()
    if log.size > KEPT_BYTES:
        log.chunks.filter(end__lte=log.size - KEPT_BYTES).delete()
    publish(f"log:{log.pk}")
