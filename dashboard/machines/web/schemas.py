"""Machines as the API takes and shows them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from dashboard.base.api_schemas import Body
from dashboard.base.compiled import compiled
from dashboard.machines.actions.launch import MAX_COUNT, LaunchRequest
from dashboard.machines.actions.maintenance import MAX_NOTE_LENGTH, window_of
from dashboard.machines.logging_in import connection_to
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.outlooks import put_in_words
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import State
from scheduler_core.model.durations import parse_duration
from scheduler_core.model.node import Hold
from scheduler_core.model.requests.field_types import Cpus, Gib, Gpus


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("is not a time in this age")
    return moment.astimezone(UTC)


Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]


class LaunchIn(BaseModel):
    """These fields, beside those of a request as `/schedule` takes it."""

    model_config = ConfigDict(extra="allow")

    request_id: UUID | None = None
    count: int | None = Field(1, ge=1, le=MAX_COUNT, strict=True)
    node: int | None = Field(None, ge=1, lt=2**63, strict=True)
    project: str | None = Field(None, max_length=63)
    wait: bool | None = False
    together: bool | None = Field(True, description="With false, each of `count` waits and starts when it fits")
    starts_at: Moment | None = Field(None, description="Makes it a booking")
    ends_at: Moment | None = Field(None, description="In place of a time limit")

    def as_launch_request(self) -> LaunchRequest:
        asked = self.model_extra or {}, self.request_id, self.count or 1, self.node, self.project, bool(self.wait)
        return LaunchRequest(*asked, until=self.ends_at, starts_at=self.starts_at, together=self.together is not False)


class RunResources(Body):
    """What is left out stays as it is."""

    cpus: Cpus | None = None
    memory_gib: Gib | None = None
    gpus: Gpus | None = None

    def amounts(self) -> dict[str, float]:
        """As in a request, no CPUs or no memory means that they are left out."""
        given = self.model_dump(exclude_none=True)
        return {part: amount for part, amount in given.items() if amount or part == "gpus"}


class StartIn(Body):
    wait: bool = False
    resources: RunResources | None = None
    run_again: bool = Field(False, description="Without it, a job that has finished starts without its command")
    ends_at: Moment | None = Field(None, description="For this run, sooner than its time limit")


class AgainIn(Body):
    wait: bool = False
    request_id: UUID | None = None
    ends_at: Moment | None = Field(None, description="In place of its time limit")


class ExtendIn(Body):
    by: Annotated[Any, AfterValidator(parse_duration)] = Field(description="Seconds, or text such as 1h30m")
    force: bool = Field(False, description="For admins: even if it delays a planned start")


class WindowIn(Body):
    """With none of these, the drain begins now and lasts until `undrain`."""

    starts_at: Moment | None = None
    ends_at: Moment | None = None
    note: str = Field("", max_length=MAX_NOTE_LENGTH)

    def as_window(self) -> Hold | None:
        return window_of(self.starts_at, self.ends_at, self.note)


class DrainIn(WindowIn):
    preview: str | None = Field(None, description="Of a preview: then 409, unless the drain does just what that said")


class EffectOut(BaseModel):
    machine_id: UUID
    name: str
    text: str
    blocks: bool


class PreviewOut(BaseModel):
    preview: str
    effects: list[EffectOut]


class PlaceOut(BaseModel):
    id: int
    source: str
    name: str


class MachineOut(BaseModel):
    id: UUID
    name: str
    machine_id: str | None
    owner: str
    guests: list[str]
    project: str
    template: str | None
    resources: dict[str, int | float]
    scheduling: dict[str, Any]
    metadata: dict[str, str]
    state: State
    reason: str | None
    message: str
    unchecked: bool
    undecided: Literal["stop", "delete", "launch"] | None
    attempt_id: UUID | None
    node: PlaceOut | None
    region: str | None
    instance_type: str | None
    why: str
    gpu_cards: list[int]
    simulated: bool
    runtime: str
    created_at: datetime
    expires_at: datetime | None
    starts_at: datetime | None
    expected_at: datetime | None
    place_in_line: int | None
    in_doubt: bool
    idle_since: datetime | None
    usd_per_hour: float | None
    job_state: JobState | None
    exit_code: int | None
    sweep_id: int | None
    script_exit_code: int | None
    script_interrupted: bool
    disk_written_gib: float | None
    instance_ip: str | None
    instance_launch_time: datetime | None
    ssh_name: str | None
    ssh_port: int | None
    ssh_public: str
    ssh_command: str | None


class EventOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    at: datetime
    kind: str
    state: State
    title: str
    message: str


_AS_STORED = (
    "id",
    "name",
    "resources",
    "scheduling",
    "state",
    "attempt_id",
    "exit_code",
    "script_interrupted",
    "disk_written_gib",
    "why",
    "simulated",
    "runtime",
    "usd_per_hour",
    "expires_at",
    "starts_at",
    "expected_at",
    "place_in_line",
    "idle_since",
)


def machine_fields(machine: Machine) -> dict[str, Any]:
    return listed_fields([machine])[0]


def listed_fields(machines: Sequence[Machine]) -> list[dict[str, Any]]:
    guests = defaultdict(list)
    for machine_id, username in _guests_of([machine.id for machine in machines]):
        guests[machine_id].append(username)
    return [_fields(machine) | {"guests": sorted(guests[machine.id])} for machine in put_in_words(machines)]


@compiled
def _guests_of(machine_ids: list[UUID]) -> QuerySet[Any, tuple[UUID, str]]:
    return Machine.guests.through.objects.filter(machine__in=machine_ids).values_list("machine", "user__username")


def _fields(machine: Machine) -> dict[str, Any]:
    launch, ssh, connection = machine.launch, machine.ssh, connection_to(machine)
    return {name: getattr(machine, name) for name in _AS_STORED} | {
        "machine_id": launch.machine_id or None,
        "owner": launch.owner.username,
        "project": launch.project.name,
        "template": launch.document.get("template"),
        "metadata": launch.document.get("machine", {}).get("metadata", {}),
        "reason": machine.reason or None,
        "message": " ".join(
            filter(None, [machine.message, machine.doubt, machine.outlook, machine.problem, machine.alert])
        ),
        "in_doubt": bool(machine.doubt),
        "unchecked": machine.is_unchecked,
        "undecided": machine.undecided or None,
        "node": machine.node_id and {"id": machine.node_id, "source": machine.source_name, "name": machine.node_name},
        "region": machine.region or None,
        "instance_type": machine.instance_type or None,
        "gpu_cards": machine.card_indexes,
        "created_at": launch.created_at,
        "job_state": machine.job_state or None,
        "sweep_id": launch.pk if launch.is_sweep else None,
        "script_exit_code": machine.script_exit_code,
        "instance_ip": ssh and ssh.host,
        "instance_launch_time": machine.launched_at or machine.started_at,
        "ssh_name": ssh and ssh.login,
        "ssh_port": ssh and ssh.port,
        "ssh_public": launch.ssh_public,
        "ssh_command": connection and connection.command,
    }
