"""One request set against the fleet for its own time: what searching, launching and explaining all start from."""

from collections.abc import Callable
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.requests.request import Request, size_lock_of
from scheduler_core.placement.eviction.eviction import Eviction
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.foresight import during
from scheduler_core.placement.fleet.partial_sort import first_rows
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Floats, Ints, Mask
from scheduler_core.placement.match import Match
from scheduler_core.placement.ranking.order import Ranking
from scheduler_core.placement.ranking.scoring import Scorer
from scheduler_core.placement.rules.compile import requirements_of
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.hints import QUERY_PATH
from scheduler_core.placement.rules.requirement import Requirement
from scheduler_core.placement.rules.scope import Scope, launch_rules, window_of
from scheduler_core.placement.size_locks import lock_requirements
from scheduler_core.placement.slots import capacity_slots, slots_while


class Decision:
    """Good only while the caller holds the fleet's lock."""

    def __init__(self, fleet: Fleet, request: Request, scope: Scope, *, heeds_holds: bool = True) -> None:
        self.window = window_of(request, scope, fleet.now)
        fleet = during(fleet, self.window) if heeds_holds else fleet
        self.fleet, self.request, self.scope = fleet, request, scope
        self.table = FleetView(fleet)
        self.footprint = Footprint.of(request, scope, fleet.sources.values())
        self.rules = launch_rules(request, scope, fleet.sources.values())
        self.requirements = requirements_of(fleet, request, scope, self.footprint, self.rules)
        if lock := size_lock_of(request):
            self.requirements += lock_requirements(fleet, lock, scope, self.footprint)
        self.masks = [requirement.condition.mask(self.table) for requirement in self.requirements]
        self.eviction = Eviction.of(fleet, request, scope, self.footprint, self.rules)
        for at, requirement in enumerate(self.requirements):
            if self.eviction and requirement.about == "capacity":
                self.eviction.needed |= self.eviction.allowed & ~self.masks[at]
                self.masks[at] = self.eviction.amend(self.masks[at], requirement.condition.mask, None)

    def read(
        self, requirement: Requirement, read: Callable[[FleetView], NDArray[Any]], rows: Ints | None = None
    ) -> NDArray[Any]:
        """A column as the requirement sees it: capacity counts what would give way, and nothing else does."""
        values = read(FleetView(self.fleet, rows))
        return self.eviction.amend(values, read, rows) if self.eviction and requirement.about == "capacity" else values

    @cached_property
    def survivors(self) -> list[Mask]:
        """All nodes, then those left after each requirement."""
        survivors = [np.ones(len(self.fleet), bool)]
        for mask in self.masks:
            survivors.append(survivors[-1] & mask)
        return survivors

    @cached_property
    def rows(self) -> Ints:
        """Of the nodes that match."""
        return np.flatnonzero(self.survivors[-1])

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.fleet, self.request, self.scope, self.rules, self.footprint)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.fleet, self.scorer, self.rows, self.eviction)

    def best(self, rows: Ints, limit: int) -> Ints:
        return first_rows(rows, self.ranking.keys(), limit) if limit > 0 and len(rows) else rows[:0]

    def matches(self, rows: Ints) -> list[Match]:
        matches = self.plain_matches(rows)
        if eviction := self.eviction:
            for at in np.flatnonzero(eviction.needed[rows]).tolist():
                match = matches[at]
                match.clearing = eviction.clearing(int(rows[at]))
                match.suppose(match.clearing.free, self.scorer.members.get(match.node_id, 0))
        return matches

    def plain_matches(self, rows: Ints) -> list[Match]:
        """With nobody evicted for them."""
        entries = [self.fleet.entries[row] for row in rows.tolist()]
        priced = any(entry.node.usd_per_hour is not None or entry.node.offer for entry in entries)
        prices = self.footprint.prices(FleetView(self.fleet, rows)).tolist() if priced else [np.nan] * len(rows)
        sources = {name: self.fleet.source(name) for name in {entry.source for entry in entries}}
        follows_real = bool(entries) and not sources[entries[0].source].simulated
        return [
            Match(entry, sources[entry.source], None if isnan(price) else price, self.scorer, rank, follows_real)
            for rank, (entry, price) in enumerate(zip(entries, prices, strict=True))
        ]

    @property
    def must_share_a_node(self) -> bool:
        """Whether these are the first members of a group that stays together."""
        scorer = self.scorer
        return scorer.group is not None and scorer.group.policy == "affinity" and not scorer.members

    def slots(self, rows: Ints, most: int, *, evicting: bool = True) -> Floats:
        """How many such machines, up to `most`, each of these matching nodes takes one after another."""
        table, group = FleetView(self.fleet, rows), self.scorer.group
        conditions = {requirement.path: requirement.condition for requirement in self.requirements}

        def by_capacity(table: FleetView) -> Floats:
            slots = capacity_slots(table, self.footprint, most)
            for path in conditions.keys() & {"filters.mru", "filters.sru"}:
                slots = slots_while(conditions[path], table, self.footprint, slots)
            return slots

        slots = by_capacity(table)
        if self.eviction:
            slots = self.eviction.amend(slots, by_capacity, rows) if evicting else slots * ~self.eviction.needed[rows]
        if QUERY_PATH in conditions:
            slots = slots_while(conditions[QUERY_PATH], table, self.footprint, slots)
        slots[table.number("offer") > 0] = most
        if group and group.policy == "anti-affinity":
            slots = np.minimum(slots, (group.max_server_per_host or 1) - table.by_node(self.scorer.members))
        return slots
