"""The queue's pass: one plan for everything that waits, is booked, or has to move off a draining node."""

import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from django.db.models import Q
from django.utils import timezone

from dashboard.inventory.models import FleetState, Node
from dashboard.inventory.revisions import fleet_state
from dashboard.machines.models import ACTIVE, Holding, Launch, Machine, MachineQuerySet
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.scheduling.explaining import NothingHeld
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.placing import Placer, claiming, deciding
from dashboard.machines.scheduling.reservations import settle_reservation, under_notice, withdraw_needless_notices
from scheduler_core.lifecycle.states import State
from scheduler_core.lifecycle.steps import on_maintenance
from scheduler_core.planning.giving_way import notices_due

RECHECK_SECONDS = 10  # for what changes without a revision, such as who is in which project
RELATED = ("launch__owner", "launch__project", "source")
PAUSED = "It is restarted after a pause, since it has failed before."


@dataclass
class _LastPass:
    chances: int = -1
    at: float = 0  # by the steady clock
    next_due: float = inf  # when the plan has something to do by itself, in Unix seconds


_last_pass = _LastPass()


def admit_when_changed() -> None:
    """Also called before a launch or a start, so that newly freed capacity goes to those who waited for it."""
    waiting = Machine.objects.waiting()
    if not (waiting | under_notice() | _on_draining_nodes()).exists():
        return
    state, steady, now = fleet_state(), time.monotonic(), timezone.now()
    chances = state.revision - state.takings  # counted in the database, so that other processes' launches cost no pass
    is_due = steady > _last_pass.at + RECHECK_SECONDS or now.timestamp() >= _last_pass.next_due
    if chances != _last_pass.chances or is_due or waiting.filter(Q(not_before__lte=now) | Q(outlook="")).exists():
        admit_waiting()
        _last_pass.chances, _last_pass.at = chances, steady


def skip_pass_for(state: FleetState) -> None:
    """For a change that only takes capacity, which lets nobody who waits start."""
    state.takings += 1


def admit_waiting() -> None:
    with suppress(NothingHeld):
        claiming(_pass)


def _pass(state: FleetState) -> None:
    with deciding(state) as placer:
        line = plan_everything(placer)
        _last_pass.next_due = _next_due(placer)
    if not placer.has_changed_anything:
        raise NothingHeld  # so that the revision stays, and no page redraws
    write_plan(state, placer, line)


def plan_everything(placer: Placer) -> Line:
    """Machines that the placer has changed already count as they are there."""
    stored = (Machine.objects.waiting() | _on_draining_nodes()).select_related(*RELATED)
    known = {one.id: one for one in stored} | {key: change.machine for key, change in placer.changes.items()}
    waiting = [one for one in known.values() if one.state == State.WAITING and not (one.undecided or one.is_unchecked)]
    for machine in waiting:
        if machine.holding == Holding.RESERVED:
            settle_reservation(placer, machine)
    queued = [one for one in waiting if one.state == State.WAITING and one.holding != Holding.RESERVED]
    # One whose end has passed, as in an outage, is left to the reconciler, and nobody is evicted for it.
    queued = [
        one for one in queued if not ((one.expires_at and one.expires_at <= placer.now) or _is_paused(placer, one))
    ]
    movers = [one for one in known.values() if _has_to_move(placer, one)]
    ages = {one: one.queued_at for one in queued} | dict.fromkeys(movers, placer.now)
    line = Line(placer, sorted(ages, key=lambda one: (ages[one], one.launch_id, one.number)))
    line.plan()
    in_the_way = [victim for victim, at in notices_due(placer.fleet).items() if at <= placer.fleet.now]
    placer.give_notice(in_the_way)
    withdraw_needless_notices(placer, {*in_the_way, *(victim for one in waiting for victim in one.awaits)})
    return line


def write_plan(state: FleetState, placer: Placer, line: Line) -> None:
    placer.write(state)
    for launch_id, account in line.accounts.items():
        Launch.objects.filter(pk=launch_id).update(decision=account)


def _on_draining_nodes() -> MachineQuerySet:
    return Machine.objects.filter(simulated=True, state__in=ACTIVE, node_id__in=Node.objects.filter(draining=True))


def _has_to_move(placer: Placer, machine: Machine) -> bool:
    entry = placer.fleet.entry(machine.node_id or 0)
    if machine.state not in ACTIVE or machine.restored or not entry or entry.node.status != "draining":
        return False
    return on_maintenance(machine.rules, condition_of(machine)) == "move"


def _is_paused(placer: Placer, machine: Machine) -> bool:
    if machine.not_before is None:
        return False
    placer.change_to(machine)
    if machine.not_before > placer.now:
        machine.outlook = PAUSED
        return True
    machine.not_before = None
    return False


def _next_due(placer: Placer) -> float:
    fleet = placer.fleet
    starts = (hold.starts_at or 0 for node_id in fleet.holding for hold in fleet.known_entry(node_id).holds)
    return min((at for at in (*starts, *notices_due(fleet).values()) if at > fleet.now), default=inf)
