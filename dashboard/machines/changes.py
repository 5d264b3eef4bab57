"""Changes to machines, made in memory and saved with what follows: attempts, claims, events and notifications."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, prefetch_related_objects
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.models import start_when_due
from dashboard.base.bulk import insert_many, update_where
from dashboard.base.compiled import compiled
from dashboard.base.transactions import NeedsFleetLock, open_kind
from dashboard.inventory import claims, holds
from dashboard.inventory.models import Claim, FleetState, Hold
from dashboard.inventory.revisions import changing_fleet, tell_queue
from dashboard.live.topics import publish
from dashboard.machines import jobs, limit_uses, logs, notifications, runs, sweeps
from dashboard.machines.held_claims import claim_for, end_before_bookings
from dashboard.machines.models import ACTIVE, Attempt, Event, Holding, Launch, Machine
from dashboard.machines.places import place_of
from dashboard.notifications.mentions import retract
from scheduler_core.lifecycle.notices import Notice, given_notice, with_notice
from scheduler_core.lifecycle.progress import Progress
from scheduler_core.lifecycle.states import ENDED, Reason, State
from scheduler_core.model.durations import duration_text

_FIELDS = [field.attname for field in Machine._meta.concrete_fields]
# Those that say what it holds and for how long, and those by which it is joined to other rows as a `writing` locks it.
_FLEET_FIELDS = {"launch_id", "source_id", "attempt_id", "node_id", "holding", "resources", "expires_at"}
_PLANNED_BY = {"state", "launch_id", "expires_at", "restored", "undecided"}


class MachineChange:
    """For a machine that is new, or that was read inside the transaction in which it will be saved."""

    def __init__(self, machine: Machine, now: datetime | None = None) -> None:
        self.machine, self.now = machine, now or timezone.now()
        self.is_new = machine._state.adding
        self.events: list[Event] = []
        self.console = ""  # the end of it, for the log
        self.notifications: list[notifications.MachineNotification] = []
        self._before = {} if self.is_new else {name: getattr(machine, name) for name in _FIELDS}
        self._facts_before = {} if self.is_new else notifications.facts_of(machine)
        self.taken_before = None if self.is_new else limit_uses.taken_by(machine)
        self.claim_before = None if self.is_new else claim_for(machine)

    def note(self, title: str, message: str = "", kind: Event.Kind = Event.Kind.STEP) -> None:
        machine = self.machine
        event = Event(machine_id=machine.id, at=self.now, kind=kind, state=machine.state, title=title, message=message)
        self.events.append(event)

    def move_to(self, progress: Progress, title: str = "", detail: str = "") -> None:
        """`title` and `detail` word the event of a change of state, where the state's name would say too little."""
        machine, before = self.machine, self.machine.progress
        if progress.state == State.RUNNING and progress.expires_at and not before.expires_at:
            progress = replace(progress, expires_at=end_before_bookings(machine, progress.expires_at, self.now))
        machine.progress = progress
        if progress.expires_at != before.expires_at:
            machine.remind_at = notifications.next_reminder(progress.expires_at, self.now)
        if progress.state != before.state:
            self._enter(progress.state, before.state)
            self.notifications += [replace(one, is_routine=True) for one in notifications.of_change(machine, before)]
            # A message that is carried on from the state before was told there.
            news = progress.message if progress.message != before.message or progress.state == State.FAILED else ""
            self.note(
                title or progress.state.capitalize(), "" if progress.undecided else detail or news, Event.Kind.STATE
            )
        if progress.undecided and not before.undecided:
            self.note("Needs a decision", progress.message, Event.Kind.PROBLEM)
            self.notifications.append(notifications.of_undecided(machine))
        notice, earlier = given_notice(progress), given_notice(before)
        if notice and notice != earlier:
            self._announce(notice)
        elif earlier and not notice and progress.state in ACTIVE and not machine.is_unchecked:
            cause = detail or "Its node is no longer being drained."  # the one that the lifecycle withdraws itself
            self.note("Notice withdrawn", cause)
            self.notifications.append(notifications.of_reprieve(machine, cause))

    def give_notice(self, reason: Reason) -> None:
        """It ends after its `rules.notice`. `with_notice` says what becomes of a notice that it has already."""
        machine = self.machine
        self.move_to(with_notice(machine.progress, machine.rules, reason, self.now))

    def withdraw_notice(self, cause: str) -> None:
        self.move_to(replace(self.machine.progress, reclaim_at=None), detail=cause)
        self.machine.due_at = self.now

    def _announce(self, notice: Notice) -> None:
        machine, left = self.machine, duration_text(max(round((notice.ends_at - self.now).total_seconds()), 0))
        machine.due_at = self.now
        title = "Notice of preemption" if notice.reason == Reason.PREEMPTED else "Notice of a stop"
        self.note(title, notifications.notice_text(machine, f"In {left}", notice), Event.Kind.PROBLEM)
        self.notifications.append(notifications.of_notice(machine))

    def flag_interrupted_script(self) -> None:
        machine = self.machine
        if not machine.script_interrupted and machine.script_exit_code is None:
            machine.script_interrupted = True
            notification = notifications.of_script(machine)
            self.note("The start-up script was cut off", notification.text, Event.Kind.PROBLEM)
            self.notifications.append(notification)

    def _enter(self, state: State, came_from: State) -> None:
        machine = self.machine
        machine.step, machine.outlook, machine.expected_at, machine.awaits = "", "", None, []
        machine.doubt, machine.promised_at, machine.place_in_line = "", None, None
        machine.planned_end = machine.planned_end if state == State.STARTING else None
        machine.failures, machine.problem, machine.alert, machine.notice_visit = 0, "", "", {}
        jobs.enter(self, state)
        machine.idle_since = machine.idle_warned_at = None
        if state in ACTIVE:
            machine.holding = Holding.ALL
        if state == State.STOPPED and machine.run_resources:
            machine.resources, machine.run_resources, machine.usual_resources = machine.usual_resources, {}, {}
        if state == State.RUNNING:
            machine.started_at, machine.first_ran_at = self.now, machine.first_ran_at or self.now
        elif state == State.STARTING:
            machine.told_expires_at = None
            if not (machine.has_run and machine.takes_keys_by_login):  # whose keys stay on its disk
                machine.authorized_keys = None
        elif state in ENDED:
            machine.holding, machine.script_running = Holding.NOTHING, False
        elif state == State.WAITING and came_from in (State.DELETING, State.STARTING):
            self.leave_node()
        elif state == State.STOPPED or (state == State.WAITING and came_from == State.STOPPING):
            machine.holding, machine.script_running, machine.queued_at = Holding.DISK, False, self.now
        elif machine.holding == Holding.RESERVED:
            machine.holding = Holding.DISK if machine.has_run else Holding.NOTHING

    def leave_node(self) -> None:
        """For a machine of which nothing exists there."""
        machine = self.machine
        machine.holding, machine.source, machine.node_id, machine.attempt = Holding.NOTHING, None, None, None
        machine.source_name = machine.node_name = machine.why = machine.runtime = ""
        machine.region, machine.instance_type, machine.launched_at = "", "", None
        machine.cards, machine.caveats, machine.handle, machine.ssh_address = [], [], {}, None
        machine.key_visit = {}

    @property
    def changed_fields(self) -> dict[str, Any]:
        now = vars(self.machine)
        return {name: now[name] for name, was in self._before.items() if now[name] != was}

    @property
    def left_the_queue(self) -> bool:
        was_waiting = self._before.get("state") == State.WAITING
        return was_waiting and (self.machine.state != State.WAITING or self.machine.holding == Holding.RESERVED)

    @property
    def concerns_others(self) -> bool:
        """Apart from its claim, whether it changes what is decided for other machines, or depends on them."""
        fields = self.changed_fields
        stays_active = self._before.get("state") in ACTIVE and self.machine.state in ACTIVE
        if not _FLEET_FIELDS.isdisjoint(fields) or ("state" in fields and not stays_active):
            return True
        return bool(fields) and limit_uses.taken_by(self.machine) != self.taken_before

    @property
    def held_nodes(self) -> tuple[int | None, int | None]:
        """The node on which it held all its capacity before, and the one on which it does now."""
        before = self._before["node_id"] if self._before.get("holding") == Holding.ALL else None
        return before, self.machine.node_id if self.machine.holding == Holding.ALL else None

    @property
    def topics(self) -> list[str]:
        """Of the parts of pages that now read differently."""
        lists = ["machines", f"machines-of:{self.machine.launch.owner_id}"]
        lists += [f"sweep:{self.machine.launch_id}"] if self.machine.launch.is_sweep else []
        if self.is_new:
            return lists
        visible = self.changed_fields.keys() - {"due_at", "failures", "concerns"}
        return [f"machine:{self.machine.id}", *lists] if visible else []

    @property
    def changed_facts(self) -> set[str]:
        facts = notifications.facts_of(self.machine) if self._facts_before else {}
        return {name for name, value in facts.items() if value != self._facts_before[name]}

    @property
    def true_notifications(self) -> list[notifications.MachineNotification]:
        """One change may pass through several states, and only what is said of the last one holds."""
        latest = {one.fact: one for one in self.notifications}
        return [one for one in self.notifications if not one.fact or one is latest[one.fact]]

    def open_attempt(self) -> Attempt | None:
        """If it has been given a node."""
        machine = self.machine
        if machine.node_id is None or (machine.attempt_id and machine.node_id == self._before.get("node_id")):
            return None
        machine.attempt = Attempt(machine_id=machine.id, number=len(machine.refused_by))
        return machine.attempt

    @property
    def ended_attempt(self) -> tuple[UUID, Attempt.Status] | None:
        machine, attempt_id = self.machine, self._before.get("attempt_id")
        has_just_ended = machine.has_ended and self._before.get("state") not in ENDED
        if not attempt_id or (attempt_id == machine.attempt_id and not has_just_ended):
            return None
        is_lost = machine.reason == Reason.LOST or "unchecked" in (machine.restored, self._before["restored"])
        return attempt_id, Attempt.Status.LOST if is_lost else Attempt.Status.CLOSED

    def record_sparing(self) -> None:
        """For a run that an idle stop ends now, or a machine that comes out of such a stop."""
        machine, (was_held, is_held) = self.machine, self.held_nodes
        was_spared = (self._before.get("reason"), self._before.get("state")) == (Reason.IDLE, State.STOPPED)
        if machine.reason == Reason.IDLE and machine.state == State.STOPPED and was_held and not is_held:
            runs.begin_sparing(machine.id, self._before["expires_at"], self.now)
        elif was_spared and machine.state != State.STOPPED:
            runs.end_sparing(machine.id, self.now)

    def outdate_plan(self) -> None:
        """The queue plans a machine without concerns again."""
        changed = self.changed_fields.keys() if self.machine.concerns else set()
        if "concerns" not in changed and changed & _PLANNED_BY:
            self.machine.concerns = ""

    def claim_differs(self, claim: Claim | None) -> bool:
        return self.is_new or _comparable(claim) != _comparable(self.claim_before)


