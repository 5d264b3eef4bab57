"""Nodes and results as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone
from pydantic import BaseModel, ConfigDict

from dashboard.fleet.answers import Answer
from dashboard.samples.present import cards_now
from scheduler_core.model.use import CardUse
from scheduler_core.placement.fleet.usage import Card, NodeView


class FromAttributes(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class AmountsOut(FromAttributes):
    cpus: int | float
    memory_gib: int | float | None
    disk_gib: int | float | None
    gpus: int | float


class CardOut(BaseModel):
    index: int
    vendor: str
    model: str
    memory_gib: int | float | None
    free_share: int | float
    state: str
    reason: str
    free_until: datetime | None
    free_for_s: int | None
    utilization_percent: int | float | None
    memory_used_gib: int | float | None
    temperature_c: int | float | None
    power_w: int | float | None


class MaintenanceOut(BaseModel):
    starts_at: datetime
    ends_at: datetime | None
    note: str


class NodeOut(BaseModel):
    id: int
    source: str
    name: str
    kind: str
    status: str
    launchable: bool
    simulated: bool
    stale: bool
    reports_holders: bool
    total: AmountsOut
    free: AmountsOut
    gpus: list[CardOut]
    labels: dict[str, str]
    ip: str | None
    region: str | None
    country: str | None
    city: str | None
    cell: str | None
    usd_per_hour: float | None
    seen_at: datetime | None
    obstacle: str | None
    gpu_faults: dict[str, str]
    gpu_work_only: bool
    instance_type: str | None
    provider: str | None
    spot_usd_per_hour: float | None
    maintenance: MaintenanceOut | None


class MatchOut(NodeOut):
    why: str
    evicts: list[str]
    machine_usd_per_hour: float | None
    machine_instance_type: str | None
    command_line: str | None


class FunnelStepOut(FromAttributes):
    requirement: str
    label: str
    remaining: int


class SuggestionOut(FromAttributes):
    text: str
    request: dict[str, Any]
    count: int
    machines: int
    ends_by: datetime | None


class ResultOut(BaseModel):
    count: int
    nodes: list[MatchOut]
    funnel: list[FunnelStepOut]
    suggestions: list[SuggestionOut]
    threefold_nodes: dict[str, list[int]]


class ReasonOut(FromAttributes):
    requirement: str
    text: str
    never: bool


class ExplanationOut(BaseModel):
    fits: bool
    reasons: list[ReasonOut]


_AS_REPORTED = ("name", "kind", "status", "labels", "ip", "region", "country", "city", "cell", "usd_per_hour")
_OF_USE = ("utilization_percent", "memory_used_gib", "temperature_c", "power_w")
_OF_CARD = [name for name in CardOut.model_fields if name not in _OF_USE]


def node_fields(view: NodeView) -> dict[str, Any]:
    return nodes_fields([view])[0]


def nodes_fields(views: Sequence[NodeView]) -> list[dict[str, Any]]:
    uses = cards_now(views, timezone.now())
    return [_node_fields(view, uses[view.id]) for view in views]


def _card_fields(card: Card, use: CardUse) -> dict[str, Any]:
    return {name: getattr(card, name) for name in _OF_CARD} | {name: getattr(use, name) for name in _OF_USE}


def _node_fields(view: NodeView, uses: Sequence[CardUse]) -> dict[str, Any]:
    window = view.maintenance
    return {name: getattr(view.node, name) for name in _AS_REPORTED} | {
        "maintenance": window and {"starts_at": window.starts_at, "ends_at": window.ends_at, "note": window.name},
        "id": view.id,
        "source": view.source.name,
        "launchable": view.source.launchable and not view.node.obstacle,
        "simulated": view.source.simulated,
        "stale": view.source.stale,
        "reports_holders": view.source.traits.reports_holders,
        "seen_at": view.source.seen_at,
        "obstacle": view.node.obstacle or None,
        "gpu_faults": view.node.gpu_faults,
        "gpu_work_only": view.node.gpu_work_only,
        "instance_type": view.node.instance_type,
        "provider": view.node.offer and view.node.offer.provider,
        "spot_usd_per_hour": view.node.offer and view.node.offer.spot_usd_per_hour,
        "total": view.total,
        "free": view.free,
        "gpus": list(map(_card_fields, view.cards, uses)),
    }


def result_out(answer: Answer) -> ResultOut:
    matches = answer.result.matches
    nodes = [
        fields
        | {
            "launchable": match.launchable,
            "why": match.why,
            "evicts": match.evicts,
            "machine_usd_per_hour": match.usd_per_hour,
            "machine_instance_type": match.instance_type or None,
            "command_line": answer.command_lines.get(match.node_id) or None,
        }
        for match, fields in zip(matches, nodes_fields([match.view for match in matches]), strict=True)
    ]
    return ResultOut.model_validate(
        {
            "count": answer.result.count,
            "nodes": nodes,
            "funnel": answer.result.funnel,
            "suggestions": answer.alternatives,
            "threefold_nodes": answer.result.grid_node_ids,
        }
    )
