from datetime import datetime
from math import inf
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router
from pydantic import BaseModel, create_model

from dashboard.accounts.access import UserRequest
from dashboard.base.paging import Window
from dashboard.base.refusals import Invalid
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.outlooks import put_in_words
from dashboard.search.forms import FACETS, RANGES
from dashboard.timeline import listing
from dashboard.timeline.forms import PlanForm
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S
from scheduler_core.reports.occupancy import Bar, BarKind, Occupancy

router = Router(tags=["Plan"])

MOST_LISTED = 1000


class SpanQuery(Window):
    start: str = Field("", description="An ISO 8601 time. Now unless given")
    period: Literal["day", "week", "month"] = "week"
    q: str = ""
    with_unknown: bool = False


_FILTERS: dict[str, Any] = {
    **dict.fromkeys(FACETS, (list[str], [])),
    **{f"{end}_{name}": (str, "") for name in RANGES for end in ("min", "max")},
}
PlanQuery: Any = create_model("PlanQuery", __base__=SpanQuery, **_FILTERS)


class HolderOut(BaseModel):
    kind: BarKind
    machine: UUID | None
    name: str
    owner: str
    starts_at: datetime | None
    ends_at: datetime | None
    cards: list[int]
    gpus: int | float
    cpus: int | float
    memory_gib: int | float
    spot: bool


class StretchOut(BaseModel):
    cards: list[int]
    starts_at: datetime
    ends_at: datetime | None
    free_for_s: int | None


class PlannedNodeOut(BaseModel):
    id: int
    name: str
    source: str
    status: str
    simulated: bool
    stale: bool
    gpus: list[str]
    holders: list[HolderOut]
    free: list[StretchOut]


class WaitingOut(BaseModel):
    id: UUID
    name: str
    owner: str
    starts_at: datetime | None
    why: str


class StepOut(BaseModel):
    at: datetime
    free: int | float


class FreeGpusOut(BaseModel):
    model: str
    simulated: bool
    total: int
    steps: list[StepOut]


class PlanOut(BaseModel):
    starts_at: datetime
    ends_at: datetime
    count: int
    items: list[PlannedNodeOut]
    in_doubt: list[WaitingOut]
    unplaced: list[WaitingOut]
    free_gpus: list[FreeGpusOut]


@router.get("/plan", response=PlanOut)
def read_plan(request: UserRequest, query: Query[PlanQuery]) -> dict[str, Any]:
    """The timeline: who holds each node and when. It takes the Nodes page's filters."""
    form = PlanForm(request.GET)
    if form.errors:
        raise Invalid(" ".join(f"{name}: {it[0]}" for name, it in form.errors.items()), fields=list(form.errors))
    found = listing.nodes_in(form, query.offset, query.limit)
    return {
        "starts_at": form.since,
        "ends_at": form.until,
        "count": found.count,
        "items": list(map(_node, found.nodes)),
        "in_doubt": list(map(_waiting, listing.in_doubt()[:MOST_LISTED])),
        "unplaced": list(map(_waiting, put_in_words(listing.unplaced()[:MOST_LISTED]))),
        "free_gpus": [
            it._asdict() | {"model": it.label, "steps": [{"at": at, "free": free} for at, free in it.steps]}
            for it in listing.coming_week(form)[0]
        ],
    }


def _end(seconds: float) -> float | None:
    return seconds if seconds < inf else None


def _node(occupancy: Occupancy) -> dict[str, Any]:
    view = occupancy.view
    return {
        "id": view.id,
        "name": view.node.name,
        "source": view.source.name,
        "status": view.node.status,
        "simulated": view.source.simulated,
        "stale": view.source.stale,
        "gpus": [card.label for card in view.cards],
        "holders": list(map(_holder, occupancy.bars)),
        "free": [
            {
                "cards": it.cards,
                "starts_at": it.start,
                "ends_at": _end(it.end),
                "free_for_s": LONGEST_LOAN_S if it.on_loan else None,
            }
            for it in occupancy.stretches
        ],
    }


def _holder(bar: Bar) -> dict[str, Any]:
    same = {name: getattr(bar.work, name) for name in ("name", "owner", "cards", "gpus", "cpus", "memory_gib", "spot")}
    machine = None if bar.kind in ("other", "maintenance") else bar.work.id
    return same | {"kind": bar.kind, "machine": machine, "starts_at": bar.start, "ends_at": _end(bar.end)}


def _waiting(machine: Machine) -> dict[str, Any]:
    return {
        "id": machine.id,
        "name": machine.name,
        "owner": machine.launch.owner.username,
        "starts_at": machine.starts_at if machine.is_booked else None,
        "why": machine.doubt or machine.outlook,
    }
