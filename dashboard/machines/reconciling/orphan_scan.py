"""Sets what a provider lists under our tag against the attempts.

An open attempt stays. A closed one is removed: a worker that froze during a create can finish it after the delete. One
that is lost or unknown is an orphan, and is deleted only when an admin asks.
"""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.memory import Memory
from dashboard.background.registry import Work
from dashboard.base.transactions import recording
from dashboard.inventory import orphans
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, launcher_for
from dashboard.machines.models import Attempt
from dashboard.machines.reconciling.outcomes import LONGEST_WAIT_SECONDS
from dashboard.notifications.sending import notify_admins
from scheduler_core.providers.protocol import Busy, Listed, ProviderError
from scheduler_core.providers.registry import KINDS

INTERVAL = timedelta(seconds=60)
WHILE_DELETING = timedelta(seconds=5)
FAILURES_BEFORE_TELLING = 5

logger = logging.getLogger(__name__)

FAILURES = Memory("failed-listings", int)  # in a row, by source


def due_sources() -> QuerySet[Source]:
    kinds = [name for name, kind in KINDS.items() if kind.launcher]
    due = Q(orphan_scan_due_at=None) | Q(orphan_scan_due_at__lte=timezone.now())
    return Source.objects.filter(due, kind__in=kinds, simulated=False, synced_at__isnull=False)


def due_scans() -> list[Work]:
    return [source.work() for source in due_sources().only(*Source.ROUTED_BY)]


def scan_for_orphans(source_id: int) -> None:
    with recording():
        if not due_sources().filter(pk=source_id).update(orphan_scan_due_at=timezone.now() + INTERVAL):
            return
        source = Source.objects.get(pk=source_id)
    try:
        with calling(source):
            listed = launcher_for(source).list_machines()
    except ProviderError as error:
        _note_failure(source, str(error))
        if isinstance(error, Busy) and error.wait_seconds > INTERVAL.seconds:
            _come_back(source, timedelta(seconds=min(error.wait_seconds, LONGEST_WAIT_SECONDS)))
        return
    FAILURES.forget(str(source.pk))
    if _clear_up(source, listed):
        _come_back(source, WHILE_DELETING)


def _note_failure(source: Source, cause: str) -> None:
    """A source that cannot be read at all says so on its own card. Of any other, admins are told once a day."""
    logger.warning("The source %s could not be checked for orphans: %s", source.name, cause)
    FAILURES.put(str(source.pk), failures := (FAILURES.get(str(source.pk)) or 0) + 1)
    if failures < FAILURES_BEFORE_TELLING or source.status == Source.Status.ERROR:
        return
    notify_admins(
        key=f"listing:{source.pk}:{timezone.now():%Y%m%d}",
        title=f"The machines on {source.name} cannot be listed",
        text=f"Until they can, one left behind there goes unnoticed and may cost money. {cause}",
        path=reverse("inventory:list"),
    )


def _come_back(source: Source, after: timedelta) -> None:
    with recording():
        Source.objects.filter(pk=source.pk).update(orphan_scan_due_at=timezone.now() + after)
        dispatch("scan_for_orphans", replace(source.work(), delay_seconds=after.total_seconds()))


def _clear_up(source: Source, listed: Mapping[str, Listed]) -> bool:
    """Says whether a delete is still under way."""
    # An attempt is committed before its create, so whatever is ours in the listing has its row by now.
    statuses = {str(attempt.id): attempt.status for attempt in Attempt.objects.filter(pk__in=uuids_among(listed))}
    unwanted = {key: found for key, found in listed.items() if statuses.get(key) != Attempt.Status.OPEN}
    closed = {key for key in unwanted if statuses.get(key) == Attempt.Status.CLOSED}
    shown = dict(source.orphans.values_list("attempt_id", "deleting"))
    tried = {key: _delete(source, key, found) for key, found in unwanted.items() if key in closed or shown.get(key)}
    # What cannot be removed may be billed, so admins see it among the orphans until it is gone.
    on_its_way = {key for key in closed if key not in shown and not tried[key][1]}
    orphans.replace_found(source, {key: found for key, found in unwanted.items() if key not in on_its_way})
    for orphan in source.orphans.filter(attempt_id__in=tried):
        orphans.note_outcome(orphan, *tried[orphan.attempt_id])
    return any(not gone and not problem for gone, problem in tried.values())


def _delete(source: Source, attempt_id: str, found: Listed) -> tuple[bool, str]:
    """Whether it is gone, and what went wrong."""
    try:
        with calling(source):
            return launcher_for(source).delete(found.to_delete(attempt_id)).presence == "absent", ""
    except ProviderError as error:
        return False, str(error)


def uuids_among(texts: Iterable[str]) -> list[UUID]:
    ids = []
    for text in texts:
        with suppress(ValueError):
            ids.append(UUID(text))
    return ids
