"""The last notification about a machine is true of it, and whatever happens to it unasked reaches its owner."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.notifications.models import Notification
from scheduler_core.providers.protocol import Refused
from scheduler_core.providers.quoting import Quoting
from tests.fixtures import host

ALL = {"gpus": 2}
DELETED_SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}


@pytest.fixture
def told(member):
    return lambda: list(Notification.objects.filter(user=member).order_by("pk").values_list("title", flat=True))


def named(name):
    return {"machine": {"name": name}}


def test_a_second_eviction_in_the_same_minute_is_told_and_so_is_its_end(world, start, end, wait, told):
    start(resources=ALL, scheduling=DELETED_SPOT, **named("spot"))
    standard = start(resources=ALL)
    assert told() == ["spot is being preempted"]
    end(standard), wait(seconds=1)
    assert (told(), world.warnings[-1][1]) == (["spot runs on"], "")
    start(resources=ALL, **named("second"))
    assert told() == ["spot is being preempted"]
    wait(seconds=30), wait(seconds=1), wait(seconds=1)
    assert told() == ["spot is deleted", "second is ready"]


def test_every_machine_that_an_admin_deletes_is_named(world, api, api_as, admin, wait, told):
    for count, title in ((3, "m-1, m-2 and m-3"), (7, "m-1, m-2, m-3, m-4, m-5 and 2 more")):
        for machine in api.post("/machines", json={"count": count, **named("m")}).json()["items"]:
            api_as(admin).delete(f"/machines/{machine['id']}")
        wait(minutes=2)
        assert told()[-1] == f"admin deleted {title}"


def test_a_machine_leaves_a_shared_notification_when_it_is_no_longer_true_of_it(world, api, act, wait, told):
    request = {"count": 2, "scheduling": {"max_run_duration": "1m"}, **named("m")}
    first, second = api.post("/machines", json=request).json()["items"]
    wait(), wait(minutes=1), wait(seconds=1)
    assert told() == ["m-1 and m-2 are stopped"]
    act(first, "start")
    assert (told(), Notification.objects.get().path) == (["m-2 is stopped"], f"/machines/{second['id']}/")


def test_a_reminder_is_on_the_readers_clock_and_goes_with_an_extension(
    world, start, act, wait, told, client_as, member
):
    machine = start(scheduling={"max_run_duration": "2h"}, **named("m"))
    wait(hours=1)
    page = client_as(member).get("/notifications/").text
    assert (told(), "{moment}" in page, f'At <time datetime="{machine["expires_at"][:19]}' in page) == (
        ["m ends soon"],
        False,
        True,
    )
    act(machine, "extend", by="1d")
    assert told() == []


@pytest.mark.parametrize(
    ("upset", "maintenance", "title"),
    [
        ("drain", "TERMINATE", "m was interrupted"),
        ("fail", "MIGRATE", "m was interrupted"),
        ("drain", "MIGRATE", "m was moved to another node"),
    ],
)
def test_a_restart_or_a_move_that_needs_no_wait_is_told(
    load, start, on_node, wait, read, told, upset, maintenance, title
):
    load("lab", host("n0"), host("n1"))
    machine = start(policy="first_fit", scheduling={"on_host_maintenance": maintenance}, **named("m"))
    on_node(upset), wait(seconds=1)
    assert (read(machine)["state"], read(machine)["node"]["name"], told()) == ("running", "n1", [title])


@pytest.mark.parametrize(("by", "title"), [("", "m was interrupted"), ("user", "m is stopped")])
def test_a_crash_and_a_shutdown_from_outside_are_told(world, start, wait, told, by, title):
    world.machines[start(**named("m"))["attempt_id"]], world.report = "stopped", {"ended_by": by}
    wait(seconds=11), wait(seconds=1)
    assert told() == [title]


def test_an_owners_own_actions_tell_nothing_and_an_admins_all_do(world, start, act, end, api_as, admin, wait, told):
    machine = start(scheduling={"max_run_duration": "1h"}, **named("m"))
    act(machine, "stop"), wait()
    api_as(admin).post(f"/machines/{machine['id']}/start"), wait()
    api_as(admin).post(f"/machines/{machine['id']}/extend", json={"by": "1h"}), end(machine)
    assert told() == ["admin started m", "admin extended m"]


def test_an_admins_extension_is_told_with_its_length_and_the_new_end(world, start, api_as, admin, member):
    machine = start(scheduling={"max_run_duration": "1h"})
    api_as(admin).post(f"/machines/{machine['id']}/extend", json={"by": "3h"})
    told = member.notifications.get()
    assert (told.text, told.moment) == ("By 3 h, until {moment}.", timezone.now() + timedelta(hours=4))


def test_a_script_that_was_cut_off_is_flagged(world, start, act, wait, read, told, client_as, member):
    machine = start(machine={"name": "m", "startup_script": "sleep 600"})
    act(machine, "stop"), wait()
    world.report = {"script_interrupted": True}
    act(machine, "start"), wait(), wait(seconds=11)
    assert (read(machine)["script_interrupted"], told()) == (True, ["The start-up script of m was cut off"])
    assert "was cut off, and is not run again" in client_as(member).get(f"/machines/{machine['id']}/").text


@pytest.mark.parametrize(
    ("raw", "plain"),
    [
        (
            "write /var/lib/containers/x: no space left on device",
            "Podman cannot start: there is too little disk space.",
        ),
        ("crun: /sys/fs/cgroup/x: OCI error", "Podman cannot start. An admin can read the cause on its page."),
    ],
)
def test_only_admins_read_an_engines_own_words(
    world, launch, wait, read, api, api_as, client_as, admin, member, raw, plain
):
    world.fail_before["create"] = Refused(Quoting("Podman cannot start", raw))
    machine = launch()
    wait(), wait(seconds=1)
    path = f"/machines/{machine['id']}"
    assert (read(machine)["state"], read(machine)["message"], Notification.objects.get().text) == (
        "failed",
        plain,
        plain,
    )
    assert [raw in one.get(f"{path}/events").text for one in (api, api_as(admin))] == [False, True]
    assert [raw in client_as(one).get(f"{path}/").text for one in (member, admin)] == [False, True]
