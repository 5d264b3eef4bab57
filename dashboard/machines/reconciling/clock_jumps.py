"""When the clock is set, no machine loses time, and none waits for a moment that is now far off.

Which clock was right cannot be known. So a limit moves earlier only to take back what an earlier jump added to it.
"""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F

from dashboard.background.clock import SMALLEST_JUMP, Jump
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Machine, Run
from dashboard.notifications.models import Mention
from scheduler_core.lifecycle.states import State

_PAST = ("state_since", "queued_at", "started_at", "first_ran_at")
# A provider's clock has not moved, so the deadline that it was handed still stands.
_AHEAD = ("expires_at", "told_expires_at", "remind_at", "reclaim_at", "not_before", "planned_end", "promised_at")


def move_machine_times(jump: Jump) -> None:
    machines = Machine.objects.alive().select_related("launch__owner")
    changes = [MachineChange(machine, jump.now) for machine in machines]
    for machine in (change.machine for change in changes):
        machine.worked_at = machine.worked_at and jump.now  # so that its idle time counts from here
        if _follows_the_old_clock(machine, jump):
            _shift(machine, jump)
        if jump.by < timedelta(0):
            _end_waits(machine, jump)
    _tell_new_times(changes)
    save_changes(changes)


def _tell_new_times(changes: Sequence[MachineChange]) -> None:
    """A notification that names a moment is taken back when that moves, and its owner still needs the warning."""
    warnings = {"end": notifications.of_expiry, "notice": notifications.of_notice}
    standing = set(Mention.objects.filter(fact__in=warnings).values_list("thing_id", "fact"))
    for change in changes:
        outdated = [fact for fact in change.changed_facts if (change.machine.id, fact) in standing]
        change.notifications += [warnings[fact](change.machine) for fact in outdated]


def _follows_the_old_clock(machine: Machine, jump: Jump) -> bool:
    if machine.is_booked:  # for a date in the calendar
        return False
    if jump.by < timedelta(0):
        return jump.wrong_since is not None and jump.is_alone
    # One that began outside the old clock's time did so before that was set back, and its times are right again.
    began, old_now = machine.started_at or machine.queued_at, jump.now - jump.by
    return (jump.wrong_since or began) <= began <= old_now + SMALLEST_JUMP


def _shift(machine: Machine, jump: Jump) -> None:
    for name in _PAST:
        if moment := getattr(machine, name):
            setattr(machine, name, min(moment + jump.by, jump.now))
    for name in _AHEAD:
        # One that would then be over was written by the new clock already.
        if (moment := getattr(machine, name)) and (jump.by > timedelta(0) or moment + jump.by > jump.now):
            setattr(machine, name, moment + jump.by)
    Run.objects.filter(machine=machine, ended_at=None).update(began_at=F("began_at") + jump.by)


def _end_waits(machine: Machine, jump: Jump) -> None:
    machine.not_before = None
    machine.reclaim_at = machine.reclaim_at and min(machine.reclaim_at, jump.now + machine.rules.notice)
    if machine.state not in (State.RUNNING, State.STOPPED):  # its timeout, or its place in line, counts from these
        machine.state_since, machine.queued_at = min(machine.state_since, jump.now), min(machine.queued_at, jump.now)
