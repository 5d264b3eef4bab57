"""A machine's events, and what is still to come, as the steps that its page shows."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from dashboard.accounts.models import User
from dashboard.machines.models import Event, Holding, Machine
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import State

SHOWN_EVENTS = 60  # enough for every refused attempt of a launch
# These words are kept for a machine that is in that state now.
_IN_THE_PAST = {"Running": "Ready", "Waiting": "Joined the line"}


@dataclass(frozen=True)
class TimelineItem:
    state: Literal["done", "current", "failed", "todo"]
    title: str
    text: str = ""
    at: datetime | None = None


def steps_of(machine: Machine, user: User) -> list[TimelineItem]:
    events = list(machine.events_for(user).reverse()[:SHOWN_EVENTS])[::-1]
    steps = [_past_step(event) for event in events]
    if machine.state == State.STARTING:
        if events and events[-1].kind == Event.Kind.STEP:
            steps[-1] = replace(steps[-1], state="current")
        else:
            steps.append(TimelineItem("current", "Starting the machine"))
        steps.append(TimelineItem("todo", "Ready"))
    elif machine.state == State.RUNNING and machine.script_running:
        steps.append(TimelineItem("current", "Running the start-up script", "You can log in meanwhile."))
    elif machine.state == State.RUNNING and machine.job_state == JobState.RUNNING:
        steps.append(TimelineItem("current", "Running its command", "The machine ends when that does."))
    elif machine.state == State.WAITING and not machine.undecided:
        title = "Waiting for its start" if machine.is_booked and not machine.doubt else "Waiting for capacity"
        title = "Waiting for spot machines to leave" if machine.holding == Holding.RESERVED else title
        steps += [TimelineItem("current", title), TimelineItem("todo", "Ready")]
    elif machine.state == State.STOPPING:
        steps.append(TimelineItem("current", "Ending its processes", "Its capacity is held until the node confirms."))
    elif machine.state == State.DELETING:
        steps.append(
            TimelineItem("current", "Removing it from its node", "Its capacity is held until the node confirms.")
        )
    return steps


def _past_step(event: Event) -> TimelineItem:
    is_bad = event.kind == Event.Kind.PROBLEM or event.state == State.FAILED
    title = _IN_THE_PAST.get(event.title, event.title) if event.kind == Event.Kind.STATE else event.title
    return TimelineItem("failed" if is_bad else "done", title, event.message, event.at)
