from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.lifecycle.states import ENDED, Reason, State
from scheduler_core.lifecycle.steps import Progress, after_refusal, next_step

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
SOON, LATE = BEGAN + timedelta(seconds=5), BEGAN + timedelta(hours=1)


@pytest.mark.parametrize(
    ("state", "presence", "becomes", "call"),
    [
        (State.STARTING, "absent", State.STARTING, "create"),
        (State.STARTING, None, State.STARTING, "create"),
        (State.STARTING, "starting", State.STARTING, "create"),
        (State.STARTING, "running", State.RUNNING, None),
        (State.RUNNING, "running", State.RUNNING, None),
        (State.RUNNING, None, State.RUNNING, None),
        (State.RUNNING, "stopped", State.STARTING, "create"),
        (State.RUNNING, "absent", State.DELETED, None),
        (State.DELETING, "running", State.DELETING, "delete"),
        (State.DELETING, None, State.DELETING, "delete"),
        (State.DELETING, "absent", State.DELETED, None),
        (State.DELETED, "running", State.DELETED, None),
    ],
)
def test_each_observation_has_its_step(state, presence, becomes, call):
    step = next_step(Progress(state, BEGAN), presence, SOON)
    assert (step.progress.state, step.call) == (becomes, call)


@pytest.mark.parametrize("state", [State.STARTING, State.RUNNING, State.DELETING])
@pytest.mark.parametrize("presence", [None, "starting", "running", "stopping", "stopped", "deleting"])
def test_a_machine_ends_only_when_its_provider_says_it_is_absent(state, presence):
    assert next_step(Progress(state, BEGAN), presence, LATE).progress.state not in ENDED


def test_a_launch_that_times_out_is_cleaned_up_and_then_fails():
    step = next_step(Progress(State.STARTING, BEGAN), "starting", LATE)
    assert (step.progress.state, step.call) == (State.DELETING, "delete")
    ended = next_step(step.progress, "absent", LATE).progress
    assert (ended.state, ended.reason) == (State.FAILED, Reason.TIMEOUT)


def test_a_machine_that_has_run_is_never_erased_for_failing_to_restart():
    restarting = Progress(State.STARTING, BEGAN, has_run=True)
    assert next_step(restarting, "stopped", LATE).call == "create"
    assert after_refusal(restarting, "The port is taken.", LATE) == restarting


def test_a_refusal_does_not_overrule_a_delete():
    deleting = Progress(State.DELETING, BEGAN, Reason.USER)
    assert after_refusal(deleting, "No such image.", SOON) == deleting
