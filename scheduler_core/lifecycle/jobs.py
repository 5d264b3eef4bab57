"""What a job's command means for its machine."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from scheduler_core.lifecycle.progress import NodeCondition, Progress, Rules
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.lifecycle.steps import Ending, Step, next_step
from scheduler_core.model.durations import duration_text

CUT_OFF = "Its command was cut off before it had ended."
NOT_RUN = "It is simulated, so its command was not run."


class JobState(StrEnum):
    PENDING = "pending"  # nothing has been run since the machine started
    PREPARING = "preparing"  # the start-up script comes first
    RUNNING = "running"
    CUT_OFF = "cut_off"
    EXITED = "exited"  # and its whole log is stored
    FINISHED = "finished"  # its machine has ended for that. Started again, it is a machine like any other


@dataclass(frozen=True, slots=True)
class Job:
    state: JobState
    exit_code: int | None = None  # of a simulated one, never known
    login_fails: bool = False  # Nodeyard has tried. After its own outage, a pending command may be well under way


def with_job(step: Step, job: Job | None, rules: Rules, condition: NodeCondition, now: datetime) -> Step:
    """`step` is that of any machine. A job changes it only where the machine would otherwise run on."""
    progress = step.progress
    if job is None or progress.state != State.RUNNING or progress.undecided or progress.restored == "unchecked":
        return step
    if job.state == JobState.EXITED:
        message = NOT_RUN if job.exit_code is None else f"Its command ended with exit code {job.exit_code}."
        return _end(progress, rules, now, Reason.FINISHED, message)
    if job.state == JobState.CUT_OFF:  # by a restart that its provider did not report: a failure like any other
        return next_step(progress, rules, condition, "stopped", now, Ending(cause=CUT_OFF))
    if job.state == JobState.PENDING and job.login_fails and now - progress.since > rules.create_timeout:
        waited = duration_text(rules.create_timeout.total_seconds())
        message = f"Nodeyard could not log in for {waited}, so its command was not run."
        return _end(progress, rules, now, Reason.TIMEOUT, message)
    return step


def _end(progress: Progress, rules: Rules, now: datetime, reason: Reason, message: str) -> Step:
    if rules.stops_at_end:
        return Step(progress.to(State.STOPPING, now, reason, message), "stop")
    return Step(progress.to(State.DELETING, now, reason, message), "delete")
