from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.inventory.models import Hold
from dashboard.inventory.sources import effects_of_deleting
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from scheduler_core.model.node import Workload
from scheduler_core.providers.protocol import Refused
from tests.dashboard.machines.scheduling.test_lending import limited, moment
from tests.fixtures import host


@pytest.fixture
def ask(api, later):
    return lambda gpus, limit, hours, **more: api.post(
        "/machines", json=limited(gpus, limit) | {"starts_at": later(hours=hours)} | more
    )


@pytest.fixture
def book(ask):
    def book(*arguments, **more):
        reply = ask(*arguments, machine={"name": "booking"}, **more)
        assert reply.status_code == 202, reply.content
        return reply.json()["items"][0]

    return book


def titles():
    return [one.title for one in Notification.objects.all()]


def test_it_starts_and_ends_on_time_and_the_next_may_follow_at_once(load, book, live, read, states):
    load("lab", host("n0", gpus=4))
    first, second = book(4, "2d", 48), book(4, "1h", 96)
    assert (first["state"], first["expected_at"], first["message"]) == (
        "waiting",
        first["starts_at"],
        "GPUs 0, 1, 2, 3 on n0 are kept for it.",
    )
    live(hours=47, minutes=59)
    assert (states(first), titles()) == (["waiting"], [])
    live(minutes=1)
    assert (states(first), read(first)["expires_at"]) == (["running"], second["starts_at"])
    live(hours=48)
    assert states(first, second) == ["stopped", "running"]


def test_only_certain_capacity_is_booked_and_a_refusal_gives_the_next_time(load, start, ask, api):
    load("lab", host("n0", gpus=4, workloads=(Workload("theirs", gpus=1),)))
    start(resources={"gpus": 1}), start(**limited(2, "10h"))
    refused = ask(2, "1h", 5).json()
    assert f"can be promised is {datetime.fromisoformat(refused['next_start']):%Y-%m-%d %H:%M} UTC" in refused["detail"]
    assert api.post("/machines", json=limited(2, "1h") | {"starts_at": refused["next_start"]}).status_code == 202
    never = ask(3, "1h", 500)
    assert (never.status_code, never.json()["next_start"], "count as staying" in never.text) == (409, None, True)


def test_a_booking_does_not_take_a_planned_start(load, start, launch, ask):
    load("lab", host("n0", gpus=1))
    start(**limited(1, "1h")), launch(**limited(1, "4h"), wait=True)
    assert [ask(1, "1h", hours).status_code for hours in (2, 5)] == [409, 202]


@pytest.mark.parametrize(
    ("hours", "more", "words"),
    [
        (-1, {}, "already passed"),
        (121 * 24, {}, "at most 120 days"),
        (1, {"scheduling": {}}, "needs a time limit"),
        (1, {"scheduling": {"provisioning_model": "SPOT", "max_run_duration": "1h"}}, "spot machine"),
        (1, {"starts_at": "2030-01-01T09:00"}, "timezone"),
        (1, {"starts_at": "9999-12-31T23:59:59-12:00"}, "starts_at"),
        (1, {"resources": {"gpu_models": ["T4"], "gpus": 1}}, "Offers cannot be booked"),
        (1, {"filters": {"sources": ["gone"]}}, "no source named"),
    ],
)
def test_what_cannot_be_booked_is_a_clear_422(load, ask, hours, more, words):
    load("lab", host("n0", gpus=1), host("offer", gpus=1, model="T4", kind="offer"))
    reply = ask(1, "1h", hours, **more)
    assert (reply.status_code, words in reply.text, Machine.objects.count()) == (422, True, 0)


def test_cancelling_gives_its_time_to_others(load, book, ask, end):
    load("lab", host("n0", gpus=1))
    end(book(1, "1h", 5))
    assert (Hold.objects.count(), ask(1, "1h", 5).status_code) == (0, 202)


