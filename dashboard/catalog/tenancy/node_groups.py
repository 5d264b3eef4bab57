"""Making, changing and deleting node groups. The API, the admin and the demo all come here."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace

from django.db.models import QuerySet

from dashboard.accounts.audit import State, record, record_change
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.catalog.models import generic_regions
from dashboard.catalog.tenancy import provider_requests
from dashboard.catalog.tenancy.models import NodeGroup, NodeGroupMember, NodeTemplate, Status
from dashboard.inventory import made_nodes, overlays
from dashboard.inventory.models import Claim, FleetState, Node, Source
from dashboard.inventory.readings import current_nodes
from dashboard.inventory.revisions import changing_fleet
from scheduler_core.model.node_templates.nodes import make_node, shortfalls, tenancy_of

MAX_SIZE = 100
MAX_ADOPTED = 1000
_MOST_NODES_TOLD = 10


def group_named(name: str) -> NodeGroup:
    if group := NodeGroup.objects.filter(name=name).first():
        return group
    raise NotFound(f"There is no node group named {name[:63]}.")


def add_group(
    name: str,
    node_template: str,
    source: str,
    *,
    size: int | None = None,
    nodes: Sequence[int] | None = None,
    zone: str | None = None,
    accept_billing: bool = False,
) -> NodeGroup:
    if (size is None) == (nodes is None):
        message = "Give either size, to make nodes, or nodes, to adopt existing ones."
        raise Invalid(message, fields=["size", "nodes"])
    with changing_fleet() as state:
        template = NodeTemplate.objects.filter(name=node_template).exclude(status=Status.DELETING).first()
        if not template:
            raise Invalid(f"node_template: there is none named {node_template}.", fields=["node_template"])
        if not (home := Source.objects.filter(name=source).first()):
            raise Invalid(f"source: there is none named {source}.", fields=["source"])
        if NodeGroup.objects.filter(name=name).exists():
            raise Conflict(f"There is already a node group named {name}.", fields=["name"])
        group = NodeGroup(name=name, node_template=template, source=home, makes_nodes=size is not None)
        if home.provider.node_maker:
            provider_requests.order_group(group, size, zone or "", accept_billing)
        elif zone:
            raise Invalid(f"zone: the source {source} has no zones to choose from.", fields=["zone"])
        else:
            group.save()
            _set_nodes(state, group, size, nodes)
        record("added node group", name)
    return group


def change_group(
    name: str, *, size: int | None = None, nodes: Sequence[int] | None = None, accept_billing: bool = False
) -> NodeGroup:
    """None leaves either as it is."""
    with changing_fleet() as state:
        group = group_named(name)
        before = extent_of(group)
        # A reply holds both, and may be sent back with one of them edited.
        present = group.node_ids()
        if group.makes_nodes and nodes is not None and set(nodes) != present:
            raise Invalid(f"nodes: the group {name} makes its own nodes. Change its size instead.", fields=["nodes"])
        if not group.makes_nodes and size not in (None, len(present if nodes is None else set(nodes)), len(present)):
            raise Invalid(f"size: the group {name} adopts its nodes. Change its nodes instead.", fields=["size"])
        if not group.is_billed:
            _set_nodes(state, group, size, nodes)
        elif size is not None and size != group.billed_nodes:
            _require_empty_enough(group, size)
            provider_requests.order_size(group, size, accept_billing)
        record_change("changed node group", name, before, extent_of(group))
    return group


def extent_of(group: NodeGroup) -> State:
    """All that a change to it can alter."""
    node_ids = group.node_ids()
    if group.makes_nodes:
        return {"size": len(node_ids) if group.billed_nodes is None else group.billed_nodes}
    return {"nodes": node_ids}


def delete_group(name: str) -> None:
    """Made nodes go with it, and adopted ones take any machine again."""
    with changing_fleet() as state:
        group = group_named(name)
        if group.status != Status.DELETING or not group.native_name:
            record("deleted node group", name)
        if group.native_name:
            _require_empty_enough(group, 0)
            provider_requests.ask(group, Status.DELETING)
            return
        _let_go(state, group, group.node_ids())
        group.delete()


def follow_provider(state: FleetState, group: NodeGroup, node_names: Collection[str]) -> None:
    """Make these its nodes. One that the source has not read yet joins after the next reading."""
    present = group.node_ids()
    wanted = set(group.source.nodes.filter(name__in=node_names).values_list("pk", flat=True))
    _release(state, group, present - wanted)
    _take(state, group, wanted - present)


def busy_nodes(group: NodeGroup) -> set[str]:
    """By name, those with a machine of ours, even a stopped one, or with anybody's that runs."""
    node_ids = list(group.node_ids())
    ours = _machines_on(node_ids).values_list("node__name", flat=True)
    # A reading still shows our machines for a while after they are deleted.
    others = (
        node for node in current_nodes(group.source, node_ids).values() if any(work.owner for work in node.workloads)
    )
    return {*ours, *(node.name for node in others)}


