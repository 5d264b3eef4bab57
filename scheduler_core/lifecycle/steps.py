"""(machine, observation, now) -> the next step. Pure, so that every path is tested without a provider or a clock."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.durations import duration_text
from scheduler_core.model.observation import Presence

DEFAULT_CREATE_TIMEOUT_SECONDS = 20 * 60


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a machine has come."""

    state: State
    since: datetime
    reason: Reason | None = None  # why it last left running, or failed
    message: str = ""
    has_run: bool = False
    create_timeout_seconds: float = DEFAULT_CREATE_TIMEOUT_SECONDS


@dataclass(frozen=True, slots=True)
class Step:
    progress: Progress
    call: Literal["create", "delete"] | None = None


def next_step(progress: Progress, presence: Presence | None, now: datetime) -> Step:
    """`presence` is None when the provider could not say, which is never taken to mean that the machine is gone."""
    match progress.state:
        case State.STARTING:
            return _while_starting(progress, presence, now)
        case State.RUNNING if presence == "absent":
            message = "It vanished from its node without being deleted here."
            return Step(replace(progress, state=State.DELETED, since=now, reason=Reason.LOST, message=message))
        case State.RUNNING if presence == "stopped":
            message = "It stopped without being asked to, so it is started again with its files."
            again = replace(progress, state=State.STARTING, since=now, reason=Reason.HOST_FAILED, message=message)
            return Step(again, "create")
        case State.DELETING if presence == "absent":
            failed = progress.reason in (Reason.TIMEOUT, Reason.PROVIDER_ERROR)
            return Step(replace(progress, state=State.FAILED if failed else State.DELETED, since=now))
        case State.DELETING:
            return Step(progress, "delete")
        case _:
            return Step(progress)


def after_refusal(progress: Progress, cause: str, now: datetime) -> Progress:
    """A launch that cannot succeed is cleaned up before it is called failed, so that a failed machine holds nothing.

    A machine that has run has files that are worth more than its room, so it keeps trying until its owner deletes it.
    """
    if progress.state != State.STARTING or progress.has_run:
        return progress
    return replace(progress, state=State.DELETING, since=now, reason=Reason.PROVIDER_ERROR, message=cause)


def _while_starting(progress: Progress, presence: Presence | None, now: datetime) -> Step:
    if presence == "running":
        return Step(replace(progress, state=State.RUNNING, since=now, message="", has_run=True))
    if not progress.has_run and (now - progress.since).total_seconds() > progress.create_timeout_seconds:
        message = f"It was not running after {duration_text(progress.create_timeout_seconds)}."
        given_up = replace(progress, state=State.DELETING, since=now, reason=Reason.TIMEOUT, message=message)
        return Step(given_up, "delete")
    return Step(progress, "create")
