"""Everyone may see that a machine exists. Its owner and the admins manage it, and its owner and guests enter it."""

from uuid import UUID

from dashboard.accounts.models import User
from dashboard.base.compiled import compiled
from dashboard.base.refusals import Forbidden, NotFound
from dashboard.fleet.cache import current_fleet, require_node
from dashboard.machines.models import Machine, MachineQuerySet
from scheduler_core.placement.fleet.usage import NodeView


@compiled
def _with_its_launch(machine_id: UUID) -> MachineQuerySet:
    return Machine.objects.filter(pk=machine_id).select_related("launch__owner", "launch__project").order_by()


def find_machine(machine_id: UUID | str) -> Machine:
    try:
        return _with_its_launch(UUID(str(machine_id)))[0]
    except (ValueError, IndexError):
        raise NotFound("There is no such machine.") from None


def managed_machine(user: User, machine_id: UUID | str) -> Machine:
    machine = find_machine(machine_id)
    if obstacle := why_not_manage(user, machine):
        raise Forbidden(obstacle)
    return machine


def why_not_manage(user: User, machine: Machine) -> str:
    if machine.is_managed_by(user):
        return ""
    return f"Only admins and the owner of {machine.name}, {machine.launch.owner}, may do this."


def entered_machine(user: User, machine_id: UUID | str) -> Machine:
    machine = find_machine(machine_id)
    if not machine.lets_in(user):
        raise Forbidden(f"Only the owner of {machine.name}, {machine.launch.owner}, and their guests may enter it.")
    return machine


def find_node(node_id: int) -> NodeView:
    with current_fleet() as fleet:
        return require_node(fleet, node_id)
