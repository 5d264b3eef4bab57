"""Servers over SSH through our API, on real sshds and rootless Podman."""

import os

import pytest

from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from tests.rigs.podman import IMAGE, podman
from tests.rigs.sshd import lab, new_key
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process

__all__ = ["lab", "podman"]


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


def add_source(api, settings):
    made = api.post("/sources", json={"name": "lab", "kind": "ssh", "config": settings, "allow_launch": True})
    assert made.status_code == 201, made.content


def synced_nodes(api):
    assert api.post("/sources/lab/sync").status_code == 202
    sync_source(Source.objects.get(name="lab").pk)
    return {node["name"]: node for node in api.get("/nodes").json()["items"]}


def test_a_dead_host_goes_down_alone_and_a_strangers_card_is_not_free(api, lab):
    first, second = lab.host(), lab.host()
    first.install("nvidia-smi", printing(nvidia_report(card("GPU-a", process(os.getpid())), card("GPU-b", bus=2))))
    add_source(api, lab.settings(first, second))
    assert synced_nodes(api)[first.name]["gpus"][0]["state"] == "in_use"
    second.stop()
    assert {name: node["status"] for name, node in synced_nodes(api).items()} == {first.name: "up", second.name: "down"}
    source = api.get("/sources/lab")
    assert source.json()["status"] == "ok"
    assert lab.key.read_text().splitlines()[1] not in source.content.decode()
    assert api.post("/machines", json={"resources": {"cpus": 1}}).status_code == 409  # neither has a runtime


def test_a_launch_leaves_a_host_that_has_just_died_and_its_new_host_cannot_be_dropped(api, lab, podman, step):
    dying, alive = lab.host(podman=podman), lab.host(podman=podman)
    add_source(api, lab.settings(dying, alive, default_image=IMAGE, jump_host="gate.example"))
    until(lambda: [node["launchable"] for node in synced_nodes(api).values()] == [True, True])
    dying.stop()
    request = {"policy": "first_fit", "machine": {"ssh_private": new_key(lab.folder / "own").read_text()}}
    (machine,) = api.post("/machines", json=request).json()["items"]
    assert machine["node"]["name"] == dying.name

    def once(state):
        step()
        return seen if (seen := api.get(f"/machines/{machine['id']}").json())["state"] == state else None

    running = until(lambda: once("running"))
    assert (running["node"]["name"], "-J gate.example" in running["ssh_command"]) == (alive.name, True)
    assert api.patch("/sources/lab", json={"config": {"hosts": [dying.name]}}).status_code == 409
    api.delete(f"/machines/{machine['id']}")
    until(lambda: once("deleted"))
    assert podman.objects() == set()
