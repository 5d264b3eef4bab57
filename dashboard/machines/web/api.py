from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.utils.cache import add_never_cache_headers
from ninja import Field, Query, Router, Schema, Status

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import User
from dashboard.base.paging import Listing, Window
from dashboard.inventory.overlays import Notes
from dashboard.machines.access import find_machine
from dashboard.machines.actions import idle, lifecycle, maintenance
from dashboard.machines.actions.extending import extend_machine
from dashboard.machines.actions.launch import launch
from dashboard.machines.actions.relaunch import relaunch
from dashboard.machines.env import env_shown_to
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.explaining import NoCapacity
from dashboard.machines.web import downloads
from dashboard.machines.web.schemas import (
    AgainIn,
    DrainIn,
    EventOut,
    ExtendIn,
    LaunchIn,
    MachineOut,
    PreviewOut,
    StartIn,
    WindowIn,
    listed_fields,
    machine_fields,
)
from dashboard.search.schemas import NodeOut, node_fields, result_out
from scheduler_core.lifecycle.states import ENDED, State
from scheduler_core.model.output import Program

router = Router(tags=["Machines"])


class MachineQuery(Window):
    state: State | None = None
    machine_id: str | None = None
    sweep_id: int | None = Field(None, ge=1, lt=2**63)
    name: str | None = Field(None, description="In any letter case")
    owner: str | None = Field(None, description="A username, or `me`")
    guest: str | None = Field(None, description="A username, or `me`")
    alive: bool | None = Field(None, description="Whether it is neither deleted nor failed")


class LogQuery(Schema):
    offset: int = Field(0, ge=0, lt=2**63, description="In bytes")
    only: Program | None = Field(None, description="Leaves out what the other printed")


@contextmanager
def _result_on_no_capacity() -> Iterator[None]:
    try:
        yield
    except NoCapacity as refusal:
        refusal.extra |= result_out(refusal.answer).model_dump(mode="json")
        raise


@router.post("/machines", response={202: Listing[MachineOut]})
def launch_machines(request: UserRequest, body: LaunchIn) -> Status[dict[str, Any]]:
    """Holds capacity for `count` machines, all or none, and starts them. Otherwise 409, with a result's fields."""
    with _result_on_no_capacity():
        machines = launch(request.user, body.as_launch_request())
    return Status(202, {"count": len(machines), "items": listed_fields(machines)})


@router.get("/machines", response=Listing[MachineOut])
def list_machines(request: UserRequest, query: Query[MachineQuery]) -> dict[str, Any]:
    machines = Machine.objects.for_lists()
    if query.state:
        machines = machines.filter(state=query.state)
    if query.machine_id:
        machines = machines.filter(launch__machine_id=query.machine_id)
    if query.sweep_id:
        machines = machines.filter(launch=query.sweep_id, launch__job_count__gt=1)
    if query.name is not None:
        machines = machines.filter(name__iexact=query.name)
    if query.alive is not None:
        machines = machines.alive() if query.alive else machines.filter(state__in=ENDED)
    for relation, username in (("launch__owner", query.owner), ("guests", query.guest)):
        if username is not None:
            user = request.user if username == "me" else User.named(username)
            machines = machines.filter(**{relation: user}) if user else machines.none()
    page = query.of(machines, lambda machine: machine)
    return page | {"items": listed_fields(page["items"])}


@router.get("/machines/{uuid:id}", response=MachineOut)
def read_machine(request: UserRequest, id: UUID) -> dict[str, Any]:
    return machine_fields(find_machine(id))


