"""Calls to Azure Resource Manager. Every request leaves through `Arm._send`, and only to the source's own endpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from scheduler_core.providers.allowance import Allowance
from scheduler_core.providers.azure.config import AzureConfig
from scheduler_core.providers.azure.errors import Fault
from scheduler_core.providers.azure.tokens import bearer_token, forget_tokens
from scheduler_core.providers.protocol import Busy, Json, ProviderError
from scheduler_core.providers.web import (
    CALL_SECONDS,
    MAX_PAGES,
    PAGE_SECONDS,
    json_or_none,
    patiently,
    retry_after_seconds,
    send,
)

# The first of these that a path contains gives its version of the API.
_VERSIONS = (
    ("/microsoft.network/", "2024-05-01"),
    ("/microsoft.compute/skus", "2021-07-01"),
    ("/microsoft.compute/disks", "2024-03-02"),
    ("/microsoft.compute/", "2024-11-01"),
    ("/microsoft.authorization/", "2022-04-01"),
)
# Any other 404, such as for the subscription or from a proxy, says nothing about the resource.
_ABSENT = ("ResourceNotFound", "NotFound", "ResourceGroupNotFound")


@dataclass(frozen=True, slots=True)
class Accepted:
    """A change that Azure has taken on."""

    resource: Json
    operation: str = ""  # where to ask how it goes
    wait_seconds: float = 0


@cache
def _client() -> httpx.Client:
    return httpx.Client(follow_redirects=False)


class Arm:
    def __init__(self, config: AzureConfig, seconds: float = float("inf")) -> None:
        """`seconds` is for all calls together."""
        self._config, self._allowance = config, Allowance("Azure", seconds)

    def get(self, path: str, **query: str) -> Any:
        """None when it does not exist."""
        reply = self._send("GET", self._url(path, query))
        return None if _is_absent(reply) else _read(reply)

    def every(self, path: str, **query: str) -> Iterator[Json]:
        return self._items(self._url(path, query))

    def statuses(self, path: str) -> Iterator[Json]:
        return self._items(f"{self._url(path)}&statusOnly=true")

    def _items(self, url: str) -> Iterator[Json]:
        for _ in range(MAX_PAGES):
            page = self._page(url)
            yield from page["value"]
            if not (url := page.get("nextLink", "")):
                return
        raise ProviderError(f"Azure's list did not end after {MAX_PAGES:,} pages.")

    def put(self, path: str, body: Json, *, replace: bool = False) -> Accepted:
        """PUT also updates, so unless told to replace, Azure is asked to leave what exists as it is."""
        reply = self._send("PUT", self._url(path), json=body, headers={} if replace else {"If-None-Match": "*"})
        return Accepted({}) if reply.status_code == httpx.codes.PRECONDITION_FAILED else self._accepted(reply)

    def act(self, path: str, action: str) -> Accepted:
        return self._accepted(self._send("POST", self._url(f"{path}/{action}")))

    def delete(self, path: str) -> Accepted:
        reply = self._send("DELETE", self._url(path))
        return Accepted({}) if _is_absent(reply) else self._accepted(reply)

    def poll(self, operation: str) -> Accepted | Fault | None:
        """Still under way, failed, or None when there is no more to learn than the resource itself shows."""
        reply = self._send("GET", operation)
        if reply.status_code in (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND):
            return None
        if reply.status_code in (httpx.codes.BAD_REQUEST, httpx.codes.CONFLICT):
            return _fault(reply)
        body = _read(reply)
        status = body.get("status", "InProgress" if reply.status_code == httpx.codes.ACCEPTED else "Succeeded")
        if status == "Failed":
            return Fault.of(body, status)
        return None if status in ("Succeeded", "Canceled") else Accepted({}, operation, retry_after_seconds(reply))

    def _page(self, url: str) -> Json:
        page = patiently(lambda: _read(self._send("GET", url, seconds=PAGE_SECONDS)))
        if not isinstance(page, dict) or "value" not in page:
            raise ProviderError("Azure's answer was not a list.")
        return page

    def _accepted(self, reply: httpx.Response) -> Accepted:
        operation = reply.headers.get("Azure-AsyncOperation") or reply.headers.get("Location", "")
        return Accepted(_read(reply), operation if self._is_at_endpoint(operation) else "", retry_after_seconds(reply))

    def _url(self, path: str, query: dict[str, str] | None = None) -> str:
        version = next(version for part, version in _VERSIONS if part in path.lower())
        options = {f"${name}": value for name, value in (query or {}).items()}
        return str(httpx.URL(self._config.endpoint_url + path, params={"api-version": version, **options}))

    def _is_at_endpoint(self, url: str) -> bool:
        try:
            given, own = httpx.URL(url), httpx.URL(self._config.endpoint_url)
        except httpx.InvalidURL:
            return False
        return (given.scheme, given.host, given.port) == (own.scheme, own.host, own.port)

    def _send(self, method: str, url: str, seconds: float = CALL_SECONDS, **options: Any) -> httpx.Response:
        if not self._is_at_endpoint(url):
            raise ProviderError("Azure's answer pointed to another host, which was not called.")
        headers = options.pop("headers", {}) | {"Authorization": f"Bearer {bearer_token(self._config)}"}
        reply = send(_client(), "Azure", method, url, self._allowance.seconds_left(seconds), headers=headers, **options)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            forget_tokens()
            if _fault(reply).code == "ExpiredAuthenticationToken":
                raise Busy("The sign-in to Azure has expired, and is being renewed.")
        return reply


def _read(reply: httpx.Response) -> Any:
    if not reply.is_success:
        error = _fault(reply).as_error(reply.status_code)
        raise Busy(str(error), retry_after_seconds(reply)) if isinstance(error, Busy) else error
    try:
        return reply.json() if reply.content else {}
    except ValueError:
        raise ProviderError("Azure's answer was not JSON.") from None


def _fault(reply: httpx.Response) -> Fault:
    return Fault.of(json_or_none(reply), f"HTTP {reply.status_code}")


def _is_absent(reply: httpx.Response) -> bool:
    return reply.status_code == httpx.codes.NOT_FOUND and _fault(reply).code in _ABSENT
