"""Refuses what Django would answer with a bare 400, and text that the two databases would not treat alike."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from pydantic_core import from_json

from dashboard.base.api_errors import API_PATH, MAX_PATH_CHARACTERS, error_reply
from dashboard.base.refusals import Invalid, Refusal, TooLarge, as_refusal, with_status_of
from dashboard.body_limit import over_limit_text
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.text import UNSTORABLE


class RefusalMiddleware(MiddlewareMixin):
    """Shows a refusal that a view did not place beside its cause as a page of its own."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal | InvalidInput):
            return None
        refusal = as_refusal(error)
        if request.path.startswith(API_PATH):
            return with_status_of(refusal, error_reply(refusal.status, refusal.code, str(refusal)))
        return with_status_of(refusal, render(request, "refusal.html", {"refusal": refusal}))


class InputMiddleware(RefusalMiddleware):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        try:
            _check(request)
        except Refusal as refusal:
            if request.path.startswith(API_PATH):
                return error_reply(refusal.status, refusal.code, str(refusal), **refusal.extra)
            request.GET = QueryDict()  # which the refusal's page may read
            return self.process_exception(request, refusal)
        return None


def _check(request: HttpRequest) -> None:
    try:
        sent = _json_with_nul(request) if request.path.startswith(API_PATH) else dict(request.POST.lists())
        parts = (request.path, dict(request.GET.lists()), sent)
    except RequestDataTooBig:
        raise TooLarge(over_limit_text(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)) from None
    except (TooManyFieldsSent, TooManyFilesSent):
        most = f"{settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields and {settings.DATA_UPLOAD_MAX_NUMBER_FILES:,} files"
        raise TooLarge(f"A form or an address may have at most {most}.") from None
    for part in parts:
        for path in _unstorable_in(part):
            field = UNSTORABLE.sub("?", ".".join(path))[:MAX_PATH_CHARACTERS]
            detail = f"{field or 'The request'} must be text, without NUL characters or half a surrogate pair."
            raise Invalid(detail, fields=[field] if field else [])


def _json_with_nul(request: HttpRequest) -> Any:
    """JSON has one way to write a NUL. The API itself refuses half a surrogate pair, and a bad or large body."""
    with suppress(ValueError, RequestDataTooBig):
        if rb"\u0000" in request.body:
            return from_json(request.body.removeprefix(codecs.BOM_UTF8))
    return None


def _unstorable_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(value, str) and UNSTORABLE.search(value):
        yield path
    elif isinstance(value, list):
        for item in value:
            yield from _unstorable_in(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _unstorable_in([key, item], (*path, key))
