"""Calls to the server. They use urllib, which loads in a fraction of the time of the HTTP libraries."""

import json
import time
from collections.abc import Iterator
from http.client import HTTPException, HTTPMessage
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import HTTPRedirectHandler, Request, build_opener

from nyard.failures import Failure, Refused, unreachable
from nyard.settings import Account, current_account
from nyard.terminal import tell

TIMEOUT_SECONDS = 60
PAGE_SIZE = 1000

Json = dict[str, Any]


class _NoRedirects(HTTPRedirectHandler):
    """urllib would take the token along to any host."""

    def redirect_request(self, *details: Any) -> None:
        raise Failure(f"The server redirects to {details[-1]}. Give nyard the dashboard's own address.")


class Api:
    def __init__(self, account: Account | None = None) -> None:
        self.account = account or current_account()
        self._opener = build_opener(_NoRedirects)

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        try:
            reply: Json = json.loads(self.exchange(method, path, body, **query)[0])
        except ValueError:
            raise Failure(f"{self.account.url} does not answer as Nodeyard does. Check the address.") from None
        return reply

    def listing(self, path: str, **query: Any) -> list[Json]:
        items: list[Json] = []
        while True:
            page = self.call("GET", path, limit=PAGE_SIZE, offset=len(items), **query)
            items += page["items"]
            if len(items) >= page["count"] or not page["items"]:
                return items

    def exchange(self, method: str, path: str, body: Json | None = None, **query: Any) -> tuple[bytes, HTTPMessage]:
        """Returns the reply's body and headers. Parameters that are None are left out."""
        parameters = urlencode({name: value for name, value in query.items() if value is not None})
        url = f"{self.account.url}/api/v1{path}?{parameters}".removesuffix("?")
        headers = {"Authorization": f"Bearer {self.account.token}", "Content-Type": "application/json"}
        request = Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
        while True:
            try:
                with self._opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
                    return reply.read(), reply.headers
            except HTTPError as error:
                refusal, seconds = Refused(error.code, error.read()), error.headers.get("Retry-After", "")
                if refusal.code != "too_fast" or not seconds.isdecimal():
                    raise refusal from None
                tell(f"{refusal} Waiting {seconds} s.")
                time.sleep(max(int(seconds), 1))
            except (OSError, HTTPException) as error:
                raise unreachable(self.account.url, error.reason if isinstance(error, URLError) else error) from None


def polls() -> Iterator[None]:
    """Without end, quickly at first and then every two seconds."""
    pause = 0.1
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.3, 2)
