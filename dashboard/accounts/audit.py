"""Writes the audit trail, which `dashboard.teams.audit` shows.

An action calls `record` or `record_change` inside the transaction of its change, so both are stored or neither is.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from django.http import HttpRequest, HttpResponse

from dashboard.accounts.models import AuditEntry, User
from dashboard.base.api_errors import API_PATH
from dashboard.base.bulk import insert_many
from dashboard.base.transactions import recording

MAX_SUBJECT_CHARACTERS = 255
MAX_DETAIL_CHARACTERS = 1000
FIELD_DEPTH = 3  # such as request.resources.gpus; deeper keys are the user's own words

State = Mapping[str, Any]

_request: ContextVar[HttpRequest | None] = ContextVar("request", default=None)
_is_step: ContextVar[bool] = ContextVar("is_step", default=False)


def current_request_middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Lets `record` see who is asking, by which way and from where."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with _set(_request, request):
            return respond(request)

    return middleware


def as_steps() -> AbstractContextManager[None]:
    """The actions inside record nothing. They are steps of a larger one, which records itself."""
    return _set(_is_step, True)


@contextmanager
def _set(variable: ContextVar[Any], value: object) -> Iterator[None]:
    mark = variable.set(value)
    try:
        yield
    finally:
        variable.reset(mark)


def record(action: str, subject: str = "", *, fields: Sequence[str] = (), detail: str = "") -> None:
    """By the user of the request under way, or else by a command. Never pass a secret, a script or a key."""
    if _is_step.get():
        return
    entry = AuditEntry(
        action=action,
        subject=subject[:MAX_SUBJECT_CHARACTERS],
        fields=list(fields),
        detail=detail[:MAX_DETAIL_CHARACTERS],
        via=AuditEntry.Via.COMMAND,
    )
    if request := _request.get():
        entry.via, entry.address = _via(request.path), request.META.get("REMOTE_ADDR", "")[:64]
        entry.user_id, entry.username = request.user.pk, request.user.get_username()
    with recording():
        insert_many([entry])


@recording()
def record_visit(user: User, via: AuditEntry.Via, address: str, action: str, subject: str, detail: str) -> None:
    """Someone entered a machine, by a connection that is no request of Django's."""
    who = {"user": user, "username": user.username, "via": via, "address": address[:64]}
    AuditEntry.objects.create(**who, action=action, subject=subject[:MAX_SUBJECT_CHARACTERS], detail=detail)


def _via(path: str) -> AuditEntry.Via:
    if path.startswith(API_PATH):
        return AuditEntry.Via.API
    return AuditEntry.Via.ADMIN if path.startswith("/admin/") else AuditEntry.Via.PAGE


def record_change(action: str, subject: str, before: State, after: State, *, shown: Collection[str] = ()) -> bool:
    """Records the fields that differ, and says whether any does. Only the values of those in `shown` are stored."""
    if fields := changed_fields(before, after):
        record(action, subject, fields=fields, detail=_told(fields, before, after, shown))
    return bool(fields)


def record_addition(action: str, subject: str, state: State, *, shown: Collection[str] = ()) -> None:
    """Names the fields that something new has a value in."""
    fields = changed_fields({}, _filled(state))
    record(action, subject, fields=fields, detail=_told(fields, {}, state, shown))


def changed_fields(before: State, after: State) -> list[str]:
    return list(_differences(before, after, ()))


def _differences(before: State, after: State, path: tuple[str, ...]) -> Iterator[str]:
    for name in {**before, **after}:
        old, new, here = before.get(name), after.get(name), (*path, str(name))
        if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new) and len(here) < FIELD_DEPTH:
            yield from _differences(old or {}, new or {}, here)
        elif old != new or (name in before) != (name in after):  # in a request, null clears a template's value
            yield ".".join(here)


def _filled(state: State) -> State:
    # A limit of 0.0 is a value.
    given = {name: value for name, value in state.items() if value or isinstance(value, float)}
    return {name: _filled(value) if isinstance(value, dict) else value for name, value in given.items()}


def _told(fields: Sequence[str], before: State, after: State, shown: Collection[str]) -> str:
    return "; ".join(f"{name}: {_move(before.get(name), after.get(name))}" for name in fields if name in shown)


def _move(old: Any, new: Any) -> str:
    if isinstance(new, set):
        old = old or set()
        return ", ".join([*(f"+{one}" for one in sorted(new - old)), *(f"−{one}" for one in sorted(old - new))])
    return f"{_text(old)} → {_text(new)}"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)
