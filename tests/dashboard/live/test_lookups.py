import asyncio
import threading

import pytest

from dashboard.live.viewers import Lookups


@pytest.fixture
def reads(monkeypatch):
    """The keys of each read of the database. A read lasts until `reads.may_end` is set."""

    class Reads(list):
        begun, may_end = threading.Event(), threading.Event()

    def signed_in(keys):
        made.append(set(keys))
        made.begun.set()
        made.may_end.wait()
        if "broken" in keys:
            raise ConnectionError
        return dict.fromkeys(keys, len(made))

    made = Reads()
    monkeypatch.setattr("dashboard.live.viewers.signed_in", signed_in)
    return made


def test_those_who_ask_during_a_read_share_the_next_one(reads):
    async def ask():
        lookups = Lookups()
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
        lookups = Lookups()
        with pytest.raises(ConnectionError):
            await lookups.including(["broken"])
        return await lookups.including(["a"])

    reads.may_end.set()
    assert asyncio.run(ask()) == {"a": 2}
