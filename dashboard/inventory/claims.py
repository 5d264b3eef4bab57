"""Holding and releasing parts of nodes. Callers are inside `changing_fleet`."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import QuerySet

from dashboard.inventory.models import Claim, FleetState, Node
from scheduler_core.model.node import Workload


def hold(state: FleetState, claims: Sequence[Claim]) -> None:
    Claim.objects.bulk_create(claims)
    Node.objects.filter(pk__in={claim.node_id for claim in claims}).update(claims_revision=state.revision)


def release(state: FleetState, claims: QuerySet[Claim]) -> None:
    Node.objects.filter(pk__in=claims.values("node")).update(claims_revision=state.revision)
    claims.delete()


def by_node(claims: QuerySet[Claim]) -> dict[int, tuple[Workload, ...]]:
    found = defaultdict(list)
    columns = ("node", "id", "owner", "name", "cpus", "memory_gib", "disk_gib", "gpus", "cards", "group")
    for node_id, claim_id, *fields, cards, group in claims.order_by("name", "id").values_list(*columns):
        found[node_id].append(Workload(str(claim_id), *fields, cards=tuple(cards), group=str(group or "")))
    return {node_id: tuple(workloads) for node_id, workloads in found.items()}
