"""What a provider's answer means for a machine, and when to look at it next."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timedelta

from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange
from dashboard.machines.models import Event, Holding, Machine
from dashboard.machines.reconciling.key_errand import KeysSent, seconds_until_visit, take_keys
from dashboard.machines.reconciling.notice_errand import NoticeSent, notice_appointments, take_notice
from dashboard.machines.reconciling.restoring import move_off_claimed_cards, take_size
from scheduler_core.lifecycle.jobs import JobState, with_job
from scheduler_core.lifecycle.progress import NodeCondition, Progress
from scheduler_core.lifecycle.restoring import step_after_restore
from scheduler_core.lifecycle.states import State
from scheduler_core.lifecycle.steps import (
    UNEXPLAINED,
    Call,
    Ending,
    after_refusal,
    drain_stops,
    next_step,
    overdue_call,
)
from scheduler_core.model.observation import Observation

MAX_ATTEMPTS = 5
BUSY_SECONDS = 0.4  # between looks at a machine that is changing
LONG_WORK_SECONDS = 2  # the same after ten minutes
EAGER_SECONDS, FIRST_SECONDS = 0.05, 5  # between looks, and for how long, while someone waits for a first prompt
DOUBT_SECONDS, OLD_DOUBT_SECONDS = 1, 10  # between looks that leave a doubt: at first, and after ten minutes
CLOUD_BUSY_SECONDS = 2  # a cloud counts our calls, and nothing there takes less
MAX_BACK_OFF_SECONDS = 10
LONGEST_WAIT_SECONDS = 600  # whatever a provider asks for


@dataclass(frozen=True)
class Outcome:
    """What a call gave: an observation, a problem, or no news."""

    observation: Observation | None = None
    problem: str = ""
    refused: bool = False
    denied: bool = False  # so no other node is tried
    wait_seconds: float = 0  # before the provider wants to be asked again
    deadline: datetime | None = None  # that the call handed to the provider
    notice: NoticeSent | None = None  # the call gave the guest notice or withdrew it, or tried to
    keys: KeysSent | None = None  # that the call handed to the machine, or tried to
    quote: str = ""  # what the problem or the observation quotes of another program, for admins


def take(change: MachineChange, outcome: Outcome, condition: NodeCondition) -> Call | None:
    """Apply the outcome and the step that follows from it. Returns the call that the step needs."""
    machine, seen = change.machine, outcome.observation
    if outcome.notice:
        take_notice(change, outcome.notice)
    if outcome.keys:
        take_keys(change, outcome.keys)
    if outcome.deadline and not outcome.problem:
        machine.told_expires_at = outcome.deadline
    if seen:
        _copy_report(change, seen)
    elif outcome.refused and machine.state == State.STARTING:
        _take_refusal(change, outcome)
    presence, ending = (seen.presence, Ending(seen.ended_by, seen.cause)) if seen else (None, UNEXPLAINED)
    was_unchecked, held_before = machine.is_unchecked, machine.holding
    decide = step_after_restore if was_unchecked else next_step
    step = decide(machine.progress, machine.rules, condition, presence, change.now, ending)
    step = with_job(step, machine.job, machine.rules, condition, change.now)
    restarts = (machine.state, step.progress.state) == (State.RUNNING, State.STARTING)
    change.move_to(step.progress, "Starting again" if restarts else "Cleaning up" if _cleans_up(step.progress) else "")
    if machine.restored and machine.state == State.RUNNING and (end := machine.enforced_end) and end > change.now:
        change.move_to(dataclasses.replace(machine.progress, expires_at=end))
    if was_unchecked and seen and seen.size:
        take_size(machine, seen.size)
    elif (held_before, machine.holding) == (Holding.DISK, Holding.ALL):  # it was started since a backup
        move_off_claimed_cards(machine)
    if seen:
        take_script(change, seen)
        _take_alert(change, seen)
    return step.call


def settle(change: MachineChange, outcome: Outcome) -> None:
    """What is left to do at the end of a round."""
    machine, now = change.machine, change.now
    problem = "" if outcome.problem == machine.message or machine.has_ended else outcome.problem
    if problem and problem != machine.problem:
        change.note("Trying again", problem, Event.Kind.PROBLEM)
    machine.problem, machine.failures = problem, machine.failures + 1 if problem else 0
    if machine.remind_at and machine.expires_at and machine.remind_at <= now:
        if machine.state not in (State.STOPPING, State.DELETING):
            change.notifications.append(notifications.of_expiry(machine))
        machine.remind_at = notifications.next_reminder(machine.expires_at, now)
    call = overdue_call(machine.progress, machine.rules, now)
    if call and not machine.is_unchecked and machine.step != (overdue := f"The {call} is overdue"):
        notification = notifications.of_overdue(machine, call)
        machine.step, machine.outlook = overdue, f"{overdue}: {notification.text}"
        change.note(overdue, notification.text, Event.Kind.PROBLEM)
        change.notifications.append(notification)


def note_quote(change: MachineChange, outcome: Outcome) -> None:
    """Beside the event that it explains, so that a problem which repeats is quoted once."""
    if outcome.quote and change.events:
        change.note("In its own words", outcome.quote, Event.Kind.QUOTE)


def next_look(
    machine: Machine,
    condition: NodeCondition,
    now: datetime,
    seen: Observation | None,
    *,
    busy: bool,
    wait_seconds: float = 0,
) -> datetime | None:
    """A machine at rest has only its appointments. For all else its source's watch wakes it."""
    if machine.has_ended:
        return None
    seconds: float | None
    is_young = now - machine.state_since < timedelta(minutes=10)
    if machine.failures:
        seconds = min(BUSY_SECONDS * 2 ** min(machine.failures, 10), MAX_BACK_OFF_SECONDS)
    elif busy and _has_just_started(machine, now):
        seconds = EAGER_SECONDS
    elif busy or machine.is_unchecked or _has_trouble_ahead(machine, condition):
        seconds = BUSY_SECONDS if is_young else LONG_WORK_SECONDS
    elif seen and _leaves_a_doubt(machine, seen):
        seconds = DOUBT_SECONDS if is_young else OLD_DOUBT_SECONDS
    else:
        seconds = seconds_until_visit(machine, now)
    if seconds and machine.is_paid:
        seconds = max(seconds, CLOUD_BUSY_SECONDS)
    seconds = seconds and max(seconds, min(wait_seconds, LONGEST_WAIT_SECONDS))
    # A moment that has passed is being acted on, at the pace set above.
    appointments = (machine.expires_at, machine.reclaim_at, machine.remind_at, machine.not_before)
    moments = [moment for moment in (*appointments, *notice_appointments(machine)) if moment and moment > now]
    return min([*moments, *([now + timedelta(seconds=seconds)] if seconds else [])], default=None)


