"""(machine, observation, now) -> the next step. Pure, so that every path is tested without a provider or a clock.

Leaving `waiting` needs capacity, so it is the queue's step and not one of these.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from scheduler_core.lifecycle.notices import Notice, given_notice, with_notice
from scheduler_core.lifecycle.progress import DEFAULT_TIMEOUT, NodeCondition, Progress, Rules
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.durations import duration_text
from scheduler_core.model.observation import EndedBy, Presence

MAX_RESTARTS = 5
FIRST_BACK_OFF = timedelta(seconds=10)  # before the second restart; it doubles from there
STEADY_RUN = timedelta(minutes=10)  # after which earlier restarts are forgotten

Call = Literal["create", "stop", "delete"]
Maintenance = Literal["move", "block", "restart", "stop"]


@dataclass(frozen=True, slots=True)
class Step:
    progress: Progress
    call: Call | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    """What a provider says of a stop or a delete that was not ours."""

    by: EndedBy = ""
    cause: str = ""


UNEXPLAINED = Ending()
OLD_LIMIT = "It may have been extended since the restored backup, whose time limit has passed."
_USUAL_CAUSES = {
    "preempted": "Its provider took it back.",
    "expired": "It reached its time limit.",
    "maintenance": "Its provider ended it for maintenance.",
    "user": "It was shut down from inside, or at its provider.",
}


def next_step(
    progress: Progress,
    rules: Rules,
    condition: NodeCondition,
    presence: Presence | None,
    now: datetime,
    ending: Ending = UNEXPLAINED,
) -> Step:
    """`presence` is None when the provider could not say, which is never taken to mean that the machine is gone."""
    state = progress.state
    if state == State.DELETING:
        return _while_deleting(progress, presence, now)
    if state in (State.DELETED, State.FAILED):
        return Step(progress)
    if presence in ("absent", "deleting") and progress.has_run:
        return _after_outside_delete(progress, presence, ending, now)
    if state == State.STOPPING:
        return _while_stopping(progress, presence, now)
    if state in (State.STOPPED, State.WAITING) and presence == "running":
        return Step(progress, "stop")  # a frozen worker's create has arrived late, and its capacity may be another's
    if state == State.STOPPED:
        return Step(progress)
    if progress.notice_reason == Reason.MAINTENANCE and not condition.draining:
        progress = replace(progress, reclaim_at=None)
    if last := _time_is_up(progress, rules, now):
        return last
    if state == State.STARTING:
        return _while_starting(progress, rules, presence, now)
    if state != State.RUNNING:
        return Step(progress)
    if presence in ("stopping", "stopped") and (step := _after_outside_stop(progress, rules, ending, now)):
        return step
    return _while_running(progress, rules, condition, presence, now, ending.cause)


def after_refusal(progress: Progress, cause: str, now: datetime, *, try_elsewhere: bool) -> Progress:
    """A refused launch is cleaned up before it moves on or fails. A machine that has run keeps its files."""
    if progress.state != State.STARTING:
        return progress
    if progress.has_run:
        return progress.to(State.STOPPING, now, Reason.PROVIDER_ERROR, cause)
    return progress.to(State.DELETING, now, Reason.PROVIDER_ERROR, cause, then="wait" if try_elsewhere else "fail")


def overdue_call(progress: Progress, rules: Rules, now: datetime) -> Call | None:
    """People are told, but the call goes on: calling it done would lose track of a machine that may be running."""
    if progress.state == State.STOPPING and now - progress.since > DEFAULT_TIMEOUT:
        return "stop"
    return "delete" if progress.state == State.DELETING and now - progress.since > rules.delete_timeout else None


def on_maintenance(rules: Rules, condition: NodeCondition) -> Maintenance:
    """What a drain does to a running machine. One that cannot really move is never stopped to imitate a move."""
    if not condition.stops or (rules.migrates and not condition.moves):
        return "block"
    if rules.migrates and not condition.binds:
        return "move"
    return "restart" if rules.automatic_restart else "stop"


def drain_stops(rules: Rules, condition: NodeCondition) -> bool:
    return condition.draining and on_maintenance(rules, condition) in ("restart", "stop")


def _after_outside_delete(progress: Progress, presence: Presence | None, ending: Ending, now: datetime) -> Step:
    if ending.by in ("", "user"):
        reason, message = Reason.LOST, ending.cause or "It vanished from its node without being deleted here."
    else:
        reason, message = Reason(ending.by), ending.cause or _USUAL_CAUSES[ending.by]
    if presence == "absent":
        return Step(_at_rest(progress, State.DELETED, now, reason, message))
    return Step(progress.to(State.DELETING, now, reason, message), "delete")


def _after_outside_stop(progress: Progress, rules: Rules, ending: Ending, now: datetime) -> Step | None:
    """None when it counts as a failure, after which it may restart. The call makes sure that billing ends too."""
    if not ending.by or (ending.by == "maintenance" and rules.automatic_restart):
        return None
    reason, message = Reason(ending.by), ending.cause or _USUAL_CAUSES[ending.by]
    if ending.by in ("preempted", "expired") and not rules.stops_at_end:
        return Step(progress.to(State.DELETING, now, reason, message), "delete")
    return Step(progress.to(State.STOPPING, now, reason, message), "stop")


def _time_is_up(progress: Progress, rules: Rules, now: datetime) -> Step | None:
    notice = given_notice(progress)
    # When both have passed, as after an outage, the earlier one decides what becomes of its files.
    if notice and notice.ends_at <= min(now, progress.expires_at or now):
        return _end(progress, rules, notice, now)
    if progress.expires_at and now >= progress.expires_at:
        if progress.restored:  # it may have been extended since the backup, or stopped and started
            undecided = progress.undecided or ("stop" if rules.stops_at_end else "delete")
            return Step(replace(progress, expires_at=None, undecided=undecided, message=OLD_LIMIT))
        return _end(progress, rules, Notice(Reason.EXPIRED, progress.expires_at), now)
    return None


def _end(progress: Progress, rules: Rules, notice: Notice, now: datetime) -> Step:
    reason, message = notice.reason, notice.cause_afterwards
    if rules.stops_for(reason) and (progress.has_run or progress.state != State.WAITING):
        then = "wait" if reason == Reason.MAINTENANCE and rules.automatic_restart else ""
        return Step(progress.to(State.STOPPING, now, reason, message, then=then), "stop")
    return Step(progress.to(State.DELETING, now, reason, message), "delete")


def _while_starting(progress: Progress, rules: Rules, presence: Presence | None, now: datetime) -> Step:
    if presence == "running":
        # A restart that we made ourselves does not wind the clock back.
        expires_at = progress.expires_at or (None if progress.undecided else rules.limit_from(now))
        reason = progress.reason if progress.has_run else None
        running = progress.to(State.RUNNING, now, has_run=True, expires_at=expires_at, not_before=None)
        return Step(replace(running, reason=reason))
    if progress.not_before and now < progress.not_before:
        return Step(progress)
    if now - max(progress.since, progress.not_before or progress.since) <= rules.create_timeout:
        return Step(progress, "create")
    message = f"It was not running after {duration_text(rules.create_timeout.total_seconds())}."
    if progress.has_run:
        return Step(progress.to(State.STOPPING, now, Reason.TIMEOUT, message), "stop")
    return Step(progress.to(State.DELETING, now, Reason.TIMEOUT, message, then="fail"), "delete")


def _while_running(
    progress: Progress, rules: Rules, condition: NodeCondition, presence: Presence | None, now: datetime, cause: str
) -> Step:
    if condition.failed or presence == "stopped":
        return _after_failure(progress, rules, condition, now, cause)
    if progress.undecided or not drain_stops(rules, condition):
        return Step(progress)  # one that can move is moved by the plan
    if condition.simulated or not rules.notice:
        return _end(progress, rules, Notice(Reason.MAINTENANCE, now), now)
    return Step(with_notice(progress, rules, Reason.MAINTENANCE, now))


def _after_failure(progress: Progress, rules: Rules, condition: NodeCondition, now: datetime, cause: str) -> Step:
    cause = "Its node failed." if condition.failed else cause or "It stopped without being asked to."
    restarts = 0 if now - progress.since >= STEADY_RUN else progress.restarts
    if not rules.automatic_restart:
        return Step(progress.to(State.STOPPING, now, Reason.HOST_FAILED, cause), "stop")
    if restarts >= MAX_RESTARTS:
        message = f"{cause} It was restarted {MAX_RESTARTS} times in a row, so now it stays stopped."
        return Step(progress.to(State.STOPPING, now, Reason.HOST_FAILED, message), "stop")
    not_before = now + FIRST_BACK_OFF * 2 ** (restarts - 1) if restarts else None
    again = replace(progress, restarts=restarts + 1, not_before=not_before)
    if condition.failed or condition.draining:
        # Stopped for certain before it may start anywhere else, so that it never runs twice.
        return Step(again.to(State.STOPPING, now, Reason.HOST_FAILED, cause, then="wait"), "stop")
    return Step(again.to(State.STARTING, now, Reason.HOST_FAILED, cause), None if not_before else "create")


def _while_stopping(progress: Progress, presence: Presence | None, now: datetime) -> Step:
    if presence not in ("stopped", "absent"):
        return Step(progress, "stop")
    # It may have come up just as it was told to stop, and then it has files to lose.
    progress = replace(progress, has_run=progress.has_run or presence == "stopped")
    if progress.then == "wait":
        return Step(progress.to(State.WAITING, now, message=progress.message, reclaim_at=None))
    return Step(_at_rest(progress, State.STOPPED, now, None, progress.message))


def _while_deleting(progress: Progress, presence: Presence | None, now: datetime) -> Step:
    if presence != "absent":
        return Step(progress, "delete")
    if progress.then == "wait":
        return Step(progress.to(State.WAITING, now, message=progress.message, reclaim_at=None))
    return Step(
        _at_rest(progress, State.FAILED if progress.then == "fail" else State.DELETED, now, None, progress.message)
    )


def _at_rest(progress: Progress, state: State, now: datetime, reason: Reason | None, message: str) -> Progress:
    """Nothing is pending, and the next start gets a whole time limit."""
    nothing_pending = {"expires_at": None, "reclaim_at": None, "restarts": 0, "not_before": None}
    return progress.decided().to(state, now, reason, message, **nothing_pending)
