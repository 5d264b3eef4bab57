"""What we ourselves say about a node, laid over each of its readings. Writers are inside `changing_fleet`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from django.db.models import QuerySet
from pydantic import BaseModel, ConfigDict

from dashboard.base.compiled import compiled
from dashboard.inventory.models import FleetState, Node
from scheduler_core.model import node as core
from scheduler_core.model.requests.field_types import Labels, Usd


class Notes(BaseModel):
    """An admin's labels and price for a node. They win over what its source reports."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    labels: Labels = {}
    usd_per_hour: Usd | None = None


@dataclass(frozen=True, slots=True)
class Overlay:
    source_id: int
    draining: bool
    failed: bool
    tenancy: core.Tenancy | None
    labels: Mapping[str, str]
    notes: Notes

    def over(self, node: core.Node) -> core.Node:
        if self.failed:
            node = replace(node, status="down")
        elif self.draining and node.status != "down":
            node = replace(node, status="draining")
        if self.notes.labels:
            node = replace(node, labels={**node.labels, **self.notes.labels})
        if self.notes.usd_per_hour is not None:
            node = replace(node, usd_per_hour=self.notes.usd_per_hour)
        if self.tenancy:
            built_in = {
                core.NODE_GROUP_KEY: self.tenancy.group,
                core.NODE_NAME_KEY: node.name,
                core.PROJECT_KEY: self.tenancy.project,
            }
            node = replace(node, tenancy=self.tenancy, labels={**node.labels, **self.labels, **built_in})
        return node


def set_condition(state: FleetState, node_id: int, *, draining: bool | None = None, failed: bool | None = None) -> None:
    """None leaves a condition as it is."""
    given = {name: value for name, value in {"draining": draining, "failed": failed}.items() if value is not None}
    Node.objects.filter(pk=node_id).update(overlay_revision=state.revision, **given)


def notes_of(node_id: int) -> Notes:
    return Notes.model_construct(**Node.objects.filter(pk=node_id).values_list("notes", flat=True).first() or {})


def set_notes(state: FleetState, node_id: int, notes: Notes) -> None:
    stored = notes.model_dump(exclude_defaults=True) or None
    Node.objects.filter(pk=node_id).update(overlay_revision=state.revision, notes=stored)


def set_membership(
    state: FleetState, nodes: QuerySet[Node], tenancy: core.Tenancy | None, labels: Mapping[str, str]
) -> None:
    """Put nodes in a node group or, with no tenancy, take them out of theirs."""
    membership = tenancy and {"tenancy": asdict(tenancy), "labels": dict(labels)}
    nodes.update(overlay_revision=state.revision, membership=membership)


@compiled
def _columns_since(revision: int) -> QuerySet[Node, tuple[Any, ...]]:
    rows = Node.objects.filter(overlay_revision__gt=revision)
    return rows.values_list("pk", "source", "draining", "failed", "membership", "notes")


def changed_since(revision: int) -> dict[int, Overlay]:
    """By node id. Nodes that we never said anything about are at revision 0, and are never read."""
    columns = _columns_since(max(revision, 0))
    return {
        pk: Overlay(
            source_id,
            draining,
            failed,
            group and core.Tenancy(**group["tenancy"]),
            group["labels"] if group else {},
            Notes.model_construct(**notes or {}),
        )
        for pk, source_id, draining, failed, group, notes in columns
    }
