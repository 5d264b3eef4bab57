import pytest

from dashboard.catalog.tenancy.node_templates import settle_templates
from dashboard.inventory.models import Node
from dashboard.machines.actions.maintenance import preview_drain
from dashboard.machines.models import Machine
from dashboard.machines.node_conditions import wake_machines_on_failed_nodes
from dashboard.notifications.models import Notification
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.fixtures import NO_SUCH_ID, host

FIRST = {"resources": {"cpus": 2}, "policy": "first_fit"}
MIGRATE = {"on_host_maintenance": "MIGRATE"}
RESTART = {"on_host_maintenance": "TERMINATE"}
STAY_DOWN = {"on_host_maintenance": "TERMINATE", "automatic_restart": False}


@pytest.fixture
def node_id():
    return lambda name="n0": Node.objects.get(name=name).pk


@pytest.fixture
def where(read):
    return lambda *machines: [(now["state"], now["node"] and now["node"]["name"]) for now in map(read, machines)]


def test_a_drain_does_what_its_preview_said(load, start, read, on_node, where, node_id, free):
    load("lab", host("n0"), host("n1"))
    machines = [start(scheduling=rules, **FIRST) for rules in (MIGRATE, RESTART, STAY_DOWN)]
    texts = {str(effect.machine.id): effect.text for effect in preview_drain(node_id()).effects}
    assert [texts[machine["id"]] for machine in machines] == [
        "Moves, still running, to n1.",
        "Is stopped, and restarts on n1.",
        "Is stopped, and keeps its files. It does not restart by itself.",
    ]
    assert free("n1")["cpus"] == 32
    on_node("drain")
    assert where(*machines) == [("running", "n1"), ("running", "n1"), ("stopped", "n0")]
    assert [read(machine)["reason"] for machine in machines] == [None, "maintenance", "maintenance"]
    on_node("undrain")
    assert (free("n0")["cpus"], free("n1")["cpus"]) == (32, 28)


def test_a_machine_with_nowhere_to_move_runs_on_until_there_is_capacity(load, start, on_node, where, wait, node_id):
    load("lab", host("n0"))
    machine = start(scheduling=MIGRATE, **FIRST)
    on_node("drain")
    assert (where(machine), preview_drain(node_id()).effects[0].blocks) == ([("running", "n0")], True)
    load("lab", host("n0"), host("n1")), wait(seconds=10)
    assert where(machine) == [("running", "n1")]


def test_a_real_machine_is_never_moved_and_restarts_where_its_disk_is(
    world, load, start, on_node, where, node_id, wait
):
    load("spare", host("s0"))
    blocking, restarting = (start(scheduling=rules, **FIRST) for rules in (MIGRATE, RESTART))
    on_node("drain"), wait(seconds=30)
    assert where(blocking, restarting) == [("running", "n0"), ("waiting", "n0")]
    assert sum(effect.blocks for effect in preview_drain(node_id()).effects) == 1
    on_node("undrain")
    assert (where(restarting), world.creations) == ([("running", "n0")], 2)


def test_a_drain_keeps_an_anti_affinity_group_apart(load, api, start, on_node, where):
    load("lab", host("n0"), host("n1"), host("n2"))
    group = {"group": api.post("/server-groups", json={"name": "g", "policy": "anti-affinity"}).json()["id"]}
    machines = [start(scheduling=MIGRATE, hints=group, **FIRST) for _ in range(2)]
    on_node("drain", "n0"), on_node("drain", "n1")
    assert where(*machines) == [("running", "n2"), ("running", "n1")]


@pytest.mark.parametrize(("action", "rules"), [("fail", {}), ("drain", RESTART), ("drain", MIGRATE)])
def test_an_affinity_group_leaves_a_node_together(load, api, start, on_node, where, action, rules):
    load("lab", host("n0"), host("tight", cpus=2), host("roomy"))
    group = {"group": api.post("/server-groups", json={"name": "g", "policy": "affinity"}).json()["id"]}
    machines = [start(scheduling=rules, hints=group, **FIRST) for _ in range(2)]
    on_node(action)
    assert where(*machines) == [("running", "roomy")] * 2


