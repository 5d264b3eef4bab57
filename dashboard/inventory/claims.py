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
    for claim in claims.order_by("name", "id"):
        amounts = (claim.cpus, claim.memory_gib, claim.disk_gib, claim.gpus)
        workload = Workload(
            str(claim.id), claim.owner, claim.name, *amounts, tuple(claim.cards), str(claim.group_id or "")
        )
        found[claim.node_id].append(workload)
    return {node_id: tuple(workloads) for node_id, workloads in found.items()}
