"""Calling a provider over HTTP: time limits, slowing down when told to, and errors in our own terms."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, Protocol, TypeVar

import httpx

from scheduler_core.providers.allowance import Allowance, too_slow
from scheduler_core.providers.protocol import Busy, ProviderError

CALL_SECONDS = 10
PAGE_SECONDS = 60  # for one page of a long list, which can run to megabytes
MAX_PAGES = 1000
TRIES = 4
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30

T = TypeVar("T")


class Reply(Protocol):
    """Of httpx, or of the client that an SDK brings."""

    @property
    def status_code(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    def json(self) -> Any: ...


def send(
    client: httpx.Client, who: str, method: str, url: str, timeout: float = CALL_SECONDS, **options: Any
) -> httpx.Response:
    """One try. `who` starts a sentence, as "The Grid Proxy". Replies below 500 but 429 are the caller's to read."""
    allowance = Allowance(who, timeout)
    try:
        with client.stream(method, url, timeout=timeout, **options) as reply:
            body = allowance.read(reply)
    except httpx.TimeoutException:
        raise too_slow(who) from None
    except httpx.HTTPError as error:
        cause = str(error).rstrip(".") or "the connection broke"
        raise ProviderError(f"{who} could not be reached: {cause}.") from None
    raise_if_busy(who, reply)
    return httpx.Response(reply.status_code, headers=reply.headers, content=body)


def raise_if_busy(who: str, reply: Reply) -> None:
    if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise Busy(f"{who} asks for fewer requests.", retry_after_seconds(reply))
    if reply.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise Busy(f"{who} has a fault (HTTP {reply.status_code}).", retry_after_seconds(reply))


def retry_after_seconds(reply: Reply) -> float:
    """The header is a number of seconds or a date. One that is neither asks for nothing."""
    header = reply.headers.get("Retry-After", "")
    if header.isdecimal():
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


def json_or_none(reply: Reply) -> Any:
    try:
        return reply.json()
    except (ValueError, RecursionError):
        return None


def patiently(call: Callable[[], T]) -> T:
    """For readings. A launcher never waits: the reconciler comes back to it."""
    for tries in range(1, TRIES):
        try:
            return call()
        except Busy as busy:
            if busy.wait_seconds > LONGEST_PAUSE_SECONDS:
                raise
            time.sleep(max(busy.wait_seconds, FIRST_PAUSE_SECONDS * 2 ** (tries - 1)))
    return call()
