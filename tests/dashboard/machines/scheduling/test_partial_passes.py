"""The queue plans again only what a change can affect, and leaves nobody waiting who could start."""

import random
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import User
from dashboard.background.leases import is_due
from dashboard.base.refusals import Refusal
from dashboard.inventory.models import Hold, Source
from dashboard.inventory.revisions import changing_fleet, fleet_state
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine, start_machine, stop_machine
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.reconcile import reconcile
from dashboard.machines.runs import month_of
from dashboard.machines.scheduling import limits, outlooks, queue
from dashboard.machines.scheduling.placing import only_asking
from dashboard.machines.scheduling.queue import admit_when_changed, plan_queue, queue_state
from dashboard.teams.projects.changes import add_project, change_project
from scheduler_core.planning import planner
from scheduler_core.providers.registry import KINDS
from tests.fixtures import host

QUERIES = [
    ["=", "$free_gpus", 1],
    [">=", "$num_instances", 1],
    ["not", [">", "$free_gpus", 1]],
    ["and", ["=", "$host", "a0"], [">=", "$free_gpus", 2]],
    ["or", [">", "$free_gpus", 3], ["=", "$host", "c0"]],
]


@pytest.fixture
def run(clock, monkeypatch):
    """`run(seconds)` does what a server would in that time, but for the whole pass that would mend any oversight."""
    monkeypatch.setattr(queue, "WHOLE_PASS_SECONDS", 1e9)

    def run(seconds=0):
        end = timezone.now() + timedelta(seconds=seconds)
        for _ in range(200):
            revision, delay_s = fleet_state().revision, admit_when_changed()
            for machine_id in list(Machine.objects.filter(is_due()).order_by("launch_id", "number").values_list("id")):
                reconcile(*machine_id)
            if fleet_state().revision == revision and delay_s != 0:
                if (now := timezone.now()) >= end:
                    return
                due = Machine.objects.filter(due_at__gt=now).values_list("due_at", flat=True)
                step = min(end, *due, now + timedelta(seconds=delay_s or seconds)) - now
                clock.shift(max(step, timedelta(microseconds=1)))
        raise AssertionError("background work goes round in circles")

    return run


def ask(user, source=None, gpus=1, limit="1h", query=None, spot=False, **options):
    request = {"resources": {"gpus": gpus}, "scheduling": {"max_run_duration": limit}, "hints": {"queries": query}}
    request["scheduling"] |= {"provisioning_model": "SPOT"} if spot else {}
    request["filters"] = {"sources": [source]} if source else {}
    return launch(user, LaunchRequest(request, **{"wait": True} | options))[0]


def state_of(machine):
    return Machine.objects.get(pk=machine.pk).state


def what_a_whole_pass_would_change():
    with only_asking() as placer:
        plan_queue(placer)
    changed = {change.machine.name: change.changed_fields for change in placer.changes.values()}
    return {name: fields for name, fields in changed.items() if fields.keys() & {"state", "holding", "reclaim_at"}} | {
        key: held for key, held in placer.holds.items() if not Hold.objects.filter(pk=key).exists() or not held
    }


@pytest.mark.parametrize("seed", [6, 7])
def test_a_whole_pass_finds_nothing_that_the_partial_ones_missed(load, run, monkeypatch, seed):
    rng, people = random.Random(seed), [ensure_user(name, "member") for name in ("ann", "bob", "cy")]
    monkeypatch.setattr(planner, "MOST_IN_LINE", 200 if seed % 2 else 2)
    add_project("limited", {"max_gpus": 3}, [person.username for person in people])

    def read(name, gpus):
        load(name, host(f"{name}0", gpus, usd_per_hour=gpus))

    def launch_one():
        options = rng.choice([{}, {}, {"query": rng.choice(QUERIES)}, {"spot": True}, {"count": 3, "together": False}])
        options = rng.choice([options] * 7 + [{"starts_at": timezone.now() + timedelta(minutes=30)}])
        source, project = rng.choice(["a", "a", "b", "c", None]), rng.choice(["default", "limited"])
        ask(
            rng.choice(people),
            source,
            rng.choice([1, 2, 2]),
            rng.choice(["1h", "3h", None]),
            project=project,
            **options,
        )

    def act_on(act, *states, **options):
        if machines := list(Machine.objects.filter(state__in=states).order_by("launch_id", "number")):
            act((machine := rng.choice(machines)).launch.owner, machine.pk, **options)

    limit = {"max_gpus": [None, 2, 5], "max_gpus_per_member": [None, 2], "monthly_budget_usd": [None, 12]}
    steps = [
        *[launch_one] * 7,
        *[lambda: act_on(delete_machine, "running", "waiting")] * 2,
        lambda: act_on(stop_machine, "running"),
        lambda: act_on(start_machine, "stopped", wait=True),
        lambda: read(rng.choice("abc"), rng.choice([2, 4])),
        lambda: change_project("limited", {name: rng.choice(values) for name, values in limit.items()}, None),
        lambda: User.objects.filter(pk=rng.choice(people).pk).update(role=rng.choice(["member", "viewer"])),
        lambda: run(1500),
    ]
    for name in "abc":
        read(name, 2)
    waited = 0
    for number in range(45):
        with suppress(Refusal):
            rng.choice(steps)()
        run(2 * queue.RECHECK_SECONDS)
        assert what_a_whole_pass_would_change() == {}, number
        waited += Machine.objects.waiting().count()
    assert waited > 30


