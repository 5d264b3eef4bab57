"""Capacity that is reserved while spot machines have notice to leave it. Part of the queue's pass."""

from collections.abc import Collection
from dataclasses import replace

from dashboard.base.compiled import compiled
from dashboard.machines.held_claims import claim_for
from dashboard.machines.models import Event, Holding, Machine, MachineQuerySet
from dashboard.machines.scheduling.placing import Placer
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.placement.fleet.ledger import Ledger, load_of
from scheduler_core.placement.fleet.timeline import has_room


def settle_reservation(placer: Placer, machine: Machine) -> None:
    """Start the machine if its capacity is free, or give the capacity up if it will not be."""
    if machine.source_name in placer.behind:
        return
    view, change, reserved = placer.fleet.view(machine.node_id or 0), placer.change_to(machine), claim_for(machine)
    node = machine.node_name
    if view is None or view.node.status != "up":
        _give_up(placer, machine, Reason.MAINTENANCE, f"{node} stopped taking machines before its capacity was free.")
    elif not machine.launch.owner.is_active:
        _give_up(placer, machine, Reason.USER, "Its owner was disabled before its capacity was free.")
    elif leaving := [work for work in view.workloads if work.leaving and work.id in machine.awaits]:
        # Its timeout counts from the end of their notice, whose length is not its owner's choice.
        due_at = max(machine.state_since.timestamp(), *(work.ends_at or 0 for work in leaving))
        if machine.has_run or placer.now.timestamp() - due_at <= machine.rules.create_timeout.total_seconds():
            return
        machine.refused_by = [*machine.refused_by, machine.node_id]
        _give_up(placer, machine, Reason.TIMEOUT, f"The spot machines on {node} did not leave in time.")
    elif not _fits(placer, machine, view.id):
        _give_up(placer, machine, Reason.PROVIDER_ERROR, f"Less capacity came free on {node} than was counted on.")
    else:
        machine.due_at = placer.now
        change.move_to(machine.progress.to(State.STARTING, placer.now), "Capacity is free")
    placer.suppose([reserved], [claim_for(machine)])


def _fits(placer: Placer, machine: Machine, node_id: int) -> bool:
    """A machine that was to be deleted may have been stopped instead, and kept its disk; or the node has shrunk."""
    ledger = placer.fleet.ledger(node_id)
    in_use = (it for it in ledger.entry.claims if not it.reserved)
    wanted = next(it for it in ledger.entry.claims if it.id == str(machine.id))
    load = load_of(replace(wanted, disk_gib=0) if machine.has_run else wanted, whole=True)
    return has_room(Ledger(replace(ledger.entry, claims=tuple(in_use))).free, load)


def _give_up(placer: Placer, machine: Machine, reason: Reason, cause: str) -> None:
    change = placer.change_to(machine)
    change.note("Reservation given up", cause, Event.Kind.PROBLEM)
    machine.holding, machine.awaits, machine.planned_end = Holding.DISK, [], None
    if not machine.has_run:
        machine.reason, machine.message = reason, cause
        change.leave_node()


@compiled
def _under_notice() -> MachineQuerySet:
    return Machine.objects.under_notice().select_related("launch__owner")


def withdraw_needless_notices(placer: Placer, awaited: Collection[str]) -> None:
    """A spot machine runs on if the machine that needed its capacity has been deleted or has gone elsewhere."""
    for stored in _under_notice():
        if str(stored.id) not in awaited and (change := placer.change_to(stored)).machine.is_being_evicted:
            change.withdraw_notice("Its capacity is no longer needed.")
