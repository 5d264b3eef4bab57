"""Calls to Compute Engine's REST API, for one project."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any
from uuid import UUID

import httpx

from scheduler_core.providers.allowance import Allowance
from scheduler_core.providers.gcp.config import ENDPOINT_URL, GcpConfig
from scheduler_core.providers.gcp.errors import WHO, Missing, error_of, failure_of, only_looking
from scheduler_core.providers.gcp.tokens import tokens_for
from scheduler_core.providers.protocol import Busy, Json, ProviderError
from scheduler_core.providers.web import CALL_SECONDS, MAX_PAGES, PAGE_SECONDS, json_or_none, patiently, send

_PAGE_ITEMS = 500


@cache
def _client() -> httpx.Client:
    return httpx.Client()


class Compute:
    """A path is below the project, unless it starts with projects/."""

    def __init__(self, config: GcpConfig, *, within_seconds: float = math.inf) -> None:
        """With a time limit, which all its calls share, it never waits to try again."""
        self._config = config
        self._allowance = Allowance(WHO, within_seconds)

    @property
    def project_path(self) -> str:
        return f"projects/{self._config.project_id}"

    def link(self, path: str) -> str:
        return path if path.startswith("projects/") else f"{self.project_path}/{path}"

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        once = partial(self._call, method, path, body, query)
        return once() if self._allowance.is_limited else patiently(once)

    def find(self, path: str) -> Json | None:
        with suppress(Missing):
            return self.call("GET", path)
        return None

    def items(self, path: str, method: str = "GET", **query: Any) -> list[Json]:
        return [item for page in self._pages(method, path, query) for item in page.get("items", ())]

    def everywhere(self, collection: str, **query: Any) -> list[Json]:
        """From all zones and regions, or not at all."""
        found = []
        for page in self._pages("GET", f"aggregated/{collection}", query):
            scopes = page.get("items", {})
            warned = [name for name, scope in scopes.items() if scope.get("warning", {}).get("code") == "UNREACHABLE"]
            if unreachable := page.get("unreachables") or warned:
                raise ProviderError(f"{WHO} could not reach {unreachable[0]}, so its list of {collection} is partial.")
            found += [item for scope in scopes.values() for item in scope.get(collection, ())]
        return found

    def operation(self, scope: str, token: UUID) -> Json | None:
        """The one that a request with this id began, in a scope such as zones/us-west1-b."""
        with only_looking():
            return next(iter(self.items(f"{scope}/operations", filter=f'clientOperationId = "{token}"')), None)

    def _pages(self, method: str, path: str, query: Json) -> Iterator[Json]:
        place: Json = {}
        for _ in range(MAX_PAGES):
            yield (page := self.call(method, path, maxResults=_PAGE_ITEMS, **query, **place))
            if not page.get("nextPageToken"):
                return
            place = {"pageToken": page["nextPageToken"]}
        raise ProviderError(f"{WHO}'s list did not end after {MAX_PAGES:,} pages.")

    def _call(self, method: str, path: str, body: Json | None, query: Json) -> Json:
        tokens = tokens_for(self._config)
        headers = {"Authorization": f"Bearer {tokens.current()}"}
        seconds = self._allowance.seconds_left(CALL_SECONDS if self._allowance.is_limited else PAGE_SECONDS)
        url = f"{self._config.endpoint_url or ENDPOINT_URL}/compute/v1/{self.link(path)}"
        reply = send(_client(), WHO, method, url, json=body, params=query, headers=headers, timeout=seconds)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            tokens.forget()
            raise Busy(f"{WHO} did not accept the access token. Check that the service account is enabled.")
        document = json_or_none(reply)
        if reply.is_success and isinstance(document, dict):
            return document
        error = document.get("error") if isinstance(document, dict) else None
        raise error_of(reply.status_code, error if isinstance(error, dict) else {})


def is_done(operation: Json) -> bool:
    """Raises the error that it ended with."""
    if operation["status"] != "DONE":
        return False
    if failure := failure_of(operation):
        raise failure
    return True
