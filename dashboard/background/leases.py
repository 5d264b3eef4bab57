"""One worker at a time per row, and another one soon after it dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.db.models import DateTimeField, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from dashboard.background.models import Leased
from dashboard.base.transactions import lock_row, recording

# Short, so that a dead process's work resumes quickly; the sweep renews the leases of a living one.
LEASE = timedelta(seconds=15)

Row = TypeVar("Row", bound=Leased)


def is_due() -> Q:
    now = timezone.now()
    return Q(due_at__lte=now, lease_until=None) | Q(lease_until__lt=now)


@dataclass(eq=False)
class Lease(Generic[Row]):
    row: Row

    @property
    def fenced(self) -> QuerySet[Row]:
        """The row, unless another worker has taken it over."""
        return type(self.row)._default_manager.filter(pk=self.row.pk, epoch=self.row.epoch)

    def release(self, due_at: datetime | None, **changes: Any) -> bool:
        """Write the outcome. Whoever made the row due while we held it is not overruled."""
        next_due = Coalesce("due_at", Value(due_at, DateTimeField()))
        with recording():
            return bool(self.fenced.update(lease_until=None, due_at=next_due, **changes))


_held: set[Lease[Any]] = set()


@contextmanager
def leased(rows: QuerySet[Row]) -> Iterator[Lease[Row] | None]:
    """Lease the one row in `rows` if it is due. A lease that is not released runs out, and the row is due again."""
    # Every worker's sweep finds the row. Those that come late need not queue for the write lock to learn it.
    row = _take(rows) if rows.filter(is_due()).exists() else None
    if row is None:
        yield None
        return
    lease = Lease(row)
    _held.add(lease)
    try:
        yield lease
    finally:
        _held.discard(lease)


def _take(rows: QuerySet[Row]) -> Row | None:
    with recording():
        lock_row(rows)
        if row := rows.filter(is_due()).first():
            row.epoch += 1
            rows.update(epoch=row.epoch, due_at=None, lease_until=timezone.now() + LEASE)
        return row


def renew_held() -> None:
    for lease in _held.copy():
        with recording():
            lease.fenced.exclude(lease_until=None).update(lease_until=timezone.now() + LEASE)
