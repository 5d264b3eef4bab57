import asyncio

import pytest
from django.http import StreamingHttpResponse

from dashboard.base.handler import PooledHandler

CHUNKS = 100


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
        await handler({"type": "http", "method": "GET", "path": "/", "headers": []}, lambda: anext(incoming), send)

    handler, response = PooledHandler(), StreamingHttpResponse(chunks())
    handler.get_response = lambda request: response
    asyncio.run(serve())
    return len(made), len(got), response.closed


@pytest.mark.parametrize(("leaves_after", "expected"), [(None, (CHUNKS, CHUNKS, True)), (3, (4, 3, True))])
def test_a_download_is_made_only_while_its_client_stays(leaves_after, expected):
    assert download(leaves_after) == expected
