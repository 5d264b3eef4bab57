"""The nodes that a request might yet fit on, and how many machines each takes as our claims leave it."""

from collections.abc import Iterator
from math import inf, nan

import numpy as np

from scheduler_core.placement.compile_hints import QUERY_PATH
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.eviction import neighbours_of
from scheduler_core.placement.ledger import Free, Ledger, Step
from scheduler_core.placement.seats import seats_while
from scheduler_core.placement.stock import usable_rooms
from scheduler_core.placement.table import Table
from scheduler_core.placement.units import CARD, Mask
from scheduler_core.placement.usage import Entry, usage_of, workloads_of
from scheduler_core.placement.want import Wants

_ON_COMPANY = ("hints.group", "hints.different_hosts", QUERY_PATH)  # may come true as claims leave


class Outlook:
    """Leaves out the rule of a group that stays together, which is about all nodes at once."""

    def __init__(self, decision: Decision, count: int) -> None:
        self.decision, self.count = decision, count
        fleet, request = decision.fleet, decision.request
        self.wants = Wants(fleet, request, decision.need)
        self._beside = neighbours_of(request)
        self._apart = {machine_id.lower() for machine_id in request.hints.different_hosts or ()}
        self._query = next((it.condition for it in decision.requirements if it.path == QUERY_PATH), None)
        group = decision.judge.group
        self._most_members = (group.max_server_per_host or 1) if group and group.policy == "anti-affinity" else None
        self._heeds_company = bool(self._beside or self._apart or self._query or self._most_members)
        self._evicts = decision.eviction.allowed if decision.eviction else np.zeros(len(fleet), bool)
        possible, self._open_now = self._masks()
        changing = (fleet.number("claims") > 0) & (fleet.number("offer") == 0)
        # Nodes with nothing of ours never change, so no more of them are needed than there are machines.
        steady = np.flatnonzero(self._open_now & ~changing)
        if group and group.policy == "affinity":
            roomy = decision.best(steady[decision.seats(steady, count) >= count], 1)
            steady = np.union1d(roomy, np.intersect1d(steady, fleet.rows(decision.judge.members)))
        else:
            steady = decision.best(steady, count)
        rows, ranking = np.concatenate([np.flatnonzero(possible & changing), steady]), decision.ranking
        self._rows = rows[np.lexsort([key(rows) for key in (ranking.ids, ranking.places, ranking.source_tiers)])]
        self.rows: list[int] = self._rows.tolist()
        self.order = {row: at for at, row in enumerate(self.rows)}.__getitem__

    def _masks(self) -> tuple[Mask, Mask]:
        """The nodes that would do if they were empty, and those that do now."""
        decision = self.decision
        possible, now = np.ones((2, len(decision.fleet)), bool)
        for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
            if requirement.path != "hints.group" or self._most_members:
                now &= mask
            if requirement.about != "room" and requirement.path not in _ON_COMPANY:
                possible &= mask
        rows = np.flatnonzero(possible & (decision.fleet.number("claims") > 0))
        emptied = Table(decision.fleet, rows).if_empty()
        for requirement in decision.requirements:
            if requirement.about == "room":
                possible[rows] &= requirement.condition.mask(emptied)
        return possible, now

    def first_chances(self) -> Iterator[tuple[float, int]]:
        """For each node that a known end could open, a time before which it takes no machine."""
        times = np.where(self._open_now[self._rows], 0, self.decision.fleet.number("first_end")[self._rows])
        return zip(times[times < inf].tolist(), self._rows[times < inf].tolist(), strict=True)

    def _ledger(self, row: int) -> Ledger:
        return self.decision.fleet.ledger(self.decision.fleet.entries[row].id)

    def steps(self, row: int) -> list[Step]:
        if (node := self.decision.fleet.entries[row].node).kind == "offer":
            return [Step(0, Free((inf, inf, inf, inf), (CARD * self.count,) * len(node.gpus)), 0)]
        return self._ledger(row).steps(self._beside if self._evicts[row] else None)

    def seats(self, row: int, step: Step) -> int:
        if self.decision.fleet.entries[row].node.kind == "offer":
            return int(self.decision.seats(np.array([row]), self.count)[0])
        seats = self.wants.at(row).seats(step.free, self.count)
        if not seats or not self._heeds_company:
            return seats
        ledger = self._ledger(row)
        return self._in_company(row, ledger.without(ledger.ending[: step.ended]), seats)

    def seats_when_cleared(self, row: int) -> tuple[int, Free]:
        """And its room then."""
        if self.decision.fleet.entries[row].node.kind == "offer":
            return self.seats(row, step := self.steps(row)[0]), step.free
        entry, free = self._ledger(row).cleared(self._beside)
        seats = self.wants.at(row).seats(free, self.count)
        return self._in_company(row, entry, seats) if seats and self._heeds_company else seats, free

    def _in_company(self, row: int, entry: Entry, seats: int) -> int:
        """How many of the seats the hints allow, among the workloads that are still there."""
        workloads = workloads_of(entry)
        here = {work.id.lower() for work in workloads}
        if here & self._apart or (self._beside and not here & self._beside):
            return 0
        if self._most_members:
            seats = max(min(seats, self._most_members - sum(map(self.decision.judge.is_member, workloads))), 0)
        if not self._query or not seats:
            return seats
        usage = usage_of(entry)
        figures = {"workloads": len(workloads), "left_gpus": sum(usable_rooms(entry.node.gpus, usage.rooms))}
        figures |= {name: getattr(usage, name) for name in usage._fields if name.startswith(("left_", "used_"))}
        supposed = {name: np.array([nan if figure is None else figure], float) for name, figure in figures.items()}
        table = Table(self.decision.fleet, np.array([row]), supposed)
        if not self._query.mask(table)[0]:
            return 0
        return int(seats_while(self._query, table, self.decision.need, np.array([float(seats)]))[0])
