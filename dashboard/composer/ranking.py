"""The nodes that fit, as the composer lists them: a row for each, and one for a launch of several machines."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from dashboard.composer.forms import ComposerForm
from dashboard.composer.paying import choice_of
from dashboard.fleet.answers import command_line
from dashboard.machines.actions.launch import MAX_COUNT
from dashboard.search.shown_node import ShownNode
from dashboard.search.template_fit import is_read_only
from dashboard.search.terms import Terms
from scheduler_core.model.offers import product_of
from scheduler_core.model.regions import region_around
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import Traits
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.schedule import Match, Scope, capacity_for, plan

RANKED_ROWS = 8
_ZONES_IN_A_REGION = 8  # at most, on any cloud
POLICIES = {"headroom": "Keep headroom", "cheapest": "Cheapest", "spread": "Spread out", "first_fit": "First fit"}


class RankedRow(NamedTuple):
    match: Match
    terms: Terms | None  # None where this launch may not go
    zones: int  # of its region, that sell this offer at this price
    command_line: str

    @property
    def choice(self) -> str:
        return choice_of(self.match)

    @property
    def is_read_only(self) -> bool:
        return is_read_only(self.match.source)

    @property
    def markets(self) -> list[tuple[str, str]]:
        return ShownNode(self.match.view).markets()


@dataclass(frozen=True)
class Placed:
    """Where each machine of one launch would go."""

    placements: list[Match]

    @property
    def node_names(self) -> list[str]:
        return list({placement.node_id: placement.entry.node.name for placement in self.placements}.values())

    @property
    def nodes(self) -> int:
        return len(self.node_names)

    @property
    def simulated(self) -> int:
        return sum(placement.source.simulated for placement in self.placements)


@dataclass(frozen=True)
class Batch(Placed):
    """A launch that leaves the nodes to Nodeyard: one of several machines, or a booking.

    It has no placements unless all fit.
    """

    wanted: int
    capacity: int  # up to the most that one launch takes
    terms: Terms | None

    @property
    def capacity_is_exact(self) -> bool:
        return self.capacity < MAX_COUNT


def matches_needed(fleet: Fleet) -> int:
    """To fill the rows, when the zones of a region share one."""
    return RANKED_ROWS * (_ZONES_IN_A_REGION if fleet.having["offer"] else 1)


def ranking_of(form: ComposerForm, matches: list[Match]) -> dict[str, Any]:
    request = form.resolved.request
    alike: dict[Hashable, list[Match]] = {}
    for match in matches:
        alike.setdefault(_row_key(match), []).append(match)
    # A live part of the page is not given the command, so its lines open a shell. They start now, unlike a booking.
    in_a_shell = request.model_copy(update={"machine": request.machine.model_copy(update={"command": None})})
    rows = [
        RankedRow(
            first,
            form.terms([first]) if first.launchable else None,
            len(others) + 1,
            "" if form.booked_from else command_line(first, in_a_shell),
        )
        for first, *others in list(alike.values())[:RANKED_ROWS]
    ]
    by_ending = {(it.endings, bool(it.purchases), it.refusal): it for row in rows if (it := row.terms)}
    return {
        "rows": rows,
        "all_read_only": bool(rows) and all(row.is_read_only for row in rows),
        "shown_count": sum(row.zones for row in rows),
        "shared_terms": by_ending.popitem()[1] if len(by_ending) == 1 else None,  # so that it is said once
        "policies": POLICIES,
        "policy": request.policy or "headroom",
        "policy_is_locked": "policy" in form.resolved.locked,
    }


def _row_key(match: Match) -> Hashable:
    """One row stands for all the zones of a region that sell an offer at one price."""
    node = match.entry.node
    if not (product := product_of(node)):
        return match.node_id
    return match.source.name, product, len(node.gpus), region_around(node.region or ""), match.usd_per_hour


def batch_of(fleet: Fleet, form: ComposerForm, scope: Scope) -> Batch | None:
    """None if no node takes even one of the machines."""
    request, wanted = form.resolved.request, form.machines
    chosen = plan(fleet, request, wanted, scope)
    capacity = min(capacity_for(fleet, request, scope), MAX_COUNT)
    if chosen is None:
        return Batch([], wanted, capacity, None) if capacity else None
    return Batch(chosen.placements, wanted, capacity, form.terms(chosen.placements))


def bare_runtimes(matches: list[Match]) -> dict[str, Traits]:
    """By source, those of the launches on offer that isolate nothing."""
    sources = (match.source for match in matches if match.launchable)
    return {source.name: source.traits for source in sources if not source.traits.isolated}


def matching(fleet: Fleet, request: Request, scope: Scope) -> FleetView:
    return FleetView(fleet, Decision(fleet, request, scope).rows)


def count_simulated(nodes: FleetView) -> int:
    return int(nodes.by_source(lambda source: source.simulated).sum())
