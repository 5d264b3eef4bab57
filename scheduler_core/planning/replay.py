"""Requests offered to a fleet of its own, through the code that places and plans live launches."""

import heapq
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from scheduler_core.model.node import Workload
from scheduler_core.model.requests.request import Policy, Request, Resources, Scheduling
from scheduler_core.model.source import Inventory, SourceInfo, Traits
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.units import CARD, in_units
from scheduler_core.placement.fleet.usage import Entry, usage_of
from scheduler_core.placement.schedule import Match, Scope, Search, demand_after, plan
from scheduler_core.planning.candidates import Candidates
from scheduler_core.planning.planner import Planner
from scheduler_core.planning.starting import claim_for
from scheduler_core.planning.waiting import Waiting

_SOURCE = SourceInfo("replay", traits=Traits(launches=True, shares_gpus=True), allow_launch=True, simulated=True)
_LAUNCH = Scope(launch_only=True)


@dataclass(frozen=True, slots=True)
class Placed:
    node_id: int
    node: str
    claim: Workload


class Timing(NamedTuple):
    arrives_s: float = 0
    runs_s: float | None = None  # the plan never sees it
    limit_s: float | None = None
    owner: str = ""  # those without one are each another person's


class Replay:
    """GPUs that the inventory's own workloads hold count as asked for and in use from the start."""

    def __init__(self, inventory: Inventory, policy: Policy = "headroom") -> None:
        self.policy = policy
        self.fleet = Fleet()
        self.fleet.set_sources([_SOURCE])
        self.fleet.put(Entry(at, _SOURCE.name, at, node) for at, node in enumerate(inventory.nodes))
        self.requests = self.placed = 0
        self._capacity = int(self.fleet.number("total_gpus").sum())
        self._asked = self._used = sum(
            CARD - free_part for entry in self.fleet.entries for free_part in usage_of(entry).free_parts
        )
        self.gpu_percent_at_full_demand: float | None = None  # None until as many GPUs are asked for as exist

    @property
    def gpu_percent(self) -> float | None:
        """In use now; None in a fleet without GPUs."""
        return 100 * self._used / self._capacity if self._capacity else None

    def offer(self, resources: Resources) -> Placed | None:
        request = Request(resources=resources, policy=self.policy)
        planned = plan(self.fleet, request, 1, _LAUNCH)
        self.fleet.demand = planned.demand if planned else demand_after(self.fleet.demand, request)
        placed = self._hold(planned.placements[0]) if planned else None
        self.requests += 1
        self._asked += in_units(resources.gpus, CARD)
        if self.gpu_percent_at_full_demand is None and self._asked >= self._capacity:
            self.gpu_percent_at_full_demand = self.gpu_percent
        return placed

    def over_time(self, requests: Sequence[tuple[Resources, Timing]]) -> Iterator[tuple[int, Placed]]:
        """Each one that gets to start, by its number, as it does. Its claim's `since` is that time."""
        arrivals = deque(sorted(range(len(requests)), key=lambda number: requests[number][1].arrives_s))
        queue: dict[Waiting, int] = {}
        ends: list[tuple[float, int, Placed]] = []
        known: dict[Hashable, Candidates] = {}
        fleet, self.requests = self.fleet, len(requests)
        while True:
            planned = (hold.starts_at or 0 for node_id in fleet.holding for hold in fleet.known_entry(node_id).holds)
            change = min(ends[0][0] if ends else inf, min((at for at in planned if at > fleet.now), default=inf))
            arrival = requests[arrivals[0]][1].arrives_s if arrivals else inf
            if min(change, arrival) == inf:
                return
            fleet.set_time(min(change, arrival))
            while ends and ends[0][0] == fleet.now:
                self.release(heapq.heappop(ends)[2])
            # As on a server: a new request joins the plan as it stands, and any other change makes a new one.
            asking = list(queue) if change <= arrival else [self._waiting(arrivals[0], *requests[arrivals[0]])]
            if change > arrival:
                queue[asking[0]] = arrivals.popleft()
            for waiting, answer in Planner(fleet, known=known).plan(asking).items():
                if answer.placements:
                    number, placed = queue.pop(waiting), self._count_in(answer.placements[0].node_id, *waiting.names)
                    timing = requests[number][1]
                    length_s = min(inf if it is None else it for it in (timing.runs_s, timing.limit_s))
                    heapq.heappush(ends, (fleet.now + length_s, number, placed))
                    yield number, placed

    def _waiting(self, number: int, resources: Resources, timing: Timing) -> Waiting:
        scheduling = Scheduling(instance_termination_action="DELETE")
        request = Request.model_construct(resources=resources, policy=self.policy, scheduling=scheduling)
        searches = [Search(request, replace(_LAUNCH, longest_run_s=timing.limit_s or inf))]
        name, likeness = f"replayed-{number}", (resources.model_dump_json(), timing.limit_s)
        return Waiting({name: name}, timing.owner or name, timing.arrives_s, lambda _: searches, likeness=likeness)

    def release(self, placed: Placed) -> None:
        entry = self.fleet.known_entry(placed.node_id)
        self.fleet.put([replace(entry, claims=tuple(it for it in entry.claims if it.id != placed.claim.id))])
        self._used -= in_units(placed.claim.gpus, CARD)

    def _hold(self, placement: Match) -> Placed:
        entry, claim = placement.entry, claim_for(placement, f"replayed-{self.requests}")
        self.fleet.put([replace(entry, claims=(*entry.claims, claim))])
        return self._count_in(entry.id, claim.id)

    def _count_in(self, node_id: int, claim_id: str) -> Placed:
        entry = self.fleet.known_entry(node_id)
        claim = next(it for it in reversed(entry.claims) if it.id == claim_id)
        self.placed += 1
        self._used += in_units(claim.gpus, CARD)
        return Placed(node_id, entry.node.name, claim)