@pytest.mark.parametrize(
    "asked",
    [
        {"source": "a"},
        {"gpus": 2},
        {"query": ["or", ["and", ["=", "$host", "a0"], [">=", "$free_gpus", 1]], ["in", "$free_gpus", 2, 3]]},
    ],
)
def test_a_launch_and_delete_where_nobody_could_start_earns_no_pass(load, member, run, asked):
    load("a", host("a0", 2)), load("other", host("o0", 1))
    first, waiting = ask(member, "a", 2), ask(member, **asked)
    run(30)
    last_pass = queue_state().planned_at
    elsewhere = ask(member, "other")
    run(30)
    delete_machine(member, elsewhere.pk), load("other", host("o0", 1))
    run(30)
    assert (queue_state().planned_at, state_of(waiting)) == (last_pass, "waiting")
    delete_machine(member, first.pk)
    run()
    assert state_of(waiting) == "running"


def test_gpus_that_come_free_on_one_source_lift_a_limit_on_another(load, member, run):
    load("a", host("a0", 1)), load("b", host("b0", 1))
    elsewhere, blocker, waiting = ask(member, "b"), ask(member, "a"), ask(member, "a")
    change_project("default", {"max_gpus": 1}, None)
    delete_machine(member, blocker.pk)
    run(30)
    assert state_of(waiting) == "waiting"
    delete_machine(member, elsewhere.pk)
    run()
    assert state_of(waiting) == "running"


def test_a_request_starts_once_the_rest_of_the_month_can_be_paid_for(load, member, run, clock):
    clock.move_to(month_of(timezone.now())[1] - timedelta(hours=10))
    load("a", host("a0", 1, usd_per_hour=1))
    blocker, waiting = ask(member, "a"), ask(member, "a", limit=None)
    change_project("default", {"monthly_budget_usd": 4}, None)
    delete_machine(member, blocker.pk)
    run(6 * 3600 - 60)
    assert state_of(waiting) == "waiting"
    run(120)
    assert state_of(waiting) == "running"


def test_an_empty_queue_takes_one_query_and_a_full_one_says_when_it_is_due(
    load, member, run, django_assert_num_queries
):
    load("a", host("a0", 1))
    ask(member, "a")
    run()
    with django_assert_num_queries(1):
        assert admit_when_changed() is None
    ask(member, "a")
    run(30)
    assert admit_when_changed() == pytest.approx(3600 - 30)


def test_a_start_that_is_due_on_an_unreadable_source_is_not_written_again_and_again(load, member, run, monkeypatch):
    load("a", host("a0", 1))
    blocker, waiting = ask(member, "a"), ask(member, "a")
    run(30)
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], reader=lambda config, site: None))
    with changing_fleet():
        Source.objects.update(error="No answer.", synced_at=timezone.now() - timedelta(days=1))
    run(3700)
    revision = fleet_state().revision
    run(3600)
    assert (state_of(blocker), state_of(waiting), Hold.objects.count()) == ("stopped", "waiting", 1)
    assert fleet_state().revision == revision


def test_a_displaced_booking_gets_a_dearer_node_only_within_the_budget(load, member, run):
    cheap, dear = host("cheap", 1, usd_per_hour=1), host("dear", 1, usd_per_hour=50)
    load("a", cheap)
    change_project("default", {"monthly_budget_usd": 10}, None)
    booked = ask(member, "a", starts_at=month_of(timezone.now())[1] + timedelta(days=1))
    load("a", host("cheap", 1, usd_per_hour=1, status="down"), dear)
    run()
    booked.refresh_from_db()
    assert ("monthly budget of $10.00" in booked.doubt, booked.usd_per_hour, Hold.objects.count()) == (True, 1, 0)
    change_project("default", {"monthly_budget_usd": 60}, None)
    run()
    booked.refresh_from_db()
    assert (booked.doubt, booked.usd_per_hour, Hold.objects.get().node.name) == ("", 50, "dear")


def test_what_a_machine_waits_for_is_worded_when_it_is_read(load, member, run, api, monkeypatch):
    load("a", host("a0", 1))
    waiting = [ask(member, "a", gpus) for gpus in (2, 3)]
    assert all(one.outlook.startswith("It waits for capacity.") for one in Machine.objects.all())
    monkeypatch.setattr(outlooks, "MOST_WORDED", 1)
    listed = [one["message"] for one in api.get("/machines").json()["items"]]
    assert [message.split(":")[0].split(".")[0] for message in listed] == ["Nothing fits now", "It waits for capacity"]
    assert api.get(f"/machines/{waiting[0].pk}").json()["message"].startswith("Nothing fits now: ")


def test_one_users_waiting_queries_have_a_cap_which_a_sweep_counts_against_once(load, member, admin, api):
    load("a", host("a0", 1))
    query = ["in", "$host", *(f"n{number}" for number in range(488))]
    ask(member, query=query, count=20, together=False)
    for user in (member, member, member, admin):
        ask(user, query=query)
    reply = api.post("/machines", json={"hints": {"queries": query}, "wait": True})
    assert (reply.status_code, reply.json()["limit"]) == (403, "waiting_query_terms")
    assert (
        f"{limits.MOST_WAITING_TERMS:,} terms in all, and those of member have 1,960. This has 490."
        in reply.json()["detail"]
    )
    assert state_of(ask(member, gpus=2)) == "waiting"
