from datetime import UTC, datetime

import pytest
import time_machine
from django.utils.html import strip_tags

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Node, Source
from dashboard.machines.actions.launch import LaunchRequest, launch
from tests.fixtures import host


@pytest.fixture(params=["cards", "node"])
def text(request, load, client_as, member):
    """Of a page that offers the template `pair`."""
    with time_machine.travel(datetime(2030, 1, 1, 12, tzinfo=UTC), tick=False):
        load("lab", host("n0", gpus=2, usd_per_hour=2))
        pair = {"resources": {"gpus": 2}, "scheduling": {"max_run_duration": "1d"}}
        MachineTemplate.objects.create(name="pair", request=pair)
        path = "/templates/" if request.param == "cards" else f"/nodes/{Node.objects.get().pk}/"
        yield lambda: " ".join(strip_tags(client_as(member).get(path).text).split())


def take_a_gpu(user, **scheduling):
    launch(user, LaunchRequest({"resources": {"gpus": 1}, "scheduling": scheduling}))


def test_a_template_says_how_it_ends_and_what_it_costs_until_then(text):
    assert "Stops after 1 day and keeps its files. $2.00/h $48.00 for 1 day" in text()


def test_a_template_that_would_evict_says_so(text, member, step):
    take_a_gpu(member, provisioning_model="SPOT")
    step()
    assert "Evicts 1 spot machine, so it starts once the notice ends" in text()


def test_a_template_that_does_not_fit_says_when_it_will_only_if_that_is_known(text, member, step):
    take_a_gpu(member, max_run_duration="2h")
    step()
    assert "free at about 01 Jan, 14:00 UTC" in text()
    take_a_gpu(member)
    assert "free at" not in text()


def test_a_template_says_what_its_projects_limits_will_do(text, member):
    MachineTemplate.objects.update(request={"resources": {"gpus": 1}})
    Project.objects.update(max_lifetime_seconds=7200, max_gpus_per_member=1)
    assert (
        "Stops after 2 h and keeps its files. That is the longest life that the project default allows a machine"
        in text()
    )
    assert "Over a limit" not in text()
    take_a_gpu(member)
    assert "Over a limit: The project default allows 1 GPU for each member, and 1 is in use" in text()


def test_a_template_fits_only_where_its_buttons_project_may_launch(text, member, request):
    vision = Project.objects.create(name="vision", max_lifetime_seconds=3600)
    vision.members.add(member)
    Source.objects.get().projects.add(vision)
    names_the_node = request.node.callspec.params["text"] == "node"
    assert ("Stops after 1 day" in text(), "vision allows a machine to live" in text()) == (names_the_node,) * 2


def test_a_template_with_capacity_only_on_a_read_only_source_says_so(text):
    Source.objects.update(allow_launch=False)
    assert "read-only until an admin allows launches" in text()
    assert "no node that" not in text().partition("pair")[2].partition("See options")[0]


def test_a_read_only_source_without_capacity_is_not_what_a_card_blames(load, client_as, member):
    load("lab", host("n0", gpus=2))
    Source.objects.update(allow_launch=False)
    MachineTemplate.objects.all().delete()
    MachineTemplate.objects.create(name="four", request={"resources": {"gpus": 4}})
    assert "has capacity" not in client_as(member).get("/templates/").text


def test_a_nodes_page_does_not_repeat_its_name_in_each_reason(load, client_as, member):
    load("lab", host("n0", gpus=2))
    MachineTemplate.objects.create(name="four", request={"resources": {"gpus": 4}})
    assert "No fit now: needs 4 GPUs, has only 2" in client_as(member).get(f"/nodes/{Node.objects.get().pk}/").text
