"""The verdict, the counts, the buttons and the explanations of one page say the same."""

import json
from uuid import uuid4

import pytest

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from scheduler_core.model.node import Workload
from tests.dashboard.offers import account, offer
from tests.fixtures import host

BOOKED = "starts_at=2030-01-02T09:00Z&max_run_duration=8h"


@pytest.fixture(autouse=True)
def _noon(time_machine):
    time_machine.move_to("2030-01-01T12:00Z", tick=False)


@pytest.fixture
def listed(lab, load):
    load("list", host("listed", gpus=8), simulate=False)


@pytest.fixture
def cloud(lab, member):
    account(offer("g.big", "us-east-1a", 4, 1, gpus=8, cpus=48)).projects.set(member.projects.all())


@pytest.fixture
def at_the_limit(lab, member, step):
    launch(member, LaunchRequest({"resources": {"gpus": 4}, "scheduling": {"max_run_duration": "2h"}}))
    step()
    Project.objects.update(max_gpus=4)


def launch_buttons(page):
    return [attrs for _, attrs in page.all("button") if attrs.get("name", "").startswith("launch")]


@pytest.mark.parametrize("query", ["gpus=8", "gpus=8&count=2", f"gpus=8&{BOOKED}"])
def test_a_verdict_is_not_good_news_where_nothing_can_be_launched(listed, compose, query):
    page = compose(query)
    assert ", but Nodeyard cannot launch this there" in page.text
    assert not launch_buttons(page)
    for words in ("Ranks after", "capacity for 0", "Offers cannot be booked"):
        assert words not in page.text


def test_the_verdict_says_how_many_of_its_nodes_take_the_launch(listed, compose):
    page = compose("gpus=2")
    assert "3 nodes fit now 2 of them Simulated You can launch this on only 2" in page.text
    assert len(page.buttons("launch")) == 2


def test_a_ranked_node_also_fits_when_it_is_asked_about(listed, cloud, compose):
    for name, obstacle in (("listed", "list can be searched, but takes no launches."), ("g.big", "")):
        [miss] = compose(f"gpus=8&why={name}").response.context["misses"]
        assert (miss.reasons, miss.obstacle) == ([], obstacle)


def test_a_node_is_called_full_only_when_it_lacks_capacity(compose, load):
    theirs = str(uuid4())
    load("lab", host("n0", workloads=(Workload(theirs, cpus=1),)))
    assert "Not available right now" in compose(f"different_hosts={theirs}").text
    assert "Full right now" in compose("cpus=32").text


def test_the_funnel_ends_at_the_requirement_that_the_verdict_names(compose, load):
    load("lab", host("busy", gpus=2, workloads=(Workload("w", gpus=2),), labels={"team": "a"}), host("idle", gpus=2))
    page = compose("gpus=2&node_affinities=team in a")
    last = next(step for step in page.response.context["funnel"] if not step.remaining)
    assert "has 2 free GPUs" in page.response.context["verdict"]
    assert (last.label, page.response.context["blocking"]) == ("2 GPUs free on one node", "gpus")


def test_machines_that_only_a_cloud_takes_are_not_also_said_not_to_fit(cloud, compose):
    page = compose("gpus=8&count=2")
    assert "Only offers fit now" in page.text
    assert page.buttons("launch_paid")
    assert "Not all" not in page.text
    assert page.response.context["funnel"][-1].remaining == 0  # of the own nodes, as the verdict is


def test_no_page_says_that_there_is_no_line_beside_machines_that_wait(compose):
    text = compose("gpus=4&count=3").text
    assert ("The others wait" in text, "They cannot start together" in text, "no line" in text) == (True, True, False)


def test_a_suggestion_promises_a_start_only_where_one_would_follow(listed, compose, viewer):
    assert "Change the request and start now" in compose("gpus=1&gpu_models=H100").text
    assert "and start now" not in compose("gpus=1&gpu_models=H100", viewer).text
    assert "Change the request so that it fits 8 GPUs instead of 16 1 node No launch there" in compose("gpus=16").text


def test_nothing_is_promised_over_a_limit(at_the_limit, compose):
    text = compose("gpus=4").text
    assert "2 GPUs instead of 4 1 node Simulated Over a limit" in text
    assert ("and start now" in text, "kept for you" in text) == (False, False)


@pytest.mark.parametrize("query", ["gpus=2", "gpus=4", "gpus=2&count=2", "gpus=4&count=3", f"gpus=4&{BOOKED}"])
def test_a_button_is_blue_exactly_when_its_launch_is_accepted(at_the_limit, compose, query):
    for place in range(len(launch_buttons(compose(query)))):
        page, before = compose(query), Machine.objects.count()
        button = launch_buttons(page)[place]
        page.submit(**{button["name"]: button.get("value") or ""})
        assert (Machine.objects.count() > before) == (button["class"] != "button"), button["name"]


def test_the_request_as_json_launches_in_the_project_that_the_page_names(compose, member):
    member.projects.add(Project.objects.create(name="vision"))
    page = compose("sources=lab")
    assert "Project: default" in page.text
    assert json.loads(page.response.context["api_body"])["project"] == "default"


def test_a_templates_idle_stop_is_not_left_standing_where_it_cannot_work(compose):
    MachineTemplate.objects.create(name="idle", request={"scheduling": {"idle_timeout": "4h"}})
    assert "“Stop when idle” has no effect here." in compose("template=idle").text
    assert "has no effect" not in compose().text


def test_a_verdict_names_the_chosen_source_in_plain_words(load, compose):
    load("few", host("f", gpus=1)), load("many", host("m", gpus=4))
    assert "Nothing fits now: no node that is on few has 2 free GPUs" in compose("gpus=2&sources=few").text
