"""A drain does what its preview showed, now or in a maintenance window."""

import random
import re

import pytest

from dashboard.inventory.models import Node
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from tests.dashboard.machines.scheduling.test_lending import limited
from tests.fixtures import host
from tests.rounds import rounds

SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}


def node(name):
    return Node.objects.get(name=name).pk


@pytest.fixture
def drain(api_as, admin):
    return lambda name="A", **body: api_as(admin).post(f"/nodes/{node(name)}/drain", json=body)


@pytest.fixture
def preview(api_as, admin):
    return lambda name="A": api_as(admin).get(f"/nodes/{node(name)}/drain").json()


@pytest.fixture
def _three_nodes(load):
    load("lab", host("A", gpus=4, cpus=16), host("B", gpus=1, cpus=6), host("C", cpus=4))


@pytest.fixture
def on(start):
    return lambda where, name, **request: start(node=node(where), machine={"name": name}, **request)


def texts(shown):
    return {effect["name"]: effect["text"] for effect in shown["effects"]}


def titles():
    return [one.title for one in Notification.objects.all()]


@pytest.mark.usefixtures("_three_nodes")
def test_the_preview_shows_the_eviction_that_a_restart_causes(start, on, preview, drain, live, read):
    gpu = start(resources={"gpus": 1}, policy="first_fit", machine={"name": "gpu"})
    spot = on("B", "spot", resources={"gpus": 1}, scheduling=SPOT)
    shown = preview()
    assert texts(shown) == {
        "gpu": "Is stopped, and restarts on B, once spot has given way.",
        "spot": "Is a spot machine on B, and gives way: it is deleted, with its files.",
    }
    drain(preview=shown["preview"]), live(minutes=1)
    assert (read(gpu)["state"], read(gpu)["node"]["name"], read(spot)["state"]) == ("running", "B", "deleted")


@pytest.mark.usefixtures("_three_nodes")
def test_the_preview_says_that_a_launch_which_waits_for_an_eviction_there_fails(on, launch, preview, drain, read):
    on("C", "spot", resources={"cpus": 4}, scheduling=SPOT)
    waiting = launch(node=node("C"), resources={"cpus": 4}, machine={"name": "new"})
    assert "and fails" in texts(preview("C"))["new"]
    drain("C")
    assert read(waiting)["state"] == "failed"


@pytest.mark.usefixtures("_three_nodes")
def test_a_drain_whose_preview_no_longer_holds_shows_the_new_one(on, client, admin, read):
    machine, path = on("A", "gpu", resources={"gpus": 1}), f"/nodes/{node('A')}/maintenance/"
    client.force_login(admin)

    def press(page):
        return client.post(path, {"action": "drain", "seen": re.search(r'name="seen" value="(\w+)"', page.text)[1]})

    old = client.get(path)
    on("B", "taker", resources={"gpus": 1})
    new = press(old)
    assert ("restarts on B" in old.text, new.status_code, "waits for capacity" in new.text) == (True, 409, True)
    assert (read(machine)["state"], press(new).status_code, read(machine)["state"]) == ("running", 302, "waiting")


