import pytest

from dashboard.accounts.models import Project
from dashboard.machines.models import Machine
from dashboard.machines.reconciling import following
from dashboard.machines.tasks import follow


@pytest.fixture
def sweep(launch, programs):
    def sweep(count, **more):
        first = launch(count=count, machine={"name": "s", "command": "train"}, **{"resources": {"cpus": 0.1}} | more)
        return f"/sweeps/{first['sweep_id']}"

    return sweep


@pytest.fixture
def standing(api):
    return lambda path: {name: count for name, count in api.get(path).json()["jobs"].items() if count}


@pytest.mark.parametrize("action", ["STOP", "DELETE"])
def test_its_owner_is_told_once_and_can_run_the_failed_ones_again(
    sweep, programs, work, standing, told, api, client_as, member, action
):
    path = sweep(4, scheduling={"instance_termination_action": action})
    programs.exit_codes |= {(0, 0): 0, (1, 0): 1, (2, 0): 2}
    work()
    assert (standing(path), told()) == ({"running": 1, "succeeded": 1, "failed": 2}, [])
    failed = client_as(member).get(f"{path}/?show=failed").text
    assert [f">s-{number}<" in failed for number in range(1, 5)] == [False, True, True, False]
    programs.exit_codes[3, 0] = 0
    work()
    assert told() == [("s has finished", "Of its 4 jobs: 2 succeeded, 2 failed.")]

    assert [api.post(f"{path}/run-failed").status_code for _ in range(2)] == [202, 202]
    programs.exit_codes |= {(1, 1): 0, (2, 1): 0}
    work()
    assert (standing(path), told()[1:]) == ({"succeeded": 4}, [("s has finished", "Of its 4 jobs: 4 succeeded.")])
    assert (len(programs.begun), Machine.objects.count()) == (6, 4 if action == "STOP" else 6)


def test_cancelling_ends_what_waits_or_runs_and_keeps_files(sweep, programs, work, standing, api, told):
    running = sweep(2, resources={"gpus": 1})
    waiting = sweep(2, resources={"gpus": 2}, wait=True)
    programs.exit_codes[0, 0] = 0
    work()
    for path in (waiting, running):
        api.post(f"{path}/cancel")
    work()
    assert (standing(running), standing(waiting), told()) == ({"succeeded": 1, "cancelled": 1}, {"cancelled": 2}, [])
    listed = (api.get(f"/machines?sweep_id={path.split('/')[-1]}").json()["items"] for path in (running, waiting))
    assert [{job["state"] for job in jobs} for jobs in listed] == [{"stopped"}, {"deleted"}]


def test_from_the_composer_more_jobs_than_fit_take_turns(programs, work, standing, client_as, member):
    browser, form = client_as(member), {"command": "train", "gpus": "1", "count": "5", "page_id": "1"}
    path = browser.post("/compose/", form | {"launch_each": ""})["Location"].rstrip("/")
    work()
    assert standing(path) == {"waiting": 3, "running": 2}
    programs.exit_codes |= {(index, 0): 0 for index in range(5)}
    work(9)
    assert standing(path) == {"succeeded": 5}


def test_a_job_that_is_launched_again_keeps_its_index(sweep, world, work, api, read):
    sweep(3)
    work()
    again = {"id": Machine.objects.get(number=3).pk}
    for _ in range(2):
        again = api.post(f"/machines/{again['id']}/launch-again").json()["items"][0]
        work()
        assert world.created_as[read(again)["attempt_id"]].env == {"NODEYARD_INDEX": "2", "NODEYARD_COUNT": "3"}


def test_many_jobs_take_turns_to_be_read_unless_they_have_news(sweep, work, monkeypatch, dispatched):
    sweep(4)
    work()
    monkeypatch.setattr(following, "LOOKS_PER_SECOND", 0.01)
    assert [follow(due.key).delay_seconds for due in following.due_logs()] == [400] * 4
    job = Machine.objects.get(number=2)
    assert dispatched(lambda: following.look_again(job)) == [("follow", job.pk, 0)]


def test_jobs_that_take_turns_to_reach_their_time_limit_are_told_of_once(sweep, work, wait, standing, told):
    path = sweep(3, resources={"gpus": 2}, together=False, scheduling={"max_run_duration": "2h"})
    for _ in range(3):
        work(), wait(minutes=61)
        assert told() == []
        wait(minutes=60), work()
    assert (standing(path), told()) == ({"failed": 3}, [("s has finished", "Of its 3 jobs: 3 failed.")])


def test_a_projects_limit_paces_it(sweep, programs, work, standing):
    Project.objects.update(max_gpus=1)
    path = sweep(3, resources={"gpus": 1}, together=False)
    work()
    assert standing(path) == {"waiting": 2, "running": 1}
    programs.exit_codes |= {(index, 0): 0 for index in range(3)}
    work(9)
    assert standing(path) == {"succeeded": 3}