def test_it_moves_when_its_node_fails_and_its_owner_hears_only_of_doubt(load, book, on_node, read, live):
    load("lab", host("n0", gpus=1), host("n1", gpus=1))
    booking = book(1, "1h", 5)
    on_node("fail", "n0")
    assert ("on n1" in read(booking)["message"], titles()) == (True, [])
    on_node("fail", "n1")
    assert (read(booking)["in_doubt"], titles()) == (True, ["The booking of booking is in doubt"])
    assert Notification.objects.get().text.startswith("n1 is down.")
    on_node("recover", "n0")
    assert titles() == ["The booking of booking holds again"]
    live(hours=5)
    assert read(booking)["state"] == "running"


def test_a_booking_that_its_only_node_refuses_once_starts_there_all_the_same(world, book, wait, read):
    booking, create, refusals = book(2, "1h", 1), world.create, [Refused("Not now.")]

    def refusing_once(attempt):
        if refusals:
            raise refusals.pop()
        return create(attempt)

    world.create = refusing_once
    wait(hours=1), wait(seconds=1), wait(seconds=1)
    assert (refusals, read(booking)["state"]) == ([], "running")


def test_a_booking_tries_another_node_first_and_fails_when_refusals_do_not_end(real_nodes, book, wait, read):
    world = real_nodes(host("n0", gpus=2), host("n1", gpus=2))
    booking, world.refusing = book(2, "1h", 1), {"n0", "n1"}
    wait(hours=1), [wait(seconds=1) for _ in range(10)]
    tried = Machine.objects.get().refused_by
    assert (read(booking)["state"], len(tried), len(set(tried[:2]))) == ("failed", 5, 2)


def test_a_real_booking_never_moves_to_a_simulated_node(world, load, book, on_node, read):
    load("demo", host("d0", gpus=2))
    booking = book(1, "1h", 5)
    on_node("drain")
    assert read(booking)["in_doubt"]


def test_a_borrower_that_is_slow_to_start_still_ends_before_the_booking(world, book, launch, wait, read):
    booking = book(2, "1h", 1)
    world.stalled.add("create")
    borrower = launch(**limited(2, "59m"))
    wait(), wait(minutes=5), world.mend(), wait(seconds=5)
    assert (read(borrower)["state"], read(borrower)["expires_at"]) == ("running", booking["starts_at"])
    assert not read(booking)["in_doubt"]


@pytest.mark.parametrize(
    ("each", "policy", "is_cut_short"),
    [
        ({"gpus": 1}, None, False),
        ({"gpus": 1, "cpus": 20}, None, True),
        ({"cpus": 20}, None, True),
        ({"gpus": 1}, "affinity", False),
        ({"gpus": 1}, "anti-affinity", True),
    ],
)
def test_a_slow_start_is_cut_short_only_for_a_booking_that_needs_its_capacity(
    world, launch, end, group, later, wait, each, policy, is_cut_short
):
    request = limited(1, "1h", instance_termination_action="DELETE") | ({"hints": group(policy)} if policy else {})
    request["resources"] = {"cpus": 1, "memory_gib": 1} | each
    first = launch(resources={"gpus": 1, "cpus": 1, "memory_gib": 1})
    world.stalled.add("create")
    slow = launch(**request)
    end(first)  # so that the booking takes the other card
    booked_for = later(minutes=62)
    launch(**request, starts_at=booked_for, policy="first_fit")
    wait(minutes=5), world.mend(), wait(seconds=30)
    assert Machine.objects.get(pk=slow["id"]).expires_at == moment(booked_for if is_cut_short else later(hours=1))


@pytest.mark.parametrize(
    ("is_real", "action", "status"), [(True, "STOP", 409), (True, "DELETE", 202), (False, "STOP", 202)]
)
@pytest.mark.parametrize("order", ["runs, booked", "booked, booked", "booked, runs"])
def test_a_member_that_will_stay_stopped_on_a_node_counts_there_for_a_later_one(
    real_nodes, load, api, group, later, live, read, is_real, action, status, order
):
    real_nodes(host("n0", gpus=2)) if is_real else load("lab", host("n0", gpus=2))
    member = limited(1, "1h", instance_termination_action=action) | {"hints": group("anti-affinity")}
    starts = {"runs, booked": (0, 3), "booked, booked": (1, 3), "booked, runs": (3, 0)}[order]
    replies = [api.post("/machines", json=member | ({"starts_at": later(hours=at)} if at else {})) for at in starts]
    assert [reply.status_code for reply in replies] == [202, status]
    live(hours=3, minutes=1)
    bookings = [one for reply in replies for one in reply.json().get("items", ()) if one["starts_at"]]
    assert not [one for one in bookings if read(one)["state"] == "waiting"]


