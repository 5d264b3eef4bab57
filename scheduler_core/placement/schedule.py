"""Where a request fits: a ranked search, or a plan for a launch. Nothing here changes the fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scheduler_core.model.requests.request import Request
from scheduler_core.placement.batch import place
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.demand import Demand
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CPU, GIB, in_units
from scheduler_core.placement.match import Match
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.grid import grid_node_ids
from scheduler_core.placement.rules.scope import ANYWHERE, Scope, Search

__all__ = [
    "FunnelStep",
    "Match",
    "Plan",
    "Result",
    "Scope",
    "Search",
    "capacity_for",
    "count_matches",
    "demand_after",
    "first_plan",
    "plan",
    "schedule",
]

MOST_ON_A_NODE = 1000  # stands in for "no limit": on an offer, or for a machine that holds nothing


@dataclass(frozen=True, slots=True)
class FunnelStep:
    requirement: str
    label: str
    remaining: int


@dataclass(frozen=True, slots=True)
class Result:
    count: int
    matches: list[Match]
    funnel: list[FunnelStep]
    grid_node_ids: dict[str, list[int]]  # by source, as `threefold.Scheduler` would give them


@dataclass(frozen=True, slots=True)
class Plan:
    placements: list[Match]  # one for each machine
    demand: Demand  # once it has learned of these machines


def schedule(fleet: Fleet, request: Request, scope: Scope = ANYWHERE, limit: int = 50) -> Result:
    decision = Decision(fleet, request, scope)
    funnel = [FunnelStep("nodes", "All nodes", len(fleet))]
    for requirement, left in zip(decision.requirements, decision.survivors[1:], strict=True):
        funnel.append(FunnelStep(requirement.path, requirement.label, int(np.count_nonzero(left))))
    matches = decision.matches(decision.best(decision.rows, limit))
    return Result(funnel[-1].remaining, matches, funnel, grid_node_ids(FleetView(fleet, decision.rows)))


def count_matches(fleet: Fleet, request: Request, scope: Scope = ANYWHERE) -> int:
    return int(np.count_nonzero(Decision(fleet, request, scope).survivors[-1]))


def plan(fleet: Fleet, request: Request, count: int = 1, scope: Scope = ANYWHERE) -> Plan | None:
    """Places for `count` machines, or None unless all of them fit."""
    placements = place(Decision(fleet, request, scope), count)
    return Plan(placements, demand_after(fleet.demand, request, count)) if placements else None


def first_plan(fleet: Fleet, searches: Sequence[Search], count: int = 1) -> Plan | None:
    """For the first search that free capacity meets, or else the first that evicting does."""
    for evict in [False, True] if len(searches) > 1 and fleet.yielding else [True]:
        for request, scope in searches:
            if found := plan(fleet, request, count, scope if evict else replace(scope, evict=False)):
                return found
    return None


def capacity_for(fleet: Fleet, request: Request, scope: Scope = ANYWHERE) -> int:
    """How many such machines fit now, evicting where they may."""
    decision = Decision(fleet, request, scope)
    slots = decision.slots(decision.rows, MOST_ON_A_NODE)
    return int(slots.max(initial=0) if decision.must_share_a_node else slots.sum())


def demand_after(demand: Demand, request: Request, count: int = 1) -> Demand:
    """The demand once it has learned of `count` such requests, placed or not."""
    footprint = Footprint.of(request)
    cards = footprint.cards
    preference = (tuple(sorted(set(cards.filter.models))), cards.filter.memory_gib)
    cpus, memory = in_units(footprint.cpus, CPU), in_units(footprint.memory_gib, GIB)
    return demand.after(count, cpus, memory, cards.count, cards.share, preference)
