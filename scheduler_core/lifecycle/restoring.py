"""The first step of a machine whose record comes from a backup.

Anything may have happened to it since. It is taken as its provider reports it, and whatever the record alone calls for
is left undecided.
"""

from dataclasses import replace
from datetime import datetime

from scheduler_core.lifecycle.progress import NodeCondition, Progress, Rules, Undecided
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.lifecycle.steps import UNEXPLAINED, Ending, Step, drain_stops, next_step
from scheduler_core.model.observation import Presence

NOT_STARTED = "It may have run or been cancelled since the restored backup, in which it had yet to start."
WAS_DELETING = "It is still there, but was being deleted in the restored backup."
WAS_STOPPED = "It is running, but was stopped in the restored backup."
WAS_DRAINING = "It still runs on a node that was being drained in the restored backup."
FOUND_STOPPED = "It was found stopped after a backup was restored."


def step_after_restore(
    progress: Progress,
    rules: Rules,
    condition: NodeCondition,
    presence: Presence | None,
    now: datetime,
    ending: Ending = UNEXPLAINED,
) -> Step:
    """It stays unchecked, and nothing is done to it, for as long as its provider cannot say."""
    if presence is None:
        return Step(progress)
    if presence in ("absent", "deleting"):
        return _found_gone(progress, rules, condition, presence, now, ending)
    # Whatever is there may hold files by now.
    found = replace(progress, restored="checked", has_run=True, not_before=None)
    if presence in ("stopping", "stopped"):
        return _found_stopped(found, now, ending)
    up = _found_up(found, rules, condition, now)
    return Step(up) if up.undecided else next_step(up, rules, condition, presence, now)


def _found_gone(
    progress: Progress, rules: Rules, condition: NodeCondition, presence: Presence, now: datetime, ending: Ending
) -> Step:
    if progress.has_run or progress.state not in (State.WAITING, State.STARTING):
        step = next_step(progress, rules, condition, presence, now, ending)
        # One that never ran and is stopped has nothing at its provider, just as its record says.
        return replace(step, progress=step.progress.decided()) if step.progress.state == State.STOPPED else step
    if presence == "deleting":
        return Step(progress.to(State.DELETING, now, then="wait"), "delete")
    # Nothing that a provider lists can show that it was not cancelled, or run and deleted, since the backup.
    return Step(progress.to(State.WAITING, now, message=NOT_STARTED, restored="checked", undecided="launch"))


def _found_stopped(found: Progress, now: datetime, ending: Ending) -> Step:
    if found.state == State.STOPPED:
        return Step(found if found.undecided else found.decided())
    if found.state == State.DELETING:
        return Step(found.to(State.STOPPED, now, message=WAS_DELETING, expires_at=None, undecided="delete"))
    # The call only makes sure that billing ends too. It is not restarted, since its owner may have stopped it.
    if found.state == State.STOPPING and not found.then:
        return Step(found, "stop")
    stopping = found.to(State.STOPPING, now, message=FOUND_STOPPED)
    return Step(replace(stopping, reason=Reason(ending.by) if ending.by else None), "stop")


def _found_up(found: Progress, rules: Rules, condition: NodeCondition, now: datetime) -> Progress:
    undecided: Undecided
    if found.state == State.DELETING:
        undecided, message = "delete", WAS_DELETING
    elif found.state in (State.STOPPING, State.STOPPED):
        undecided, message = "stop", WAS_STOPPED
    elif drain_stops(rules, condition):
        undecided, message = "stop", WAS_DRAINING
    elif found.state == State.RUNNING:
        return found
    else:
        return found.to(State.STARTING, now)  # with a whole `timeouts.create` ahead of it
    return found.to(State.RUNNING, now, message=message, expires_at=None, undecided=undecided)