@pytest.mark.parametrize("seed", range(rounds(6)))
def test_a_drain_equals_its_preview(seed, load, api, preview, drain, live, later):
    dice = random.Random(seed)
    load("lab", host("A", gpus=4, cpus=16), host("B", gpus=2, cpus=6), host("C", gpus=1, cpus=4))
    for number in range(14):
        resources = {"gpus": dice.choice([0, 0, 1, 1, 2]), "cpus": dice.choice([1, 2, 4])}
        rules = dice.choice(
            [{}, {}, SPOT, {"on_host_maintenance": "TERMINATE", "automatic_restart": dice.random() < 0.6}]
        )
        request = {"resources": resources, "scheduling": rules, "policy": dice.choice(["first_fit", "spread"])}
        booking = {"starts_at": later(hours=5), "scheduling": {"max_run_duration": "1h"}} if number == 4 else {}
        api.post("/machines", json=request | booking | {"machine": {"name": f"m{number}"}, "wait": dice.random() < 0.3})
        live(seconds=dice.choice([0, 0, 40]) if number > 10 else 0)

    def states():
        return {one.name: (one.state, one.node_name, bool(one.doubt)) for one in Machine.objects.all()}

    shown, before = preview(), states()
    leaving = {one.name for one in Machine.objects.all() if one.reclaim_at or one.holding == "reserved"}
    assert drain(preview=shown["preview"]).status_code == 202
    live(minutes=1)
    said = texts(shown)
    assert said
    for name, (state, node_name, in_doubt) in states().items():
        text = said.get(name, "")
        if goes := re.search(r"(?:running, to|starts on) (\w)\b", text):
            assert (state, node_name) == ("running", goes[1]), text
        elif text:
            outcomes = {
                "deleted, with": "deleted",
                "keeps its files": "stopped",
                "Runs on": "running",
                "fails": "failed",
            }
            unchanged = before[name][0] if "left as it is" in text else "waiting"
            assert state == next((it for words, it in outcomes.items() if words in text), unchanged), text
            assert in_doubt == ("may not start on time" in text), text
        elif name not in leaving and before[name][0] != "waiting":
            assert (state, node_name, in_doubt) == before[name]


def test_a_window_tells_those_in_its_way_twice_and_drains_and_comes_back(load, on, drain, later, live, read, api):
    load("lab", host("A", gpus=2))
    long, short = on("A", "long", **limited(1, "30d")), on("A", "short", **limited(1, "72h"))
    after = api.post("/machines", json=limited(1, "1h") | {"starts_at": later(hours=75)}).json()["items"][0]
    assert (
        drain(starts_at=later(hours=72), ends_at=later(hours=74), note="New fans").json()["maintenance"]["note"]
        == "New fans"
    )
    first = Notification.objects.get()
    assert (first.title, "New fans" in first.text) == ("Maintenance is in the way of long", True)
    live(hours=48)
    assert Notification.objects.get(title=first.title).created_at > first.created_at
    live(hours=25)
    assert (read(long)["state"], read(short)["reason"], read(after)["in_doubt"]) == ("waiting", "expired", False)
    assert api.post("/machines", json=limited(1, "1m")).status_code == 409
    live(hours=2)
    assert (read(long)["state"], read(after)["state"], Node.objects.get().draining) == ("running", "running", False)


def test_a_booking_in_a_windows_way_is_told_and_safe_again_when_it_is_called_off(
    load, api, drain, later, live, on_node
):
    load("lab", host("A", gpus=1))
    api.post("/machines", json=limited(1, "4h") | {"starts_at": later(hours=71), "machine": {"name": "b"}})
    drain(starts_at=later(hours=72), ends_at=later(hours=74))
    assert sorted(titles()) == ["Maintenance is in the way of b", "The booking of b is in doubt"]
    first = Notification.objects.get(title__startswith="Maintenance")
    live(hours=49)
    assert Notification.objects.get(title=first.title).created_at > first.created_at
    on_node("undrain", "A")
    assert sorted(titles()) == ["The booking of b holds again", "The maintenance in the way of b was called off"]


def test_an_undrain_ends_the_drain_under_way_and_leaves_the_planned_one(load, drain, later, on_node, api):
    load("lab", host("A"))
    drain(starts_at=later(hours=5)), drain(), on_node("undrain", "A")
    assert [(it["status"], bool(it["maintenance"])) for it in api.get("/nodes").json()["items"]] == [("up", True)]


def test_no_extension_runs_into_a_window(load, on, drain, later, act):
    load("lab", host("A", gpus=1))
    machine = on("A", "m", **limited(1, "1h"))
    drain(starts_at=later(hours=2))
    assert [act(machine, "extend", by=by).status_code for by in ("2h", "1h")] == [409, 202]


@pytest.mark.parametrize(
    "hours", [{"starts_at": -1}, {"starts_at": 3000}, {"starts_at": 2, "ends_at": 1}, {"ends_at": -1}]
)
def test_impossible_times_are_refused(load, drain, later, hours):
    load("lab", host("A"))
    assert drain(**{name: later(hours=ahead) for name, ahead in hours.items()}).status_code == 422
