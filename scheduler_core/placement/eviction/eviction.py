"""The second tier: nodes where a standard machine fits once spot machines have given way."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.node import Workload
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.placement.eviction.thresholds import Thresholds, Wants
from scheduler_core.placement.eviction.victims import fewest_victims
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import Free, Load
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.timeline import least_of
from scheduler_core.placement.fleet.units import Ints, Mask
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.scope import LaunchRule, Scope


def newest_first(victims: Iterable[Workload]) -> list[float]:
    """A sort key for equally many victims: the newest of each set decides, then the next newest."""
    return sorted([-victim.since for victim in victims])


class Clearing(NamedTuple):
    """Who gives way to one machine."""

    victims: tuple[Workload, ...]
    awaits: tuple[str, ...]
    free: Free  # once they are gone

    @property
    def cost(self) -> tuple[float, ...]:
        """A start at once before a wait, then the fewest evictions, then the newest victims."""
        return len(self.victims) + bool(self.awaits), *newest_first(self.victims)


class Evictor:
    """Frees capacity on one node, for machine after machine."""

    def __init__(self, thresholds: Thresholds, free: Free, yielding: list[Load], most: Free) -> None:
        """Where a hold needs what spot machines have, evicting them frees less than they hold: `most` in all."""
        self.thresholds, self._most = thresholds, most
        self.spot = [load for load in yielding if not load.claim.leaving]
        self._leaving = [load for load in yielding if load.claim.leaving] if len(self.spot) < len(yielding) else []
        self._free = free

    @property
    def soon(self) -> Free:
        """Once those that have had their notice are gone."""
        return self._free.plus(self._leaving) if self._leaving else self._free

    def clearing(self) -> Clearing:
        """For the next machine, which must have a slot."""
        if self.thresholds.fits(free := self._free):
            return Clearing((), (), free)
        free = self.soon
        victims = (
            [] if self._leaving and self.thresholds.fits(free) else fewest_victims(self.thresholds, free, self.spot)
        )
        awaits = tuple([load.claim.id for load in (*victims, *self._leaving)])
        return Clearing(tuple([load.claim for load in victims]), awaits, least_of(free.plus(victims), self._most))

    def take(self, cards: tuple[int, ...], evicts: tuple[str, ...]) -> None:
        self._free, self._most = (self.thresholds.taken_from(free, cards) for free in (self._free, self._most))
        if gone := set(evicts):
            self._leaving += [load for load in self.spot if load.claim.id in gone]
            self.spot = [load for load in self.spot if load.claim.id not in gone]


def neighbours_of(request: Request) -> frozenset[str]:
    """The machines that it asks to be beside, and so never counts on being gone."""
    return frozenset(machine_id.lower() for machine_id in request.hints.same_hosts or ())


class Eviction:
    """Good only while the caller holds the fleet's lock."""

    def __init__(self, fleet: Fleet, request: Request, footprint: Footprint, rules: list[LaunchRule]) -> None:
        self._fleet, self._wants = fleet, Wants(fleet, request, footprint)
        self.spared = neighbours_of(request)
        if self.spared:
            hosts = fleet.yielding.intersection(set().union(*map(fleet.hosts_of, self.spared)))
            ledgers = map(fleet.ledger, hosts)
            self._vacated = fleet.beside(it.without(it.yielding_but(self.spared)) for it in ledgers)
        else:
            self._vacated = fleet.vacated()
        own = FleetView(self._vacated).by_source(
            lambda source: not source.traits.paid and all(rule.allows(source) for rule in rules)
        )
        own &= self._vacated.number("obstacle") == 0
        self._vacated_rows = np.full(len(fleet), -1)
        self._vacated_rows[fleet.rows(entry.id for entry in self._vacated.entries)[own]] = np.flatnonzero(own)
        self.allowed: Mask = self._vacated_rows >= 0  # the nodes where something would give way
        self.needed: Mask = np.zeros(len(fleet), bool)  # those of them that lack the capacity as they are
        self._clearings: dict[int, Clearing] = {}

    @classmethod
    def of(
        cls, fleet: Fleet, request: Request, scope: Scope, footprint: Footprint, rules: list[LaunchRule]
    ) -> "Eviction | None":
        possible = fleet.yielding and scope.evict and not is_spot(request.scheduling)
        return cls(fleet, request, footprint, rules) if possible else None

    def amend(self, values: NDArray[Any], read: Callable[[FleetView], NDArray[Any]], rows: Ints | None) -> NDArray[Any]:
        """A copy of these rows' values, read afresh where something would give way, as if it all had."""
        vacated_rows, values = self._vacated_rows if rows is None else self._vacated_rows[rows], values.copy()
        if len(at := np.flatnonzero(vacated_rows >= 0)):
            values[at] = read(FleetView(self._vacated, vacated_rows[at]))
        return values

    def evictor(self, row: int) -> Evictor:
        ledger = self._fleet.ledger(self._fleet.entries[row].id)
        return Evictor(self._wants.at(row), ledger.free, ledger.yielding_but(self.spared), ledger.vacated)

    def _only_way(self, row: int) -> Clearing | None:
        """With one spot machine and nothing else that gives way, there is nothing to search."""
        ledger = self._fleet.ledger(self._fleet.entries[row].id)
        if len(ledger.yielding) != 1 or (claim := ledger.yielding[0].claim).leaving:
            return None
        return Clearing((claim,), (claim.id,), ledger.vacated)

    def clearing(self, row: int) -> Clearing:
        """For the first machine on a node that matches, and needs an eviction."""
        if not (clearing := self._clearings.get(row)):
            clearing = self._clearings[row] = self._only_way(row) or self.evictor(row).clearing()
        return clearing
