"""A length of time that several calls to a provider share."""

import math
import time
from collections.abc import Iterable, MutableMapping
from typing import Protocol

from scheduler_core.providers.protocol import Busy


class Streaming(Protocol):
    """A response of httpx or httpx2."""

    @property
    def headers(self) -> MutableMapping[str, str]: ...

    def iter_bytes(self) -> Iterable[bytes]: ...


class Allowance:
    def __init__(self, who: str, seconds: float = math.inf) -> None:
        """`who` starts a sentence, as "The cluster"."""
        self._who, self._deadline = who, time.monotonic() + seconds

    @property
    def is_limited(self) -> bool:
        return self._deadline < math.inf

    def seconds_left(self, most: float = math.inf) -> float:
        """Raises Busy when there are none."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise too_slow(self._who)
        return min(left, most)

    def read(self, reply: Streaming) -> bytes:
        """The body, unpacked. A client's own limit is on each silence, which a reply that trickles in never meets."""
        body = bytearray()
        for chunk in reply.iter_bytes():
            self.seconds_left()
            body += chunk
        reply.headers.pop("Content-Encoding", None)
        return bytes(body)


def too_slow(who: str) -> Busy:
    return Busy(f"{who} did not answer in time.")
