from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router, Status

from dashboard.accounts.access import UserRequest
from dashboard.base.paging import Listing, Window
from dashboard.machines import downloads
from dashboard.machines.access import find_machine
from dashboard.machines.deleting import delete_machine
from dashboard.machines.launch import NoRoom, launch
from dashboard.machines.models import Machine
from dashboard.machines.schemas import EventOut, LaunchIn, MachineOut, machine_fields
from dashboard.search.schemas import result_out
from scheduler_core.lifecycle.states import State

router = Router(tags=["machines"])


class MachineQuery(Window):
    state: State | None = None
    machine_id: str | None = None


@router.post("/machines", response={202: Listing[MachineOut]})
def launch_machines(request: UserRequest, body: LaunchIn) -> Status[dict[str, Any]]:
    """Holds room for `count` machines, all or none, and starts them. With no room: 409, with the fields of a result."""
    try:
        machines = launch(request.user, body.as_ask())
    except NoRoom as refusal:
        refusal.extra = result_out(refusal.answer).model_dump(mode="json")
        raise
    return Status(202, {"count": len(machines), "items": [machine_fields(machine) for machine in machines]})


@router.get("/machines", response=Listing[MachineOut])
def list_machines(request: UserRequest, query: Query[MachineQuery]) -> dict[str, Any]:
    machines = Machine.objects.for_lists()
    if query.state:
        machines = machines.filter(state=query.state)
    if query.machine_id:
        machines = machines.filter(launch__machine_id=query.machine_id)
    return query.of(machines, machine_fields)


@router.get("/machines/{uuid:id}", response=MachineOut)
def read_machine(request: UserRequest, id: UUID) -> dict[str, Any]:
    return machine_fields(find_machine(id))


@router.delete("/machines/{uuid:id}", response={202: MachineOut})
def delete(request: UserRequest, id: UUID) -> Status[dict[str, Any]]:
    return Status(202, machine_fields(delete_machine(request.user, id)))


@router.get("/machines/{uuid:id}/events", response=Listing[EventOut])
def list_events(request: UserRequest, id: UUID, window: Query[Window]) -> dict[str, Any]:
    return window.of(find_machine(id).events.all(), EventOut.model_validate)


@router.get("/machines/{uuid:id}/log")
def read_log(request: UserRequest, id: UUID) -> HttpResponse:
    """The end of the start-up log, as plain text."""
    return downloads.log(request, id)


@router.get("/machines/{uuid:id}/key")
def read_key(request: UserRequest, id: UUID) -> HttpResponse:
    """The generated private key, as plain text, for the owner alone."""
    return downloads.key(request, id)