def _comparable(claim: Claim | None) -> object:
    return claim and (claim.node_id, claim.attempt_id, claim.group_id, claims.as_workload(claim))


def save_changes(changes: Sequence[MachineChange], state: FleetState | None = None) -> None:
    """Inside `writing`, inside `changing_fleet` with its state, or for one machine inside `recording_or_writing`."""
    if open_kind() == "recording" and any(change.concerns_others for change in changes):
        raise NeedsFleetLock
    _save_attempts(changes)
    insert_many([change.machine for change in changes if change.is_new])
    topics = {topic for change in changes for topic in change.topics}
    for change in changes:
        change.outdate_plan()
        if fields := change.changed_fields:
            update_where(Machine, {"pk": change.machine.id}, **fields)
        if "state_since" in fields or "state" in fields:
            jobs.follow_while_running(change)
            change.record_sparing()
        if change.console:
            logs.take_console(change.machine.id, change.console)
    if changed_facts := {change.machine.id: facts for change in changes if (facts := change.changed_facts)}:
        retract(changed_facts)
    for notification in (one for change in changes for one in change.true_notifications):
        if not (notification.is_routine and sweeps.is_told_with_its_sweep(notification.machine)):
            notification.send()
    sweeps.tell_when_over(change.machine for change in changes if "state" in change.changed_fields)
    insert_many([event for change in changes for event in change.events])
    _save_claims(changes, state)
    limit_uses.save([(change.machine, change.taken_before) for change in changes])
    if moved := [(change.machine, *nodes) for change in changes if len(set(nodes := change.held_nodes)) > 1]:
        ended, begun = [one.id for one, was, _ in moved if was], [one for one, _, now in moved if now]
        runs.record(ended, begun, changes[0].now)
    for launch_id in {change.machine.launch_id for change in changes if change.machine.has_ended}:
        if not _one_alive(launch_id):
            update_where(Launch, {"pk": launch_id}, encrypted_key="")
    if topics:
        publish(*topics)
    _start_work(changes)


