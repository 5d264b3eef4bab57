"""The two kinds of transaction: `writing`, under the fleet's lock, and `recording`, beside it.

No deadlock can form, since there is one `writing` at a time and a `recording` waits only for the first thing that it
locks. On SQLite, which has one writer, the two are the same.

`writing` is for claims, holds, nodes and what a launch reads: limits, templates, sources, users and their keys.
`recording` is for sign-ins, the audit trail, notifications, incidents, alert channels, samples, leases, heartbeats and
pruning, and for a machine's row with its events and log while no claim changes. The lock on a process's copy of the
Fleet is taken last, and never in a `recording`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

from django.db import connection, transaction
from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable

Kind = Literal["writing", "recording"]
P = ParamSpec("P")
T = TypeVar("T")
Row = TypeVar("Row", bound=Model)

_DELETED_AT_ONCE = 2000  # so that no launch waits long for SQLite's one writer
_UNHURRIED_SECONDS = 3600


class NeedsFleetLock(Exception):
    """A `recording` would have to wait for a second lock. See `recording_or_writing`."""


class _Open(threading.local):
    kind: Kind | None = None
    is_unhurried = False


_open = _Open()
_turn = threading.RLock()  # the hooks of a commit run before the turn ends, and may write


def open_kind() -> Kind | None:
    """Of this thread's transaction."""
    return _open.kind


def allowed_ms(usual_seconds: float) -> int:
    """How long this thread's transaction may be silent, or wait for a lock, before PostgreSQL ends it."""
    return round(1000 * (_UNHURRIED_SECONDS if _open.is_unhurried else usual_seconds))


@contextmanager
def unhurried() -> Iterator[None]:
    """For migrations and a start's set-up, which a slow computer could never finish within the usual limits."""
    outer, _open.is_unhurried = _open.is_unhurried, True
    try:
        yield
    finally:
        _open.is_unhurried = outer


@contextmanager
def writing(*, savepoint: bool = True) -> Iterator[None]:
    """A transaction under the fleet's lock: no other `writing`, plain `atomic` or lone write runs in any process."""
    if _open.kind == "recording":
        raise NeedsFleetLock
    with _transaction("writing", savepoint=savepoint):
        yield


@contextmanager
def recording(lock: str = "") -> Iterator[None]:
    """A short transaction without the fleet's lock. Inside another transaction, it is a part of that one.

    Others write meanwhile. So it is about one thing, which it locks first: a row, by updating it or with `lock_row`,
    or the name `lock`. After that it only adds rows, and changes those that belong to the thing.
    """
    outer = _open.kind
    with _transaction(outer or "recording", savepoint=not outer):
        if lock:
            _lock_name(lock, may_wait=outer != "recording")
        yield


def recording_or_writing(work: Callable[P, T]) -> Callable[P, T]:
    """Runs it in a `recording`. If it turns out to need the fleet's lock, rolls it back and runs it in a `writing`."""

    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if connection.vendor == "postgresql" and _open.kind is None:
            with suppress(NeedsFleetLock), recording():
                return work(*args, **kwargs)
        with writing(savepoint=not _open.kind):
            return work(*args, **kwargs)

    return run


def lock_row(model: type[Model], key: Any) -> None:
    """Until the transaction ends. Read it afterwards: a query that has waited for a row joins stale ones to it."""
    if connection.vendor == "postgresql":
        meta = model._meta
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT FROM {meta.db_table} WHERE {meta.pk.column} = %s FOR NO KEY UPDATE", [key])


def lock_also(rows: QuerySet[Row]) -> list[Row]:
    """Rows beside the first thing that was locked. A `recording` does not wait for them: see `recording_or_writing`."""
    is_recording = _open.kind == "recording"
    locked = list(rows.select_for_update(no_key=True, skip_locked=is_recording))
    if is_recording and len(locked) != rows.count():
        raise NeedsFleetLock
    return locked


class LockingQuerySet(QuerySet[Row]):
    """A row that a `writing` loads as a model is locked to its end, so that no `recording` changes it in between."""

    def as_loaded(self) -> QuerySet[Row]:
        needs_lock = _open.kind == "writing" and self._iterable_class is ModelIterable
        return self.select_for_update(no_key=True, of=["self"]) if needs_lock else self

    def _fetch_all(self) -> None:
        if self._result_cache is None:
            self._result_cache = list(self._iterable_class(self.as_loaded()))  # type: ignore[call-overload]
        super()._fetch_all()


def update_each(rows: QuerySet[Any], **values: Any) -> None:
    """`update` for many rows without the fleet's lock. It waits for a row that is locked only while it holds none."""
    keys = rows.order_by().values_list("pk", flat=True)
    wanted = set(keys)
    with recording() if wanted else nullcontext():
        free = list(keys.filter(pk__in=wanted).select_for_update(skip_locked=True, no_key=True, of=["self"]))
        rows.filter(pk__in=free).update(**values)
    for key in wanted.difference(free):
        with recording():
            rows.filter(pk=key).update(**values)


def delete_in_batches(rows: QuerySet[Any]) -> None:
    """For rows that nobody needs any more, without the fleet's lock. Those that are locked are left for next time."""
    keys = rows.order_by().values_list("pk", flat=True)
    while keys.exists():
        with recording():
            if not (free := list(keys.select_for_update(skip_locked=True, of=["self"])[:_DELETED_AT_ONCE])):
                return
            rows.model._base_manager.filter(pk__in=free).delete()


@contextmanager
def _transaction(kind: Kind, *, savepoint: bool) -> Iterator[None]:
    outer = _open.kind
    with ExitStack() as stack:
        stack.enter_context(_queue_for(kind))
        _open.kind = kind  # which PostgreSQL's backend reads as the transaction begins
        try:
            stack.enter_context(transaction.atomic(savepoint=savepoint))
            yield
        finally:
            _open.kind = outer  # before the hooks of the commit


def _queue_for(kind: Kind) -> AbstractContextManager[object]:
    """This process's threads queue here. SQLite makes those that wait sleep and retry, so a launch could lose to
    background work for seconds; on PostgreSQL each of them would take up a connection."""
    # Inside a transaction the database's lock is ours already, and the thread whose turn it is may be waiting for it.
    needs_none = connection.in_atomic_block or (kind == "recording" and connection.vendor == "postgresql")
    return nullcontext() if needs_none else _turn


def _lock_name(name: str, *, may_wait: bool) -> None:
    if connection.vendor != "postgresql":
        return
    function = "pg_advisory_xact_lock" if may_wait else "pg_try_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [name])
        if not may_wait and not cursor.fetchone()[0]:
            raise NeedsFleetLock
