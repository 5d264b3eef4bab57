"""What the right side of the composer says of a request: the verdict, the funnel, the ranking and ways out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from django.http import QueryDict

from dashboard.catalog.request_form import FIELD_NAMES
from dashboard.composer.fair_share import with_fair_share
from dashboard.composer.forms import ComposerForm
from dashboard.composer.misses import Miss
from dashboard.composer.paying import burst_for, choice_of
from dashboard.composer.waiting import wait_for
from dashboard.machines.launch import MAX_COUNT
from dashboard.machines.places import requests_waiting
from dashboard.search.answers import Alternative, alternatives
from dashboard.search.fleet_copy import current_fleet
from dashboard.search.shown_node import ShownNode
from dashboard.search.terms import Terms, terms_of
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.offers import product_of
from scheduler_core.model.regions import region_around
from scheduler_core.model.request import Filters, MachineOptions, Request
from scheduler_core.model.source import Traits
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.explain import dropped, reasons, verdict
from scheduler_core.placement.fleet import Fleet
from scheduler_core.placement.schedule import FunnelStep, Match, Scope, capacity_for, count_matches, plan, schedule
from scheduler_core.placement.table import Table

RANKED_ROWS = 8
_ZONES_IN_A_REGION = 8  # at most, on any cloud
POLICIES = {"headroom": "Keep room", "cheapest": "Cheapest", "spread": "Spread out", "first_fit": "First fit"}


class FunnelRow(NamedTuple):
    label: str
    remaining: int
    dropped: int
    why: str


class RankedRow(NamedTuple):
    match: Match
    terms: Terms | None  # None where this launch may not go
    zones: int  # of its region, that sell this offer at this price

    @property
    def choice(self) -> str:
        return choice_of(self.match)

    @property
    def markets(self) -> list[tuple[str, str]]:
        return ShownNode(self.match.view).markets()


@dataclass(frozen=True)
class Batch:
    """Several machines in one launch."""

    wanted: int
    room: int  # up to the most that one launch takes
    placements: list[Match]  # empty unless all fit
    terms: Terms | None

    @property
    def room_is_exact(self) -> bool:
        return self.room < MAX_COUNT

    @property
    def highest_price(self) -> str:
        """Of one machine, if the launch costs money and every price is known."""
        if not self.terms or not self.terms.purchases or self.terms.usd_per_hour is None:
            return ""
        return str(max(placement.usd_per_hour or 0 for placement in self.placements))

    @property
    def nodes(self) -> int:
        return len({placement.node_id for placement in self.placements})

    @property
    def simulated(self) -> int:
        return sum(placement.source.simulated for placement in self.placements)


@dataclass(frozen=True)
class Suggestion:
    text: str
    count: int
    simulated: int  # of `count`
    edits: str  # of the form's fields, as a query string


def check(form: ComposerForm) -> None:
    """Add what only the fleet can tell: a source or workload that does not exist, and which field blocks."""
    if not form.is_valid():
        return
    scope = form.scope
    try:
        with current_fleet() as fleet:
            form.blocking = _blocking_field(schedule(fleet, form.resolved.request, scope, limit=0).funnel)
    except InvalidInput as error:
        form.add_refusal(error)


def results_of(form: ComposerForm) -> dict[str, Any]:
    """For a valid form. Raises InvalidInput if it names what the fleet does not have."""
    request, scope = form.resolved.request, form.scope
    for_launch = replace(scope, launch_only=True)
    with current_fleet() as fleet:
        # A click on a paid row names its source, so here those take the launch.
        limit = RANKED_ROWS * (_ZONES_IN_A_REGION if fleet.having["offer"] else 1)
        result = schedule(fleet, request, replace(scope, may_pay=True), limit)
        found: dict[str, Any] = {"funnel": _funnel(fleet, result.funnel, dropped(fleet, request, scope))}
        several = result.count and form.machines > 1
        batch = _batch(fleet, form, for_launch) if several else None
        unpaid = (match for match in result.matches if not match.source.traits.paid)
        if not (batch.placements if batch else any(match.launchable for match in unpaid)):
            found |= _waiting(fleet, form, for_launch)
        matching = _matching(fleet, request, scope) if result.count else Table(fleet, np.arange(0))
        offers = int(matching.number("offer").sum())
        # Offers must not hide why none of the team's own nodes fits, unless offers are what was asked for.
        own = replace(scope, hosts_only=bool(offers))
        lacks = not result.count or (offers == result.count and not _asks_for_offers(fleet, form))
        others = alternatives(fleet, form.resolved, own) if lacks else []
        found |= _lack(fleet, request, own) if lacks else {}
        found |= {"simulated": _simulated(matching), "offers": offers, "hosts": result.count - offers}
    ranking = _ranking(form, result.matches)
    return found | {
        **ranking,
        "result": result,
        "batch": batch,
        "holds_no_gpu": form.draft.describes_a_card and not request.resources.gpus,
        "blocking": _blocking_field(result.funnel),
        "suggestions": _suggestions(form, others, own) if lacks else [],
        "runtimes": _runtimes(batch.placements if batch else [row.match for row in ranking["rows"]]),
    }


def _asks_for_offers(fleet: Fleet, form: ComposerForm) -> bool:
    """Whether the request rules out every host by where or what it is."""
    request = form.resolved.request
    where = request.machine.model_dump(include={"cloud", "instance_type"})
    bare = Request(filters=Filters(sources=request.filters.sources), machine=MachineOptions(**where))
    return not count_matches(fleet, bare, replace(form.scope, hosts_only=True))


def _lack(fleet: Fleet, request: Request, scope: Scope) -> dict[str, Any]:
    pinned = fleet.view(scope.node_id or 0)
    miss = pinned and Miss(pinned, reasons(fleet, request, pinned.id, scope))
    return {"verdict": verdict(fleet, request, scope).rstrip("."), "miss": miss}


def _ranking(form: ComposerForm, matches: list[Match]) -> dict[str, Any]:
    request, limits, until = form.resolved.request, form.limits, form.ends_at
    alike: dict[Hashable, list[Match]] = {}
    for match in matches:
        alike.setdefault(_row_key(match), []).append(match)
    rows = [
        RankedRow(first, terms_of(request, [first], limits, until) if first.launchable else None, len(others) + 1)
        for first, *others in list(alike.values())[:RANKED_ROWS]
    ]
    by_ending = {(it.endings, bool(it.purchases), it.refusal): it for row in rows if (it := row.terms)}
    return {
        "rows": rows,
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


def _waiting(fleet: Fleet, form: ComposerForm, scope: Scope) -> dict[str, Any]:
    request = form.resolved.request
    if form.machines == 1 and count_matches(fleet, request, scope):  # on a node below the rows that are shown
        return {}
    burst = burst_for(fleet, request, form.machines, scope, form.limits, form.ends_at)
    if wait := wait_for(fleet, request, form.machines, scope, form.limits, form.ends_at):
        return {"wait": wait, "requests_waiting": requests_waiting(), "burst": burst}
    return {"never_fits": True, "burst": burst}


def _blocking_field(funnel: list[FunnelStep]) -> str:
    path = next((step.requirement for step in funnel if not step.remaining), "")
    return FIELD_NAMES.get(path) or FIELD_NAMES.get(path.rpartition(".")[0], "")


def _funnel(fleet: Fleet, steps: list[FunnelStep], examples: dict[str, str]) -> list[FunnelRow]:
    simulated = _simulated(Table(fleet))
    rows = [FunnelRow(steps[0].label, steps[0].remaining, 0, f"{simulated:,} simulated" if simulated else "")]
    for before, step in pairwise(steps):
        why = examples.get(step.requirement, "") if before.remaining else "not reached"
        rows.append(FunnelRow(step.label, step.remaining, before.remaining - step.remaining, why))
    return rows


def _matching(fleet: Fleet, request: Request, scope: Scope) -> Table:
    return Table(fleet, Decision(fleet, request, scope).rows)


def _simulated(nodes: Table) -> int:
    return int(nodes.by_source(lambda source: source.simulated).sum())


def _batch(fleet: Fleet, form: ComposerForm, scope: Scope) -> Batch:
    request, wanted = form.resolved.request, form.machines
    chosen = plan(fleet, request, wanted, scope)
    room = min(capacity_for(fleet, request, scope), MAX_COUNT)
    if chosen is None:
        return Batch(wanted, room, [], None)
    return Batch(wanted, room, chosen.placements, terms_of(request, chosen.placements, form.limits, form.ends_at))


def _suggestions(form: ComposerForm, others: list[Alternative], scope: Scope) -> list[Suggestion]:
    changes = [(other.text, form.draft.edits_for(other.request)) for other in others]
    if form.scope.node_id:
        changes.append(("Use any node", QueryDict("node=")))
    return [found for text, edits in changes if (found := _checked(form, text, edits, scope.hosts_only))]


def _checked(form: ComposerForm, text: str, edits: QueryDict, hosts_only: bool) -> Suggestion | None:
    """Counted as the form will be once it is applied, when the fair share has followed."""
    draft = form.draft.edited(edits)
    applied = ComposerForm(with_fair_share(draft, draft.following))
    if not applied.is_valid():
        return None
    request, scope = applied.resolved.request, replace(applied.scope, hosts_only=hosts_only)
    with current_fleet() as fleet:
        count = count_matches(fleet, request, scope)
        simulated = _simulated(_matching(fleet, request, scope))
    return Suggestion(text, count, simulated, edits.urlencode()) if count else None


def _runtimes(matches: list[Match]) -> dict[str, Traits]:
    """By source, those of the launches on offer that isolate nothing."""
    sources = (match.source for match in matches if match.launchable)
    return {source.name: source.traits for source in sources if not source.traits.isolated}
