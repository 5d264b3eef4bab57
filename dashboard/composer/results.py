"""What the right side of the composer says of a request: the verdict, the funnel, the ranking and ways out."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from django.http import QueryDict

from dashboard.catalog.request_form import FIELD_NAMES
from dashboard.composer.draft import GPUS
from dashboard.composer.fair_share import with_fair_share
from dashboard.composer.forms import ComposerForm
from dashboard.composer.misses import Miss
from dashboard.composer.paying import burst_for
from dashboard.composer.ranking import Batch, RankedRow, bare_runtimes, batch_of, matches_needed, ranking_of
from dashboard.fleet.answers import alternatives
from dashboard.fleet.cache import current_fleet
from dashboard.machines.models import Machine
from dashboard.search.terms import ProjectLimits, Terms, free_at, terms_of
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Filters, MachineOptions, Request
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.explain import dropped, reasons, verdict
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.schedule import FunnelStep, Match, Scope, count_matches, schedule
from scheduler_core.planning.forecast import forecast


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
            form.blocking = _blocking_field(schedule(fleet, form.resolved.request, scope, limit=0).funnel)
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
        several = result.count and form.machines > 1
        batch = batch_of(fleet, form, for_launch) if several else None
        unpaid = (match for match in result.matches if not match.source.traits.paid)
        if not (batch.placements if batch else any(match.launchable for match in unpaid)):
            found |= _waiting(fleet, form, for_launch)
        fitting = matching(fleet, request, scope) if result.count else FleetView(fleet, np.arange(0))
        offers = int(fitting.number("offer").sum())
        # Offers must not hide why none of the team's own nodes fits, unless offers are what was asked for.
        own = replace(scope, hosts_only=bool(offers))
        lacks = not result.count or (offers == result.count and not _asks_for_offers(fleet, form))
        found |= _lack(fleet, request, own) if lacks else {}
        found |= {"simulated": count_simulated(fitting), "offers": offers, "hosts": result.count - offers}
    ranking = ranking_of(form, result.matches)
    return found | {
        **ranking,
        "result": result,
        "batch": batch,
        "over_limit": _is_over_limit(ranking["rows"], batch),
        "holds_no_gpu": form.draft.describes_a_card and not request.resources.gpus,
        "out_of_service": _blocking_requirement(result.funnel) == "status",
        "blocking": _blocking_field(result.funnel),
        "suggestions": suggestions_of(form, own) if lacks else [],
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


def _waiting(fleet: Fleet, form: ComposerForm, scope: Scope) -> dict[str, Any]:
    request = form.resolved.request
    if form.machines == 1 and count_matches(fleet, request, scope):  # on a node below the rows that are shown
        return {}
    burst = burst_for(fleet, request, form.machines, scope, form.limits, form.ends_at)
    if wait := wait_for(fleet, request, form.machines, scope, form.limits, form.ends_at):
        requests_waiting = Machine.objects.queued().order_by().values("queued_at", "launch_id").distinct().count()
        return {"wait": wait, "requests_waiting": requests_waiting, "burst": burst}
    return {"never_fits": True, "burst": burst}


def _blocking_requirement(funnel: list[FunnelStep]) -> str:
    return next((step.requirement for step in funnel if not step.remaining), "")


def _blocking_field(funnel: list[FunnelStep]) -> str:
    path = _blocking_requirement(funnel)
    return FIELD_NAMES.get(path) or FIELD_NAMES.get(path.rpartition(".")[0], "")


def _funnel(fleet: Fleet, steps: list[FunnelStep], examples: dict[str, str]) -> list[FunnelRow]:
    simulated = count_simulated(FleetView(fleet))
    rows = [FunnelRow(steps[0].label, steps[0].remaining, 0, f"{simulated:,} simulated" if simulated else "")]
    for before, step in pairwise(steps):
        why = examples.get(step.requirement, "") if before.remaining else "not reached"
        rows.append(FunnelRow(step.label, step.remaining, before.remaining - step.remaining, why))
    return rows


@dataclass(frozen=True)
class Wait:
    at: datetime | None  # None when no end is known
    placements: list[Match]
    terms: Terms
    ends_first: bool  # its own end comes before `at`

    @property
    def node_names(self) -> list[str]:
        return list({placement.node_id: placement.entry.node.name for placement in self.placements}.values())

    @property
    def simulated(self) -> int:
        return sum(placement.source.simulated for placement in self.placements)


def wait_for(
    fleet: Fleet, request: Request, count: int, scope: Scope, limits: ProjectLimits | None, until: datetime | None
) -> Wait | None:
    """None when the end of our machines would not free capacity."""
    if (ahead := forecast(fleet, request, count, scope)) is None:
        return None
    at = free_at(ahead)
    return Wait(
        at, ahead.placements, terms_of(request, ahead.placements, limits, until, at), bool(at and until and until <= at)
    )


@dataclass(frozen=True)
class ShownSuggestion:
    text: str
    count: int
    simulated: int  # of `count`
    edits: str  # of the form's fields, as a query string


def suggestions_of(form: ComposerForm, scope: Scope) -> list[ShownSuggestion]:
    asked = _without_share(form, scope)
    with current_fleet() as fleet:
        others = alternatives(fleet, asked.resolved, scope)
    changes = [(other.text, asked.draft.edits_for(other.request)) for other in others]
    if form.scope.node_id:
        changes.append(("Use any node", QueryDict("node=")))
    return [found for text, edits in changes if (found := _checked(form, text, edits, scope.hosts_only))]


def _without_share(form: ComposerForm, scope: Scope) -> ComposerForm:
    """The fair share of many GPUs would rule out the suggestion of fewer. It stays only if it is what blocks."""
    bare = ComposerForm(form.draft.without(set(form.draft.following) - {GPUS}))
    if not bare.is_valid():
        return form
    with current_fleet() as fleet:
        return form if count_matches(fleet, bare.resolved.request, scope) else bare


def _checked(form: ComposerForm, text: str, edits: QueryDict, hosts_only: bool) -> ShownSuggestion | None:
    """Counted as the form will be once it is applied, when the fair share has followed."""
    draft = form.draft.edited(edits)
    applied = ComposerForm(with_fair_share(draft, draft.following))
    if not applied.is_valid():
        return None
    request, scope = applied.resolved.request, replace(applied.scope, hosts_only=hosts_only)
    with current_fleet() as fleet:
        count = count_matches(fleet, request, scope)
        simulated = count_simulated(matching(fleet, request, scope))
    return ShownSuggestion(text, count, simulated, edits.urlencode()) if count else None


def matching(fleet: Fleet, request: Request, scope: Scope) -> FleetView:
    return FleetView(fleet, Decision(fleet, request, scope).rows)


def count_simulated(nodes: FleetView) -> int:
    return int(nodes.by_source(lambda source: source.simulated).sum())