def _require_empty_enough(group: NodeGroup, size: int) -> None:
    if len(busy := busy_nodes(group)) > size:
        raise _in_use(group, busy)


def _in_use(group: NodeGroup, node_names: Collection[str]) -> Conflict:
    where = ", ".join(sorted(node_names)[:_MOST_NODES_TOLD])
    if len(node_names) > _MOST_NODES_TOLD:
        where += " and more"
    return Conflict(f"The node group {group.name} still has machines on {where}. Delete them first.")


def _set_nodes(state: FleetState, group: NodeGroup, size: int | None, nodes: Sequence[int] | None) -> None:
    if group.makes_nodes and size is not None:
        _resize(state, group, size)
    elif not group.makes_nodes and nodes is not None:
        present = group.node_ids()
        new = [node_id for node_id in dict.fromkeys(nodes) if node_id not in present]
        _check_adoptable(group, new)
        _let_go(state, group, present.difference(nodes))
        _take(state, group, new)


def _resize(state: FleetState, group: NodeGroup, size: int) -> None:
    if not group.source.simulated:
        raise Invalid(
            f"size: the source {group.source.name} is not simulated, so it cannot make nodes. Adopt some of its own.",
            fields=["size"],
        )
    present = group.node_ids()
    if size > len(present):
        template, node_type = group.node_template.as_core(), group.node_template.node_type.as_core()
        nodes = [make_node(name, template, node_type) for name in _new_names(group, size - len(present))]
        _take(state, group, made_nodes.add(group.source, nodes))
    elif size < len(present):
        busy = set(_machines_on(present).values_list("node", flat=True))
        _let_go(state, group, sorted(present, key=lambda pk: (pk not in busy, pk))[size:])


def _new_names(group: NodeGroup, count: int) -> list[str]:
    """Random, not numbered: the source's file may gain a gpu-5 of its own tomorrow."""
    names: set[str] = set()
    while missing := count - len(names):
        drawn = {f"{group.name[:56]}-{secrets.token_hex(3)}" for _ in range(missing)}
        names |= drawn.difference(group.source.nodes.filter(name__in=drawn).values_list("name", flat=True))
    return sorted(names)


def _check_adoptable(group: NodeGroup, node_ids: list[int]) -> None:
    found = current_nodes(group.source, node_ids)
    for node_id in node_ids:
        if node_id not in found:
            message = f"nodes: the source {group.source.name} has no node with the id {node_id}."
            raise Invalid(message, fields=["nodes"])
    if taken := NodeGroupMember.objects.filter(node__in=node_ids).first():
        raise Conflict(f"{taken.node.name} is already in the node group {taken.group.name}.", fields=["nodes"])
    template, node_type = group.node_template.as_core(), group.node_template.node_type.as_core()
    against = template, node_type, generic_regions()
    lacks = {node.name: "; ".join(shortfalls(node, *against)) for node in map(found.__getitem__, node_ids)}
    if told := [f"{name} {words}." for name, words in lacks.items() if words]:
        if len(told) > _MOST_NODES_TOLD:
            told[_MOST_NODES_TOLD:] = [f"And {len(told) - _MOST_NODES_TOLD} more."]
        opening = f"Not every node meets the template {template.name}, whose node type is {node_type.name}."
        advice = "For other servers, add a node type that describes them and choose it in the template."
        raise Invalid(" ".join([opening, *told, advice]), fields=["nodes"])


def _take(state: FleetState, group: NodeGroup, node_ids: Collection[int]) -> None:
    NodeGroupMember.objects.bulk_create(NodeGroupMember(group=group, node_id=node_id) for node_id in node_ids)
    template = group.node_template.as_core()
    tenancy = tenancy_of(group.native_name or group.name, template, group.node_template.node_type.as_core())
    tenancy = replace(tenancy, project=group.native_project or tenancy.project)
    overlays.set_membership(state, Node.objects.filter(pk__in=node_ids), tenancy, template.node_affinity_labels)


def _let_go(state: FleetState, group: NodeGroup, node_ids: Collection[int]) -> None:
    if busy := set(_machines_on(node_ids).values_list("node__name", flat=True)):
        raise _in_use(group, busy)
    _release(state, group, node_ids)


def _release(state: FleetState, group: NodeGroup, node_ids: Collection[int]) -> None:
    group.members.filter(node__in=node_ids).delete()
    overlays.set_membership(state, Node.objects.filter(pk__in=node_ids), None, {})
    if group.makes_nodes and node_ids:
        made_nodes.remove(group.source, node_ids)


def _machines_on(node_ids: Collection[int]) -> QuerySet[Claim]:
    return Claim.objects.filter(node__in=node_ids)
