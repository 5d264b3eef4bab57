from collections.abc import Set
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from dashboard.accounts.models import SshKey, User
from dashboard.background.clock import on_clock_jump
from dashboard.background.dispatching import dispatch
from dashboard.background.leases import due_work, wake
from dashboard.background.registry import Queue, Task, Work, every, register
from dashboard.inventory.sync import disks_measured
from dashboard.machines.models import ACTIVE, Machine
from dashboard.machines.node_conditions import wake_machines_on_failed_nodes
from dashboard.machines.reconciling.budgets import enforce_budgets
from dashboard.machines.reconciling.clock_jumps import move_machine_times
from dashboard.machines.reconciling.disks import take_disk_uses
from dashboard.machines.reconciling.following import due_logs, follow_log
from dashboard.machines.reconciling.maintenance import run_windows
from dashboard.machines.reconciling.measuring import due_measurements, measure
from dashboard.machines.reconciling.orphan_scan import due_scans, scan_for_orphans
from dashboard.machines.reconciling.reconcile import reconcile, spec_of
from dashboard.machines.reconciling.watching import due_watches, watch
from dashboard.machines.scheduling.queue import admit_when_changed


def follow(machine_id: UUID) -> Work | None:
    return follow_log(machine_id, spec_of)


register(Task(Machine.TASK, Queue.MACHINES, reconcile, lambda: due_work(Machine.objects.all())))
register(Task("watch", Queue.READINGS, watch, due_watches))
register(Task("follow", Queue.READINGS, follow, due_logs))
register(Task("measure", Queue.READINGS, measure, due_measurements))
register(Task("scan_for_orphans", Queue.READINGS, scan_for_orphans, due_scans))
every(10, admit_when_changed, Queue.MACHINES)
every(10, enforce_budgets, Queue.MACHINES)
every(30, run_windows, Queue.MACHINES)
every(60, wake_machines_on_failed_nodes, Queue.MACHINES)
on_clock_jump(move_machine_times)
disks_measured.connect(take_disk_uses)


@receiver([post_save, post_delete], sender=SshKey)
def _pass_key_on(instance: SshKey, **signal: Any) -> None:
    """At once, since whoever saves a key is about to log in with it."""
    _wake_machines_of(instance.user_id)


@receiver(post_save, sender=User)
def _pass_rights_on(instance: User, update_fields: Set[str] | None, created: bool, **signal: Any) -> None:
    """They decide whose keys log in, and whose machines may run."""
    if not created and (update_fields is None or update_fields & {"role", "is_active"}):
        _wake_machines_of(instance.pk)
        dispatch("shut_out")


def _wake_machines_of(user_id: int) -> None:
    """Also those that are starting, since a reconcile may be recording just now that one runs."""
    theirs = Q(launch__owner=user_id) | Q(guests=user_id)
    wake(Machine.objects.filter(theirs, state__in=ACTIVE, simulated=False))
