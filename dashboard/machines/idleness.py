"""What is recorded of a machine that is idle, and what its owner is told."""

from datetime import datetime
from uuid import UUID

from django.utils import timezone

from dashboard.base.transactions import lock_row, recording_or_writing
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Event, Machine
from scheduler_core.lifecycle.idling import warning_due_at
from scheduler_core.lifecycle.states import Reason, State


def has_step_due(machine: Machine, now: datetime) -> bool:
    if machine.idle_since is None or machine.idle_timeout is None or machine.reclaim_at or not may_stop_idle(machine):
        return False
    if machine.expires_at and machine.expires_at <= machine.idle_since + machine.idle_timeout:
        return False  # its time limit comes first, and a warning would promise it longer, and its files
    return now >= (machine.idle_stop_at or warning_due_at(machine.idle_since, machine.idle_timeout))


def may_stop_idle(machine: Machine) -> bool:
    """Nothing is done on the word of a restored backup."""
    return not (machine.is_unchecked or machine.undecided)


def take_idleness(change: MachineChange, idle_since: datetime | None) -> None:
    """From a measurement that was just made, so that use which is not known stops nothing."""
    machine = change.machine
    if machine.has_idle_notice:  # saving its work makes it busy, so only a person calls the stop off
        return
    if idle_since is None or (machine.worked_at and machine.worked_at > idle_since):
        machine.idle_since = machine.idle_warned_at = None
        return
    if idle_since != machine.idle_since:
        machine.idle_since, machine.idle_warned_at = idle_since, None
    if not has_step_due(machine, change.now):
        return
    if machine.idle_warned_at:
        change.give_notice(Reason.IDLE)
    else:
        machine.idle_warned_at = change.now
        change.note("Idle", "Its owner is warned that it will be stopped.", Event.Kind.PROBLEM)
        change.notifications.append(notifications.of_idleness(machine))


def take_work(change: MachineChange, cause: str = "Somebody is working in it.") -> None:
    machine = change.machine
    if machine.has_idle_notice:
        change.withdraw_notice(cause)
    machine.worked_at, machine.idle_since, machine.idle_warned_at = change.now, None, None


@recording_or_writing
def note_work(machine_id: UUID) -> None:
    lock_row(Machine, machine_id)
    running = Machine.objects.filter(pk=machine_id, state=State.RUNNING)
    if running.filter(idle_since=None).update(worked_at=timezone.now()):
        return
    if machine := running.select_related("launch__owner").first():
        take_work(change := MachineChange(machine))
        save_changes([change])
