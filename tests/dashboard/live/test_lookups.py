import asyncio
import threading

import pytest

from dashboard.live.viewers import Lookups


class Reads(list):
    """The keys of each read of the database. A read lasts until `may_end` is set."""

    def __init__(self):
        self.begun, self.may_end = threading.Event(), threading.Event()

    def __call__(self, keys):
        self.append(set(keys))
        self.begun.set()
        self.may_end.wait()
        if "broken" in keys:
            raise ConnectionError
        return dict.fromkeys(keys, len(self))


@pytest.fixture
def reads():
    return Reads()


def test_those_who_ask_during_a_read_share_the_next_one(reads):
    async def ask():
        lookups = Lookups(reads)
        early = asyncio.gather(lookups.including(["a"]), lookups.including(["b"]))
        await asyncio.to_thread(reads.begun.wait)
        gone, *late = [asyncio.create_task(lookups.including([key])) for key in "cad"]
        await asyncio.sleep(0)
        gone.cancel()
        reads.may_end.set()
        return [found["a"] for found in [*await early, *await asyncio.gather(*late)]]

    assert asyncio.run(ask()) == [1, 1, 2, 2]
    assert reads == [{"a", "b"}, {"a", "c", "d"}]


def test_a_failed_read_does_not_fail_the_next(reads):
    async def ask():
        lookups = Lookups(reads)
        with pytest.raises(ConnectionError):
            await lookups.including(["broken"])
        return await lookups.including(["a"])

    reads.may_end.set()
    assert asyncio.run(ask()) == {"a": 2}
