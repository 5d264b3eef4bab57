"""What the right side of the composer says of a request: the verdict, the funnel, the ranking and ways out."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dashboard.catalog.request_form import FIELD_NAMES
from dashboard.composer.forms import ComposerForm
from dashboard.composer.misses import Miss
from dashboard.composer.ranking import (
    Batch,
    RankedRow,
    bare_runtimes,
    batch_of,
    count_simulated,
    matches_needed,
    matching,
    ranking_of,
)
from dashboard.composer.suggestions import suggestions_of
from dashboard.composer.ways import other_ways, sweep_for
from dashboard.fleet.cache import current_fleet
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Filters, MachineOptions, Request
from scheduler_core.placement.explain import blocker_of, dropped, reasons, verdict
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.schedule import FunnelStep, Scope, count_matches, schedule


class FunnelRow(NamedTuple):
    label: str
    remaining: int
    dropped: int
    why: str


def check(form: ComposerForm) -> None:
    """Add what only the fleet can tell: a source or workload that does not exist, and which field blocks."""
    if not form.is_valid():
        return
    scope = form.scope
    try:
        with current_fleet() as fleet:
            form.blocking = _field_of(blocker_of(fleet, form.resolved.request, scope))
    except InvalidInput as error:
        form.add_refusal(error)


def results_of(form: ComposerForm) -> dict[str, Any]:
    """For a valid form. Raises InvalidInput if it names what the fleet does not have."""
    request, scope = form.resolved.request, form.scope
    for_launch = replace(scope, launch_only=True)
    with current_fleet() as fleet:
        # A click on a paid row names its source, so here those take the launch.
        result = schedule(fleet, request, replace(scope, may_pay=True), matches_needed(fleet))
        found: dict[str, Any] = {"funnel": _funnel(fleet, result.funnel, dropped(fleet, request, scope))}
        # A booking that names no node can be moved to another, should its own fail.
        leaves_the_choice = form.machines > 1 or form.booked_from
        batch = batch_of(fleet, form, for_launch) if result.count and leaves_the_choice else None
        unpaid = (match for match in result.matches if not match.source.traits.paid)
        if not (batch.placements if batch else any(match.launchable for match in unpaid)):
            found |= other_ways(fleet, form, for_launch)
        if form.machines > 1 and not form.booked_from and not (batch and batch.terms and not batch.terms.refusal):
            found["sweep"] = sweep_for(fleet, form, for_launch)
        blocker = "" if result.count else blocker_of(fleet, request, scope)
        fitting = matching(fleet, request, scope) if result.count else FleetView(fleet, np.arange(0))
        offers = int(fitting.number("offer").sum())
        # Offers must not hide why none of the team's own nodes fits, unless offers are what was asked for.
        own = replace(scope, hosts_only=scope.hosts_only or bool(offers))
        lacks = not result.count or (offers == result.count and not _asks_for_offers(fleet, form))
        found |= _lack(fleet, request, own) if lacks else {}
        found |= {"simulated": count_simulated(fitting), "offers": offers, "hosts": result.count - offers}
    ranking, too_few = ranking_of(form, result.matches), batch and batch.capacity and not batch.placements
    return found | {
        **ranking,
        "result": result,
        "batch": batch,
        "over_limit": _is_over_limit(ranking["rows"], batch),
        "holds_no_gpu": form.draft.describes_a_card and not request.resources.gpus,
        "out_of_service": blocker == "status",
        "blocking": _field_of(blocker),
        "suggestions": suggestions_of(form, own) if lacks or too_few else [],
        "runtimes": bare_runtimes(batch.placements if batch else [row.match for row in ranking["rows"]]),
    }


def _is_over_limit(rows: list[RankedRow], batch: Batch | None) -> bool:
    """Whether a project's limit would refuse every launch that the ranking offers."""
    offered = [terms for terms in ([batch.terms] if batch else [row.terms for row in rows]) if terms]
    return bool(offered) and all(terms.refusal for terms in offered)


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


def _field_of(path: str) -> str:
    return FIELD_NAMES.get(path) or FIELD_NAMES.get(path.rpartition(".")[0], "")


def _funnel(fleet: Fleet, steps: list[FunnelStep], examples: dict[str, str]) -> list[FunnelRow]:
    simulated = count_simulated(FleetView(fleet))
    rows = [FunnelRow(steps[0].label, steps[0].remaining, 0, f"{simulated:,} simulated" if simulated else "")]
    for before, step in pairwise(steps):
        why = examples.get(step.requirement, "") if before.remaining else "not reached"
        rows.append(FunnelRow(step.label, step.remaining, before.remaining - step.remaining, why))
    return rows
