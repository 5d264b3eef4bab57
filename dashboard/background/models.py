from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar

from django.db import models
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.engine import HORIZON_SECONDS
from dashboard.background.registry import Work


class Leased(models.Model):
    """A row that background work looks after, one worker at a time. See `leases`."""

    TASK: ClassVar[str]  # the name of the one that looks after it
    ROUTED_BY: ClassVar[tuple[str, ...]] = ()  # the fields that `work` reads
    LOADED_WITH: ClassVar[tuple[str, ...]] = ()  # the relations that its task reads

    due_at = models.DateTimeField(null=True, db_index=True, editable=False)
    lease_until = models.DateTimeField(null=True, db_index=True, editable=False)
    epoch = models.BigIntegerField(default=0, editable=False)  # the fencing number: rises with every lease

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        super().save(**options)
        if "due_at" in (options.get("update_fields") or ["due_at"]):
            start_when_due([self])

    def work(self) -> Work:
        raise NotImplementedError

    def work_at(self, due_at: datetime | None) -> list[Work]:
        """None while that is beyond the next sweeps."""
        if due_at is None or (seconds := (due_at - timezone.now()).total_seconds()) > HORIZON_SECONDS:
            return []
        return [replace(self.work(), delay_seconds=seconds)]


def start_when_due(rows: Sequence[Leased]) -> None:
    """For rows of one model whose `due_at` has just been written."""
    if works := [work for row in rows for work in row.work_at(row.due_at)]:
        dispatch(rows[0].TASK, *works)


class Doorbell(models.Model):
    """One row, which a server without Redis reads each second."""

    rings = models.BigIntegerField(default=1)

    def __str__(self) -> str:
        return f"{self.rings} rings"


class Heartbeat(models.Model):
    """When background work last ran on one computer. The row also keeps that computer's name from being given twice."""

    computer = models.TextField(unique=True, default="")
    at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.computer


class ClockJump(models.Model):
    """The last one that was allowed for. Every worker sees the same jump, and only the first may move times by it."""

    seconds = models.FloatField()
    at = models.DateTimeField()  # on the new clock

    def __str__(self) -> str:
        return f"{self.seconds:+.0f} s at {self.at}"
