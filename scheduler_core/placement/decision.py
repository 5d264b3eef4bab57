"""One request set against the fleet as it is now: what searching, launching and explaining all start from."""

from functools import cached_property
from math import isnan

import numpy as np

from scheduler_core.model.request import Request
from scheduler_core.placement.compile import requirements_of
from scheduler_core.placement.compile_hints import QUERY_PATH
from scheduler_core.placement.fleet import Fleet
from scheduler_core.placement.match import Match
from scheduler_core.placement.need import PARTS, Need
from scheduler_core.placement.ordering import first_rows
from scheduler_core.placement.ranking import Judge, Ranking
from scheduler_core.placement.requirement import Requirement
from scheduler_core.placement.scope import Scope
from scheduler_core.placement.table import Table
from scheduler_core.placement.units import Floats, Ints, Mask


class Decision:
    """Good only while the caller holds the fleet's lock."""

    def __init__(self, fleet: Fleet, request: Request, scope: Scope) -> None:
        self.fleet, self.request, self.scope = fleet, request, scope
        self.table = Table(fleet)
        self.need = Need.of(request)
        self.requirements = requirements_of(fleet, request, scope, self.need)
        self.masks = [requirement.condition.mask(self.table) for requirement in self.requirements]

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
    def judge(self) -> Judge:
        return Judge(self.fleet, self.request, self.scope, self.need)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.fleet, self.judge)

    def best(self, rows: Ints, limit: int) -> Ints:
        return first_rows(rows, self.ranking.keys(), limit) if limit > 0 and len(rows) else rows[:0]

    def matches(self, rows: Ints) -> list[Match]:
        entries = [self.fleet.entries[row] for row in rows.tolist()]
        priced = any(entry.node.usd_per_hour is not None for entry in entries)
        prices = self.need.prices(Table(self.fleet, rows)).tolist() if priced else [np.nan] * len(rows)
        sources = [self.fleet.source(entry.source) for entry in entries]
        return [
            Match(entry, source, None if isnan(price) else price, self.judge, rank, not sources[0].simulated)
            for rank, (entry, source, price) in enumerate(zip(entries, sources, prices, strict=True))
        ]

    @property
    def must_share_a_node(self) -> bool:
        """Whether these are the first members of a group that stays together."""
        judge = self.judge
        return judge.group is not None and judge.group.policy == "affinity" and not judge.members

    def seats(self, rows: Ints, most: int) -> Floats:
        """How many such machines, up to `most`, each of these matching nodes takes one after another."""
        table, group = Table(self.fleet, rows), self.judge.group
        seats = np.full(len(rows), float(most))
        for part in PARTS:
            wanted = self.need.units(part, table)
            seats = np.where(
                wanted > 0, np.fmin(seats, np.floor(table.number(f"left_{part}") / np.maximum(wanted, 1))), seats
            )
        if self.need.cards.count:
            seats = np.minimum(seats, self.need.cards.seats(table))
        for requirement in self.requirements:
            if requirement.path in (QUERY_PATH, "filters.mru", "filters.sru"):
                self._stop_when_unmet(requirement, rows, seats)
        seats[table.number("offer") > 0] = most
        if group and group.policy == "anti-affinity":
            seats = np.minimum(seats, (group.max_server_per_host or 1) - table.by_node(self.judge.members))
        return seats

    def _stop_when_unmet(self, requirement: Requirement, rows: Ints, seats: Floats) -> None:
        """Lower `seats` where the machines themselves would make a condition on free room false."""
        placed = 1
        while len(open_ := np.flatnonzero(seats > placed)):
            table = Table(self.fleet, rows[open_])
            supposed = {
                "workloads": table.number("workloads") + placed,
                "left_gpus": table.number("left_gpus") - placed * self.need.cards.total,
            }
            for part in PARTS:
                held = placed * self.need.units(part, table)
                supposed[f"left_{part}"] = table.number(f"left_{part}") - held
                supposed[f"used_{part}"] = table.number(f"used_{part}") + held
            seats[open_[~requirement.condition.mask(Table(self.fleet, table.rows, supposed))]] = placed
            placed += 1
