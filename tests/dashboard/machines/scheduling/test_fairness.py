"""One waiting or stopped machine never holds up another without cause."""

from dashboard.inventory.models import Node
from dashboard.machines.models import Launch
from dashboard.machines.reconciling.reconcile import reconcile
from dashboard.notifications.models import Notification
from tests.fixtures import host

HALF, WHOLE = {"cpus": 16}, {"cpus": 32}
SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}
FIRST = {"resources": {"cpus": 2}, "policy": "first_fit"}


def test_a_request_for_a_stopped_machines_disk_does_not_freeze_an_idle_node(load, start, launch, act, wait, states):
    load("lab", host("n0"))
    stopped = start(resources={"cpus": 2, "disk_gib": 600}, scheduling={"max_run_duration": "1h"})
    act(stopped, "stop"), wait()
    newcomer = launch(resources={"cpus": 2, "disk_gib": 600}, wait=True)
    wait(seconds=1), act(stopped, "start", wait=True), wait(minutes=10)
    assert states(stopped, newcomer) != ["waiting", "waiting"]


def test_requests_that_can_never_fit_do_not_use_up_their_owners_turn(load, api, start, launch, end, wait):
    load("lab", host("n0"))
    one, _ = start(resources=HALF), start(resources=HALF)
    for _ in range(3):
        launch(resources={"cpus": 999}, wait=True)
    launch(resources=WHOLE, wait=True), end(one)
    assert api.post("/machines", json={"resources": HALF}).status_code == 409


def test_a_new_launch_does_not_take_capacity_before_the_queue_has_seen_it(load, api, start, launch, wait, states):
    load("lab", host("n0"), host("n1"))
    _, other = (start(resources=WHOLE, policy="first_fit") for _ in range(2))
    older = launch(resources=WHOLE, wait=True)
    wait(seconds=1)
    api.delete(f"/machines/{other['id']}"), reconcile(other["id"])
    newer = launch(resources=WHOLE, wait=True)
    wait()
    assert states(older, newer) == ["running", "waiting"]


def test_a_hold_does_not_keep_an_empty_source_from_being_deleted(load, api, api_as, admin, start):
    load("lab", host("n0"))
    start(resources=WHOLE)
    load("spare", host("s0"))
    api.post("/machines", json={"resources": WHOLE, "count": 2, "wait": True})
    assert api_as(admin).delete("/sources/spare").status_code == 204


def test_one_faulty_waiting_machine_does_not_stop_the_queue(load, start, launch, end, states):
    """The fault is put there: a stored request that a later release no longer reads."""
    load("lab", host("n0"))
    holder = start(resources=WHOLE)
    faulty, sound = launch(resources={"cpus": 999}, wait=True), launch(resources=HALF, wait=True)
    Launch.objects.filter(machines=faulty["id"]).update(document={"resources": {"renamed_since": 1}})
    end(holder)
    assert states(sound) == ["running"]


def test_a_reminder_offers_extend_only_where_it_works(load, start, act, wait):
    load("lab", host("n0"))
    machine = start(scheduling={"preemptible": True}, **FIRST)
    wait(hours=23)
    assert (Notification.objects.get().action == "Extend") == (act(machine, "extend", by="1h").status_code == 202)


def test_a_stopped_machine_starts_on_its_node_after_a_group_adopts_it(real_nodes, api_as, admin, start, act, wait):
    real_nodes(host("n0", cpus=80, memory_gib=640))
    machine = start(**FIRST)
    act(machine, "stop"), wait()
    api_as(admin).post("/node-templates", json={"name": "t", "region": "us-central1", "node_type": "n2-node-80-640"})
    adopting = {"name": "dev", "node_template": "t", "source": "lab", "nodes": [Node.objects.get().pk]}
    assert api_as(admin).post("/node-groups", json=adopting).status_code == 201
    assert act(machine, "start").status_code == 202
