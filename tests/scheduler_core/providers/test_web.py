import gzip
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
import time_machine

from scheduler_core.providers import allowance, web
from scheduler_core.providers.protocol import Busy


def sent(reply, **options):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: reply))
    return web.send(client, "It", "GET", "http://127.0.0.1/", **options)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("20", 20),
        ("Tue, 01 Jan 2030 12:00:20 GMT", 20),
        ("Tuesday, 01-Jan-30 12:00:20 GMT", 20),
        ("Tue Jan  1 12:00:20 2030", 20),
        ("Tue, 01 Jan 2030 11:00:00 GMT", 0),
        ("Tue, 41 Jan 2030 12:00:20 GMT", 0),
        ("soon", 0),
        ("-5", 0),
    ],
)
def test_retry_after_is_a_number_of_seconds_or_a_date(header, seconds):
    with time_machine.travel(datetime(2030, 1, 1, 12, tzinfo=UTC), tick=False), pytest.raises(Busy) as caught:
        sent(httpx.Response(503, headers={"Retry-After": header}))
    assert caught.value.wait_seconds == seconds


def test_a_reply_that_trickles_in_ends_at_the_time_limit(monkeypatch):
    trickled = []
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: len(trickled)))

    def a_byte_a_second():
        for _ in range(100):
            trickled.append(1)
            yield b" "

    with pytest.raises(Busy, match="did not answer in time"):
        sent(httpx.Response(200, content=a_byte_a_second()), timeout=5)
    assert len(trickled) == 5


def test_a_packed_reply_is_unpacked_once():
    packed = httpx.Response(200, headers={"Content-Encoding": "gzip"}, content=iter([gzip.compress(b"[1]")]))
    assert sent(packed).json() == [1]
