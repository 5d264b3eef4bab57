"""Stops the machines that their owner may no longer use.

It goes by what is stored, so it holds however a user was disabled or demoted, and whenever.
"""

from dataclasses import replace
from datetime import datetime
from enum import StrEnum

from django.db.models import Q

from dashboard.accounts.models import Role, User
from dashboard.base.transactions import writing
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.logging_in import why_keys_stay
from dashboard.machines.models import ACTIVE, Event, Machine, MachineQuerySet
from scheduler_core.lifecycle.notices import standing_notice
from scheduler_core.lifecycle.progress import DEFAULT_NOTICE
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.source import PLAIN_PROCESS

DISABLED = "Its owner was disabled."
DEMOTED = "It is a plain process, and its owner is no longer an admin."
CANNOT_STOP = "Its owner was disabled, and it cannot be stopped."

_SHUT_OUT = Q(launch__owner__is_active=False) | (Q(runtime=PLAIN_PROCESS) & ~Q(launch__owner__role=Role.ADMIN))
_RUNS_OR_WILL = Q(state__in=(State.WAITING, *ACTIVE)) | Q(state=State.STOPPING, then="wait")
_WITH_ADMINS = Q(state=State.RUNNING, message=CANNOT_STOP)
_UNDER_NOTICE = Q(state=State.RUNNING, reclaim_at__isnull=False, notice_reason=Reason.DISABLED)
_SETTLED = _WITH_ADMINS | _UNDER_NOTICE


class Fate(StrEnum):
    STOPS = "Stops, and keeps its files."
    CANCELLED = "Leaves the queue. It has never run, so it has no files."
    LOSES_KEYS = "Cannot be stopped, so it runs on without their keys until an admin hands it over or deletes it."
    KEEPS_KEYS = "Cannot be stopped, and Nodeyard cannot take their keys off it. Only deleting it shuts them out."
    STAYS = "Stays as it is."


def fate_of(machine: Machine) -> Fate:
    """What shutting its owner out does to it."""
    if machine.state == State.WAITING and not machine.has_run:
        return Fate.STAYS if machine.undecided else Fate.CANCELLED
    if machine.state == State.DELETING:  # a node has refused it, and it may be on its way back into the queue
        return Fate.CANCELLED if machine.then == "wait" else Fate.STAYS
    if machine.state in ACTIVE and not machine.can_be_stopped:
        return Fate.KEEPS_KEYS if why_keys_stay(machine) else Fate.LOSES_KEYS
    return Fate.STOPS if machine.state in (State.WAITING, *ACTIVE) or machine.then == "wait" else Fate.STAYS


def stopped_by_demotion(user: User) -> MachineQuerySet:
    return Machine.objects.filter(_RUNS_OR_WILL, launch__owner=user, runtime=PLAIN_PROCESS)


def why_shut_out(machine: Machine) -> str:
    owner = machine.launch.owner
    if not owner.is_active:
        return DISABLED
    return DEMOTED if machine.runtime == PLAIN_PROCESS and not owner.is_admin else ""


def shut_out() -> None:
    """A record from a backup waits until its provider has said what the machine is now."""
    pending = (_RUNS_OR_WILL & _SHUT_OUT & ~_SETTLED) | (_SETTLED & ~_SHUT_OUT)
    machines = Machine.objects.alive().filter(pending).exclude(restored="unchecked").exclude(undecided="launch")
    if not machines.exists():
        return
    with writing():
        changes = [MachineChange(machine) for machine in machines.select_related("launch__owner", "source")]
        for change in changes:
            _settle(change)
        save_changes(changes)


def _can_take_notice(machine: Machine, now: datetime) -> bool:
    """Only where its owner loses the way in meanwhile, and its programs cannot reach Nodeyard's own files."""
    is_shut = machine.runtime != PLAIN_PROCESS and not why_keys_stay(machine)
    # Another ending may be further off, or may delete it.
    is_warned = standing_notice(machine.progress, machine.rules, machine.expires_at, now + DEFAULT_NOTICE)
    return machine.state == State.RUNNING and is_shut and not (machine.simulated or machine.restored or is_warned)


def _settle(change: MachineChange) -> None:
    machine, now = change.machine, change.now
    cause, fate = why_shut_out(machine), fate_of(machine)
    if not cause and machine.message == CANNOT_STOP:
        change.move_to(replace(machine.progress, message=""))
    elif not cause:
        change.withdraw_notice("Its owner may use it again.")
    elif fate == Fate.STOPS and _can_take_notice(machine, now):
        change.give_notice(Reason.DISABLED)
    elif fate in (Fate.STOPS, Fate.CANCELLED):
        state = State.STOPPING if fate == Fate.STOPS else State.DELETING
        change.move_to(machine.progress.decided().to(state, now, Reason.DISABLED, cause))
    elif machine.state == State.RUNNING:
        text = f"{cause} {fate}"
        change.move_to(replace(machine.progress, message=CANNOT_STOP))
        change.note("Needs attention", text, Event.Kind.PROBLEM)
        change.notifications.append(notifications.of_alert(machine, text, "message"))
    if change.changed_fields:
        machine.due_at = now
