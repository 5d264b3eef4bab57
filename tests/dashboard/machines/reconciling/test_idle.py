"""A machine that nobody uses is found, its owner is warned, and it is stopped with its files."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.starters import install_starters
from dashboard.inventory.models import Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.idleness import note_work
from dashboard.machines.models import GpuDay, Machine
from dashboard.machines.reconciling.measuring import due_measurements, measure
from dashboard.notifications.models import Notification
from dashboard.samples.present import machines_now
from scheduler_core.providers.protocol import Meter
from scheduler_core.providers.registry import KINDS
from tests.fixtures import host

GPUS = {"gpus": 2, "cpus": 2}
RULE = {"idle_timeout": "10m", "max_run_duration": "5h", "instance_termination_action": "DELETE"}


@pytest.fixture
def world(world, monkeypatch):
    """Its machines do what `doing` says: nothing, at first. With None they do not answer."""
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], measured_by_login=False))
    world.doing, began = {}, timezone.now()

    def meter(attempt):
        if world.doing is None:
            return None
        doing = {"untouched_seconds": 9999, "idle_cards": len(attempt.cards), "cpus": 0.01} | world.doing
        cpus, seconds = doing.pop("cpus"), (timezone.now() - began).total_seconds()
        traffic_bytes = doing.pop("bytes_a_second", 10_000) * seconds
        return Meter(cpus and cpus * seconds, 1.5, traffic_bytes=traffic_bytes, **doing)

    world.meter = meter
    return world


@pytest.fixture
def minutes(wait):
    def minutes(count):
        for _ in range(count):
            wait(minutes=1)
            for work in due_measurements() * 2:  # a repeated task is harmless
                measure(work.key)
            wait()

    return minutes


@pytest.fixture
def machine(world, start, minutes):
    """Measured once."""
    machine = start(resources=GPUS, scheduling=RULE)
    minutes(1)
    return machine


def row():
    return Machine.objects.order_by("launch_id").first()


def told():
    return list(Notification.objects.order_by("pk").values_list("title", flat=True))


def test_it_is_warned_then_has_its_notice_and_is_stopped_and_never_deleted(machine, minutes, read, world, api):
    began = timezone.now()
    minutes(4)
    assert (row().idle_since, told()) == (began, [])
    assert machines_now([row().id], timezone.now())[row().id].cpus_used == pytest.approx(0.01)
    minutes(1)
    assert (told(), row().idle_stop_at) == ([f"{machine['name']} is idle"], began + timedelta(minutes=10))
    minutes(5)
    assert (read(machine)["state"], len(world.warnings)) == ("running", 1)
    world.doing = {"cpus": 2}  # it saves its work
    minutes(1)
    stopped = read(machine)
    assert (stopped["state"], stopped["reason"], stopped["idle_since"]) == ("stopped", "idle", None)
    assert list(world.machines.values()) == ["stopped"]


@pytest.mark.parametrize(
    "doing",
    [
        {"cpus": 0.2},
        {"idle_cards": 1},
        {"untouched_seconds": 20},
        {"bytes_a_second": 200_000},
        {"cpus": None},
        {"idle_cards": None},
        {"untouched_seconds": None},
        None,
    ],
    ids=str,
)
def test_work_of_any_kind_or_use_that_is_not_known_starts_the_count_again(machine, minutes, world, doing):
    minutes(5)
    world.doing = doing
    minutes(6)
    assert (row().state, row().reclaim_at, row().idle_warned_at) == ("running", None, None)
    assert row().idle_since is None or timezone.now() - row().idle_since < timedelta(minutes=1)


@pytest.mark.parametrize("after", [5, 10], ids=["warned", "under notice"])
def test_one_key_counts_though_it_came_while_a_slow_measurement_was_ending(world, start, minutes, clock, after):
    """Its meter was read at once, and then the host's cards, or another machine, took ten seconds to answer."""
    touched_at, answer = timezone.now(), world.meter
    start(resources=GPUS, scheduling=RULE | {"notice": "5m"})
    minutes(after)

    def meter(attempt):
        return replace(answer(attempt), untouched_seconds=int((timezone.now() - touched_at).total_seconds()))

    def slow_meter(attempt):
        found = meter(attempt)
        clock.shift(10)
        return found

    world.meter = slow_meter
    minutes(1)
    assert (bool(row().idle_warned_at), row().has_idle_notice) == (True, after == 10)
    world.meter, touched_at = meter, timezone.now() - timedelta(seconds=8)
    minutes(1)
    assert (row().reclaim_at, row().idle_warned_at) == (None, None)


def test_one_missed_measurement_neither_resets_the_count_nor_stops_it(machine, minutes, world):
    minutes(9)
    since, world.doing = row().idle_since, None
    minutes(1)
    assert (row().idle_since, row().reclaim_at) == (since, None)
    world.doing = {}
    minutes(1)
    assert row().has_idle_notice


