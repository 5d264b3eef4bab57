"""One worker at a time per row, and another one soon after it dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.engine import HORIZON_SECONDS
from dashboard.background.models import Leased, start_when_due
from dashboard.background.registry import Work
from dashboard.base.bulk import update_where
from dashboard.base.compiled import compiled
from dashboard.base.transactions import lock_row, recording, update_each

# Short, so that a dead process's work resumes quickly; a living one renews its leases.
LEASE = timedelta(seconds=15)

Row = TypeVar("Row", bound=Leased)


def is_due() -> Q:
    """Worded so that no database takes the index on `lease_until` to find NULL, which nearly every row has."""
    now = timezone.now()
    return (Q(due_at__lte=now) | Q(lease_until__lt=now)) & ~Q(lease_until__gte=now)


def due_work(rows: QuerySet[Row]) -> list[Work]:
    """For the sweep."""
    horizon = timezone.now() + timedelta(seconds=HORIZON_SECONDS)
    due = _routes(rows.filter(Q(due_at__lte=horizon) | Q(lease_until__lte=horizon)))
    return [work for row in due for work in row.work_at(_free_at(row))]


def _free_at(row: Leased) -> datetime | None:
    """When it may next be taken. For a leased row that is its lease's end, in case its holder is dead."""
    return row.lease_until or row.due_at


def wake(rows: QuerySet[Row], at: datetime | None = None) -> None:
    """Make them due."""
    if found := list(_routes(rows)):
        due_at = at or timezone.now()
        update_each(rows, due_at=due_at)
        for row in found:
            row.due_at = due_at
        start_when_due(found)


def _routes(rows: QuerySet[Row]) -> QuerySet[Row]:
    fields = rows.model.ROUTED_BY
    related = [field.partition("__")[0] for field in fields if "__" in field]
    return (rows.select_related(*related) if related else rows).only("due_at", "lease_until", *fields).order_by()


@dataclass(eq=False)
class Lease(Generic[Row]):
    row: Row

    @property
    def fenced(self) -> QuerySet[Row]:
        """The row, unless another worker has taken it over."""
        return type(self.row)._default_manager.filter(pk=self.row.pk, epoch=self.row.epoch)

    def lock(self) -> Row | None:
        """The row as it is now and stays to the end of the transaction, unless another worker has taken it over."""
        row = _lock(type(self.row), self.row.pk)
        return row if row and row.epoch == self.row.epoch else None

    def release(self, due_at: datetime | None, **changes: Any) -> bool:
        """Write the outcome. Whoever made the row due while we held it is not overruled."""
        model, ours = type(self.row), {"pk": self.row.pk, "epoch": self.row.epoch}
        with recording():
            if not update_where(model, ours | {"due_at": None}, lease_until=None, due_at=due_at, **changes):
                if not update_where(model, ours, lease_until=None, **changes):
                    return False
                due_at = self.fenced.values_list("due_at", flat=True).get()
            if works := self.row.work_at(due_at):
                dispatch(self.row.TASK, *works)
        return True


_held: set[Lease[Any]] = set()


@contextmanager
def leased(model: type[Row], key: object) -> Iterator[Lease[Row] | None]:
    """Lease a row if it is due. A lease that is not released runs out, and the row is due again."""
    if (row := _take(model, model._meta.pk.to_python(key))) is None:
        yield None
        return
    lease = Lease(row)
    _held.add(lease)
    try:
        yield lease
    finally:
        _held.discard(lease)


@recording()
def _take(model: type[Row], key: object) -> Row | None:
    row, now = _lock(model, key), timezone.now()
    if row is None or (free_at := _free_at(row)) is None:
        return None
    if free_at > now:
        # This run may have stood in for a later booking, or come from a computer whose clock is ahead.
        if works := row.work_at(free_at):
            dispatch(row.TASK, *works)
        return None
    row.epoch, row.due_at, row.lease_until = row.epoch + 1, None, now + LEASE
    update_where(model, {"pk": key}, epoch=row.epoch, due_at=None, lease_until=row.lease_until)
    return row


def _lock(model: type[Row], key: object) -> Row | None:
    lock_row(model, key)
    return next(iter(_with_relations(key, model=model)), None)


@compiled
def _with_relations(key: object, *, model: type[Leased]) -> QuerySet[Any]:
    rows = model._default_manager.filter(pk=key).order_by()
    return rows.select_related(*model.LOADED_WITH) if model.LOADED_WITH else rows


def renew_held() -> None:
    """It waits for no row, or one that a frozen process has locked would cost all the others their leases."""
    for lease in _held.copy():
        with recording():
            held = lease.fenced.exclude(lease_until=None).order_by()
            if held.select_for_update(skip_locked=True, no_key=True).values_list("pk"):
                held.update(lease_until=timezone.now() + LEASE)
