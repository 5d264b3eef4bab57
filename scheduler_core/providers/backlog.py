"""Reading a program's output to its end, in several calls, however fast it grows meanwhile."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from scheduler_core.model.output import KEPT_BYTES, READ_BYTES, Output
from scheduler_core.providers.protocol import ProviderError


def with_backlog(first: Output, read_from: Callable[[int], Output | None]) -> Output:
    """All that had been printed when `first` was read, or its last `KEPT_BYTES`.

    The end is fixed by that first answer. A reader that went after a moving end would skip at every call, and so never
    have more than one call's bytes in a row.
    """
    end = first.end + first.unread_bytes
    start = max(first.start, end - KEPT_BYTES)
    data = bytearray(first.data[start - first.start :])
    with suppress(ProviderError):  # the next look goes on from here, or reports it
        for _ in range(KEPT_BYTES // READ_BYTES):
            at = start + len(data)
            if at >= end or not (piece := read_from(at)) or piece.start != at:
                break
            data += piece.data[: end - at]
    unread = end - start - len(data)
    # What was skipped to takes the whole log's place. A part of it will do only if the rest is sure to follow.
    if unread and start > first.start and (first.phase == "running" or not data):
        return first
    return replace(first, data=bytes(data), start=start, unread_bytes=unread)