def test_its_owner_hears_when_the_machine_before_it_does_not_leave(world, start, book, wait, read):
    start(**limited(2, "1h"))
    booking = book(2, "1h", 1)
    world.stalled.add("stop")
    wait(hours=1), wait(minutes=3)
    assert "has not left yet" in read(booking)["message"]
    world.mend(), wait(seconds=5)
    assert read(booking)["state"] == "running"


def test_a_booking_is_extended_only_up_to_the_next(load, book, act, ask):
    load("lab", host("n0", gpus=1))
    first, second = book(1, "1h", 5), book(1, "1h", 8)
    assert act(first, "extend", by="3h").json()["latest_end"][:19] == second["starts_at"][:19]
    assert (act(first, "extend", by="2h").status_code, ask(1, "30m", 7).status_code) == (202, 409)


def test_limits_count_a_booking_during_its_own_time(load, book, ask, api):
    load("lab", host("n0", gpus=8))
    Project.objects.update(max_gpus=4)
    book(4, "2h", 10)
    now = [api.post("/machines", json=limited(4, limit)) for limit in ("11h", "10h")]
    assert [reply.status_code for reply in now] == [403, 202]
    assert "booked or still in use at" in now[0].json()["detail"]
    assert [ask(1, "1h", hours).status_code for hours in (5, 11, 12)] == [403, 403, 202]


def test_a_booking_counts_against_the_budget_of_its_own_month(load, clock, ask):
    clock.move_to(timezone.now().replace(day=10))
    load("lab", host("n0", gpus=1, usd_per_hour=10))
    Project.objects.update(monthly_budget_usd=150)
    assert [ask(1, "10h", days * 24).status_code for days in (1, 2, 31, 32)] == [202, 403, 202, 403]
    next_month = timezone.now() + timedelta(days=32)
    assert f"In {next_month:%B} its other machines will spend $100.00" in ask(1, "10h", 32 * 24).json()["detail"]


def test_a_project_caps_how_far_ahead_and_how_much_one_person_books(load, ask, act, api_as, admin, later):
    load("lab", host("n0", gpus=8))
    Project.objects.update(max_booking_ahead_seconds=timedelta(days=7).total_seconds(), max_booked_gpu_hours=10)
    assert ask(1, "1h", 8 * 24).json()["limit"] == "max_booking_ahead"
    first = ask(4, "2h", 5).json()["items"][0]
    assert ask(1, "3h", 50).json()["limit"] == act(first, "extend", by="1h").json()["limit"] == "max_booked_gpu_hours"
    assert api_as(admin).post("/machines", json=limited(1, "3h") | {"starts_at": later(hours=50)}).status_code == 202


def test_one_machine_of_a_booked_batch_is_extended_by_itself(load, ask, act, wait):
    load("lab", host("n0", gpus=2))
    act(ask(1, "1h", 5, count=2).json()["items"][1], "extend", by="2h"), wait()
    assert [ask(1, "1h", 6).status_code for _ in range(2)] == [202, 409]


def test_deleting_its_source_warns_first_and_then_tells_its_owner(load, book, api_as, admin, wait, read):
    source, booking = load("lab", host("n0", gpus=1)), book(1, "1h", 5)
    assert "1 booked machine" in effects_of_deleting(source)[0]
    api_as(admin).delete("/sources/lab"), wait()
    assert (read(booking)["in_doubt"], Hold.objects.count()) == (True, 0)


def test_its_page_and_its_row_show_the_price_that_it_then_runs_at(load, book, live, read, client_as, member):
    load("lab", host("n0", gpus=4, usd_per_hour=10))
    booking, browser = book(2, "1h", 1), client_as(member)
    assert "<dt>Price</dt><dd>$5.00 an hour of running</dd>" in browser.get(f"/machines/{booking['id']}/").text
    assert ">$5.00</td>" in browser.get("/machines/").text
    live(hours=1)
    assert (read(booking)["state"], read(booking)["usd_per_hour"]) == ("running", 5)
