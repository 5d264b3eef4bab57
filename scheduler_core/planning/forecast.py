"""What the plan would say to a request, without joining it: when it would start, and by when it would have to end."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from scheduler_core.model.durations import MINUTE
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.foresight import EVER
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S
from scheduler_core.placement.rules.compile import OBSTACLE_PATH
from scheduler_core.placement.rules.scope import ANYWHERE, Scope, window_of
from scheduler_core.placement.schedule import Match, Search, capacity_for, plan
from scheduler_core.planning import slots
from scheduler_core.planning.board import Board
from scheduler_core.planning.candidates import Candidates

_MOST_STARTS_TRIED = 5


@dataclass(frozen=True, slots=True)
class Forecast:
    at: float | None  # None when it depends on machines with no end
    placements: list[Match]


def forecast(fleet: Fleet, request: Request, count: int = 1, scope: Scope = ANYWHERE) -> Forecast | None:
    """For one that joins the back of the line. None when it would not fit even with all our running machines gone."""
    if found := plan(fleet, request, count, scope):
        return Forecast(window_of(request, scope, fleet.now).start, found.placements)
    board, candidates = Board(fleet), Candidates(fleet, Search(request, scope))
    slot = slots.earliest(board, candidates, candidates.soonest_first(count), count)
    slot = slot or slots.some_day(board, candidates, count)
    return Forecast(slot.start, slots.matches_of(candidates, slot.places)) if slot else None


def next_bookable(fleet: Fleet, request: Request, count: int, scope: Scope) -> float | None:
    """The first whole minute after `scope.starts_at` from which a booking of the same length would be accepted."""
    asked = window_of(request, scope, fleet.now)
    scope = replace(scope, ends_at=None, longest_run_s=asked.end - asked.start, hosts_only=True)
    for _ in range(_MOST_STARTS_TRIED):
        if not (ahead := forecast(fleet, request, count, scope)) or ahead.at is None:
            return None
        scope = replace(scope, starts_at=(start := ceil(ahead.at / MINUTE) * MINUTE))
        if plan(fleet, request, count, scope):
            return start
    return None


def latest_end(fleet: Fleet, request: Request, count: int = 1, scope: Scope = ANYWHERE) -> float | None:
    """For one that does not fit: the whole minute by which it would have to end, to fit in what holds leave."""
    asked = window_of(request, scope, fleet.now)
    if asked.is_spot:
        return None
    holds = (hold for node_id in fleet.holding for hold in fleet.known_entry(node_id).holds if not hold.spot)
    starts = (asked.start + LONGEST_LOAN_S if hold.starts_at is None else hold.starts_at for hold in holds)
    ends = sorted({start // MINUTE * MINUTE for start in starts if asked.start + 2 * MINUTE <= start < asked.end})

    def is_too_late(end: float) -> bool:
        return capacity_for(fleet, request, replace(scope, ends_at=end)) < count

    return ends[fitting - 1] if (fitting := bisect_left(ends, True, key=is_too_late)) else None


def cheapest_ever(fleet: Fleet, request: Request, count: int, scope: Scope) -> list[Match]:
    """Where the machines would cost the least with all our running machines gone, for as many as would fit."""
    decision = Decision(fleet, request, replace(scope, starts_at=EVER))
    table, footprint = FleetView(decision.fleet, decision.rows), decision.footprint
    if not len(table):
        return []
    prices = footprint.prices(table)
    prices[np.isnan(prices) & (table.number("offer") == 0)] = 0  # an offer's unknown price stays, and sorts last
    rows = decision.rows[np.lexsort([footprint.gpu_units(table), prices])][:count]
    return decision.plain_matches(np.repeat(rows, decision.slots(rows, count).astype(np.intp))[:count])


def sources_ever(fleet: Fleet, request: Request, scope: Scope) -> set[str]:
    """Those with a node that would take one machine if it were up and everyone's work there had ended."""
    return sources_ever_of(Decision(fleet, request, scope, heeds_holds=False))


def sources_ever_of(decision: Decision) -> set[str]:
    fleet = decision.fleet
    emptied, mask = decision.table.if_empty(), np.ones(len(fleet), bool)
    for requirement in decision.requirements:
        if requirement.about != "state" and requirement.path != OBSTACLE_PATH:  # a node that is down has an obstacle
            mask &= requirement.condition.mask(emptied)
    names, codes = emptied.column("source").pool.values, np.unique(emptied.codes("source")[mask])
    return {str(names[code]) for code in codes.tolist()}
