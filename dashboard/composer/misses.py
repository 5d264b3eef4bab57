"""Why nodes do not fit: those that come closest, or those that the user names."""

from dataclasses import dataclass, replace

import numpy as np

from dashboard.composer.forms import ComposerForm
from dashboard.fleet.cache import current_fleet, require_node
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.explain import Objection, near_misses, reasons
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.conditions import same_text
from scheduler_core.placement.rules.scope import Scope
from scheduler_core.placement.schedule import schedule
from scheduler_core.providers.registry import KINDS
from scheduler_core.reports.browse import matching_ids
from scheduler_core.reports.node_filter import NodeFilter

MOST_MISSES = 8


@dataclass(frozen=True)
class Miss:
    view: NodeView
    reasons: list[Objection]  # none, for a named node that fits
    obstacle: str = ""  # to a launch on one that fits

    @property
    def never(self) -> bool:
        return any(reason.never for reason in self.reasons)

    @property
    def is_only_full(self) -> bool:
        return all(reason.requirement.startswith("resources.") for reason in self.reasons)


def misses_of(form: ComposerForm) -> list[Miss]:
    """For a valid form. A pinned node is left aside: "is not the chosen node" would be true of all the others."""
    request, scope = form.resolved.request, replace(form.scope, node_id=None)
    with current_fleet() as fleet:
        if not (name := form.cleaned_data["why"]):
            return _nearest(fleet, request, scope)
        return [_judged(fleet, request, scope, one) for one in _named(fleet, name)]


def _judged(fleet: Fleet, request: Request, scope: Scope, node_id: int) -> Miss:
    """As the ranking judges it, where a node may fit and yet take no launch."""
    fitting = schedule(fleet, request, replace(scope, node_id=node_id), limit=1).matches
    obstacle = fitting[0].obstacle if fitting else ""
    return Miss(require_node(fleet, node_id), reasons(fleet, request, node_id, scope), obstacle)


def _nearest(fleet: Fleet, request: Request, scope: Scope) -> list[Miss]:
    """On the sources that the request chose, by name or by kind."""
    chosen = frozenset(name for name, source in fleet.sources.items() if _is_chosen(source, request))
    # Ruled out twice over, the other sources' nodes sort behind the near misses, though not behind the far ones.
    ranked = near_misses(fleet, request, replace(scope, only_sources=chosen), MOST_MISSES)
    near = {view.id: Miss(view, why) for view, why in ranked if view.source.name in chosen}
    if len(near) == len(ranked):
        return list(near.values())
    decision = Decision(fleet, request, scope)
    rows = np.flatnonzero(decision.table.by_source(lambda source: source.name in chosen) & ~decision.survivors[-1])
    far = [one for one in fleet.ids(rows[:MOST_MISSES]) if one not in near][: MOST_MISSES - len(near)]
    return [*near.values(), *(Miss(require_node(fleet, one), reasons(fleet, request, one, scope)) for one in far)]


def _is_chosen(source: SourceInfo, request: Request) -> bool:
    names, kind = request.filters.sources, request.machine.cloud
    lists_it = KINDS[source.kind].lists_prices and kind in KINDS and KINDS[kind].paid
    return (not names or any(same_text(source.name, name) for name in names)) and (
        kind in (None, source.kind) or lists_it
    )


def _named(fleet: Fleet, name: str) -> list[int]:
    """The nodes of just that name, or else the first that the Nodes page would find."""
    found = matching_ids(fleet, NodeFilter(q=name))
    exact = [one for one in found if (entry := fleet.entry(one)) and entry.node.name.casefold() == name.casefold()]
    return (exact or found)[:MOST_MISSES]
