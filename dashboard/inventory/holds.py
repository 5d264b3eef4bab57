"""Keeping capacity for later, and giving it up. Callers that write are inside `changing_fleet`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, fields

from django.db.models import QuerySet

from dashboard.base.bulk import insert_many
from dashboard.inventory.models import FleetState, Hold, Node, Source
from scheduler_core.model import node as core

_AS_STORED = [field.name for field in fields(core.Hold) if field.name not in ("id", "cards")]


def keep(state: FleetState, holds: Iterable[tuple[int, core.Hold]], due_at: float | None = None) -> None:
    """Each with the id of its node."""
    rows = [
        Hold(node_id=node_id, due_at=due_at, **asdict(hold) | {"cards": list(hold.cards)}) for node_id, hold in holds
    ]
    insert_many(rows)
    Node.objects.filter(pk__in={row.node_id for row in rows}).update(claims_revision=state.revision)


def release(state: FleetState, holds: QuerySet[Hold]) -> None:
    Node.objects.filter(pk__in=holds.values("node")).update(claims_revision=state.revision)
    holds.delete()


def release_on(state: FleetState, source: Source) -> None:
    """The next plan makes them again wherever it still can."""
    release(state, Hold.objects.filter(node__source=source))


def as_core(hold: Hold) -> core.Hold:
    return core.Hold(id=str(hold.id), cards=tuple(hold.cards), **{name: getattr(hold, name) for name in _AS_STORED})


def by_node(holds: Iterable[Hold]) -> dict[int, tuple[core.Hold, ...]]:
    found = defaultdict(list)
    for hold in holds:
        found[hold.node_id].append(as_core(hold))
    return {node_id: tuple(some) for node_id, some in found.items()}
