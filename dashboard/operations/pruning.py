"""Keeps the tables that only grow from growing for ever. Machines and their runs stay, so usage always adds up."""

from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.base.transactions import writing
from dashboard.machines.models import Event, Log, LogChunk, Machine, Shortage
from dashboard.samples.store import outdated
from scheduler_core.lifecycle.states import ENDED

KEEP_EVENTS = timedelta(days=90)
KEEP_SHORTAGES = timedelta(days=400)
BATCH_ROWS = 2000  # so that no launch waits long for the write lock


def prune() -> None:
    now = timezone.now()
    long_over = Machine.objects.filter(state__in=ENDED, state_since__lt=now - KEEP_EVENTS)
    # A living machine keeps its changes of state, from which its page draws its timeline.
    expendable = Q(machine__in=long_over) | ~Q(kind=Event.Kind.STATE)
    _delete(Event.objects.filter(expendable, at__lt=now - KEEP_EVENTS))
    _delete(Shortage.objects.filter(at__lt=now - KEEP_SHORTAGES))
    _delete(Session.objects.filter(expire_date__lt=now))
    for rows in outdated(now.timestamp()):
        _delete(rows)
    _delete(LogChunk.objects.filter(log__machine__in=long_over))
    _delete(Log.objects.filter(machine__in=long_over))


def _delete(rows: QuerySet[Any]) -> None:
    while batch := list(rows.order_by().values_list("pk", flat=True)[:BATCH_ROWS]):
        with writing():
            rows.model._base_manager.filter(pk__in=batch).delete()
