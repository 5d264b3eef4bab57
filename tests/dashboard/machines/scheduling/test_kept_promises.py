"""What was promised stands when things run late, and when others extend, book or sweep."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.inventory.models import Hold, Node, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.actions.handing_over import hand_over
from dashboard.machines.models import Event, Machine
from dashboard.machines.scheduling.limits import OverLimit
from scheduler_core.providers.registry import KINDS
from tests.dashboard.machines.scheduling.test_lending import limited, moment
from tests.fixtures import host


def node(name):
    return Node.objects.get(name=name).pk


@pytest.fixture
def book(launch, later):
    return lambda gpus, limit, hours, **more: launch(**limited(gpus, limit) | more, starts_at=later(hours=hours))


@pytest.fixture
def drain(api_as, admin):
    return lambda name, **body: api_as(admin).post(f"/nodes/{node(name)}/drain", json=body)


@pytest.mark.parametrize("follows", ["booking", "maintenance"])
@pytest.mark.parametrize("max_gpus", [None, 2])
def test_a_start_that_is_a_moment_late_keeps_its_gap(
    follows, max_gpus, world, start, launch, book, drain, later, wait, read
):
    start(**limited(2, "1h"))
    waiting, gap_end = launch(**limited(2, "1h"), wait=True), later(hours=2)
    book(2, "2d", 2) if follows == "booking" else drain("n0", starts_at=gap_end, ends_at=later(days=2))
    Project.objects.update(max_gpus=max_gpus)
    world.stalled.add("stop")
    wait(hours=1), wait(seconds=5), world.mend(), wait(seconds=5)
    assert read(waiting)["state"] == "running"
    assert Machine.objects.get(pk=waiting["id"]).expires_at == moment(gap_end)
    assert not Machine.objects.exclude(doubt="").exists()


def test_a_start_that_would_lose_much_of_its_time_waits_for_all_of_it(world, start, launch, book, wait, read):
    start(**limited(2, "1h"))
    waiting, booking = launch(**limited(2, "30m"), wait=True), book(2, "1h", 1.5)
    world.stalled.add("stop")
    wait(hours=1), wait(minutes=10), world.mend(), wait(seconds=30)
    assert (read(waiting)["state"], read(waiting)["expected_at"]) == ("waiting", booking["expires_at"])


def test_an_admins_overruling_puts_the_other_booking_in_doubt(load, book, api_as, admin, wait, read):
    load("lab", host("n0", gpus=1))
    older = book(1, "1h", 6)
    wait(seconds=1)
    extended = book(1, "1h", 4)
    assert api_as(admin).post(f"/machines/{extended['id']}/extend", json={"by": "2h", "force": True}).status_code == 202
    wait(), wait(seconds=1)
    assert [read(one)["in_doubt"] for one in (extended, older)] == [False, True]


@pytest.mark.parametrize(
    ("other", "status"), [({}, 202), ({"model": "T4", "gpu_memory_gib": 16}, 409), ({"usd_per_hour": 9}, 409)]
)
def test_an_extension_moves_a_booking_only_to_its_like(other, status, load, start, book, act):
    load("lab", host("n0", gpus=1, usd_per_hour=1))
    machine = start(**limited(1, "1h"))
    book(1, "1h", 2)
    load("lab", host("n0", gpus=1, usd_per_hour=1), host("n1", gpus=1, **{"usd_per_hour": 1} | other))
    assert act(machine, "extend", by="5h").status_code == status


def test_a_booking_on_lent_capacity_is_extended_to_a_day_from_its_own_start(load, start, launch, book, act):
    load("lab", host("n0", gpus=2))
    start(resources={"gpus": 1}), launch(resources={"gpus": 2}, wait=True)
    booking = book(1, "1h", 100)
    assert [act(booking, "extend", by=by).status_code for by in ("24h", "23h")] == [409, 202]


def test_no_hold_is_wasted_on_a_node_whose_maintenance_has_no_end(load, start, launch, drain, api):
    load("lab", host("n0", gpus=2), host("n1", gpus=2))
    drain("n0", note="Until the part arrives")
    start(resources={"gpus": 1}), launch(resources={"gpus": 2}, wait=True)
    assert Hold.objects.get(kind="planned").node_id == node("n1")
    assert api.post("/machines", json={"resources": {"gpus": 1}}).status_code == 409


def test_a_booking_whose_time_passed_in_an_outage_is_not_started(world, start, book, wait, states):
    spot, booking = start(**limited(2, "9h", provisioning_model="SPOT")), book(2, "1h", 1)
    wait(hours=3)
    assert states(spot, booking) == ["running", "deleted"]
    assert not Machine.objects.get(pk=spot["id"]).events.filter(title__startswith="Notice").exists()


@pytest.mark.parametrize("rival", ["sweep", "booking"])
def test_a_promised_start_keeps_its_part_of_a_limit(rival, load, start, launch, api, later, live, states):
    load("lab", host("n0", gpus=4), host("n1", gpus=3))
    start(**limited(2, "1h"), node=node("n0"))
    waiting = launch(**limited(4, "2h"), wait=True)
    Project.objects.update(max_gpus=4)
    more = {"count": 6, "together": False} if rival == "sweep" else {"starts_at": later(hours=2)}
    reply = api.post("/machines", json=limited(1, "3h") | more | {"node": node("n1")})
    assert reply.status_code == (202 if rival == "sweep" else 403)
    live(hours=1)
    assert states(waiting) == ["running"]


def test_a_due_start_keeps_its_hold_while_its_limit_is_being_left(real_nodes, start, launch, wait, states):
    world = real_nodes(host("n0", gpus=2), host("n1", gpus=1))
    blocker = start(**limited(1, "1h"), node=node("n0"))
    waiting = launch(**limited(2, "2h"), wait=True)
    Project.objects.update(max_gpus=2)
    launch(**limited(1, "1h"), count=3, together=False, node=node("n1")), wait()
    world.stalled.add("stop")
    wait(hours=1), wait(seconds=5)
    assert Machine.objects.get(pk=waiting["id"]).expected_at == timezone.now()
    world.mend(), wait(seconds=5)
    assert (states(blocker, waiting), slips()) == (["stopped", "running"], [])


def test_a_booking_counts_with_the_gpus_of_its_shape(world, api, later):
    shapes = [{"name": "both", "cpus": 4, "memory_gib": 8, "gpus": 2}]
    with changing_fleet():
        Source.objects.update(declared_traits={"launches": True, "shapes": shapes})
    Project.objects.update(max_booked_gpu_hours=3)
    replies = [api.post("/machines", json=limited(1, "1h") | {"starts_at": later(hours=hours)}) for hours in (2, 4)]
    assert [reply.status_code for reply in replies] == [202, 403]


def test_a_booking_is_handed_over_only_within_the_heirs_limit(load, book, api_as, admin, member, later):
    load("lab", host("n0", gpus=2))
    Project.objects.update(max_gpus_per_member=1)
    book(1, "1h", 2)
    other = api_as(admin).post("/machines", json=limited(1, "1h") | {"starts_at": later(hours=2)}).json()["items"][0]
    with pytest.raises(OverLimit):
        hand_over(admin, other["id"], member)


@pytest.mark.parametrize(
    ("nodes", "spot_ends"),
    [
        ([host("n0", gpus=2)], "running"),
        ([host("n0", gpus=1), host("n1", gpus=1)], "running"),
        ([host("n0", gpus=1), host("n1", gpus=1, model="T4", gpu_memory_gib=16)], "stopped"),
    ],
)
def test_a_booking_takes_idle_capacity_that_is_as_good_before_a_spot_machines(
    nodes, spot_ends, real_nodes, start, book, live, states
):
    real_nodes(*nodes)
    with changing_fleet():  # so that it is booked with a fair share
        Source.objects.update(declared_traits={"launches": True, "default_cpus": 1, "default_memory_gib": 1})
    booking = book(1, "1h", 1, policy="first_fit")
    spot = start(**limited(1, "9h", provisioning_model="SPOT"), node=node("n0"))
    live(hours=1)
    assert states(booking, spot) == ["running", spot_ends]


def test_a_booking_is_not_accepted_for_before_spot_machines_can_have_left(load, start, api, later, live, states):
    load("lab", host("n0", gpus=1))
    start(**limited(1, "9h", provisioning_model="SPOT", notice="10m"))
    refused = api.post("/machines", json=limited(1, "1h") | {"starts_at": later(minutes=2)}).json()
    booking = api.post("/machines", json=limited(1, "1h") | {"starts_at": refused["next_start"]}).json()["items"][0]
    live(seconds=(moment(refused["next_start"]) - timezone.now()).total_seconds())
    assert (refused["code"], states(booking)) == ("too_soon", ["running"])


@pytest.fixture
def last_read(world, monkeypatch):
    """Makes the source one that reads itself, and says when it last did and what has gone wrong since."""
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], reader=lambda config, site: None))

    def last_read(error="", **ago):
        with changing_fleet():
            Source.objects.update(synced_at=timezone.now() - timedelta(**ago), error=error)

    return last_read


def slips():
    return list(Event.objects.filter(title="Expected later").values_list("message", flat=True))


def test_a_due_start_on_a_source_that_cannot_be_read_is_told_once(start, launch, last_read, wait, read):
    start(**limited(2, "1h"))
    waiting = launch(**limited(2, "1h"), wait=True)
    last_read("No route", days=1)
    for _ in range(4):
        wait(minutes=61)
    assert (slips(), read(waiting)["expected_at"]) == (["Its source, lab, cannot be read."], None)
    last_read(), wait()
    assert read(waiting)["state"] == "running"


def test_a_restart_tells_nobody_of_a_slip(start, launch, last_read, wait):
    start(**limited(2, "1h"))
    launch(**limited(2, "1h", provisioning_model="SPOT"), wait=True)
    last_read(hours=1), wait(), last_read(), wait()
    assert slips() == []


def test_a_booking_that_came_due_in_an_outage_starts_at_the_first_reading_without_alarm(book, last_read, wait, read):
    booking = book(2, "9h", 1)
    last_read(), wait(minutes=90)
    assert (read(booking)["state"], read(booking)["in_doubt"]) == ("waiting", False)
    last_read(), wait()
    assert read(booking)["state"] == "running"


@pytest.mark.parametrize(("error", "words"), [("", "lab is about to be read"), ("No route", "lab cannot be read")])
def test_a_booking_that_is_refused_for_want_of_a_reading_says_so(api, later, last_read, error, words):
    last_read(error, hours=1)
    refused = api.post("/machines", json=limited(1, "1h") | {"starts_at": later(hours=5)})
    assert (refused.status_code, words in refused.text, "count as staying" in refused.text) == (409, True, False)
