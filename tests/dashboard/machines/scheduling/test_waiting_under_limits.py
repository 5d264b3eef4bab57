"""Waiting gets round no limit, and a request that a limit holds back holds up nobody."""

import pytest

from dashboard.accounts.models import Project
from dashboard.inventory.models import Hold, Source
from dashboard.machines.models import Machine
from scheduler_core.model.node import Workload
from tests.fixtures import host

WHOLE = {"resources": {"cpus": 32, "gpus": 2}, "scheduling": {"max_run_duration": "1h"}, "wait": True}


@pytest.fixture
def poor(load, member, start, wait):
    """A project of the member's, while another project's machine keeps each of two nodes from being whole."""
    load("lab", *(host(name, gpus=2, usd_per_hour=10) for name in "ab"))
    for _ in "ab":
        start(resources={"cpus": 1}, policy="spread")
    project = Project.objects.create(name="poor")
    project.members.add(member)
    return Project.objects.filter(pk=project.pk)


def holds():
    return Hold.objects.count()


@pytest.mark.parametrize("count", [2, 20])  # the second is also more than the fleet holds
def test_a_request_that_its_budget_could_never_pay_is_refused(poor, api, count):
    poor.update(monthly_budget_usd=1)
    reply = api.post("/machines", json=WHOLE | {"project": "poor", "count": count})
    assert (reply.status_code, reply.json()["limit"], holds()) == (403, "monthly_budget_usd", 0)


def test_a_request_that_could_afford_another_node_may_wait(poor, load, start, launch):
    load("free", host("gift", gpus=2))
    start(resources={"cpus": 32}, filters={"sources": ["free"]})
    poor.update(monthly_budget_usd=1)
    assert launch(**WHOLE, project="poor")["state"] == "waiting"


@pytest.mark.parametrize("limit", [{"monthly_budget_usd": 1}, {"max_gpus": 1}, {"max_lifetime_seconds": 60}])
def test_a_limit_set_while_it_waits_takes_its_hold_until_it_is_lifted(poor, launch, wait, limit):
    machine = launch(**WHOLE, project="poor")
    poor.update(**limit)
    wait(seconds=1)
    assert (holds(), "no capacity is kept" in Machine.objects.get(pk=machine["id"]).outlook) == (0, True)
    poor.update(**dict.fromkeys(limit))
    wait(seconds=1)
    assert holds() == 1


def test_requests_are_promised_no_more_together_than_their_project_may_have(poor, launch, api_as, admin, wait):
    launch(**WHOLE, project="poor"), api_as(admin).post("/machines", json=WHOLE | {"project": "poor"})
    assert holds() == 2
    poor.update(max_gpus=2)
    wait(seconds=1)
    assert holds() == 1


def test_someone_who_left_the_project_keeps_no_capacity(poor, launch, wait):
    launch(**WHOLE, project="poor")
    poor.get().members.clear()
    wait(seconds=1)
    assert holds() == 0


def test_one_user_may_have_only_so_many_machines_waiting(poor, api, api_as, admin, launch, monkeypatch):
    monkeypatch.setattr("dashboard.machines.scheduling.limits.MOST_WAITING", 3)
    launch(**WHOLE, count=3)
    reply = api.post("/machines", json=WHOLE)
    assert (reply.status_code, reply.json()["limit"]) == (403, "waiting_machines")
    assert api_as(admin).post("/machines", json=WHOLE).status_code == 202


@pytest.mark.parametrize("where", [{}, {"filters": {"sources": ["lab"]}}])
def test_a_request_that_only_a_source_closed_to_its_project_could_take_is_refused(poor, api, where):
    Source.objects.get(name="lab").projects.set(Project.objects.filter(name="default"))
    refused = api.post("/machines", json=WHOLE | where | {"project": "poor"})
    assert (refused.status_code, "it needs lab, which the project poor may not use" in refused.text) == (403, True)
    assert api.post("/machines", json=WHOLE | where | {"project": "default"}).status_code == 202
    too_large = WHOLE | where | {"project": "poor", "resources": {"cpus": 999}}
    assert api.post("/machines", json=too_large).status_code == 202


@pytest.mark.parametrize("for_now", [{"status": "down"}, {"workloads": (Workload("theirs", cpus=8),)}])
def test_it_may_wait_for_an_open_node_that_is_down_or_full_of_other_peoples_work(poor, load, launch, for_now):
    Source.objects.get(name="lab").projects.set(Project.objects.filter(name="default"))
    load("open", host("c", gpus=2, **for_now))
    assert launch(**WHOLE, project="poor")["state"] == "waiting"
