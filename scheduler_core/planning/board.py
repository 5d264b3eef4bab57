"""The holds on every node while a plan is being made. The Fleet is told of them only when placement has to see them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from scheduler_core.model.node import Hold, Workload
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.timeline import Timeline
from scheduler_core.planning.waiting import Held


class Board:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._holds = {entry.id: {it.id: it for it in entry.holds} for entry in map(fleet.known_entry, fleet.holding)}
        self._timelines: dict[int, dict[bool, Timeline]] = {}
        self._touched: set[int] = set()

    def __iter__(self) -> Iterator[Held]:
        return (Held(node_id, hold) for node_id, holds in self._holds.items() for hold in holds.values())

    def holds_on(self, node_id: int) -> Iterable[Hold]:
        return self._holds.get(node_id, {}).values()

    def timeline(self, node_id: int, for_spot: bool = False) -> Timeline:
        known = self._timelines.setdefault(node_id, {})
        if for_spot not in known:
            fleet, ledger = self._fleet, self._fleet.ledger(node_id)
            evicts = fleet.evicts_on(ledger.entry)
            known[for_spot] = Timeline(ledger, fleet.now, self.holds_on(node_id), evicts=evicts, for_spot=for_spot)
        return known[for_spot]

    def add(self, held: Iterable[Held]) -> None:
        for node_id, hold in held:
            self._holds.setdefault(node_id, {})[hold.id] = hold
            self._touched.add(node_id)
            for timeline in self._timelines.get(node_id, {}).values():
                timeline.add(hold)

    def lift(self, held: Iterable[Held]) -> None:
        for node_id, hold in held:
            del self._holds[node_id][hold.id]
            self._touched.add(node_id)
            for timeline in self._timelines.get(node_id, {}).values():
                timeline.remove(hold)

    def fleet(self, claims: dict[int, tuple[Workload, ...]] | None = None) -> Fleet:
        """With the holds as they are now, and with these nodes' claims replaced."""
        changed = []
        for entry in map(self._fleet.known_entry, self._touched.union(claims or ())):
            holds = self._holds.get(entry.id, {})
            if claims and entry.id in claims:
                changed.append(replace(entry, claims=claims[entry.id], holds=tuple(holds.values())))
            elif len(holds) != len(entry.holds) or any(holds.get(it.id) != it for it in entry.holds):
                changed.append(replace(entry, holds=tuple(holds.values())))
        self._touched.clear()
        if changed:
            self._fleet.put(changed)
        # Other people's work that names no cards is counted on those that no hold has.
        for entry in changed:
            if entry.node.workloads or (claims and entry.id in claims):
                self._timelines.pop(entry.id, None)
        return self._fleet
