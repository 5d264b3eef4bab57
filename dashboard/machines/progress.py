"""Writes down what a provider said of a machine: its state, its events, and the release of its claim."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from dashboard.background.leases import Lease
from dashboard.base.transactions import writing
from dashboard.inventory import claims
from dashboard.inventory.models import Claim
from dashboard.inventory.revisions import changing_fleet
from dashboard.live.topics import publish
from dashboard.machines.models import Event, Launch, Machine
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.lifecycle.steps import DEFAULT_CREATE_TIMEOUT_SECONDS, Progress, after_refusal, next_step
from scheduler_core.model.observation import Observation, Presence

BUSY_SECONDS = 0.4  # between looks at a machine that is starting, being deleted or running its script
LONG_WORK_SECONDS = 2  # the same after ten minutes, when the script may well be a service
IDLE_SECONDS = 10
MAX_BACK_OFF_SECONDS = 30

STATE_TITLES = {State.STARTING: "Starting again", State.DELETING: "Cleaning up"}


@dataclass(frozen=True)
class Outcome:
    """What the last call gave: an observation, or a problem."""

    observation: Observation | None
    problem: str = ""
    refused: bool = False
    # The step that led to the call, and the state in which it was decided. It holds only if that is still the state.
    decided: Progress | None = None
    decided_in: str = ""

    @property
    def presence(self) -> Presence | None:
        return self.observation.presence if self.observation else None


def progress_of(machine: Machine) -> Progress:
    timeouts = machine.launch.request.machine.timeouts
    return Progress(
        State(machine.state),
        machine.state_since,
        Reason(machine.reason) if machine.reason else None,
        machine.message,
        has_run=machine.first_ran_at is not None,
        create_timeout_seconds=(timeouts and timeouts.create) or DEFAULT_CREATE_TIMEOUT_SECONDS,
    )


def record_outcome(lease: Lease[Machine], outcome: Outcome) -> None:
    with writing():
        # Read again: its owner may have asked for a delete during the call.
        machine = lease.fenced.select_for_update().first()
        if machine is None:
            return
        machine.launch, now = lease.row.launch, timezone.now()
        before = _fields(machine)
        events = _apply(machine, outcome, now)
        changes = {name: value for name, value in _fields(machine).items() if value != before[name]}
        lease.release(_next_look(machine, now), **changes)
        Event.objects.bulk_create(events)
        if machine.has_ended:
            _let_go(machine)
        if changes:
            publish(f"machine:{machine.id}", *(["machines"] if changes.keys() - {"log"} else []))


def _fields(machine: Machine) -> dict[str, Any]:
    return {field.attname: getattr(machine, field.attname) for field in Machine._meta.concrete_fields}


class _Journal:
    """Changes a machine in memory, and collects an event for each change worth telling."""

    def __init__(self, machine: Machine, now: datetime) -> None:
        self.machine, self.now = machine, now
        self.events: list[Event] = []

    def note(self, kind: Event.Kind, title: str, message: str = "") -> None:
        state = self.machine.state
        self.events.append(
            Event(machine=self.machine, at=self.now, kind=kind, state=state, title=title, message=message)
        )

    def move_to(self, progress: Progress) -> None:
        machine = self.machine
        moved = progress.state != machine.state
        machine.state, machine.state_since = progress.state, progress.since
        machine.reason, machine.message = progress.reason or "", progress.message
        if progress.has_run and not machine.first_ran_at:
            machine.first_ran_at = self.now
        if moved:
            machine.step = ""
            self.note(Event.Kind.STATE, STATE_TITLES.get(progress.state, progress.state.capitalize()), progress.message)

    def take_problem(self, outcome: Outcome) -> None:
        machine = self.machine
        machine.failures += 1
        if outcome.refused:
            self.move_to(after_refusal(progress_of(machine), outcome.problem, self.now))
        if outcome.problem != machine.problem and outcome.problem != machine.message:
            machine.problem = outcome.problem
            self.note(Event.Kind.PROBLEM, "Trying again", outcome.problem)

    def take_observation(self, seen: Observation) -> None:
        machine = self.machine
        machine.failures, machine.problem = 0, ""
        machine.handle = dict(seen.handle) or machine.handle
        machine.ssh_address = dataclasses.asdict(seen.ssh) if seen.ssh else machine.ssh_address
        machine.log = (seen.log or machine.log).replace("\0", "")
        if seen.step and seen.step != machine.step and seen.presence != "running":
            machine.step = seen.step
            self.note(Event.Kind.STEP, seen.step)
        self.move_to(next_step(progress_of(machine), seen.presence, self.now).progress)
        machine.script_running = seen.script_running
        if seen.script_exit_code is not None and machine.script_exit_code is None:
            machine.script_exit_code = seen.script_exit_code
            if seen.script_exit_code:
                self.note(Event.Kind.PROBLEM, "The start-up script failed", f"Exit code {seen.script_exit_code}")
            else:
                self.note(Event.Kind.STEP, "The start-up script finished")


def _apply(machine: Machine, outcome: Outcome, now: datetime) -> list[Event]:
    journal = _Journal(machine, now)
    if outcome.decided and machine.state == outcome.decided_in:
        journal.move_to(outcome.decided)
    if outcome.observation:
        journal.take_observation(outcome.observation)
    else:
        journal.take_problem(outcome)
    return journal.events


def _next_look(machine: Machine, now: datetime) -> datetime | None:
    settled = machine.state == State.RUNNING and not machine.script_running
    if machine.has_ended or (settled and machine.simulated):
        return None
    if machine.failures:
        seconds = min(BUSY_SECONDS * 2 ** min(machine.failures, 10), MAX_BACK_OFF_SECONDS)
    elif settled:
        seconds = IDLE_SECONDS
    else:
        seconds = BUSY_SECONDS if now - machine.state_since < timedelta(minutes=10) else LONG_WORK_SECONDS
    return now + timedelta(seconds=seconds)


def _let_go(machine: Machine) -> None:
    """Only now, when the provider says that nothing is left, is its room offered to others."""
    with changing_fleet() as state:
        claims.release(state, Claim.objects.filter(pk=machine.id))
    if not Machine.objects.filter(launch=machine.launch_id).alive().exists():
        Launch.objects.filter(pk=machine.launch_id).update(encrypted_key="")
