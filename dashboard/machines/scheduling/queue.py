"""The queue's pass: one plan for what waits, is booked, or has to move off a draining node."""

from collections.abc import Collection, Iterator
from math import inf

from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.base.compiled import compiled
from dashboard.base.transactions import writing
from dashboard.inventory.models import FleetState
from dashboard.inventory.revisions import fleet_state
from dashboard.live.topics import publish
from dashboard.machines.models import ACTIVE, Holding, Launch, Machine, MachineQuerySet, QueueState
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.scheduling import concerns
from dashboard.machines.scheduling.concerns import CLAIMS, EVERYTHING, news_for, on_draining_nodes, stored_concerns
from dashboard.machines.scheduling.explaining import NothingHeld
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.placing import Placer, claiming, deciding
from dashboard.machines.scheduling.reservations import settle_reservation, withdraw_needless_notices
from scheduler_core.lifecycle.states import State
from scheduler_core.lifecycle.steps import on_maintenance
from scheduler_core.planning.giving_way import notices_due

RECHECK_SECONDS = 10  # after a change that only took capacity, and while a start is overdue
WHOLE_PASS_SECONDS = 300  # for estimates and figures, which drift with the time
QUEUE = "queue"  # the topic of a pass, after which a machine may wait for something else
RELATED = ("launch__owner", "launch__project", "source")
PAUSED = "It is restarted after a pause, since it has failed before."


def admit_when_changed() -> float | None:
    """Plans again whatever has been affected since the last pass. Gives the seconds until it should be called again
    even if nothing changes, or None if nothing waits.

    Also called before a launch or a start, so that newly freed capacity goes to those who waited for it.
    """
    if not (stored := stored_concerns()):
        return None
    last, fleet, now = queue_state(), fleet_state(), timezone.now()
    due_at = min(last.due.values(), default=inf)
    # Launches come in bursts, and let nobody who waits start sooner than the last pass said.
    has_only_takings = fleet.revision > last.revision and _chances(fleet) == last.chances and "" not in stored
    if has_only_takings and last.planned_at <= now.timestamp() < min(due_at, last.planned_at + RECHECK_SECONDS):
        return min(due_at, last.planned_at + RECHECK_SECONDS) - now.timestamp()
    if due_at <= now.timestamp() or news_for(stored, last, fleet, now).affected != set():
        due_at = min(admit_waiting(only_affected=True).due.values())
        due_at = min(due_at, now.timestamp() + RECHECK_SECONDS)  # for what the pass itself has changed
    return max(due_at - timezone.now().timestamp(), 0)


def queue_state() -> QueueState:
    return next(iter(_stored_state()), None) or QueueState(pk=1)


@compiled
def _stored_state() -> QuerySet[QueueState]:
    return QueueState.objects.filter(pk=1)


def skip_pass_for(state: FleetState) -> None:
    """For a change that only takes capacity, which can wait for the next recheck."""
    state.takings += 1


def _chances(state: FleetState) -> int:
    return state.revision - state.takings


def admit_waiting(*, only_affected: bool = False) -> QueueState:
    passed = QueueState(pk=1)
    try:
        claiming(lambda state: _pass(state, passed, only_affected))
    except NothingHeld:
        with writing():
            if queue_state().revision <= passed.revision:  # or a later pass has been quicker
                _record(passed)
    return passed


def _record(passed: QueueState) -> None:
    passed.save()
    publish(QUEUE)


def _pass(state: FleetState, passed: QueueState, only_affected: bool) -> None:
    last, before = queue_state(), FleetState(revision=state.revision - 1, groups_revision=state.groups_revision)
    with deciding(state) as placer:
        news, now = news_for(stored_concerns(), last, before, placer.now), placer.now.timestamp()
        affected = news.affected if only_affected else None
        line = plan_queue(placer, affected)
        standing = [(concerns.DRIFT, now + WHOLE_PASS_SECONDS)] if affected is None else last.due.items()
        due: dict[str, float] = {}
        for concern, at in (*standing, *line.due, *_due_on_nodes(placer)):
            if at > now:
                due[concern] = min(at, due.get(concern, inf))
    passed.revision, passed.chances = before.revision, before.revision - state.takings
    passed.planned_at, passed.marks, passed.due = now, news.marks, due
    if not placer.has_changed_anything:
        raise NothingHeld  # so that the revision stays, and no page redraws
    if not placer.has_started_or_released:
        skip_pass_for(state)
    write_plan(state, placer, line)
    _record(passed)


def plan_queue(placer: Placer, affected: Collection[str] | None = None) -> Line:
    """All of it, or those with these stored concerns. Machines that the placer has changed count as they are there."""
    stored = [*(_all_waiting() if affected is None else _waiting_with(list(affected))), *_on_draining_nodes()]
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
    line = Line(placer, sorted(ages, key=lambda one: (ages[one], one.launch_id, one.number)), is_a_pass=True)
    line.plan()
    for machine in waiting:
        if machine.state == State.WAITING and (machine.holding == Holding.RESERVED or machine not in ages):
            line.due += _set_aside(placer, machine)
    in_the_way = [victim for victim, at in notices_due(placer.fleet).items() if at <= placer.fleet.now]
    placer.give_notice(in_the_way)
    withdraw_needless_notices(placer, {*in_the_way, *(victim for one in waiting for victim in one.awaits)})
    return line


@compiled
def _all_waiting() -> MachineQuerySet:
    return Machine.objects.waiting().select_related(*RELATED)


@compiled
def _waiting_with(affected: list[str]) -> MachineQuerySet:
    chosen = Q(concerns__in=affected) | Q(holding=Holding.RESERVED)
    return Machine.objects.waiting().filter(chosen).select_related(*RELATED)


@compiled
def _on_draining_nodes() -> MachineQuerySet:
    return on_draining_nodes().select_related(*RELATED)


def write_plan(state: FleetState, placer: Placer, line: Line) -> None:
    placer.write(state)
    for launch_id, account in line.accounts.items():
        Launch.objects.filter(pk=launch_id).update(decision=account)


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


def _set_aside(placer: Placer, machine: Machine) -> Iterator[tuple[str, float]]:
    """For one that waits and is in no plan. Yields when it has to be looked at again."""
    placer.change_to(machine)
    if machine.holding == Holding.RESERVED:
        machine.concerns = CLAIMS + machine.source_name
        yield machine.concerns, placer.now.timestamp() + RECHECK_SECONDS
    else:
        machine.concerns = concerns.NOTHING
        if machine.not_before:
            yield EVERYTHING, machine.not_before.timestamp()


def _due_on_nodes(placer: Placer) -> Iterator[tuple[str, float]]:
    """The starts of holds, and the notices before them. Nothing starts on a source that cannot be read."""
    fleet, now = placer.fleet, placer.now.timestamp()
    for entry in map(fleet.known_entry, fleet.holding):
        for hold in entry.holds:
            if hold.starts_at is not None and hold.starts_at > now:
                yield CLAIMS + entry.source, hold.starts_at
            elif hold.starts_at is not None and hold.kind != "maintenance" and not fleet.source(entry.source).stale:
                yield CLAIMS + entry.source, now + RECHECK_SECONDS
    for machine_id, at in notices_due(fleet).items():
        yield from ((CLAIMS + fleet.known_entry(node_id).source, at) for node_id in fleet.hosts_of(machine_id))
