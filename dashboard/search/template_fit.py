"""Whether a template can be launched now, and if not, why."""

from dataclasses import dataclass, replace

from dashboard.catalog.models import MachineTemplate
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.summary import summary
from scheduler_core.placement.explain import verdict
from scheduler_core.placement.fleet import Fleet
from scheduler_core.placement.schedule import Match, Scope, count_matches, schedule


@dataclass(frozen=True)
class TemplateFit:
    template: MachineTemplate
    size: str = ""
    count: int = 0
    simulated_count: int = 0  # of `count`
    best: Match | None = None  # where Launch would put it
    obstacle: str = ""


def template_fit(fleet: Fleet, template: MachineTemplate, scope: Scope) -> TemplateFit:
    try:
        request = template.resolved().request
        result = schedule(fleet, request, scope, limit=1)
    except InvalidInput as error:  # such as a source that it names and that has since been deleted
        return TemplateFit(template, obstacle=str(error))
    if not result.count:
        return TemplateFit(template, summary(request), obstacle=verdict(fleet, request, scope))
    simulated = frozenset(name for name, source in fleet.sources.items() if source.simulated)
    real_only = replace(scope, without_sources=scope.without_sources | simulated)
    real_count = count_matches(fleet, request, real_only) if simulated else result.count
    return TemplateFit(template, summary(request), result.count, result.count - real_count, result.matches[0])
