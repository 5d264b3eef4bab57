from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Query, Router, Schema
from pydantic import BaseModel, Field

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import Invalid
from dashboard.overview.usage import figures
from dashboard.overview.usage.period import UsageForm

router = Router(tags=["Usage"])

_IDLE_FIELDS = ("id", "name", "state", "owner", "project", "source", "idle_gpu_hours", "watched_gpu_hours")


class UsageQuery(Schema):
    first: date | None = Field(None, description="A day in UTC. This month's first unless given")
    last: date | None = Field(None, description="Today unless given")
    by: Literal["person", "project", "source"] = "person"


class TotalOut(BaseModel):
    name: str
    simulated: bool
    machine_hours: float
    gpu_hours: float
    idle_gpu_hours: float | None
    given_back_gpu_hours: float
    usd: float
    unpriced_hours: float


class IdleMachineOut(BaseModel):
    id: UUID
    name: str
    state: str
    owner: str
    project: str
    source: str
    idle_gpu_hours: float
    watched_gpu_hours: float


class UnmetRequestOut(BaseModel):
    text: str
    refused: int
    waited: int
    machines: int
    people: int
    last_at: datetime


class UsageOut(BaseModel):
    first: date
    last: date
    by: str
    totals: list[TotalOut]
    idle_machines: list[IdleMachineOut]
    unmet_requests: list[UnmetRequestOut]


@router.get("/usage", response=UsageOut)
def read_usage(request: UserRequest, query: Query[UsageQuery]) -> dict[str, Any]:
    """The three tables of the Usage page."""
    form = UsageForm(query.model_dump(mode="json"))
    if not form.is_valid():
        raise Invalid(" ".join(f"{name}: {it[0]}" for name, it in form.errors.items()), fields=list(form.errors))
    period = form.period
    return form.cleaned_data | {
        "totals": [vars(total) for total in figures.totals_by(query.by, period)],
        "idle_machines": [dict(zip(_IDLE_FIELDS, row.values(), strict=True)) for row in figures.idle_machines(period)],
        "unmet_requests": [vars(it) | {"people": len(it.people)} for it in figures.shapes_without_capacity(period)],
    }
