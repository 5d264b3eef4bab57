"""The hosts that would take a request if they were empty: all that the plan has to look at for it."""

from math import inf

import numpy as np

from scheduler_core.placement.decision import Decision
from scheduler_core.placement.eviction.thresholds import Thresholds, Wants
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.foresight import comes_back, during
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.timeline import Window
from scheduler_core.placement.fleet.units import Ints
from scheduler_core.placement.rules.footprint import PARTS
from scheduler_core.placement.rules.hints import QUERY_PATH
from scheduler_core.placement.schedule import Search

FEW_NODES = 32  # which are quicker read one by one than sorted
_ON_COMPANY = ("hints.group", "hints.different_hosts")


class Candidates:
    """Good while the nodes and sources stay as they are, whatever claims and holds come and go."""

    def __init__(self, fleet: Fleet, search: Search) -> None:
        """Raises InvalidInput if the request names what the fleet does not have."""
        self.fleet, self.search, hints = fleet, search, search.request.hints
        decision = self.decision = Decision(fleet, *search, heeds_holds=False)
        # What is beside it matters, and not only what is left, so placement has to be asked about each start.
        self.heeds_company = bool(hints.group or hints.same_hosts or hints.different_hosts or hints.queries)
        emptied, possible = decision.table.if_empty(), np.ones(len(fleet), bool)
        online, by_query = possible.copy(), possible.copy()
        for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
            if requirement.path == "status":
                online = mask.copy()
            elif requirement.about == "capacity":
                possible &= requirement.condition.mask(emptied)
            elif requirement.path == QUERY_PATH:
                by_query = mask | requirement.condition.mask(emptied)
            elif requirement.path not in _ON_COMPANY:
                possible &= mask
        self.apart_from_query, possible = possible, possible & by_query
        online[fleet.rows(at for at in fleet.holding if comes_back(fleet.known_entry(at), fleet.now))] = True
        offers = fleet.number("offer") > 0
        self.has_offers = bool((possible & online & offers).any())
        self._suitable = possible & ~offers
        rows, ranking = np.flatnonzero(self._suitable & online), decision.ranking
        self._tiers = np.zeros(len(fleet), np.intp)
        self._tiers[rows] = ranking.source_tiers(rows)
        self._rows: Ints = rows[np.lexsort([ranking.ids(rows), ranking.places(rows), self._tiers[rows]])]
        self._few = [(0.0, node_id) for node_id in fleet.ids(self._rows[: FEW_NODES + 1])]
        self._thresholds: dict[int, Thresholds] = {}

    def window(self) -> Window:
        return self.decision.window.at(max(self.search.scope.starts_at or 0, self.fleet.now))

    def suits(self, node_id: int) -> bool:
        """Whatever its status."""
        return bool(self._suitable[self.fleet.row(node_id)])

    def tier(self, node_id: int) -> int:
        return int(self._tiers[self.fleet.row(node_id)])

    def thresholds(self, node_id: int) -> Thresholds:
        if not (thresholds := self._thresholds.get(node_id)):
            wants = Wants(self.fleet, self.search.request, self.decision.footprint)
            thresholds = self._thresholds[node_id] = wants.at(self.fleet.row(node_id))
        return thresholds

    def soonest_first(self, count: int) -> list[tuple[float, int]]:
        """Each node under a time before which it cannot have the capacity."""
        if len(self._few) <= FEW_NODES:
            return self._few
        fleet, table = self.fleet, FleetView(self.fleet, self._rows)
        has_capacity = np.ones(len(table), bool)
        for requirement in self.decision.requirements:
            if requirement.about == "capacity":
                has_capacity &= requirement.condition.mask(table)
        # Nodes with nothing of ours never change, so no more of them are needed than there are machines.
        steady = has_capacity & (table.number("claims") == 0) & ~np.isin(self._rows, fleet.rows(fleet.holding))
        has_capacity[np.flatnonzero(steady)[count:]] = False
        times = np.where(has_capacity | np.isin(self._rows, fleet.rows(fleet.yielding)), 0, table.number("first_end"))
        order = np.argsort(times, kind="stable")[: np.count_nonzero(times < inf)]
        return list(zip(times[order].tolist(), fleet.ids(self._rows[order]), strict=True))

    def nearest_first(self, fleet: Fleet) -> list[int]:
        """By how little has to leave them, in a fleet that has all the holds so far."""
        table, footprint = FleetView(during(fleet, self.window()), self._rows), self.decision.footprint
        lack = np.zeros(len(table))
        for part in (*PARTS, "gpus"):
            wanted = footprint.units(part, table) if part in PARTS else footprint.gpu_units(table)
            lack += np.fmax(wanted - table.number(f"left_{part}"), 0) / np.maximum(wanted, 1)
        may_change = (table.number("claims") > 0) | (lack == 0) | np.isin(self._rows, fleet.rows(fleet.holding))
        return fleet.ids(self._rows[may_change][np.argsort(lack[may_change].round(6), kind="stable")])
