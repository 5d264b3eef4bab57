"""Starts waiting machines, oldest first.

One that does not fit yet earmarks the room that comes free soonest, so that smaller and later requests cannot starve
it. One that could never fit earmarks nothing.
"""

import itertools
import time
from collections.abc import Hashable
from contextlib import suppress

from django.db.models import Q
from django.utils import timezone

from dashboard.inventory import claims
from dashboard.inventory.models import Claim, FleetState
from dashboard.inventory.revisions import fleet_state
from dashboard.machines.explaining import NothingHeld, account_of
from dashboard.machines.holding import claim_for
from dashboard.machines.models import Holding, Launch, Machine
from dashboard.machines.placing import Placer, claiming, deciding
from dashboard.machines.wishes import Wish, stays_with, wishes_of, with_room_for
from scheduler_core.lifecycle.states import State
from scheduler_core.model.errors import InvalidInput

# Forecasts cost the most, and requests further back than this would only earmark the same room again.
EARMARKING_REQUESTS = 50
RECHECK_SECONDS = 10  # for what changes without a revision, such as who is in which project

_last_pass = (-1, 0.0)


def admit_when_changed() -> None:
    global _last_pass
    waiting = Machine.objects.filter(state=State.WAITING)
    if not waiting.exists():
        return
    revision, now = fleet_state().revision, time.monotonic()
    rested = waiting.filter(Q(not_before__lte=timezone.now()) | Q(outlook="")).exists()
    if revision != _last_pass[0] or now > _last_pass[1] + RECHECK_SECONDS or rested:
        _last_pass = (revision, now)
        admit_waiting()


def admit_waiting() -> None:
    with suppress(NothingHeld):
        claiming(_pass)


def place_in_line(machine: Machine) -> int:
    """From 1. The machines of one request share a place."""
    earlier = Q(queued_at__lt=machine.queued_at) | Q(queued_at=machine.queued_at, launch__lt=machine.launch_id)
    return Machine.objects.queued().filter(earlier).order_by().values("queued_at", "launch").distinct().count() + 1


def _pass(state: FleetState) -> None:
    waiting = Machine.objects.filter(state=State.WAITING).select_related("launch__owner", "launch__project")
    machines = list(waiting.order_by("queued_at", "launch_id", "number"))
    old_earmarks = Claim.objects.filter(hold="earmarked")
    before = list(old_earmarks)
    decided: dict[int, object] = {}
    with deciding(state) as placer:
        placer.suppose(removed=before)
        for machine in machines:
            if machine.holding == Holding.RESERVED:
                _start_if_vacated(placer, machine)
        queued = [one for one in machines if one.state == State.WAITING and one.holding != Holding.RESERVED]
        for place, (_, unit) in enumerate(itertools.groupby(queued, _request_of)):
            decided |= _admit(placer, list(unit), queued, earmark=place < EARMARKING_REQUESTS)
    same_earmarks = _summed_up(before) == _summed_up(placer.earmarks)
    if same_earmarks and not any(journal.changes for journal in placer.journals.values()):
        raise NothingHeld  # so that the revision stays, and no page redraws
    claims.release(state, old_earmarks)
    placer.write(state)
    for launch_id, account in decided.items():
        Launch.objects.filter(pk=launch_id, decision={}).update(decision=account)


def _request_of(machine: Machine) -> Hashable:
    """A launch's machines start together or not at all. Once placed, each is on its own."""
    return machine.launch_id if machine.node_id is None and not machine.refused_by else machine.id


def _summed_up(earmarks: list[Claim]) -> set[object]:
    return {(claim.node_id, claims.as_workload(claim)) for claim in earmarks}


def _start_if_vacated(placer: Placer, machine: Machine) -> None:
    if machine.source_name in placer.behind:
        return
    entry, journal, reserved = placer.fleet.entry(machine.node_id or 0), placer.journal(machine), claim_for(machine)
    if entry is None or entry.node.status != "up":
        journal.note("Reservation given up", f"{machine.node_name} no longer takes machines.")
        machine.holding, machine.awaits = Holding.DISK, []
        if not machine.has_run:
            journal.leave_node()
    elif not any(claim.leaving and claim.id in machine.awaits for claim in entry.claims):
        machine.holding, machine.due_at = Holding.ALL, placer.now
        journal.move_to(machine.progress.to(State.STARTING, placer.now), "Room is free")
    else:
        return
    placer.suppose([reserved], [claim_for(machine)])


def _keeping_its_group_whole(placer: Placer, machine: Machine, wishes: list[Wish], queued: list[Machine]) -> list[Wish]:
    if len(wishes) == 1:
        return wishes
    displaced = (one for one in queued if one.holding == Holding.DISK and one.node_id == machine.node_id)
    anywhere = with_room_for(placer.fleet, wishes[-1], stays_with(placer.fleet, machine, displaced))
    return [*wishes[:-1], *filter(None, [anywhere])]


def _admit(placer: Placer, unit: list[Machine], queued: list[Machine], *, earmark: bool) -> dict[int, object]:
    """Returns the account of the decision by launch, if it is the launch's first."""
    first = unit[0]
    placer.journal(first)
    if first.not_before and first.not_before > placer.now:
        first.outlook = "It is restarted after a pause, since it has failed before."
        return {}
    first.not_before, own = None, [claim_for(machine) for machine in unit]
    placer.suppose(removed=own)  # its own disk and its own place in a server group are no obstacle to it
    wishes = wishes_of(placer.fleet, first)
    try:
        found = placer.find(_keeping_its_group_whole(placer, first, wishes, queued), len(unit))
    except InvalidInput:
        found = None
    if found:
        accounts = {} if first.launch.decision else {first.launch_id: account_of(placer.fleet, wishes[-1])}
        victims = placer.place(unit, found)
        placer.suppose(added=[claim_for(machine) for machine in (*unit, *victims)])
        return dict(accounts)
    if first.refused_by and not first.has_run and not first.launch.may_wait:
        placer.journal(first).move_to(
            first.progress.to(State.FAILED, placer.now, message=first.message, expires_at=None)
        )
    else:
        placer.suppose(added=[*own, *placer.keep_waiting(unit, wishes[-1], earmark=earmark)])
    return {}
