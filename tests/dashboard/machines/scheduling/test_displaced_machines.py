"""Machines that a refusal, a drain or a failure has put out of their place."""

import pytest

from dashboard.inventory.models import Node
from dashboard.machines.actions.maintenance import preview_drain
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from scheduler_core.providers.protocol import Refused
from tests.fixtures import host, orphan_scan

HALF, WHOLE = {"cpus": 16}, {"cpus": 32}
SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}
FIRST = {"resources": {"cpus": 2}, "policy": "first_fit"}


def titles():
    return [one.title for one in Notification.objects.all()]


@pytest.mark.django_db(transaction=True)
def test_a_displaced_machine_can_be_deleted_after_its_server_group(load, api, start, group, on_node, wait, states):
    load("lab", host("n0"))
    hints = group("anti-affinity")
    machine = start(hints=hints, **FIRST)
    on_node("fail")
    assert states(machine) == ["waiting"]
    api.delete(f"/server-groups/{hints['group']}")
    assert api.delete(f"/machines/{machine['id']}").status_code == 202
    wait()
    assert states(machine) == ["deleted"]


def test_a_drained_machine_restarts_although_someone_waits_for_its_disk(world, start, launch, on_node, wait, states):
    machine = start(resources={"gpus": 1, "disk_gib": 600})
    launch(resources={"disk_gib": 600}, wait=True), wait(seconds=1)
    on_node("drain"), on_node("undrain"), wait(minutes=10)
    assert states(machine) == ["running"]


def test_a_waiting_launch_that_every_node_refuses_fails(world, launch, read, wait):
    world.fail_before["create"] = Refused("There is no such image.")
    machine = launch(wait=True, **FIRST)
    wait(seconds=1), wait(seconds=1), wait(days=1)
    assert (read(machine)["state"], read(machine)["message"]) == ("failed", "There is no such image.")


def test_a_refused_launch_waits_on_while_the_other_nodes_are_promised(real_nodes, start, launch, end, wait, states):
    world = real_nodes(host("n0", cpus=2), host("n1"))
    running = start(resources=WHOLE)
    earlier = launch(resources=WHOLE, wait=True)
    world.refusing.add("n0")
    refused = launch(wait=True, **FIRST)
    wait(seconds=1), wait(seconds=1), wait(seconds=30)
    assert states(earlier, refused) == ["waiting", "waiting"]
    end(running), end(earlier), wait(seconds=1), wait(seconds=1)
    assert states(refused) == ["running"]


def test_a_machine_stopped_just_as_it_came_up_keeps_its_files_when_a_start_is_refused(world, launch, act, wait, states):
    machine = launch(**FIRST)
    world.during["create"] = lambda: act(machine, "stop")
    wait(), wait(seconds=1)
    assert (states(machine), world.machines[machine["attempt_id"]]) == (["stopped"], "stopped")
    world.fail_before["create"] = Refused("Its port is taken.")
    act(machine, "start"), wait(), wait(seconds=1), wait(seconds=1)
    assert (states(machine), machine["attempt_id"] in world.machines) == (["stopped"], True)


def test_an_affinity_group_that_fits_nowhere_is_promised_nothing(load, start, group, on_node, free, states):
    load("lab", host("n0"), host("tight", cpus=2))
    hints = group("affinity")
    machines = [start(hints=hints, **FIRST) for _ in range(2)]
    on_node("fail")
    assert (states(*machines), free("tight")["cpus"]) == (["waiting"] * 2, 2)


def test_an_affinity_group_of_mixed_rules_goes_where_the_preview_said(load, start, group, on_node, read, wait):
    load("lab", host("n0"), host("tight", cpus=2), host("roomy"))
    hints = group("affinity")
    rules = ("TERMINATE", "MIGRATE")
    machines = [start(hints=hints, scheduling={"on_host_maintenance": rule}, **FIRST) for rule in rules]
    assert all("roomy" in effect.text for effect in preview_drain(Node.objects.get(name="n0").pk).effects)
    on_node("drain"), wait(seconds=10), wait(seconds=10)
    assert [(read(one)["state"], read(one)["node"]["name"]) for one in machines] == [("running", "roomy")] * 2


def test_the_owner_is_told_when_a_failed_node_leaves_the_machine_waiting(load, start, on_node, wait, states):
    load("lab", host("n0"))
    machine = start(**FIRST)
    on_node("fail"), wait(days=1)
    assert (states(machine), titles()[-1]) == (["waiting"], f"{machine['name']} is waiting to restart")


def test_a_late_create_is_removed_while_its_machine_is_back_in_the_queue(real_nodes, start, launch, wait, states):
    world = real_nodes(host("n0"), host("n1"))
    start(resources=WHOLE, policy="first_fit")
    world.refusing = {"n1"}
    machine = launch(wait=True, **FIRST)
    wait(seconds=1), wait(seconds=1)
    assert states(machine) == ["waiting"]
    world.machines[machine["attempt_id"]] = "running"
    orphan_scan(), wait(minutes=5)
    assert machine["attempt_id"] not in world.machines


def test_a_stopped_member_does_not_tie_its_affinity_group_to_a_failed_node(load, start, group, act, on_node, states):
    load("lab", host("n0"), host("n1"))
    hints = group("affinity")
    running, stopped = (start(hints=hints, **FIRST) for _ in range(2))
    act(stopped, "stop"), on_node("fail")
    assert states(running) == ["running"]


def test_stopping_a_displaced_member_does_not_split_its_affinity_group(load, api, start, group, act, on_node, wait):
    load("lab", host("n0"), host("tight", cpus=2))
    hints = group("affinity")
    left, _ = (start(hints=hints, scheduling={"on_host_maintenance": r}, **FIRST) for r in ("TERMINATE", "MIGRATE"))
    on_node("drain"), wait(seconds=10)
    act(left, "stop"), wait(), on_node("undrain")
    api.post("/machines", json={"hints": hints, **FIRST}), wait()
    assert len({machine.node_name for machine in Machine.objects.filter(state="running")}) == 1
