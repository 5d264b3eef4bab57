"""The requirements on labels, addresses, neighbours and server groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_network

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import NODE_NAME_KEY, ServerGroup
from scheduler_core.model.requests.query import parse_query
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.fleet.columns import ADDRESS_COLUMNS, address_words
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import counted, listed
from scheduler_core.placement.fleet.usage import NodeView, labels_of
from scheduler_core.placement.rules.conditions import AllOf, AnyOf, Between, Condition, IsNode, Not, OneOf, OnSource
from scheduler_core.placement.rules.query import label_column, query_condition, query_problem
from scheduler_core.placement.rules.requirement import Requirement
from scheduler_core.placement.rules.scope import Scope

QUERY_PATH = "hints.queries"


@dataclass(frozen=True, slots=True)
class _LabelRule:
    key: str
    values: list[str]
    among: bool = True

    def condition(self) -> Condition:
        found = OneOf(label_column(self.key), self.values)
        return found if self.among else Not(found)

    def text(self) -> str:
        return f"{self.key} {'is' if self.among else 'is not'} {listed(self.values)}"

    def problem(self, view: NodeView) -> str:
        found = view.node.name if self.key == NODE_NAME_KEY else labels_of(view.node).get(self.key)
        if (found in self.values) == self.among:
            return ""
        if found is None:
            return f"has no label {self.key}"
        return f"has {self.key}={found}, {f'not {listed(self.values)}' if self.among else 'which is ruled out'}"


def hint_requirements(fleet: Fleet, request: Request, scope: Scope) -> Iterator[Requirement]:
    hints = request.hints
    if affinities := request.scheduling.node_affinities:
        rules = [_LabelRule(rule.key, rule.values, rule.operator == "IN") for rule in affinities]
        yield _label_requirement("scheduling.node_affinities", rules)
    if rules := [_LabelRule(key, [value]) for key, value in request.machine.node_selector.items()]:
        yield _label_requirement("machine.kubernetes_node_selector", rules)
    if properties := hints.additional_properties:
        rules = [_LabelRule(key, [value]) for key, value in properties.items()]
        as_labels = _label_requirement("hints.additional_properties", rules)
        passed_on = OnSource(lambda source: source.facts.takes_extra_hints)
        yield replace(as_labels, condition=AnyOf([as_labels.condition, passed_on]))
    if hints.build_near_host_ip:
        yield _subnet_requirement(hints.build_near_host_ip)
    if hints.queries and (query := parse_query(hints.queries)):
        yield Requirement(
            QUERY_PATH,
            "Custom conditions",
            query_condition(query),
            lambda view: query_problem(query, FleetView(fleet, fleet.rows([view.id]))),
        )
    yield from _neighbour_requirements(fleet, request)
    if group := group_of(fleet, request):
        yield from _group_requirements(group, fleet.members_by_node(group, scope.movers))


def _label_requirement(path: str, rules: list[_LabelRule]) -> Requirement:
    return Requirement(
        path,
        f"Label {listed([rule.text() for rule in rules], 'and')}",
        AllOf([rule.condition() for rule in rules]),
        lambda view: "; ".join(filter(None, (rule.problem(view) for rule in rules))),
    )


def in_subnet(subnet: IPv4Network | IPv6Network) -> Condition:
    bounds = zip(ADDRESS_COLUMNS, address_words(subnet[0]), address_words(subnet[-1]), strict=True)
    return AllOf([Between(*bound) for bound in bounds])


def _subnet_requirement(near: str) -> Requirement:
    path = "hints.build_near_host_ip"
    try:
        subnet = ip_network(near if "/" in near else f"{near}/24", strict=False)
    except ValueError:
        raise InvalidInput(f"{path}: “{near}” is not an address such as 192.0.2.7/24.", path) from None
    return Requirement(
        path,
        f"Address in {subnet}",
        in_subnet(subnet),
        lambda view: f"has the address {view.node.ip}, outside {subnet}" if view.node.ip else "reports no address",
    )


def _hosts(fleet: Fleet, path: str, workload_ids: list[str]) -> IsNode:
    hosts: set[int] = set()
    for workload_id in workload_ids:
        if not fleet.knows(workload_id):
            raise InvalidInput(f"{path}: no machine or workload on any node has the id “{workload_id}”.", path)
        hosts |= fleet.hosts_of(workload_id)
    return IsNode(hosts)


def _neighbour_requirements(fleet: Fleet, request: Request) -> Iterator[Requirement]:
    if same := request.hints.same_hosts:
        yield Requirement(
            "hints.same_hosts",
            "Beside a chosen workload",
            _hosts(fleet, "hints.same_hosts", same),
            lambda _: "runs none of the workloads to be beside",
        )
    if different := request.hints.different_hosts:
        avoided = {workload_id.lower() for workload_id in different}

        def problem(view: NodeView) -> str:
            names = [work.name or work.id for work in view.workloads if work.id.lower() in avoided]
            return f"runs {listed(names, 'and')}"

        apart = Not(_hosts(fleet, "hints.different_hosts", different))
        yield Requirement("hints.different_hosts", "Away from the chosen workloads", apart, problem, about="state")


def group_of(fleet: Fleet, request: Request) -> ServerGroup | None:
    if not (group_id := request.hints.group):
        return None
    if group := fleet.groups.get(group_id.lower()):
        return group
    raise InvalidInput(f"hints.group: there is no server group with the id “{group_id}”.", "hints.group")


def _group_requirements(group: ServerGroup, members: Mapping[int, int]) -> Iterator[Requirement]:
    if group.policy == "affinity" and members:
        label = f"With the group {group.name}"
        yield Requirement("hints.group", label, IsNode(members), lambda _: f"runs no member of {group.name}")
    if group.policy == "anti-affinity":
        limit = group.max_server_per_host or 1
        yield Requirement(
            "hints.group",
            f"At most {limit} of the group {group.name} on a node",
            Not(IsNode([node_id for node_id, count in members.items() if count >= limit])),
            lambda view: f"runs {counted(members[view.id], 'member')} of {group.name}, and the limit is {limit}",
            about="state",
        )
