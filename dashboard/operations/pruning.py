"""Keeps the tables that only grow from growing for ever. Machines and their runs stay, so usage always adds up."""

from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db.models import Q
from django.utils import timezone

from dashboard.base.transactions import delete_in_batches
from dashboard.machines.models import Event, Log, LogChunk, Machine, Shortage
from dashboard.samples.store import outdated
from scheduler_core.lifecycle.states import ENDED

KEEP_EVENTS = timedelta(days=90)
KEEP_SHORTAGES = timedelta(days=400)


def prune() -> None:
    now = timezone.now()
    long_over = Machine.objects.filter(state__in=ENDED, state_since__lt=now - KEEP_EVENTS)
    # A living machine keeps its changes of state, from which its page draws its timeline.
    expendable = Q(machine__in=long_over) | ~Q(kind=Event.Kind.STATE)
    delete_in_batches(Event.objects.filter(expendable, at__lt=now - KEEP_EVENTS))
    delete_in_batches(Shortage.objects.filter(at__lt=now - KEEP_SHORTAGES))
    delete_in_batches(Session.objects.filter(expire_date__lt=now))
    for rows in outdated(now.timestamp()):
        delete_in_batches(rows)
    delete_in_batches(LogChunk.objects.filter(log__machine__in=long_over))
    delete_in_batches(Log.objects.filter(machine__in=long_over))
