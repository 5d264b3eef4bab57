"""A machine's claim follows from its row, so that the two cannot disagree."""

import uuid

from dashboard.inventory.models import Claim
from dashboard.machines.models import Holding, Machine
from scheduler_core.lifecycle.progress import stops_at_end
from scheduler_core.lifecycle.states import State
from scheduler_core.placement.schedule import Placement

PARTS = ("cpus", "memory_gib", "disk_gib", "gpus")


def claim_for(machine: Machine) -> Claim | None:
    if machine.holding == Holding.NOTHING or machine.node_id is None:
        return None
    claim = _claim(machine, machine.id, machine.node_id)
    if machine.holding == Holding.DISK:
        claim.disk_gib, claim.spot = machine.resources["disk_gib"], False
        # One that may restart elsewhere must not tie the rest of its affinity group to the node that it is leaving.
        if machine.state != State.WAITING or not machine.simulated:
            claim.group_id = machine.launch.request.hints.group
        return claim
    for part in PARTS:
        setattr(claim, part, machine.resources[part])
    claim.cards, claim.group_id = machine.card_indexes, machine.launch.request.hints.group
    claim.hold = "reserved" if machine.holding == Holding.RESERVED else "using"
    claim.keeps_disk, claim.leaving = (
        stops_at_end(machine.scheduling["instance_termination_action"]),
        machine.reclaim_at is not None,
    )
    ends = [moment.timestamp() for moment in (machine.expires_at, machine.reclaim_at) if moment]
    claim.ends_at = min(ends) if ends and claim.hold == "using" else None
    return claim


def earmark_id(machine: Machine) -> uuid.UUID:
    """Not the machine's own, since a stopped machine that waits also has a claim on its disk."""
    return uuid.uuid5(machine.id, "earmark")


def earmark_for(machine: Machine, placement: Placement) -> Claim:
    claim = _claim(machine, earmark_id(machine), placement.node_id)
    claim.hold, claim.cards = "earmarked", list(placement.cards)
    for part, amount in held_amounts(placement).items():
        setattr(claim, part, amount)
    if machine.holding == Holding.DISK and machine.node_id == placement.node_id:
        claim.disk_gib = 0
    return claim


def held_amounts(placement: Placement) -> dict[str, float]:
    return {part: getattr(placement.held, part) or 0 for part in PARTS}


def _claim(machine: Machine, claim_id: uuid.UUID, node_id: int) -> Claim:
    return Claim(
        id=claim_id,
        node_id=node_id,
        owner=machine.launch.owner.username,
        name=machine.name,
        cards=[],
        spot=bool(machine.scheduling["preemptible"]),
        since=machine.queued_at.timestamp(),
        **dict.fromkeys(PARTS, 0),
    )
