"""A length of time that several calls to a provider share."""

import math
import time
from collections.abc import Iterable

from scheduler_core.providers.protocol import Busy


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

    def read(self, chunks: Iterable[bytes]) -> bytes:
        """An HTTP client's own limit is on each silence, so a reply that trickles in would never meet it."""
        body = bytearray()
        for chunk in chunks:
            self.seconds_left()
            body += chunk
        return bytes(body)


def too_slow(who: str) -> Busy:
    return Busy(f"{who} did not answer in time.")
