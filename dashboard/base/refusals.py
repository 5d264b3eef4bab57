"""Reasons to turn a caller down. An action raises one; the page, the API and the command each show it their way."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse

from scheduler_core.model.errors import InvalidInput, LockedField


class Refusal(Exception):
    """`extra` joins `detail` and `code` in the API's reply."""

    status: int
    code: str
    heading = "That was not done"  # of the page that shows it
    headers: Mapping[str, str] = {}

    def __init__(self, message: str, **extra: Any) -> None:
        super().__init__(message)
        self.extra = extra


class Forbidden(Refusal):
    status, code = 403, "forbidden"
    heading = "Not allowed"


class Locked(Forbidden):
    code = "locked"


class NotFound(Refusal):
    status, code = 404, "not_found"
    heading = "Not found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class Invalid(Refusal):
    status, code = 422, "invalid"


class TooFast(Refusal):
    status, code = 429, "too_fast"

    def __init__(self, message: str, wait_seconds: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(wait_seconds)}


def with_status_of(refusal: Refusal, reply: HttpResponse) -> HttpResponse:
    reply.status_code = refusal.status
    for name, value in refusal.headers.items():
        reply[name] = value
    return reply


def as_refusal(error: Refusal | InvalidInput) -> Refusal:
    if isinstance(error, Refusal):
        return error
    return (Locked if isinstance(error, LockedField) else Invalid)(str(error), fields=list(error.fields))
