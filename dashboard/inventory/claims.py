"""Holding and releasing parts of nodes. Callers that write are inside `changing_fleet`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import QuerySet

from dashboard.base.bulk import delete_where, insert_many, update_where
from dashboard.inventory.models import Claim, FleetState, Node
from scheduler_core.model.node import Workload
from scheduler_core.model.source import Inventory

_AMOUNTS = ("cpus", "memory_gib", "disk_gib", "gpus")
_AS_STORED = ("owner", "name", *_AMOUNTS, "reserved", "spot", "keeps_disk", "leaving", "since", "ends_at", "notice_s")


def hold(state: FleetState, claims: Sequence[Claim], instead_of: Mapping[UUID, int] | None = None) -> None:
    """`instead_of` has the claims that go, each with its node's id."""
    gone = instead_of or {}
    delete_where(Claim, {"pk": list(gone)})
    insert_many(claims)
    node_ids = {*gone.values(), *(claim.node_id for claim in claims)}
    update_where(Node, {"pk": list(node_ids)}, claims_revision=state.revision)


def release(state: FleetState, claims: QuerySet[Claim]) -> None:
    Node.objects.filter(pk__in=claims.values("node")).update(claims_revision=state.revision)
    claims.delete()


def as_workload(claim: Claim) -> Workload:
    same = {name: getattr(claim, name) for name in _AS_STORED}
    group = str(claim.group_id) if claim.group_id and claim.ties_group else ""
    return Workload(id=str(claim.id), cards=tuple(claim.cards), group=group, **same)


def by_node(claims: Iterable[Claim]) -> dict[int, tuple[Workload, ...]]:
    found = defaultdict(list)
    for claim in claims:
        found[claim.node_id].append(as_workload(claim))
    return {node_id: tuple(workloads) for node_id, workloads in found.items()}


def claim_ids_by_attempt(claims: QuerySet[Claim]) -> dict[str, str]:
    pairs = claims.exclude(attempt_id=None).values_list("attempt_id", "id")
    return {str(attempt_id): str(claim_id) for attempt_id, claim_id in pairs}


def under_claim_ids(inventory: Inventory) -> Inventory:
    """Gives what a source reports of an open attempt its claim's id, so that the two are counted once.

    Call it after the reading: an attempt is committed before anything of it exists.
    """
    if not any(node.workloads for node in inventory.nodes) and not inventory.server_groups:
        return inventory
    ids = claim_ids_by_attempt(Claim.objects.all())
    nodes = [
        replace(node, workloads=tuple(replace(work, id=ids.get(work.id, work.id)) for work in node.workloads))
        if any(work.id in ids for work in node.workloads)
        else node
        for node in inventory.nodes
    ]
    groups = [
        replace(group, members=tuple(ids.get(member, member) for member in group.members))
        for group in inventory.server_groups
    ]
    return replace(inventory, nodes=nodes, server_groups=groups)
