"""Every button that finds no capacity offers the end with which it would find some."""

import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Node
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine, stop_machine
from dashboard.machines.models import Machine
from tests.fixtures import host

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
TWO = NOON + timedelta(hours=2)
WHOLE = {"resources": {"gpus": 2}, "scheduling": {"max_run_duration": "8h"}}


@pytest.fixture(autouse=True)
def _lab(load):
    with time_machine.travel(NOON, tick=False):
        load("lab", host("a", gpus=2))
        MachineTemplate.objects.all().delete()
        yield


@pytest.fixture
def book(admin):
    return lambda: launch(admin, LaunchRequest(WHOLE, starts_at=TWO))


@pytest.fixture
def ended(member, step):
    def ended(end, **template):
        MachineTemplate.objects.create(name="whole", request=WHOLE, **template)
        [machine] = launch(member, LaunchRequest({"template": "whole"}))
        step()
        end(member, machine.id)
        step()
        return machine

    return ended


def ends_offered(reply):
    return re.findall(r'name="until" value="([^"]+)"', reply.text)


def test_a_templates_card_launches_until_then_unless_its_limit_is_locked(client_as, member, book):
    book()
    MachineTemplate.objects.create(name="whole", request=WHOLE)
    MachineTemplate.objects.create(name="fixed", request=WHOLE, locked=["scheduling.max_run_duration"])
    client = client_as(member)
    for path in ("/", f"/nodes/{Node.objects.get().pk}/"):
        assert ends_offered(client.get(path)) == [TWO.isoformat()]
    client.post("/machines/launch/", {"template": "whole", "until": TWO.isoformat()})
    assert Machine.objects.get(launch__owner=member).expires_at == TWO


@pytest.mark.parametrize(("end", "action"), [(stop_machine, "start"), (delete_machine, "relaunch")])
def test_a_start_or_another_launch_runs_until_then(client_as, member, step, book, ended, end, action):
    path, client = f"/machines/{ended(end).id}/{action}/", client_as(member)
    book()
    assert ends_offered(client.post(path)) == [TWO.isoformat()]
    client.post(path, {"until": TWO.isoformat()})
    step()
    assert Machine.objects.get(state="running").expires_at == TWO


def test_a_start_through_the_api_takes_only_an_earlier_end(api_as, member, book, ended):
    api, path = api_as(member), f"/machines/{ended(stop_machine).id}/start"
    book()
    for end in (NOON, NOON + timedelta(hours=9)):
        assert api.post(path, json={"ends_at": end.isoformat()}).status_code == 422
    assert api.post(path, json={"ends_at": TWO.isoformat(), "wait": True}).status_code == 422
    [suggestion] = api.post(path, json={}).json()["suggestions"]
    assert api.post(path, json=suggestion["request"]).status_code == 202


def test_a_start_keeps_a_locked_time_limit(client_as, member, book, ended):
    machine = ended(stop_machine, locked=["scheduling.max_run_duration"])
    path, client = f"/machines/{machine.id}/start/", client_as(member)
    book()
    assert not ends_offered(client.post(path))
    assert "locks the time limit" in client.post(path, {"until": TWO.isoformat()}, follow=True).text
