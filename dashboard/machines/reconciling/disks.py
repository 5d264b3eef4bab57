"""Machines that write more than the disk that they hold, where the host does not prevent it."""

from collections.abc import Sequence
from typing import Any

from dashboard.base.transactions import writing
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Event, Machine
from dashboard.machines.reconciling.orphan_scan import uuids_among
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.source import DiskUse


def take_disk_uses(uses: Sequence[DiskUse], **signal: Any) -> None:
    by_attempt = {use.attempt_id: use for use in uses}
    measured = Machine.objects.alive().filter(attempt__in=uuids_among(by_attempt))
    if not any(use.over_gib for use in uses) and not measured.exclude(disk_written_gib=None).exists():
        return
    with writing():
        changes = [MachineChange(machine) for machine in measured.select_related("launch__owner")]
        changes.sort(key=lambda change: -by_attempt[str(change.machine.attempt_id)].over_gib)
        # One at a time for each host, since the first may be enough.
        handled = {change.machine.node_id for change in changes if _is_stopping_for_disk(change.machine)}
        # A stop frees nothing. So after a host's first, only a machine that still writes is stopped: not each of the
        # others in turn, and not one that was started again to be tidied.
        after_a_stop = {change.machine.node_id for change in changes if _was_stopped_for_disk(change.machine)}
        for change in changes:
            machine, use = change.machine, by_attempt[str(change.machine.attempt_id)]
            _flag(change, use)
            is_due = (
                use.over_gib and use.disk_is_nearly_full and (use.is_growing or machine.node_id not in after_a_stop)
            )
            can_take_notice = machine.state == State.RUNNING and not machine.reclaim_at and not machine.is_unchecked
            if is_due and can_take_notice and machine.node_id not in handled:
                change.give_notice(Reason.DISK_FULL)
                handled.add(machine.node_id)
        save_changes(changes)


def _is_stopping_for_disk(machine: Machine) -> bool:
    return machine.reclaim_at is not None and machine.notice_reason == Reason.DISK_FULL


def _was_stopped_for_disk(machine: Machine) -> bool:
    """And is still over it."""
    return machine.notice_reason == Reason.DISK_FULL and machine.disk_written_gib is not None


def _flag(change: MachineChange, use: DiskUse) -> None:
    machine, was_over = change.machine, change.machine.disk_written_gib is not None
    machine.disk_written_gib = round(use.written_gib, 2) if use.over_gib else None
    if use.over_gib and not was_over:
        notification = notifications.of_disk_overrun(machine)
        change.note("Over its disk", notification.text, Event.Kind.PROBLEM)
        change.notifications.append(notification)
