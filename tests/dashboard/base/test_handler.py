import asyncio
import threading

import pytest
from django.http import HttpResponse, StreamingHttpResponse

from dashboard.base.handler import MOST_IDLE, PooledHandler
from tests.rigs.waiting import until

CHUNKS = 100
GET = {"type": "http", "method": "GET", "path": "/", "headers": []}


def download(leaves_after):
    """The chunks that were made, what the client got, and whether the response was closed."""
    made, got, left = [], [], asyncio.Event()

    async def chunks():
        for number in range(CHUNKS):
            await asyncio.sleep(0)
            made.append(number)
            yield b"x"

    async def messages():
        yield {"type": "http.request"}
        await left.wait()
        yield {"type": "http.disconnect"}

    async def send(message):
        if not left.is_set() and message.get("body"):  # as uvicorn, which never says that nobody listens
            got.append(message["body"])
        if len(got) == leaves_after:
            left.set()

    async def serve():
        incoming = messages()
        await handler(GET, lambda: anext(incoming), send)

    handler, response = PooledHandler(), StreamingHttpResponse(chunks())
    handler.get_response = lambda request: response
    asyncio.run(serve())
    return len(made), len(got), response.closed


@pytest.mark.parametrize(("leaves_after", "expected"), [(None, (CHUNKS, CHUNKS, True)), (3, (4, 3, True))])
def test_a_download_is_made_only_while_its_client_stays(leaves_after, expected):
    assert download(leaves_after) == expected


def threads_that_serve(handler, *, clients, requests_each):
    """The first requests of all clients overlap."""
    threads, together = [], threading.Barrier(clients, timeout=60)

    def respond(request):
        threads.append(threading.current_thread())
        if len(threads) <= clients:
            together.wait()
        return HttpResponse()

    async def client():
        for _ in range(requests_each):
            await handler(GET, lambda: asyncio.sleep(0, {"type": "http.request"}), lambda message: asyncio.sleep(0))

    async def serve():
        await asyncio.gather(*(client() for _ in range(clients)))

    handler.get_response = respond
    asyncio.run(serve())
    return set(threads)


def test_a_steady_load_takes_one_thread_for_each_client():
    assert len(threads_that_serve(PooledHandler(), clients=10, requests_each=100)) == 10


def test_the_threads_of_a_burst_end_but_for_a_few():
    threads = threads_that_serve(handler := PooledHandler(), clients=2 * MOST_IDLE, requests_each=1)
    until(lambda: sum(thread.is_alive() for thread in threads) == MOST_IDLE, "the others end")
    assert threads_that_serve(handler, clients=1, requests_each=3) < threads
