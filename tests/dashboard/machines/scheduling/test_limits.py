from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
import time_machine
from django.apps import apps
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project, User
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine, Run, Shortage
from dashboard.machines.scheduling.limits import standings_of
from tests.connections import before_the_next_transaction
from tests.fixtures import host

GPU, WHOLE = {"gpus": 1}, {"cpus": 32}


@pytest.fixture(autouse=True)
def _mid_month():
    with time_machine.travel(datetime(2030, 4, 20, tzinfo=UTC), tick=False):
        yield


@pytest.fixture
def limit(member):
    return lambda **limits: Project.objects.update(**limits)


@pytest.fixture
def refusal(api):
    def refusal(reply=None, **request):
        reply = reply or api.post("/machines", json=request)
        assert (reply.status_code, reply.json().get("code")) == (403, "over_limit"), reply.content
        return reply.json()["detail"]

    return refusal


def test_a_gpu_limit_names_itself_and_who_uses_it(load, limit, launch, refusal, api_as):
    load("lab", host("n0", gpus=8))
    limit(max_gpus=4, max_gpus_per_member=3)
    launch(resources={"gpus": 2}, machine={"name": "train"})
    assert "3 GPUs for each member, and 2 are in use or waited for: train (2)" in refusal(resources=GPU, count=2)
    assert api_as(ensure_user("ci", "member")).post("/machines", json={"resources": {"gpus": 2}}).status_code == 202
    assert "4 GPUs in all, and 4 are in use or waited for: ci (2), member (2)" in refusal(resources={"gpus": 0.1})
    assert launch(resources={"cpus": 1})


def test_a_stopped_machine_frees_its_share_of_the_limit_and_needs_it_to_start(load, limit, start, act, wait, refusal):
    load("lab", host("n0", gpus=8))
    limit(max_gpus=1)
    first = start(resources=GPU)
    act(first, "stop"), wait()
    start(resources=GPU)
    assert "allows 1 GPU in all" in refusal(act(first, "start"))


def test_a_waiting_machine_counts_and_a_lowered_limit_holds_it_back(load, limit, start, refusal, end, read, wait):
    load("lab", host("n0", gpus=2))
    limit(max_gpus=4)
    first = start(resources={"gpus": 2})
    second, third = start(resources=GPU, wait=True), start(resources=GPU, wait=True)
    assert "allows 4 GPUs in all" in refusal(resources=GPU, wait=True)
    limit(max_gpus=1)
    end(first)
    assert sorted(read(one)["state"] for one in (second, third)) == ["running", "waiting"]
    assert "allows 1 GPU in all" in read(third)["message"]


def test_the_machine_of_a_disabled_user_does_not_leave_the_queue(load, start, api_as, admin, wait):
    load("lab", host("n0"))
    first, waiting = start(resources=WHOLE), start(resources=WHOLE, wait=True)
    User.objects.filter(username="member").update(is_active=False)
    api_as(admin).delete(f"/machines/{first['id']}"), wait()
    now = api_as(admin).get(f"/machines/{waiting['id']}").json()
    assert (now["state"], now["message"]) == ("waiting", "Its owner, member, may no longer launch.")


def test_a_budget_counts_what_is_spent_and_promised_and_starts_anew_each_month(
    load, limit, start, refusal, end, wait, act
):
    load("lab", host("n0", usd_per_hour=10), host("n1", usd_per_hour=10))
    limit(monthly_budget_usd=100)
    assert "$2,640.00 until the month's end" in refusal(resources=WHOLE)
    first = start(resources=WHOLE, scheduling={"max_run_duration": "6h"}, machine={"name": "train"})
    wait(hours=2)
    text = refusal(resources=WHOLE, scheduling={"max_run_duration": "5h"})
    assert "spent $20.00, and its machines will spend $40.00 more: train ($40.00)" in text
    assert "budget" in refusal(act(first, "extend", by="4h1m"))
    assert act(first, "extend", by="4h").status_code == 202
    end(first)
    assert standings_of([Project.default()], timezone.now())[Project.default()].spent_usd == pytest.approx(20)
    assert "budget" in refusal(resources=WHOLE, scheduling={"max_run_duration": "9h"})
    wait(days=11)
    assert start(resources=WHOLE, scheduling={"max_run_duration": "10h"})["state"] == "running"


def test_the_queue_starts_no_more_than_the_budget_allows(load, limit, start, end, states):
    load("lab", host("n0", usd_per_hour=10))
    first = start(resources=WHOLE)
    halves = [start(resources={"cpus": 16}, scheduling={"max_run_duration": "12h"}, wait=True) for _ in range(2)]
    limit(monthly_budget_usd=100)
    end(first)
    assert sorted(states(*halves)) == ["running", "waiting"]


def test_an_offer_of_unknown_price_is_not_launched_under_a_budget(real_nodes, limit, refusal, launch):
    real_nodes(host("big", kind="offer"))
    with changing_fleet():
        Source.objects.update(declared_traits={"launches": True, "paid": True})
    assert launch(filters={"sources": ["lab"]})
    limit(monthly_budget_usd=1000)
    assert "price is unknown" in refusal(filters={"sources": ["lab"]})