@router.delete("/machines/{uuid:id}", response={202: MachineOut})
def delete(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    return Status(202, machine_fields(lifecycle.delete_machine(request.user, id)))


@router.post("/machines/{uuid:id}/stop", response={202: MachineOut})
def stop(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    return Status(202, machine_fields(lifecycle.stop_machine(request.user, id)))


@router.post("/machines/{uuid:id}/start", response={202: MachineOut})
def start(request: UserRequest, id: UUID, body: StartIn | None = None) -> Status[dict[str, Any]]:
    """With no capacity: 409, with the fields of a result, unless `wait` is true. `resources` holds for this run."""
    body = body or StartIn()
    resources = body.resources.amounts() if body.resources else None
    with _result_on_no_capacity():
        machine = lifecycle.start_machine(
            request.user, id, wait=body.wait, resources=resources, run_again=body.run_again, until=body.ends_at
        )
    return Status(202, machine_fields(machine))


@router.post("/machines/{uuid:id}/extend", response={202: MachineOut})
def extend(request: UserRequest, id: UUID, body: ExtendIn) -> Status[dict[str, Any]]:
    """409, with `latest_end`, if it would delay a planned start."""
    more = timedelta(seconds=min(body.by, 1e9))
    return Status(202, machine_fields(extend_machine(request.user, id, more, force=body.force)))


@router.post("/machines/{uuid:id}/keep", response={202: MachineOut})
def keep(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    """For a machine that is idle, whose count starts again, or one that is `undecided` after a restore."""
    return Status(202, machine_fields(lifecycle.keep_machine(request.user, id)))


@router.post("/machines/{uuid:id}/remind", response={202: MachineOut})
def remind(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    """An admin asks the owner of an idle machine whether it is still needed. 409 if it is not idle."""
    return Status(202, machine_fields(idle.remind_owner(request.user, id)))


@router.post("/machines/{uuid:id}/stop-idle", response={202: MachineOut})
def stop_idle(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    """An admin stops an idle machine, after its notice. 409 if it is not idle."""
    return Status(202, machine_fields(idle.stop_idle_machine(request.user, id)))


@router.post("/machines/{uuid:id}/launch-again", response={202: Listing[MachineOut]})
def launch_again(request: UserRequest, id: UUID, body: AgainIn | None = None) -> Status[dict[str, Any]]:
    """A new machine from the same request, on the same node if that has capacity."""
    body = body or AgainIn()
    with _result_on_no_capacity():
        machine = relaunch(request.user, id, request_id=body.request_id, wait=body.wait, until=body.ends_at)
    return Status(202, {"count": 1, "items": [machine_fields(machine)]})


@router.get("/nodes/{int:id}/drain", response=PreviewOut)
def preview_drain(request: UserRequest, id: int, query: Query[WindowIn]) -> dict[str, Any]:
    """What a drain would do to each machine. Changes nothing."""
    require_admin(request.user)
    drain = maintenance.preview_drain(id, query.as_window())
    effects = [{"machine_id": it.machine.id, "name": it.machine.name, **vars(it)} for it in drain.effects]
    return {"preview": drain.seen, "effects": effects}


@router.post("/nodes/{int:id}/drain", response={202: NodeOut})
def drain_node(request: UserRequest, id: int, body: DrainIn | None = None) -> Status[dict[str, Any]]:
    body = body or DrainIn()
    return Status(202, node_fields(maintenance.drain_node(request.user, id, body.as_window(), body.preview)))


def _add_node_action(action: maintenance.Action) -> None:
    @router.post(f"/nodes/{{int:id}}/{action}", response={202: NodeOut}, operation_id=f"{action}_node", summary=action)
    def act(request: UserRequest, id: int) -> Status[dict[str, Any]]:
        return Status(202, node_fields(maintenance.act_on_node(request.user, id, action)))


for _action in maintenance.ACTIONS:
    _add_node_action(_action)


@router.put("/nodes/{int:id}/notes", response=NodeOut)
def annotate_node(request: UserRequest, id: int, body: Notes) -> dict[str, Any]:
    """Replaces the labels and the price that admins added to a node."""
    return node_fields(maintenance.annotate_node(request.user, id, body))


@router.get("/machines/{uuid:id}/events", response=Listing[EventOut])
def list_events(request: UserRequest, id: UUID, window: Query[Window]) -> dict[str, Any]:
    return window.of(find_machine(id).events_for(request.user), EventOut.model_validate)


@router.get("/machines/{uuid:id}/log")
def read_log(request: UserRequest, id: UUID, query: Query[LogQuery]) -> HttpResponse:
    """What its start-up script and its command printed. The header `Log-End` has the offset to go on from."""
    return downloads.log_from(request, id, query.offset, query.only)


@router.get("/machines/{uuid:id}/env")
def read_env(request: UserRequest, id: UUID, response: HttpResponse) -> dict[str, str | None]:
    """Its variables, for the owner alone. Those of its template are null."""
    add_never_cache_headers(response)
    return env_shown_to(request.user, find_machine(id))


@router.get("/machines/{uuid:id}/key")
def read_key(request: UserRequest, id: UUID) -> HttpResponse:
    """The generated private key, as plain text, for the owner alone."""
    return downloads.key(request, id)
