"""Asks each host or source about all its machines in one call, and wakes those that have changed.

A machine at rest has no look of its own. What was last seen of each is kept in memory, by the one process that holds
the source's `Watch`. A process that takes over knows nothing, and so has every machine looked at once.
"""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from dashboard.background.leases import LEASE
from dashboard.base.transactions import writing
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, launcher_for
from dashboard.machines.models import Machine, Watch
from dashboard.machines.reconciling.outcomes import LONGEST_WAIT_SECONDS
from scheduler_core.lifecycle.states import State
from scheduler_core.providers.protocol import Busy, ProviderError, Sighting

ROSTER_SECONDS = 3
RENEW_AFTER = timedelta(seconds=5)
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


@dataclass(eq=False)
class Place:
    """A host, or a whole source where one call covers that."""

    source: Source
    node_name: str
    machines: Sequence[Watched] = ()
    seen: Mapping[Watched, str] = field(default_factory=dict)
    # On the monotonic clock.
    watched_at: float = float("-inf")
    not_before: float = 0
    is_failing: bool = False

    @property
    def running_ids(self) -> list[UUID]:
        return [one.id for one in self.machines if one.state == State.RUNNING]

    @property
    def pause_seconds(self) -> float:
        if self.is_failing:
            return FAILING_SECONDS
        if all(one.state == State.STOPPED for one in self.machines):
            return ALL_STOPPED_SECONDS
        seconds = self.source.provider.watch_seconds
        return seconds if any(one.script_running for one in self.machines) else seconds * SLOWER_AT_REST

    def lane(self, work: str) -> str:
        """Not one for each host, since every thread keeps a database connection. Those that fail are set apart."""
        return f"{'failing' if self.is_failing else work}-{self.source.name}"


class Watcher:
    def __init__(self) -> None:
        self.places: dict[tuple[int, str], Place] = {}
        self._name = uuid.uuid4()
        self._is_new = True
        self._sources: dict[int, Source] = {}
        self._renewed_at = timezone.now() - RENEW_AFTER
        self._asked_for: set[int] = set()

    def call_roll(self) -> None:
        """Learns which machines there are. With none, that is one query."""
        placed = Machine.objects.alive().filter(simulated=False, source__isnull=False, attempt__isnull=False)
        rows = list(placed.order_by().values_list("source", "node_name", *Watched._fields))
        wanted = {row[0] for row in rows}
        if wanted != self._asked_for or abs(timezone.now() - self._renewed_at) >= RENEW_AFTER:
            self._sources = self._hold(wanted) if wanted else {}
            self._asked_for, self._renewed_at = wanted, timezone.now()
        self._is_new = False
        rolls = defaultdict[tuple[int, str], list[Watched]](list)
        for source_id, node_name, *rest in rows:
            if source := self._sources.get(source_id):
                rolls[source_id, node_name if source.provider.watched_by_node else ""].append(Watched(*rest))
        self.places = {key: self._place(key, machines) for key, machines in rolls.items()}

    def due(self) -> list[tuple[Hashable, str]]:
        now = time.monotonic()
        return [
            (key, place.lane("watch"))
            for key, place in self.places.items()
            if now >= max(place.watched_at + place.pause_seconds, place.not_before)
        ]

    def watch(self, key: tuple[int, str]) -> None:
        if not (place := self.places.get(key)):
            return None
        machines, place.watched_at = place.machines, time.monotonic()
        try:
            with calling(place.source):
                sightings = launcher_for(place.source).watch(place.node_name)
        except ProviderError as error:
            return _note_failure(place, error)
        unlisted = Sighting(f"unlisted {timezone.now().timestamp() // UNLISTED_SECONDS}")
        now = {one: sightings.get(str(one.attempt), unlisted) for one in machines}
        wake([one.id for one, sighting in now.items() if _has_news(one, sighting, place.seen.get(one))])
        place.seen, place.is_failing = {one: sighting.mark for one, sighting in now.items()}, False
        return None

    def _place(self, key: tuple[int, str], machines: list[Watched]) -> Place:
        source, place = self._sources[key[0]], self.places.get(key)
        # Its settings go into what a look reports, such as the name by which people reach a host.
        if place is None or _settings_of(place.source) != _settings_of(source):
            return Place(source, key[1], machines)
        place.source, place.machines = source, machines
        return place

    def _hold(self, source_ids: set[int]) -> dict[int, Source]:
        """A process that has just started takes all, so that a restart need not wait for its own old hold to end."""
        sources = {one.pk: one for one in Source.objects.filter(pk__in=source_ids) if not one.is_elsewhere}
        now = timezone.now()
        # Two that take one at the same moment both watch it until the next renewal, which does no harm.
        others = Watch.objects.filter(renewed_at__range=(now - LEASE, now + LEASE)).exclude(holder=self._name)
        taken = set() if self._is_new else set(others.values_list("source", flat=True))
        if ours := {pk: source for pk, source in sources.items() if pk not in taken}:
            with writing():
                Watch.objects.bulk_create(
                    [Watch(source=source, holder=self._name, renewed_at=now) for source in ours.values()],
                    update_conflicts=True,
                    unique_fields=["source"],
                    update_fields=["holder", "renewed_at"],
                )
        return ours


def wake(machine_ids: Sequence[UUID]) -> None:
    if machine_ids:
        with writing():
            # One that fails keeps to its own back-off.
            machines = Machine.objects.filter(pk__in=machine_ids).exclude(failures__gt=0, due_at__isnull=False)
            machines.update(due_at=timezone.now())


def _has_news(machine: Watched, sighting: Sighting, last_mark: str | None) -> bool:
    may_have_news = sighting.is_booting or (machine.needs_looks and not sighting.sees_inside)
    return may_have_news or sighting.mark != last_mark


def _note_failure(place: Place, error: ProviderError) -> None:
    """Each machine's own look then shows its owner the trouble, or makes up for a listing that is not allowed."""
    if not place.is_failing:
        logger.warning("The machines of %s cannot be watched: %s", place.node_name or place.source.name, error)
    was_failing, place.is_failing, place.seen = place.is_failing, True, {}
    if isinstance(error, Busy):
        place.not_before = time.monotonic() + min(error.wait_seconds, LONGEST_WAIT_SECONDS)
    if was_failing or not isinstance(error, Busy):
        wake([one.id for one in place.machines])


def _settings_of(source: Source) -> object:
    return source.config, source.encrypted_secrets, source.declared_traits
