"""What an admin does about a machine that is held and idle."""

from uuid import UUID

from dashboard.accounts.access import require_admin
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.machines import notifications
from dashboard.machines.access import find_machine
from dashboard.machines.actions.lifecycle import record_on, why_not_stop
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.idleness import may_stop_idle
from dashboard.machines.models import Machine
from scheduler_core.lifecycle.states import Reason

REMINDED = "Owner reminded"


@writing()
def remind_owner(user: User, machine_id: UUID) -> Machine:
    change = _change_to_idle(user, machine_id)
    change.note(REMINDED, f"Asked by {user.username}")
    change.notifications.append(notifications.of_reminder(change.machine, user.username))
    save_changes([change])
    record_on(change.machine, "reminded the owner of")
    return change.machine


@writing()
def stop_idle_machine(user: User, machine_id: UUID) -> Machine:
    """After its notice, unlike an owner's stop, since its owner has not chosen the moment."""
    change = _change_to_idle(user, machine_id)
    machine = change.machine
    if obstacle := why_not_stop_idle(machine):
        raise Conflict(obstacle)
    if machine.reclaim_at is None:
        change.note("Stopping it as idle", f"Asked by {user.username}")
        change.give_notice(Reason.IDLE)
        save_changes([change])
        record_on(machine, "stopped idle machine")
    return machine


def why_not_stop_idle(machine: Machine) -> str:
    return why_not_stop(machine) if may_stop_idle(machine) else f"{machine.name} needs a decision after a restore."


def _change_to_idle(user: User, machine_id: UUID) -> MachineChange:
    require_admin(user)
    machine = find_machine(machine_id)
    if machine.idle_since is None:
        raise Conflict(f"{machine.name} is not idle now, so it is left as it is.")
    return MachineChange(machine)
