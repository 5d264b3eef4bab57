"""Why nodes do not fit: those that come closest, or those that the user names."""

from dataclasses import dataclass, replace

from dashboard.composer.forms import ComposerForm
from dashboard.search.fleet_copy import current_fleet, require_node
from scheduler_core.placement.browse import NodeFilter, matching_ids
from scheduler_core.placement.explain import Reason, near_misses, reasons
from scheduler_core.placement.fleet import Fleet
from scheduler_core.placement.usage import NodeView

MOST_MISSES = 8


@dataclass(frozen=True)
class Miss:
    view: NodeView
    reasons: list[Reason]  # none, for a named node that fits

    @property
    def never(self) -> bool:
        return any(reason.never for reason in self.reasons)

    @property
    def unavailable(self) -> bool:
        return any(reason.requirement == "status" for reason in self.reasons)


def misses_of(form: ComposerForm) -> list[Miss]:
    """For a valid form. A pinned node is left aside: "is not the chosen node" would be true of all the others."""
    request, scope = form.resolved.request, replace(form.scope, node_id=None)
    with current_fleet() as fleet:
        if not (name := form.cleaned_data["why"]):
            return [Miss(*miss) for miss in near_misses(fleet, request, scope, MOST_MISSES)]
        scope = replace(scope, launch_only=True)
        return [Miss(require_node(fleet, one), reasons(fleet, request, one, scope)) for one in _named(fleet, name)]


def _named(fleet: Fleet, name: str) -> list[int]:
    """The nodes of just that name, or else the first that the Nodes page would find."""
    found = matching_ids(fleet, NodeFilter(q=name))
    exact = [one for one in found if (entry := fleet.entry(one)) and entry.node.name.casefold() == name.casefold()]
    return (exact or found)[:MOST_MISSES]
