"""The card that goes with a GPU model, and the CPUs and memory that go with a number of cards."""

from collections.abc import Collection
from dataclasses import replace

from dashboard.composer.draft import COMMAND, GPUS, Draft
from dashboard.composer.forms import ComposerForm
from dashboard.fleet.cache import current_fleet
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.rules.fair_share import SHARED_PARTS, full_shares
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.schedule import Scope, count_matches, plan
from scheduler_core.planning.forecast import forecast

_PARTS = {"cpus": "cpus", "memory_gib": "memory"}


def with_fair_share(draft: Draft, names: Collection[str]) -> Draft:
    """These fields filled afresh. While the request cannot be read, they keep what they have."""
    bare = draft.without(names)
    if bare.fillable.isdisjoint(names):
        return bare
    form = ComposerForm(bare.without(draft.secrets.keys() - {COMMAND}))
    if not form.is_valid():
        return draft
    request, scope = form.resolved.request, form.scope
    unset = [name for name in names if not getattr(request.resources, name)]  # a size sets them too
    if GPUS in unset and bare.describes_a_card:
        return with_fair_share(draft.with_texts({GPUS: ["1"]}), set(names) - {GPUS})
    if not unset or not request.resources.gpus:
        return bare
    try:
        with current_fleet() as fleet:
            share = _one_figure(fleet, request, scope, form.machines)
    except InvalidInput:
        return draft
    return bare.with_texts({name: [f"{amount:.10g}"] for name, amount in share.items() if name in unset})


def _one_figure(fleet: Fleet, request: Request, scope: Scope, machines: int) -> dict[str, float]:
    """The engine's share as one figure for the form: what the launch would get, and no more than any match gives."""
    scope = replace(scope, always_shares=True)
    for_launch = replace(scope, launch_only=True)
    if found := plan(fleet, request, machines, for_launch):
        placements, rows = found.placements, Decision(fleet, request, for_launch).rows
    elif ahead := forecast(fleet, request, machines, for_launch):
        placements, rows = ahead.placements, fleet.rows(it.node_id for it in ahead.placements)
    else:  # fewer of them fit, or only where nothing can be launched
        scope = for_launch if count_matches(fleet, request, for_launch) else scope
        decision = Decision(fleet, request, scope)
        placements, rows = decision.matches(decision.best(decision.rows, 1)), decision.rows
    share, footprint = {}, Footprint.of(request)
    for name, part in _PARTS.items():
        full = full_shares(footprint, part, FleetView(fleet, rows)) / SHARED_PARTS[part]
        granted = [getattr(it.held, name) or 0 for it in placements if it.takes_share]
        if len(known := full[full > 0]) and (amount := min([known.min(), *granted])):
            share[name] = float(amount)
    return share
