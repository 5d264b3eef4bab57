"""What a change of a machine's state means for its command, and for the reading of its log."""

from typing import TYPE_CHECKING

from dashboard.background.dispatching import dispatch
from dashboard.base.refusals import Conflict
from dashboard.machines.models import Event, Log, Machine
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import ENDED, State

if TYPE_CHECKING:
    from dashboard.machines.changes import MachineChange

RUNS_AGAIN = "It was cut off before it had ended, and starts from its beginning."


def enter(change: "MachineChange", state: State) -> None:
    machine = change.machine
    if state == State.STOPPED and machine.script_running:
        change.flag_interrupted_script()
    if machine.job_state == JobState.EXITED:
        # One that is on its way to a restart ends as soon as it is back.
        is_over = state in (State.STOPPING, State.STOPPED, State.DELETING, *ENDED) and not machine.then
        machine.job_state = JobState.FINISHED if is_over else JobState.EXITED
    elif machine.job_state == JobState.RUNNING and state in (State.STARTING, State.STOPPED, State.WAITING, *ENDED):
        machine.job_state = JobState.CUT_OFF
    if state != State.RUNNING or machine.job_state in ("", JobState.EXITED, JobState.FINISHED):
        return
    if machine.job_state == JobState.CUT_OFF:
        change.note("The command runs again", RUNS_AGAIN, Event.Kind.PROBLEM)
    machine.job_state = JobState.EXITED if machine.simulated else JobState.PENDING


def prepare_next_run(machine: Machine) -> None:
    """For a stopped machine. Its next start runs the command, even if that has finished."""
    if not machine.job_state:
        raise Conflict(f"{machine.name} has no command to run again.")
    machine.job_run, machine.exit_code = machine.job_run + 1, None
    if machine.job_state == JobState.FINISHED:
        machine.job_state = JobState.PENDING


def follow_while_running(change: "MachineChange") -> None:
    """For a change of state, as it is saved."""
    machine, launch = change.machine, change.machine.launch
    if machine.simulated or not (launch.startup_script or launch.encrypted_env or machine.job_state):
        return
    if machine.state == State.RUNNING:
        Log.objects.update_or_create(machine_id=machine.id, defaults={"following": "script", "problem": ""})
        dispatch("follow", machine.work())
    elif machine.state not in (State.STOPPING, State.DELETING):  # which take a last look first
        Log.objects.filter(machine=machine.id).update(following="", problem="")
