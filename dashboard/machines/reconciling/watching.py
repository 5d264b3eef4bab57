"""Asks each host or source about all its machines in one call, and wakes those that have changed.

A machine at rest has no look of its own. What was last seen of each is only remembered, not stored. A watch that
remembers nothing has every machine looked at once.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from dashboard.background import leases
from dashboard.background.memory import Memory
from dashboard.background.registry import Work
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, launcher_for
from dashboard.machines.models import Machine
from dashboard.machines.places import Place, place_named, places
from dashboard.machines.reconciling.outcomes import LONGEST_WAIT_SECONDS
from scheduler_core.lifecycle.states import State
from scheduler_core.providers.protocol import Busy, ProviderError, Sighting

SLOWER_AT_REST = 3  # where no machine runs a start-up script
ALL_STOPPED_SECONDS = 60
FAILING_SECONDS = 30  # between the looks that each machine gets while its watch fails
UNLISTED_SECONDS = 60  # between looks at one that the watch does not show, perhaps because its tags were taken off

logger = logging.getLogger(__name__)


class Watched(NamedTuple):
    """Of a machine's row. A change to any of it earns a look, since two changes may fall between two watches."""

    id: UUID
    attempt: UUID
    state: str
    state_since: datetime
    alert: str
    script_running: bool
    log__following: str | None

    @property
    def needs_looks(self) -> bool:
        """It runs a script of which only `observe` tells, as on a machine from the first release."""
        return self.script_running and not self.log__following


@dataclass(frozen=True)
class LastWatch:
    seen: frozenset[str] = field(default_factory=frozenset)  # a digest for each machine
    is_failing: bool = False
    not_before: float = 0  # in Unix seconds, as the provider has asked


LAST_WATCHES = Memory("watch", LastWatch)


def due_watches() -> list[Work]:
    return [place.work() for place in places()]


def watch(key: str) -> Work | None:
    place = place_named(key)
    machines = [Watched(*row) for row in place.machines.values_list(*Watched._fields)] if place else []
    if not (place and machines):
        LAST_WATCHES.forget(key)
        return None
    source, last, began = place.source, LAST_WATCHES.get(key) or LastWatch(), timezone.now()
    if 0 < (seconds := last.not_before - began.timestamp()) <= LONGEST_WAIT_SECONDS:
        return place.work(seconds, is_failing=True)
    try:
        with calling(source):
            sightings = launcher_for(source).watch(place.node_name)
    except ProviderError as error:
        return _note_failure(place, machines, last, error)
    unlisted = Sighting(f"unlisted {began.timestamp() // UNLISTED_SECONDS}")
    now = {one: sightings.get(str(one.attempt), unlisted) for one in machines}
    digests = _digests(source, now)
    wake([one.id for one in machines if digests[one] not in last.seen or _may_have_news(one, now[one])])
    LAST_WATCHES.put(key, LastWatch(frozenset(digests.values())))
    took_seconds = (timezone.now() - began).total_seconds()
    # A slow host gets as long a rest as its answer took, or watching would take the time that its launches need.
    return place.work(max(_pause_seconds(source, machines) - took_seconds, took_seconds))


def wake(machine_ids: Sequence[UUID]) -> None:
    if machine_ids:
        # One that fails keeps to its own back-off.
        leases.wake(Machine.objects.filter(pk__in=machine_ids).exclude(failures__gt=0, due_at__isnull=False))


def _digests(source: Source, sightings: dict[Watched, Sighting]) -> dict[Watched, str]:
    """A source's settings go into what a look reports, such as the name by which people reach a host."""
    settings = hashlib.sha256(repr((source.config, source.encrypted_secrets, source.declared_traits)).encode()).digest()
    return {
        one: hashlib.blake2b(ascii((one, sighting.mark)).encode(), digest_size=12, key=settings).hexdigest()
        for one, sighting in sightings.items()
    }


def _may_have_news(machine: Watched, sighting: Sighting) -> bool:
    return sighting.is_booting or (machine.needs_looks and not sighting.sees_inside)


def _pause_seconds(source: Source, machines: Sequence[Watched]) -> float:
    if all(one.state == State.STOPPED for one in machines):
        return ALL_STOPPED_SECONDS
    seconds = source.provider.watch_seconds
    return seconds if any(one.script_running for one in machines) else seconds * SLOWER_AT_REST


def _note_failure(place: Place, machines: Sequence[Watched], last: LastWatch, error: ProviderError) -> Work:
    """Each machine's own look then shows its owner the trouble, or makes up for a listing that is not allowed."""
    if not last.is_failing:
        logger.warning("The machines of %s cannot be watched: %s", place.node_name or place.source.name, error)
    asked_seconds = min(error.wait_seconds, LONGEST_WAIT_SECONDS) if isinstance(error, Busy) else 0
    LAST_WATCHES.put(place.key, LastWatch(is_failing=True, not_before=timezone.now().timestamp() + asked_seconds))
    if last.is_failing or not isinstance(error, Busy):
        wake([one.id for one in machines])
    return place.work(max(FAILING_SECONDS, asked_seconds), is_failing=True)
