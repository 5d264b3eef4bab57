"""From a request to its requirements, in the order of the funnel."""

from collections.abc import Iterator, Mapping

from scheduler_core.model.countries import country_name
from scheduler_core.model.durations import moment_text
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import GridFacts, Hold
from scheduler_core.model.regions import region_matches
from scheduler_core.model.requests.paths import PATHS, did_you_mean
from scheduler_core.model.requests.request import Request, shown_offer_of
from scheduler_core.model.text import folded
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Mask, listed
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.conditions import IsNode, Not, OnSource, Test, Where, same_text
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.grid import grid_requirements
from scheduler_core.placement.rules.hints import hint_requirements
from scheduler_core.placement.rules.images import image_requirements
from scheduler_core.placement.rules.offers import (
    cloud_requirement,
    market_requirements,
    shown_offer_requirement,
    subnet_requirement,
    type_requirements,
)
from scheduler_core.placement.rules.requirement import Requirement
from scheduler_core.placement.rules.resources import chosen_cards_requirement, resource_requirements
from scheduler_core.placement.rules.scope import LaunchRule, Scope
from scheduler_core.placement.rules.shapes import shape_requirements
from scheduler_core.placement.rules.tenancy import tenancy_requirements

OBSTACLE_PATH = "launch.node"


def requirements_of(
    fleet: Fleet, request: Request, scope: Scope, footprint: Footprint, rules: list[LaunchRule]
) -> list[Requirement]:
    """Raises InvalidInput if the request names a source, workload or group that the fleet does not have."""
    return [
        # Which nodes are meant comes first. Otherwise naming a closed or offline source would be blamed on the name.
        *_chosen_node(fleet, scope),
        *([_HOSTS] if scope.hosts_only else []),
        *_place_requirements(fleet, request, scope),
        *type_requirements(fleet, request),
        *grid_requirements(request.filters),
        *_scope_requirements(scope),
        *([_maintenance_requirement(fleet.closed)] if fleet.closed else []),
        *(_launch_requirements(fleet, rules) if scope.launch_only else ()),
        *tenancy_requirements(fleet, request, scope),
        *(
            [chosen_cards_requirement(footprint.cards, scope.node_id)]
            if scope.cards and scope.node_id is not None
            else []
        ),
        *resource_requirements(fleet, request, footprint),
        *shape_requirements(request, footprint),
        *market_requirements(fleet, request, footprint),
        *image_requirements(fleet, request, scope, footprint),
        *hint_requirements(fleet, request, scope),
    ]


def _closed(grid: GridFacts, _: None) -> bool:
    return not grid.available


def _open_for_work(table: FleetView) -> Mask:
    return table.online() & ~Where("grid", _closed).mask(table)


def _status_problem(view: NodeView) -> str:
    if view.source.stale:
        return "has a reading too old to trust"
    problems = {"up": "is unhealthy, or not open to your team's account on the Grid", "standby": "is on standby"}
    if view.node.status == "up" and view.node.obstacle:
        return view.node.obstacle
    problem = problems.get(view.node.status, f"is {view.node.status}")
    return f"{problem}: it {view.node.obstacle}" if view.node.obstacle else problem


def _closed_problem(view: NodeView) -> str:
    if view.source.traits.paid:
        how = "An admin opens it by choosing your project in its settings on the Sources page"
        return f"is on {view.source.name}, which costs money and is not open to this launch. {how}"
    return f"is on {view.source.name}, which is not open to this launch"


_HOSTS = Requirement(
    "hosts", "Not an offer", Test(lambda table: table.number("offer") == 0), lambda _: "is an offer", fixed=True
)
_READY = Requirement(
    OBSTACLE_PATH,
    "Able to run a machine",
    Test(lambda table: table.number("obstacle") == 0),
    lambda view: view.node.obstacle,
    fixed=True,
)
_ONLINE = Requirement(
    "status", "Online and not draining", Test(_open_for_work), _status_problem, about="state", fixed=True
)