def test_a_failed_node_follows_automatic_restart(load, start, read, on_node, where):
    load("lab", host("n0"), host("n1"))
    mover, stayer = (start(scheduling={"automatic_restart": restart}, **FIRST) for restart in (True, False))
    on_node("fail")
    assert (where(mover, stayer), read(stayer)["reason"]) == ([("running", "n1"), ("stopped", "n0")], "host_failed")
    assert {one.title for one in Notification.objects.all()} == {
        f"{mover['name']} was interrupted",
        f"{stayer['name']} is stopped",
    }


def test_a_node_reported_down_has_failed_but_one_left_out_keeps_its_machines(load, start, where, wait):
    load("lab", host("n0"), host("n1"))
    machine = start(**FIRST)
    load("lab", host("n1")), wake_machines_on_failed_nodes(), wait()
    assert where(machine) == [("running", "n0")]
    load("lab", host("n0", status="down"), host("n1")), wake_machines_on_failed_nodes(), wait()
    assert where(machine) == [("running", "n1")]


def test_a_source_out_of_reach_is_not_a_failed_node(world, start, where, wait):
    machine = start(**FIRST)
    world.fail_before["observe"] = ProviderError("No route.")
    wait(hours=1)
    assert (where(machine), world.creations) == ([("running", "n0")], 1)


def test_only_admins_drain_and_only_simulated_nodes_fail(world, api, api_as, admin, node_id):
    assert api.post(f"/nodes/{node_id()}/drain").status_code == 403
    assert api_as(admin).post(f"/nodes/{node_id()}/fail").status_code == 409
    assert api_as(admin).post(f"/nodes/{NO_SUCH_ID}/drain").status_code == 404


@pytest.mark.parametrize(("binding", "after"), [("ANY_SERVER", "running"), ("MINIMAL_SERVERS", "waiting")])
def test_server_binding_decides_whether_a_machine_waits_for_its_own_node(
    load, api_as, admin, start, read, on_node, wait, binding, after
):
    load("lab", host("outside"))
    template = {
        "name": "t",
        "region": "us-central1",
        "node_type": "n2-node-80-640",
        "node_affinity_labels": {"tier": "dev"},
    }
    api_as(admin).post("/node-templates", json=template | {"server_binding": {"type": f"RESTART_NODE_ON_{binding}"}})
    settle_templates()
    api_as(admin).post("/node-groups", json={"name": "dev", "node_template": "t", "source": "lab", "size": 2})
    machine = start(scheduling={"node_affinities": [{"key": "tier", "operator": "IN", "values": ["dev"]}]}, **FIRST)
    home = machine["node"]["name"]
    on_node("fail", home)
    assert (read(machine)["state"], read(machine)["node"]["name"] == home) == (after, after == "waiting")
    on_node("recover", home)
    assert read(machine)["state"] == "running"


def test_a_refused_launch_tries_the_next_node_and_records_each_attempt(real_nodes, api, launch, where, wait):
    world = real_nodes(host("n0"), host("n1"), host("n2"))
    world.refusing = {"n0", "n1"}
    machine = launch(**FIRST)
    wait(seconds=1), wait(seconds=1), wait(seconds=1)
    assert where(machine) == [("running", "n2")]
    titles = [event["title"] for event in api.get(f"/machines/{machine['id']}/events").json()["items"]]
    assert [title for title in titles if "Refused" in title] == ["Refused by n0", "Refused by n1"]


def test_a_refused_real_launch_does_not_end_as_a_simulated_machine(world, load, launch, read, wait):
    load("demo", host("d0"))
    world.fail_before["create"] = Refused("There is no such image.")
    machine = launch(**FIRST)
    wait(seconds=1), wait(seconds=1)
    assert (read(machine)["state"], read(machine)["message"]) == ("failed", "There is no such image.")
    assert [one.title for one in Notification.objects.all()] == [f"{machine['name']} failed to start"]


def test_an_overdue_delete_is_reported_once_and_goes_on(world, api, start, read, wait):
    machine = start(machine={"timeouts": {"delete": "1m"}}, **FIRST)
    world.fail_before["delete"] = ProviderError("Busy.")
    api.delete(f"/machines/{machine['id']}"), wait(), wait(minutes=2), wait(minutes=2)
    assert (read(machine)["state"], "overdue" in read(machine)["message"], Notification.objects.count()) == (
        "deleting",
        True,
        1,
    )
    world.fail_before.clear(), wait(minutes=1)
    assert (read(machine)["message"], Machine.objects.alive().count()) == ("", 0)