@pytest.mark.parametrize("after", [5, 10], ids=["warned", "under notice"])
@pytest.mark.parametrize("by", ["button", "gateway"])
def test_its_owner_keeps_it_by_the_button_or_by_working(machine, minutes, client_as, member, wait, after, by):
    minutes(after)
    page = client_as(member)
    assert "Keep it running" in page.get(f"/machines/{machine['id']}/").text
    page.post(f"/machines/{machine['id']}/keep/") if by == "button" else note_work(row().id)
    kept_at = timezone.now()
    minutes(4)
    assert (row().state, row().reclaim_at, row().idle_since, row().idle_warned_at) == ("running", None, kept_at, None)


def test_one_whose_time_limit_comes_first_is_not_told_that_it_keeps_its_files(world, start, minutes):
    start(scheduling=RULE | {"max_run_duration": "9m"})
    minutes(8)
    assert (bool(row().idle_since), told()) == (True, [])


def test_an_idle_machine_is_not_written_to_again(machine, minutes, django_assert_max_num_queries):
    minutes(1)
    with django_assert_max_num_queries(99) as queries:
        minutes(1)
    assert [one["sql"] for one in queries if one["sql"].startswith('UPDATE "machines_machine"')] == []


def test_idle_cards_are_counted_only_while_they_are_measured(machine, minutes, world, wait):
    world.doing = {"idle_cards": 1}
    minutes(3), wait(hours=1), minutes(4)
    watched, idle = map(sum, zip(*GpuDay.objects.values_list("watched_gpu_hours", "idle_gpu_hours"), strict=True))
    assert (watched, idle) == pytest.approx((0.2, 0.1))


def test_the_hours_given_back_last_until_it_starts_again_or_would_have_ended(machine, minutes, wait, act, api):
    def given_back():
        days = {"first": f"{row().first_ran_at:%Y-%m-%d}"}
        return api.get("/usage", params=days).json()["totals"][0]["given_back_gpu_hours"]

    minutes(11), wait(hours=1)
    assert given_back() == pytest.approx(2)
    act(machine, "start"), wait(), minutes(12), wait(hours=9)
    assert (row().reason, given_back()) == ("idle", pytest.approx(2 + 2 * (5 - 12 / 60)))


def test_admins_see_what_is_idle_and_who_waits_and_can_remind_and_stop(
    world, start, launch, minutes, client_as, admin, read
):
    machine, page = start(resources=GPUS), client_as(admin)
    waiting = launch(resources={"gpus": 1}, wait=True)
    page.post(f"/machines/{machine['id']}/stop-idle/")
    minutes(3)
    assert read(machine)["state"] == "running"
    page.post(f"/machines/{machine['id']}/remind/")
    assert told() == [f"{admin} asks whether you still need {machine['name']}"]
    listed = page.get("/machines/idle/").text
    assert [text in listed for text in ("1 machine, with 2 GPUs", waiting["name"], "Reminded")] == [True] * 3
    page.post(f"/machines/{machine['id']}/stop-idle/")
    assert read(machine)["state"] == "running"
    minutes(1)
    assert [(one["state"], one["reason"]) for one in map(read, (machine, waiting))] == [
        ("stopped", "idle"),
        ("running", None),
    ]


@pytest.mark.parametrize(("asked", "granted"), [(None, 3600), ("10m", 600), ("4h", 3600)])
def test_a_projects_max_idle_caps_it(world, start, api_as, admin, asked, granted):
    assert api_as(admin).patch("/projects/default", json={"max_idle": "59s"}).status_code == 422
    assert api_as(admin).patch("/projects/default", json={"max_idle": "1h"}).json()["max_idle"] == 3600
    assert start(scheduling={"idle_timeout": asked})["scheduling"]["idle_timeout"] == granted


@pytest.mark.parametrize("source", ["simulated", "cannot stop"])
def test_it_is_refused_where_it_cannot_hold_unless_it_is_only_a_default(real_nodes, api, start, source):
    real_nodes(host("n0", gpus=2))
    traits = {"launches": True, "can_stop": source != "cannot stop"}
    with changing_fleet():
        Source.objects.update(simulated=source == "simulated", declared_traits=traits)
    install_starters(), Project.objects.update(max_idle_seconds=600)
    assert MachineTemplate.objects.get(name="gpu-1").request["scheduling"]["idle_timeout"] == "4h"
    refusal = api.post("/machines", json={"scheduling": {"idle_timeout": "1h"}})
    assert (refusal.status_code, "idle_timeout" in refusal.json()["detail"]) == (409, True)
    assert start(template="gpu-1")["scheduling"]["idle_timeout"] is None
    MachineTemplate.objects.update(locked=["scheduling.idle_timeout"])
    assert api.post("/machines", json={"template": "gpu-1"}).status_code == 409
    cleared = api.post("/machines", json={"template": "gpu-1", "scheduling": {"idle_timeout": None}})
    assert cleared.json()["code"] == "locked"
