"""Starting now on a paid source, when the team's own hardware has no capacity."""

from dataclasses import dataclass, replace

from dashboard.composer.forms import ComposerForm
from dashboard.search.terms import Terms
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Match, Scope, plan


@dataclass(frozen=True)
class Burst:
    match: Match
    terms: Terms
    choice: str


def choice_of(match: Match) -> str:
    """A button's value: the node, and the price that the button shows for one machine."""
    return f"{match.node_id}:{match.usd_per_hour or ''}"


def burst_for(fleet: Fleet, form: ComposerForm, scope: Scope) -> Burst | None:
    """The best start on a paid source that is open to this launch."""
    paid = frozenset(name for name, source in fleet.sources.items() if source.traits.paid and source.launchable)
    scope = replace(scope, may_pay=True, only_sources=paid)
    found = plan(fleet, form.resolved.request, form.machines, scope) if paid else None
    if not found:
        return None
    dearest = max(found.placements, key=lambda it: it.usd_per_hour or 0)
    return Burst(dearest, form.terms(found.placements), choice_of(dearest))