def _maintenance_requirement(closed: Mapping[int, Hold]) -> Requirement:
    def problem(view: NodeView) -> str:
        hold = closed[view.id]
        until = f" until {moment_text(hold.ends_at)}" if hold.ends_at else ""
        return f"has maintenance from {moment_text(hold.starts_at or 0)}{until}"

    label = "No maintenance while it runs"
    return Requirement("maintenance", label, Not(IsNode(closed)), problem, about="state", fixed=True)


def _chosen_node(fleet: Fleet, scope: Scope) -> Iterator[Requirement]:
    if scope.node_id is not None:
        chosen = fleet.entry(scope.node_id)
        label = f"On {chosen.node.name if chosen else 'the chosen node'}"
        yield Requirement("node", label, IsNode([scope.node_id]), lambda _: "is not the chosen node", fixed=True)


def _scope_requirements(scope: Scope) -> Iterator[Requirement]:
    yield _ONLINE
    if scope.without_sources or scope.only_sources is not None:
        yield Requirement(
            "launch.allowed",
            "On a source open to this launch",
            OnSource(scope.is_open),
            _closed_problem,
            fixed=True,
        )
    if scope.without_nodes:
        untried = Not(IsNode(scope.without_nodes))
        yield Requirement(
            "launch.nodes", "Not ruled out", untried, lambda _: "is ruled out this time", about="state", fixed=True
        )


def _launch_requirements(fleet: Fleet, rules: list[LaunchRule]) -> Iterator[Requirement]:
    for rule in rules:
        if rule.path == "launch.source" or not all(map(rule.allows, fleet.sources.values())):
            yield _launch_requirement(rule)
    if fleet.having["obstacle"]:
        yield _READY


def _launch_requirement(rule: LaunchRule) -> Requirement:
    return Requirement(
        rule.path,
        rule.label,
        OnSource(rule.allows),
        lambda view: f"is on {view.source.name}, which {rule.obstacle}",
        fixed=rule.path not in PATHS,
        remedy=rule.remedy,
    )


def _in_regions(region: str, names: tuple[str, ...]) -> bool:
    return any(region_matches(name, region, {}) for name in names)


def _place_requirements(fleet: Fleet, request: Request, scope: Scope) -> Iterator[Requirement]:
    filters, machine = request.filters, request.machine
    if shown := shown_offer_of(request):
        yield shown_offer_requirement(shown)
    if filters.sources:
        names = {_known_source(fleet, name) for name in filters.sources}
        yield Requirement(
            "filters.sources",
            f"On {listed(sorted(names))}",
            OnSource(lambda source: source.name in names),
            lambda view: f"is on {view.source.name}, not {listed(sorted(names))}",
            said_of_a_node=f"is on {listed(sorted(names))}",
        )
    if machine.cloud:
        yield cloud_requirement(machine.cloud, scope)
    if machine.aws_subnet_id:
        yield subnet_requirement(fleet, machine.aws_subnet_id)
    if region := machine.region:
        names_of_it = region, *fleet.regions.get(region.lower(), ())
        yield _attribute_requirement("machine.region", region, Where("region", _in_regions, names_of_it))
    for path, column, same, wanted in (
        ("filters.country", "country", _same_place, filters.country and country_name(filters.country)),
        ("filters.city", "city", _same_place, filters.city),
        ("hints.target_cell", "cell", same_text, request.hints.target_cell),
    ):
        if wanted:
            yield _attribute_requirement(path, wanted, Where(column, same, wanted))


def _same_place(name: str, wanted: str) -> bool:
    return folded(name).strip() == folded(wanted).strip()


def _attribute_requirement(path: str, wanted: str, condition: Where) -> Requirement:
    noun = condition.column

    def problem(view: NodeView) -> str:
        found = getattr(view.node, condition.column)
        return f"has {noun} {found}, not {wanted}" if found else f"reports no {noun}"

    return Requirement(path, f"{noun.capitalize()} {wanted}", condition, problem)


def _known_source(fleet: Fleet, name: str) -> str:
    if name in fleet.sources:
        return name
    for known in fleet.sources:
        if same_text(known, name):
            return known
    advice = did_you_mean(name, list(fleet.sources))
    raise InvalidInput(f"filters.sources: there is no source named “{name}”.{advice}", "filters.sources")
