"""Whether a template can be launched now, and if not, why."""

from dataclasses import dataclass, replace
from datetime import datetime

from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.resolving import resolve_request
from dashboard.fleet.answers import ending_sooner
from dashboard.search.terms import ProjectLimits, Terms, free_at, terms_of
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request, Scheduling
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.model.requests.summary import summary
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.explain import verdict
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Match, Scope, count_matches, schedule
from scheduler_core.planning.forecast import forecast


@dataclass(frozen=True)
class TemplateFit:
    template: MachineTemplate
    size: str = ""
    count: int = 0
    simulated_count: int = 0  # of `count`
    best: Match | None = None  # where Launch would put it
    terms: Terms | None = None  # of a launch there
    obstacle: str = ""
    free_at: datetime | None = None
    ends_by: datetime | None = None  # with no fit as it is: `best` and `terms` are those of a launch until then
    project: str = ""  # that Launch would take, where that does not go without saying


def template_fit(
    fleet: Fleet, template: MachineTemplate, scope: Scope, limits: ProjectLimits | None = None
) -> TemplateFit:
    try:
        request = (resolved := template.resolved()).request
        result = schedule(fleet, request, scope, limit=1)
    except InvalidInput as error:  # such as a source that it names and that has since been deleted
        return TemplateFit(template, obstacle=str(error))
    if not result.count:
        when = free_at(forecast(fleet, request, 1, scope))
        fit = TemplateFit(template, summary(request), obstacle=_obstacle(fleet, request, scope), free_at=when)
        return _until_sooner(fleet, fit, resolved, scope, limits)
    simulated = frozenset(name for name, source in fleet.sources.items() if source.simulated)
    real_only = replace(scope, without_sources=scope.without_sources | simulated)
    real_count = count_matches(fleet, request, real_only) if simulated else result.count
    best = result.matches[0]
    size = summary(request.model_copy(update={"scheduling": Scheduling()}))  # the terms say the rest
    terms = terms_of(resolved, [best], limits)
    return TemplateFit(template, size, result.count, result.count - real_count, best, terms)


def _until_sooner(
    fleet: Fleet, fit: TemplateFit, resolved: Resolved, scope: Scope, limits: ProjectLimits | None
) -> TemplateFit:
    if not ((sooner := ending_sooner(fleet, resolved, scope)) and (end := sooner.ends_by)):
        return fit
    shorter = resolve_request(sooner.request)
    best = schedule(fleet, shorter.request, replace(scope, ends_at=end.timestamp()), limit=1).matches[0]
    return replace(fit, best=best, terms=terms_of(shorter, [best], limits, end), ends_by=end)


def is_read_only(source: SourceInfo) -> bool:
    """Whether an admin's tick is all that it lacks to take launches."""
    return source.traits.launches and not source.allow_launch


def _obstacle(fleet: Fleet, request: Request, scope: Scope) -> str:
    if pinned := fleet.view(scope.node_id or 0):  # its page need not repeat its name for every template
        return verdict(fleet, request, scope).removeprefix(f"{pinned.node.name}: ")
    if read_only := frozenset(name for name, source in fleet.sources.items() if is_read_only(source)):
        if_allowed = replace(scope, launch_only=False, only_sources=read_only, hosts_only=True)
        if matches := schedule(fleet, request, if_allowed, limit=1).matches:
            return f"the source {matches[0].source.name} has capacity, but is read-only until an admin allows launches"
    return verdict(fleet, request, scope)
