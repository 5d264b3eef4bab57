"""How long a machine or a booking can be made to last before it delays somebody."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf

from scheduler_core.model.node import Hold, Workload
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import Ledger, end_of, load_of
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S, Timeline, Window, has_room, load_of_hold
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.planning.planner import Planner
from scheduler_core.planning.promises import is_as_good
from scheduler_core.planning.waiting import Held, Waiting


@dataclass(frozen=True)
class Extension:
    latest_end: float
    in_the_way: Hold | None = None  # of the end that was asked for
    moved: dict[str, Held] = field(default_factory=dict)  # otherwise, by id, the holds as they have to be for it


def holds_beside(fleet: Fleet, machine_id: str) -> list[Hold]:
    entry = _entry_of(fleet, machine_id)
    return [hold for hold in entry.holds if hold.id != machine_id and not hold.spot] if entry else []


def try_extension(fleet: Fleet, machine_id: str, until: float, rivals: Sequence[Waiting]) -> Extension:
    """`rivals` are those that have `holds_beside` it. Each may go to another node, if it starts there no later."""
    if not (entry := _entry_of(fleet, machine_id)):
        return Extension(until)
    end = min(end_of(it) for it in entry.claims_and_holds if it.id == machine_id)
    beside = holds_beside(fleet, machine_id)
    movable = {key for rival in rivals for key in rival.names}
    limits = [(at, hold) for hold in beside if (at := _limit_by(fleet, entry, hold, machine_id, end, movable)) < until]
    last, blocking = min(limits, key=lambda limit: limit[0], default=(until, None))
    starts = {hold.starts_at: hold for hold in beside if hold.starts_at is not None and hold.starts_at < last}
    ends = sorted({end, last, *(start for start in starts if start > end)})
    in_reach = {hold.id for hold in beside if hold.starts_at is not None and hold.starts_at < until}
    dated = [rival for rival in rivals if not in_reach.isdisjoint(rival.names)]
    if not blocking and (moved := _moved_for(fleet, entry, machine_id, until, dated)) is not None:
        return Extension(until, moved=moved)
    fitting = bisect_left(ends, True, 1, key=lambda at: _moved_for(fleet, entry, machine_id, at, dated) is None)
    latest = ends[fitting - 1]
    return Extension(latest, blocking if latest == last else starts.get(latest) or starts[min(starts)])


def fixed_hold_in_the_way(
    entry: Entry, claim: Workload, since: float, now: float, *, evicts: bool, keeps_apart: bool
) -> Hold | None:
    """The first booking or maintenance that needs what the claim would hold from `since` to its end.

    `evicts` says whether spot machines give way on this node, and `keeps_apart` whether the claim's server group
    limits its members there.
    """
    fixed = sorted((it for it in entry.holds if it.kind != "planned"), key=lambda it: it.starts_at or 0)
    ledger = Ledger(replace(entry, claims=(*(it for it in entry.claims if it.id != claim.id), claim)))
    timeline, own = Timeline(ledger, now, fixed, evicts=evicts and not claim.spot, for_spot=False), load_of(claim)

    def is_in_the_way(hold: Hold) -> bool:
        if hold.kind == "maintenance":  # one that is under way has dealt with the machine by its own rule
            return (hold.starts_at or 0) >= since
        free = timeline.free_during(Window(max(hold.starts_at or 0, since), 0))
        return not has_room(free.plus([own]), own) or (keeps_apart and hold.group.lower() == claim.group.lower())

    overlapping = (it for it in fixed if (it.starts_at or 0) < end_of(claim) and since < end_of(it))
    return next(filter(is_in_the_way, overlapping), None)


def _entry_of(fleet: Fleet, machine_id: str) -> Entry | None:
    """Among those with holds, since on any other nothing is in its way."""
    entries = map(fleet.known_entry, fleet.holding)
    return next(
        (it for it in entries if any(own.id == machine_id and own.ends_at for own in it.claims_and_holds)), None
    )


def _limit_by(fleet: Fleet, entry: Entry, hold: Hold, machine_id: str, end: float, movable: set[str]) -> float:
    """For a hold that no plan would move. One that it overlaps already is delayed no further."""
    if hold.kind == "maintenance":
        return hold.starts_at if hold.starts_at is not None and hold.starts_at >= end else inf
    if hold.starts_at is not None and hold.id in movable:
        return inf
    own = next(it for it in entry.claims_and_holds if it.id == machine_id)
    left = fleet.ledger(entry.id).vacated.minus(load_of_hold(hold, len(entry.node.gpus)))
    shares = (
        set(own.cards) & set(hold.cards) or (own.cpus and left.sums[0] < 0) or (own.memory_gib and left.sums[1] < 0)
    )
    lent_from = max(fleet.now, own.starts_at or 0) if isinstance(own, Hold) else fleet.now
    return max(end, hold.starts_at or lent_from + LONGEST_LOAN_S) if shares else inf


def _moved_for(
    fleet: Fleet, entry: Entry, machine_id: str, until: float, rivals: Sequence[Waiting]
) -> dict[str, Held] | None:
    """None if one of them would start later, or a booking would get a worse place."""
    before = {it.id: Held(node_id, it) for node_id in fleet.holding for it in fleet.known_entry(node_id).holds}
    claims = tuple(replace(it, ends_at=until) if it.id == machine_id else it for it in entry.claims)
    holds = tuple(replace(it, ends_at=until) if it.id == machine_id else it for it in entry.holds)
    with fleet.supposing():
        fleet.put([replace(entry, claims=claims, holds=holds)])
        answers = Planner(fleet).plan(rivals)
    # One that could start now is left to the next plan, which will start it.
    answers = {rival: it for rival, it in answers.items() if not it.placements}
    if any(
        not it.held or any(_is_worse(fleet, held, before[held.hold.id]) for held in it.held) for it in answers.values()
    ):
        return None
    after = [
        *(held for it in answers.values() for held in it.held),
        *(Held(entry.id, it) for it in holds if it.id == machine_id),
    ]
    return {held.hold.id: held for held in after if held != before[held.hold.id]}


def _is_worse(fleet: Fleet, held: Held, was: Held) -> bool:
    is_later = held.hold.starts_at is None or held.hold.starts_at > max(was.hold.starts_at or 0, fleet.now)
    return is_later or (held.hold.kind == "booked" and not is_as_good(fleet, held, was))
