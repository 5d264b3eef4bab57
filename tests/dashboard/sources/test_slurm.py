"""A Slurm cluster through our API and pages. tests/computers has the same on a real one."""

import html
import shlex
from datetime import UTC, datetime

import pytest
import time_machine
from django.utils.html import strip_tags

from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from tests.rigs.slurm import SUBMITTED_AT, login_node, settings_for
from tests.rigs.sshd import lab

__all__ = ["lab"]


def after(minutes):
    return datetime.fromtimestamp(SUBMITTED_AT + minutes * 60, UTC)


@pytest.fixture
def api(lab, api_as, admin):
    with time_machine.travel(after(1)):
        api = api_as(admin)
        source = {"name": "hpc", "kind": "slurm", "config": settings_for(lab, login_node(lab))}
        assert api.post("/sources", json=source).status_code == 201
        sync_source(Source.objects.get().pk)
        yield api


def lines(api, **request):
    return {node["name"]: node["command_line"] for node in api.post("/schedule", json=request).json()["nodes"]}


def test_a_result_has_the_srun_line_and_nothing_launches(api):
    resources = {"gpus": 1, "gpu_models": ["A100"], "cpus": 1.5, "memory_gib": 1.5}
    assert lines(api, resources=resources, scheduling={"max_run_duration": "26h30s"}) == {
        "gpu-1": "srun --partition=short,long --nodelist=gpu-1 --ntasks=1 --cpus-per-task=2 --mem=1536M "
        "--gres=gpu:A100:1 --time=1-02:01:00 --pty bash"
    }
    parts = {name: line.split()[4] for name, line in lines(api, resources={"gpus": 0.3}).items()}
    assert parts == {"shared-1": "--gres=shard:2", "gpu-1": "--gres=gpu:A100:1", "gpu-2": "--gres=gpu:t4:1"}
    named = lines(api, hints={"additional_properties": {"partition/long": "true"}})
    assert named["cpu-1"] == "srun --partition=long --nodelist=cpu-1 --ntasks=1 --pty bash"
    assert api.post("/machines", json={"filters": {"sources": ["hpc"]}}).status_code == 409


def test_a_command_is_one_word_of_the_line_and_variables_are_not_in_it(api):
    command = 'echo "it\'s $HOME"; `id`\n# two lines'
    line = lines(api, machine={"command": command, "env": {"TOKEN": "hunter2"}})["cpu-1"]
    assert (shlex.split(line)[-3:], "hunter2" in line) == (["bash", "-c", command], False)


def test_the_composer_shows_the_line_with_no_stand_in_for_the_command(api, client_as, member):
    page = (
        client_as(member).post("/compose/", {"gpus": 1, "gpu_models": "T4", "cpus": 2, "command": "python a.py"}).text
    )
    page = strip_tags(page)
    assert "srun --partition=short,long --nodelist=gpu-2 --ntasks=1 --cpus-per-task=2 " in page
    assert "--gres=gpu:t4:1 --pty bashCopy" in page
    assert "run your command in that shell" in page


def test_the_timeline_has_users_and_ends_and_promises_nothing_after_them(api, client_as, member):
    node = next(node for node in api.get("/plan").json()["items"] if node["name"] == "gpu-1")
    ends = [(it["owner"], it["ends_at"] and datetime.fromisoformat(it["ends_at"])) for it in node["holders"]]
    assert (ends, [it["cards"] for it in node["free"]]) == ([("ada", after(60)), ("ben", None)], [[3]])
    for path in ("/plan/", f"/nodes/{node['id']}/"):
        page = client_as(member).get(path).text
        assert (html.escape("train <b> (job 1)") in page, "train <b>" in page) == (True, False)
    assert "work (job 6_2)" in client_as(member).get("/plan/").text
