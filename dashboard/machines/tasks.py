import random
from collections.abc import Iterable, Set
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone

from dashboard.accounts.models import SshKey, User
from dashboard.background.clock import on_clock_jump
from dashboard.background.leases import is_due
from dashboard.background.registry import Task, every, register
from dashboard.background.runner import QUICK_LANE, dispatch
from dashboard.inventory.models import elsewhere
from dashboard.inventory.sync import disks_measured
from dashboard.machines.models import Machine
from dashboard.machines.node_conditions import wake_machines_on_failed_nodes
from dashboard.machines.reconciling.budgets import enforce_budgets
from dashboard.machines.reconciling.clock_jumps import move_machine_times
from dashboard.machines.reconciling.disks import take_disk_uses
from dashboard.machines.reconciling.following import due_logs, follow_log
from dashboard.machines.reconciling.maintenance import run_windows
from dashboard.machines.reconciling.measuring import Measurer
from dashboard.machines.reconciling.orphan_scan import due_sources, scan_for_orphans
from dashboard.machines.reconciling.reconcile import reconcile, spec_of
from dashboard.machines.reconciling.watching import ROSTER_SECONDS, Watcher
from dashboard.machines.scheduling.queue import admit_when_changed
from scheduler_core.lifecycle.states import State

SWEEP_ROWS = 200  # of simulated machines, which may be due by the thousand


def _lane(source_name: str, simulated: bool) -> str:
    """A lane per source, so that a slow one holds up no other."""
    return QUICK_LANE if simulated else f"machines-{source_name}"


def _due_machines() -> list[tuple[UUID, str]]:
    due = Machine.objects.filter(is_due()).order_by().values_list("id", "source_name", "simulated")
    rows = [*due.filter(simulated=False).exclude(source__in=elsewhere()), *due.filter(simulated=True)[:SWEEP_ROWS]]
    random.shuffle(rows)  # or all workers would reach for the same row at the same time
    return [(machine_id, _lane(source_name, simulated)) for machine_id, source_name, simulated in rows]


def _due_scans() -> list[tuple[int, str]]:
    return [(pk, f"orphans-{pk}") for pk in due_sources().exclude(pk__in=elsewhere()).values_list("pk", flat=True)]


def follow(machine_id: UUID) -> None:
    follow_log(machine_id, spec_of)


RECONCILE = register(Task(reconcile, _due_machines))
WATCHER = Watcher()
every(seconds=ROSTER_SECONDS)(WATCHER.call_roll)
register(Task(WATCHER.watch, WATCHER.due))
register(Task(follow, due_logs))
MEASURER = Measurer(WATCHER)
register(Task(MEASURER.measure, MEASURER.due))
register(Task(scan_for_orphans, _due_scans))
every(seconds=0.25)(admit_when_changed)
every(seconds=1)(run_windows)
every(seconds=1)(wake_machines_on_failed_nodes)
every(seconds=10)(enforce_budgets)
on_clock_jump(move_machine_times)
disks_measured.connect(take_disk_uses)


@receiver([post_save, post_delete], sender=SshKey)
def _pass_key_on(instance: SshKey, **signal: Any) -> None:
    """At once, since whoever saves a key is about to log in with it."""
    _wake_machines_of(instance.user_id)


@receiver(post_save, sender=User)
def _pass_rights_on(instance: User, update_fields: Set[str] | None, created: bool, **signal: Any) -> None:
    """They decide whose keys log in."""
    if not created and (update_fields is None or update_fields & {"role", "is_active"}):
        _wake_machines_of(instance.pk)


def _wake_machines_of(user_id: int) -> None:
    theirs = Q(launch__owner=user_id) | Q(guests=user_id)
    Machine.objects.filter(theirs, state=State.RUNNING, simulated=False).update(due_at=timezone.now())


def reconcile_soon(machines: Iterable[Machine]) -> None:
    """A hint through Redis may reach any computer, so a machine that only one can drive is left to its sweep."""
    due = [one for one in machines if one.due_at and not (settings.REDIS_URL and one.source and one.source.computer)]
    dispatch(RECONCILE, [(machine.id, _lane(machine.source_name, machine.simulated)) for machine in due])
