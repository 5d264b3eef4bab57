"""What the right side of the composer says of a request: the verdict, the funnel, the ranking and ways out."""

from dataclasses import replace
from typing import Any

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
from scheduler_core.placement.explain import Narrowing, blocker_of, narrowing, reasons, verdict
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.schedule import Result, Scope, count_matches, schedule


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
    with current_fleet() as fleet:
        # A click on a paid row names its source, so here those take the launch.
        result = schedule(fleet, request, replace(scope, may_pay=True), matches_needed(fleet))
        found = _launches(fleet, form, result) | _counts(fleet, form, result)
        # Offers must not hide why none of the team's own nodes fits, unless offers are what was asked for.
        own = replace(scope, hosts_only=scope.hosts_only or bool(found["offers"]))
        lacks = not result.count or not (found["hosts"] or _asks_for_offers(fleet, form))
        found |= _lack(fleet, request, own) if lacks else {}
        found["funnel"] = _funnel(fleet, request, own if lacks else scope)
        blocker = "" if result.count else blocker_of(fleet, request, scope)
    ranking, batch = ranking_of(form, result.matches), found["batch"]
    is_short = bool(batch and not batch.placements)
    suggestions = suggestions_of(form, own) if lacks or is_short else []
    return found | {
        **ranking,
        "result": result,
        "is_short": is_short,
        # A launch of its own, or Start now, stands in the best row's place.
        "shows_best": not (batch or found.get("burst")),
        "over_limit": _is_over_limit(ranking["rows"], batch),
        "holds_no_gpu": form.draft.describes_a_card and not request.resources.gpus,
        "out_of_service": blocker == "status",
        "blocking": _field_of(blocker),
        "suggestions": suggestions,
        "suggestions_start": not any(one.obstacle for one in suggestions),
        "runtimes": bare_runtimes(batch.placements if batch else [row.match for row in ranking["rows"]]),
    }


def _launches(fleet: Fleet, form: ComposerForm, result: Result) -> dict[str, Any]:
    """What can be launched beside the ranking's own rows."""
    scope = replace(form.scope, launch_only=True)
    batch = batch_of(fleet, form, scope) if result.count and form.leaves_the_choice else None
    found: dict[str, Any] = {"batch": batch}
    unpaid = (match for match in result.matches if not match.source.traits.paid)
    if not (batch.placements if batch else any(match.launchable for match in unpaid)):
        found |= other_ways(fleet, form, scope)
    if form.machines > 1 and not form.booked_from and not (batch and batch.terms and not batch.terms.refusal):
        found["sweep"] = sweep_for(fleet, form, scope)
    return found


def _counts(fleet: Fleet, form: ComposerForm, result: Result) -> dict[str, Any]:
    """Of the nodes that fit."""
    if not result.count:
        return dict.fromkeys(["simulated", "offers", "hosts", "launchable"], 0)
    fitting = matching(fleet, form.resolved.request, form.scope)
    offers = int(fitting.number("offer").sum())
    return {
        "simulated": count_simulated(fitting),
        "offers": offers,
        "hosts": result.count - offers,
        "launchable": count_matches(fleet, form.resolved.request, replace(form.scope, launch_only=True, may_pay=True)),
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


def _funnel(fleet: Fleet, request: Request, scope: Scope) -> list[Narrowing]:
    simulated = count_simulated(FleetView(fleet))
    everything = Narrowing("nodes", "All nodes", len(fleet), 0, f"{simulated:,} simulated" if simulated else "")
    steps = narrowing(fleet, request, scope)
    return [everything, *(it if it.remaining or it.dropped else replace(it, why="not reached") for it in steps)]