@compiled
def _one_alive(launch_id: int) -> QuerySet[Machine, tuple[UUID]]:
    return Machine.objects.filter(launch=launch_id).alive().order_by().values_list("pk")[:1]


def _start_work(changes: Sequence[MachineChange]) -> None:
    due = [change.machine for change in changes if change.is_new or "due_at" in change.changed_fields]
    prefetch_related_objects([machine for machine in due if not machine.simulated], "source")
    start_when_due(due)
    if any(change.machine.state == State.WAITING and change.changed_fields.keys() & _PLANNED_BY for change in changes):
        tell_queue()  # even where no claim has changed
    for change in changes:
        machine = change.machine
        is_real = machine.state == State.RUNNING and not machine.simulated
        if is_real and change.changed_fields.keys() & {"state", "script_running"} and (source := machine.source):
            soon = place_of(source, machine.node_name).work(source.provider.watch_seconds)
            dispatch("watch", soon)
            dispatch("measure", soon)


def _save_attempts(changes: Sequence[MachineChange]) -> None:
    insert_many([attempt for change in changes if (attempt := change.open_attempt())])
    for attempt_id, status in filter(None, (change.ended_attempt for change in changes)):
        update_where(Attempt, {"pk": attempt_id}, status=status)


def _save_claims(changes: Sequence[MachineChange], state: FleetState | None) -> None:
    held, released, dequeued = [], dict[UUID, int](), [change.machine.id for change in changes if change.left_the_queue]
    for change in changes:
        if change.claim_differs(claim := claim_for(change.machine)):
            held += [claim] if claim else []
            released |= {change.machine.id: change.claim_before.node_id} if change.claim_before else {}
    if held or released or dequeued:
        with nullcontext(state) if state else changing_fleet(savepoint=False) as current:
            if dequeued:
                holds.release(current, Hold.objects.filter(pk__in=dequeued))
            claims.hold(current, held, instead_of=released)
