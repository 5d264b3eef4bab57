import pytest
from django.utils import timezone

from dashboard.machines.models import Machine
from scheduler_core.model.output import Output
from scheduler_core.providers.protocol import ProviderError
from tests.fixtures import host


@pytest.fixture
def job(launch, work):
    def job(script=None, **scheduling):
        options = {"name": "j", "command": "train", "startup_script": script}
        machine = launch(resources={"gpus": 2}, machine=options, scheduling=scheduling)
        work()
        return machine

    return job


def ending(machine):
    return machine["state"], machine["reason"], machine["exit_code"]


@pytest.mark.parametrize(("action", "state"), [(None, "stopped"), ("DELETE", "deleted")])
def test_it_ends_with_its_command_once_its_whole_log_is_stored(
    programs, job, work, read, api, free, told, action, state
):
    machine = job(instance_termination_action=action)
    assert (read(machine)["job_state"], free()["gpus"]) == ("running", 0)
    programs.printed[0], programs.exit_codes[0, 0] = b"x" * 2_500_000 + b"end", 3
    work(1)
    assert (ending(read(machine)), free()["gpus"]) == ((state, "finished", 3), 2)
    assert api.get(f"/machines/{machine['id']}/log").content == programs.printed[0]
    [(title, text)] = told()
    assert (title, text.startswith(f"Its command ended with exit code 3. It is {state}")) == ("j has failed", True)


def test_its_command_waits_for_its_script(programs, job, work, read):
    programs.script = Output("running")
    machine = job("install")
    assert (read(machine)["job_state"], programs.begun) == ("preparing", [])
    programs.script = Output("exited", 0)
    work(1)
    assert (read(machine)["job_state"], read(machine)["script_exit_code"]) == ("running", 0)


def test_a_finished_job_starts_without_its_command_unless_asked(programs, job, work, read, act):
    programs.exit_codes |= {(0, 0): 1, (0, 1): 0}
    machine = job()
    act(machine, "start"), work()
    assert (read(machine)["state"], read(machine)["exit_code"], len(programs.begun)) == ("running", 1, 1)
    assert act(machine, "start", run_again=True).status_code == 409
    act(machine, "stop"), work(0)
    assert act(machine, "start", run_again=True).json()["exit_code"] is None
    work()
    assert ending(read(machine)) == ("stopped", "finished", 0)


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize("provider_sees_it", [True, False])
def test_a_job_that_was_cut_off_runs_again_only_with_automatic_restart(
    world, programs, job, work, read, api, told, restarts, provider_sees_it
):
    machine = job(automatic_restart=restarts)
    if provider_sees_it:
        world.machines[read(machine)["attempt_id"]] = "stopped"
    else:
        programs.killed.update(programs.begun)
    work(4)
    events = [event["title"] for event in api.get(f"/machines/{machine['id']}/events").json()["items"]]
    says_so = "The command runs again" in events, "Its command runs again" in told()[-1][1]
    assert (len(programs.begun), says_so) == (1 + restarts, (restarts, restarts))
    assert ending(read(machine)) == ("running" if restarts else "stopped", "host_failed", None)


def test_a_stop_takes_a_last_look_and_the_next_start_runs_the_command(programs, job, work, wait, act, api, read):
    machine = job()
    programs.printed[0] = b"last words"
    act(machine, "stop"), wait()
    assert api.get(f"/machines/{machine['id']}/log").content == b"last words"
    act(machine, "start"), work()
    assert (len(programs.begun), read(machine)["job_state"]) == (2, "running")


def test_only_the_last_look_at_a_job_is_hurried(world, programs, job, work, wait, act):
    machine, hurried = job(), []
    world.follow = lambda attempt, *asked, may_start: hurried.append(attempt.is_leaving) or Output("running")
    work(1)
    assert set(hurried) == {False}
    act(machine, "stop"), wait()
    assert hurried[-1]


def test_a_job_that_cannot_be_reached_does_not_hold_its_capacity_for_ever(
    programs, job, work, wait, read, client_as, member
):
    programs.error = ProviderError("No route.")
    machine = job()
    assert "No route." in client_as(member).get(f"/machines/{machine['id']}/").text
    wait(minutes=20), work(1)
    assert ending(read(machine)) == ("stopped", "timeout", None)


def test_a_simulated_job_says_that_it_ran_nothing(load, job, read, told):
    load("lab", host("n0", gpus=2))
    machine = read(job())
    assert (ending(machine), machine["message"]) == (
        ("stopped", "finished", None),
        "It is simulated, so its command was not run.",
    )
    assert "was not run" in told()[0][1]


def test_nor_does_one_whose_script_ran_without_a_login(world, programs, job, work, wait, read):
    def follow(attempt, program, offset, *, may_start):
        if program == "command":
            raise ProviderError("No shell.")
        return programs.script

    world.follow, programs.script = follow, Output("running")
    machine = job("install")
    wait(minutes=60)
    programs.script = Output("exited", 0)
    work(3)
    assert read(machine)["state"] == "running"
    wait(minutes=20), work(1)
    assert ending(read(machine)) == ("stopped", "timeout", None)


def test_an_outage_of_nodeyard_is_not_taken_for_a_failed_login(programs, launch, wait, work, read):
    machine = launch(machine={"command": "train"})
    wait(seconds=1), wait(seconds=1)
    assert (read(machine)["state"], read(machine)["job_state"]) == ("running", "pending")
    Machine.objects.update(due_at=timezone.now())
    wait(minutes=60), work(1)
    assert (read(machine)["state"], read(machine)["job_state"]) == ("running", "running")
