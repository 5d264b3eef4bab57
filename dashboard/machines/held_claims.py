"""A machine's claim follows from its row, so that the two cannot disagree."""

from dataclasses import replace
from datetime import UTC, datetime

from dashboard.fleet.cache import stored_entry
from dashboard.inventory.claims import as_workload
from dashboard.inventory.models import Claim, Hold, ServerGroup
from dashboard.machines.models import Holding, Machine
from scheduler_core.lifecycle.progress import DEFAULT_NOTICE, stops_at_end
from scheduler_core.lifecycle.states import State
from scheduler_core.model import node as core
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import Match
from scheduler_core.planning.extension import fixed_hold_in_the_way

PARTS = ("cpus", "memory_gib", "disk_gib", "gpus")


def claim_for(machine: Machine) -> Claim | None:
    if machine.holding == Holding.NOTHING or machine.node_id is None:
        return None
    claim = _claim(machine, machine.node_id)
    claim.attempt_id, claim.group_id = machine.attempt_id, machine.launch.request.hints.group
    if machine.holding == Holding.DISK and not machine.is_unchecked:  # which may have been started since the backup
        # One that may start again anywhere must not tie the rest of its server group to this node.
        claim.disk_gib, claim.spot, claim.ties_group = machine.resources["disk_gib"], False, not machine.simulated
        return claim
    for part in PARTS:
        setattr(claim, part, machine.resources[part])
    claim.cards = machine.card_indexes
    claim.reserved, claim.notice_s = machine.holding == Holding.RESERVED, _notice_s(machine)
    ends = [machine.expires_at or machine.planned_end]
    if machine.state in (State.STOPPING, State.DELETING):
        claim.keeps_disk, claim.leaving = machine.state == State.STOPPING, claim.spot
        ends.append(machine.state_since)
    else:
        claim.leaving = machine.is_being_evicted
        is_being_stopped = machine.reclaim_at is not None and not claim.leaving
        claim.keeps_disk = is_being_stopped or stops_at_end(machine.scheduling["instance_termination_action"])
        ends.append(machine.reclaim_at if claim.leaving else None)  # any other notice may be withdrawn
    claim.ends_at = min((moment.timestamp() for moment in ends if moment), default=None)
    return claim


def _notice_s(machine: Machine) -> float:
    seconds: float | None = machine.scheduling.get("notice")
    return DEFAULT_NOTICE.total_seconds() if seconds is None else seconds


def end_before_bookings(machine: Machine, limit_end: datetime, now: datetime) -> datetime:
    """Its clock starts later than the plan counted on, by as long as it took to start. No booking waits for that."""
    if machine.planned_end is None or machine.source is None or machine.node_id is None:
        return limit_end
    since = machine.planned_end.timestamp()
    between = Hold.objects.filter(node=machine.node_id, starts_at__gte=since, starts_at__lt=limit_end.timestamp())
    if not between.exclude(kind="planned").exists() or not (entry := stored_entry(machine.source, machine.node_id)):
        return limit_end
    hold = hold_in_the_way(entry, machine, machine.planned_end, limit_end, now)
    return datetime.fromtimestamp(max(hold.starts_at or 0, since), UTC) if hold else limit_end


def hold_in_the_way(
    entry: Entry, machine: Machine, since: datetime, until: datetime, now: datetime
) -> core.Hold | None:
    """The first booking or maintenance on its node that needs its capacity in that time."""
    claim, evicts = workload_until(machine, until), not (machine.source and machine.source.traits.paid)
    keeps_apart = bool(claim.group) and ServerGroup.objects.filter(pk=claim.group, policy="anti-affinity").exists()
    return fixed_hold_in_the_way(
        entry, claim, since.timestamp(), now.timestamp(), evicts=evicts, keeps_apart=keeps_apart
    )


def workload_until(machine: Machine, end: datetime) -> core.Workload:
    """What a machine that has its capacity would hold, with this end."""
    claim = claim_for(machine)
    assert claim
    return replace(as_workload(claim), ends_at=end.timestamp())


def held_amounts(placement: Match) -> dict[str, float]:
    return {part: getattr(placement.held, part) or 0 for part in PARTS}


def _claim(machine: Machine, node_id: int) -> Claim:
    return Claim(
        id=machine.id,
        node_id=node_id,
        owner=machine.launch.owner.username,
        name=machine.name,
        cards=[],
        spot=bool(machine.scheduling["preemptible"]),
        since=machine.queued_at.timestamp(),
        **dict.fromkeys(PARTS, 0),
    )