def test_max_lifetime_is_the_time_limit_and_holds_across_stop_and_start(load, limit, start, refusal, act, wait, read):
    load("lab", host("n0"))
    limit(max_lifetime_seconds=7200)
    assert "a machine to live 2 h" in refusal(scheduling={"max_run_duration": "3h"})
    assert "a machine to live" in refusal(scheduling={"preemptible": True})
    open_ended, short = start(), start(scheduling={"max_run_duration": "90m"})
    last = timezone.now() + timedelta(hours=2)
    assert datetime.fromisoformat(open_ended["expires_at"]) == last
    assert f"to live 2 h, and {short['name']} has 2 h left." in refusal(act(short, "extend", by="31m"))
    wait(hours=1)
    for machine in (open_ended, short):
        act(machine, "stop"), wait(), act(machine, "start"), wait()
        assert datetime.fromisoformat(read(machine)["expires_at"]) == last
    wait(hours=1, seconds=1), wait()
    assert (read(short)["state"], read(short)["reason"]) == ("stopped", "expired")
    assert "has used that up" in refusal(act(short, "start"))


def test_templates_only_takes_a_template_with_its_open_fields(load, limit, refusal, launch):
    load("lab", host("n0"))
    MachineTemplate.objects.create(name="small", request={"resources": {"cpus": 1}})
    limit(templates_only=True)
    assert "only from templates" in refusal(resources={"cpus": 1})
    assert launch(template="small", machine={"name": "mine"})["name"] == "mine"


def test_a_launch_goes_under_the_project_that_its_source_was_given_to(load, member, launch):
    vision = Project.objects.create(name="vision")
    vision.members.add(member)
    load("theirs", host("n0")).projects.add(vision)
    load("shared", host("n1"))
    assert [launch(filters={"sources": [name]})["project"] for name in ("theirs", "shared")] == ["vision", "default"]


def test_runs_follow_what_a_machine_holds_and_can_be_rebuilt_from_events(load, start, act, wait, end):
    load("lab", host("n0", gpus=2, usd_per_hour=8))
    machine = start(resources=GPU)
    wait(hours=1), act(machine, "stop"), wait(), wait(hours=5), act(machine, "start"), wait(), wait(hours=2)
    end(machine)
    start(resources=GPU)

    def runs():
        return list(Run.objects.order_by("began_at", "pk").values_list("gpus", "usd_per_hour", "began_at", "ended_at"))

    recorded = runs()
    assert [(gpus, usd, end and (end - began).seconds) for gpus, usd, began, end in recorded] == [
        (1, 4, 3600),
        (1, 4, 7200),
        (1, 4, None),
    ]
    Run.objects.all().delete()
    Machine.objects.update(first_ran_at=None)
    import_module("dashboard.machines.migrations.0005_runs_from_events").add_runs(apps, None)
    assert (runs(), Machine.objects.filter(first_ran_at=None).count()) == (recorded, 0)


def test_a_launch_without_capacity_is_recorded_by_its_shape(load, api):
    load("lab", host("n0"))
    api.post("/machines", json={"resources": {"gpus": 8, "gpu_models": ["H100"]}, "count": 2})
    api.post("/machines", json={"resources": GPU, "wait": True})
    api.post("/schedule", json={"resources": GPU})
    assert list(Shortage.objects.order_by("pk").values_list("resources", "count", "waited")) == [
        ({"gpus": 8, "gpu_models": ["H100"]}, 2, False),
        (GPU, 1, True),
    ]


def test_someone_who_left_a_project_spends_no_more_of_it(load, start, act, wait, member, admin, api_as):
    load("lab", host("n0"))
    stopped, running = (start(scheduling={"max_run_duration": "1h"}) for _ in range(2))
    act(stopped, "stop"), wait()
    member.projects.clear()
    for reply in (act(stopped, "start"), act(stopped, "start", wait=True), act(running, "extend", by="1h")):
        assert (reply.status_code, "no longer in the project default" in reply.text) == (403, True)
    assert act(running, "stop").status_code == 202
    assert api_as(admin).post(f"/machines/{stopped['id']}/start").status_code == 202


def test_a_machine_from_before_a_max_lifetime_still_counts_against_the_budget(load, limit, start, wait, refusal):
    load("lab", host("n0", usd_per_hour=1), host("n1", usd_per_hour=1))
    start(resources=WHOLE)
    limit(max_lifetime_seconds=3600, monthly_budget_usd=200)
    wait(hours=2)
    assert standings_of([Project.default()], timezone.now())[Project.default()].promised_usd == pytest.approx(
        11 * 24 - 2
    )
    assert "budget" in refusal(resources=WHOLE)


@pytest.mark.parametrize(("change", "status"), [({"max_gpus": 0}, 403), ({"deleted": True}, 422)])
def test_a_project_is_read_again_where_capacity_is_claimed(load, limit, api, change, status):
    load("lab", host("n0", gpus=1))
    with before_the_next_transaction(lambda: limit(**change)):
        assert api.post("/machines", json={"resources": GPU}).status_code == status


def test_a_machine_that_runs_into_a_new_month_shows_as_over_its_budget(
    load, limit, start, wait, refusal, client_as, member
):
    load("lab", host("n0", usd_per_hour=1), host("n1", usd_per_hour=1))
    limit(monthly_budget_usd=300)
    start(resources=WHOLE)
    wait(days=12)
    assert "$444.00 over by the month’s end" in client_as(member).get("/projects/").text
    assert "budget" in refusal(resources=WHOLE, scheduling={"max_run_duration": "1m"})
