"""Machines whose records come from a backup. `scheduler_core.lifecycle.restoring` has what becomes of each."""

import dataclasses

from django.utils import timezone

from dashboard.base.bulk import batches
from dashboard.inventory import holds
from dashboard.inventory.models import Claim, Hold, Orphan, Source
from dashboard.inventory.readings import current_nodes
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Holding, Machine
from dashboard.machines.scheduling.resizing import differences, hold_for_this_run
from scheduler_core.model.observation import RunSize

BATCH_ROWS = 500


def doubt_records() -> None:
    """After a restore, and before any background work: nothing is done to a machine until it has been looked at."""
    now = timezone.now()
    with changing_fleet() as state:
        holds.release(state, Hold.objects.filter(kind="planned"))  # a booking's stays until a person has decided
        ids = list(Machine.objects.alive().values_list("pk", flat=True))
        for some in batches(ids, BATCH_ROWS):
            machines = Machine.objects.filter(pk__in=some).select_related("launch__owner")
            save_changes([_doubted(MachineChange(machine, now)) for machine in machines], state)
        Orphan.objects.update(deleting=False, problem="")
        Source.objects.update(orphan_scan_due_at=None)


def _doubted(change: MachineChange) -> MachineChange:
    """An eviction that was under way is called off on both sides."""
    machine = change.machine
    change.move_to(dataclasses.replace(machine.progress, restored="unchecked", reclaim_at=None))
    machine.due_at, machine.lease_until = change.now, None
    machine.awaits, machine.outlook, machine.expected_at = [], "", None
    if machine.holding == Holding.RESERVED and machine.has_run:
        machine.holding = Holding.DISK
    elif machine.holding == Holding.RESERVED:
        change.leave_node()
    return change


def take_size(machine: Machine, size: RunSize) -> None:
    """It may have started again since the backup, on other cards or with other resources, which are not free."""
    amounts = {"cpus": size.cpus, "memory_gib": size.memory_gib, "gpus": len(size.device_ids)}
    hold_for_this_run(machine, differences(machine, amounts))
    if machine.source and (node := current_nodes(machine.source, [machine.node_id or 0]).get(machine.node_id or 0)):
        machine.take_cards(node, (index for index, gpu in enumerate(node.gpus) if gpu.device_id in size.device_ids))


def move_off_claimed_cards(machine: Machine) -> None:
    """One that was started since the backup got cards that were free, though its provider does not say which.

    Two claims on one card would leave the other card looking free.
    """
    if not machine.cards or not machine.source:
        return
    others = Claim.objects.filter(node_id=machine.node_id or 0).exclude(pk=machine.pk)
    claimed = {index for cards in others.values_list("cards", flat=True) for index in cards}
    node = current_nodes(machine.source, [machine.node_id or 0]).get(machine.node_id or 0)
    if node is None or claimed.isdisjoint(machine.card_indexes):
        return
    model = machine.gpus[0].model
    free = [index for index, gpu in enumerate(node.gpus) if index not in claimed and gpu.model == model]
    if len(free) >= len(machine.cards):
        machine.take_cards(node, free[: len(machine.cards)])