def _leaves_a_doubt(machine: Machine, seen: Observation) -> bool:
    """One that may clear up with no change that a watch would see."""
    return seen.is_partial or (machine.state == State.RUNNING and seen.presence != "running")


def _has_just_started(machine: Machine, now: datetime) -> bool:
    """Only a launch's first machine, or a batch would flood its source with looks."""
    is_young = now - machine.state_since < timedelta(seconds=FIRST_SECONDS)
    return machine.number == 1 and machine.state == State.STARTING and is_young


def _has_trouble_ahead(machine: Machine, condition: NodeCondition) -> bool:
    """It has only just come up, on a node that it cannot stay on or with its time or its job already over."""
    if machine.state not in (State.RUNNING, State.WAITING):
        return False
    must_leave = condition.failed or (drain_stops(machine.rules, condition) and not machine.undecided)
    is_over = any(moment and moment <= machine.state_since for moment in (machine.expires_at, machine.reclaim_at))
    return (
        is_over
        or machine.job_state == JobState.EXITED
        or (must_leave and machine.state == State.RUNNING and not machine.reclaim_at)
    )


def _cleans_up(progress: Progress) -> bool:
    return progress.state == State.DELETING and bool(progress.then)


def _take_refusal(change: MachineChange, outcome: Outcome) -> None:
    machine, cause = change.machine, outcome.problem
    if not machine.has_run:
        machine.refused_by = [*machine.refused_by, machine.node_id]
    may_move = not outcome.denied and machine.launch.pinned_node_id is None
    try_elsewhere = may_move and len(machine.refused_by) < MAX_ATTEMPTS
    change.note(f"Refused by {machine.node_name}", cause, Event.Kind.PROBLEM)
    refused = after_refusal(machine.progress, cause, change.now, try_elsewhere=try_elsewhere)
    machine.message = cause  # told just above
    change.move_to(refused, "Cleaning up" if _cleans_up(refused) else "")


def _copy_report(change: MachineChange, seen: Observation) -> None:
    machine = change.machine
    machine.handle = dict(seen.handle) or machine.handle
    if seen.ssh:  # a console shows the host key only once, and it holds after a restart and at a new address
        host_key = seen.ssh.host_key or (machine.ssh_address or {}).get("host_key", "")
        machine.ssh_address = dataclasses.asdict(seen.ssh) | {"host_key": host_key}
    machine.launched_at = seen.launched_at or machine.launched_at
    change.console = seen.log or ""
    if machine.state == State.STARTING and seen.presence != "running" and seen.step not in ("", machine.step):
        machine.step = seen.step
        change.note(seen.step)


def _take_alert(change: MachineChange, seen: Observation) -> None:
    machine = change.machine
    alert = seen.alert if machine.state == State.RUNNING else ""
    if alert and alert != machine.alert:
        change.note("Needs attention", alert, Event.Kind.PROBLEM)
        change.notifications.append(notifications.of_alert(machine, alert))
    machine.alert = alert


def take_script(change: MachineChange, seen: Observation) -> None:
    machine = change.machine
    if seen.script_running is not None or seen.script_exit_code is not None or seen.script_interrupted:
        machine.script_running = bool(seen.script_running)
    if seen.script_interrupted:
        change.flag_interrupted_script()
    if seen.script_exit_code is None or machine.script_exit_code is not None:
        return
    machine.script_exit_code, machine.script_interrupted = seen.script_exit_code, False
    if seen.script_exit_code:
        change.note("The start-up script failed", f"Exit code {seen.script_exit_code}", Event.Kind.PROBLEM)
        if machine.state == State.RUNNING:
            change.notifications.append(notifications.of_script(machine))
    else:
        change.note("The start-up script finished")
