from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from scheduler_core.model.node import Workload
from tests.fixtures import host

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
UNTIL = "until=2030-01-01T18:00&until_zone=Europe/Berlin"


@pytest.fixture(autouse=True)
def _noon():
    with time_machine.travel(NOON, tick=False):
        yield


@pytest.fixture
def hold(lab, member, step):
    """Takes cards of the node a100."""

    def hold(gpus, wait=False, count=1, **scheduling):
        request = {"resources": {"gpus": gpus, "gpu_models": ["A100"]}, "scheduling": scheduling}
        launch(member, LaunchRequest(request, wait=wait, count=count))
        step()

    return hold


def launch_first(page, **typed):
    page.submit(launch=page.buttons("launch")[0], **typed)
    return Machine.objects.get()


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("", "No time limit."),
        ("max_run_duration=1d", "Stops after 1 day and keeps its files."),
        ("max_run_duration=50h", "Stops after 2 days 2 h and keeps its files."),
        ("max_run_duration=8h&instance_termination_action=DELETE", "Is deleted, with its files, after 8 h."),
        ("provisioning_model=SPOT", "Stops when a standard machine needs its capacity, and keeps its files."),
        ("preemptible=true", "Stops after 1 day or when a standard machine needs its capacity, and keeps its files."),
        (f"{UNTIL}&instance_termination_action=DELETE", "Is deleted, with its files, at 01 Jan, 17:00 UTC."),
    ],
)
def test_the_page_says_once_how_the_machine_ends(compose, query, said):
    assert compose(query).text.count(said) == 1
    assert compose(f"{query}&count=2").text.count(said) == 1


def test_a_source_that_cannot_stop_says_that_it_deletes(compose, load):
    source = load("pods", host("pod"), simulate=False)
    traits = {"launches": True, "can_stop": False}
    Source.objects.filter(pk=source.pk).update(allow_launch=True, declared_traits=traits)
    text = compose("max_run_duration=8h").text
    assert (text.count("Is deleted, with its files, after 8 h."), text.count("Stops after 8 h")) == (1, 3)
    batch = compose("max_run_duration=8h&cpus=32&count=4").text
    assert "keeps its files. On a source that cannot stop a machine: is deleted, with its files, after 8 h." in batch


def test_a_price_comes_with_the_cost_until_the_end(compose):
    asked = "gpus=1&gpu_models=A100"
    assert "$2.00/h $16.00 for 8 h" in compose(f"{asked}&max_run_duration=8h").text
    assert "$6.00/h $48.00 for 8 h" in compose(f"{asked}&max_run_duration=8h&count=3").text
    assert "$2.00/h about $10.00 until then" in compose(f"{asked}&{UNTIL}").text


def test_until_replaces_a_templates_limit(compose):
    MachineTemplate.objects.create(name="day", request={"scheduling": {"max_run_duration": "1d"}})
    page = compose(f"template=day&{UNTIL}")
    assert '"max_run_duration": 18000' in page.response.context["api_body"]
    assert launch_first(page).expires_at == NOON + timedelta(hours=5)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("until=2030-01-01T12:30&until_zone=Europe/Berlin", "already passed"),
        ("until=2031-01-01T12:30", "more than 120 days away"),
        ("until=Friday", "Enter a date and a time"),
        (f"{UNTIL}&preemptible=true", "fixed limit of 24 hours"),
        (f"{UNTIL}&template=fixed", "locks the time limit"),
    ],
)
def test_an_end_that_cannot_be_is_refused_beside_its_field(compose, query, said):
    request = {"scheduling": {"max_run_duration": "5h"}}
    MachineTemplate.objects.create(name="fixed", request=request, locked=["scheduling.max_run_duration"])
    page = compose(query)
    assert said in page.errors("until")
    assert not page.errors("max_run_duration")
    assert page.submit(launch_all="").response.status_code == 422


def test_a_locked_limit_disables_until(compose):
    MachineTemplate.objects.create(name="fixed", request={}, locked=["scheduling"])
    assert "until" in compose().sent
    assert "until" not in compose("template=fixed").sent


def test_a_limit_and_an_end_together_are_refused_beside_both(compose):
    page = compose(f"{UNTIL}&max_run_duration=8h")
    assert page.errors("until") == page.errors("max_run_duration") == "Give “Time limit” or “Until”, not both."


def test_the_end_goes_into_no_template_and_no_suggestion_turns_it_into_a_limit(compose, admin):
    MachineTemplate.objects.create(name="day", request={"scheduling": {"max_run_duration": "1d"}})
    page = compose(f"template=day&{UNTIL}", admin)
    assert page.submit(save_as_template="").response.context["adminform"].form.initial["max_run_duration"] == "1 d"
    refused = compose(f"{UNTIL}&instance_termination_action=DELETE", admin).submit(save_as_template="")
    assert "A template has no “Until”" in refused.text
    assert compose(f"gpus=8&{UNTIL}").response.context["suggestions"][0].edits == "gpus=4"


def test_a_launch_that_evicts_says_how_many_and_that_it_starts_later(compose, hold):
    hold(1, count=4, provisioning_model="SPOT")
    assert "Evicts 2 spot machines, so it starts once the notice ends" in compose("gpus=2&gpu_models=A100").text
    assert "Evicts 3 spot machines, so" in compose("gpus=1&gpu_models=A100&count=3").text
    assert "Evicts" not in compose("gpus=1&gpu_models=T4").text


def test_a_full_fleet_says_when_it_is_free_and_offers_to_wait(compose, hold, viewer):
    hold(4, max_run_duration="2h")
    page = compose("gpus=4&max_run_duration=8h")
    assert "No request is waiting Free at about 01 Jan, 14:00 UTC a100 has capacity" in page.text
    assert "Stops after 8 h and keeps its files. $8.00/h $64.00 for 8 h Launch when free" in page.text
    assert not compose("gpus=4", viewer).buttons("launch_when_free")
    assert page.submit(launch_when_free="").address == Machine.objects.get(state="waiting").get_absolute_url()


def test_a_wait_is_priced_from_its_start_and_warns_if_it_ends_first(compose, hold):
    hold(4, max_run_duration="2h")
    assert "about $24.00 until then" in compose(f"gpus=4&{UNTIL}").text
    assert "That is after its own end" in compose("gpus=4&until=2030-01-01T13:00").text


def test_a_wait_without_a_known_end_says_so_and_counts_requests_not_machines(compose, hold):
    hold(4)
    hold(1, count=2, wait=True)
    assert "1 request is already waiting No end is known" in compose("gpus=4").text


def test_several_machines_wait_together_when_only_some_fit(compose, hold):
    hold(2, max_run_duration="1h")
    page = compose("gpus=1&gpu_models=A100&count=3")
    assert "Free at about 01 Jan, 13:00 UTC a100 has capacity for all 3" in page.text
    page.submit(launch_when_free="")
    assert Machine.objects.queued().count() == 3


def test_a_node_that_takes_no_launch_does_not_hide_the_wait(compose, hold, load):
    load("list", host("listed", gpus=4), simulate=False)
    hold(4, max_run_duration="1h")
    assert compose("gpus=4").buttons("launch_when_free")


@pytest.mark.parametrize("query", ["gpus=8", "gpus=4&count=2", "gpus=2&gpu_models=H100"])
def test_what_our_machines_do_not_block_is_offered_no_wait(compose, load, query):
    load("other", host("busy", gpus=2, model="H100", workloads=(Workload("theirs", gpus=1),)))
    page = compose(query)
    assert "would not fit on the nodes that take this launch, even if every machine" in page.text
    assert not page.buttons("launch_when_free")


def test_what_fits_now_hears_nothing_of_waiting(compose):
    assert "Wait" not in compose("gpus=1").text + compose("gpus=1&count=2").text


def test_the_fair_share_does_not_stop_several_machines_from_fitting_by_eviction(compose, hold, load):
    load("lab", host("a100", gpus=2), host("roomy", gpus=1, model="H100"))
    hold(1, count=2, provisioning_model="SPOT")
    assert "All 3 machines fit" in compose("gpus=1&count=3").text


@pytest.mark.parametrize("query", ["", "count=2"])
def test_a_projects_max_lifetime_is_shown_as_the_time_limit(compose, query):
    Project.objects.update(max_lifetime_seconds=7200)
    text = compose(query).text
    assert "Stops after 2 h and keeps its files. That is the longest life that the project default" in text
    assert "No time limit." not in text
    assert "Over a limit" not in text


@pytest.mark.parametrize(
    ("limits", "query", "said"),
    [
        ({"max_lifetime_seconds": 7200}, "max_run_duration=3h", "allows a machine to live 2 h"),
        ({"max_lifetime_seconds": 7200}, UNTIL, "allows a machine to live 2 h"),
        ({"max_gpus": 1}, "gpus=1&count=2", "allows 1 GPU in all. This needs 2."),
        ({"monthly_budget_usd": 10}, "gpus=4&max_run_duration=2h", "has a monthly budget of $10.00"),
        ({"templates_only": True}, "", "launches only from templates"),
    ],
)
def test_a_limit_that_would_refuse_is_named_before_the_click(compose, limits, query, said):
    Project.objects.update(**limits)
    page = compose(query)
    assert f"Over a limit: The project default {said}" in page.text
    assert "now, but this is over a limit of your project" in page.text
    assert {attrs["class"] for _, attrs in page.all("button") if attrs.get("name") in ("launch", "launch_all")} == {
        "button"
    }


def test_a_viewer_is_told_why_the_wait_has_no_button(compose, hold, viewer):
    hold(4)
    page = compose("gpus=4", viewer)
    assert (page.buttons("launch_when_free"), "Viewers may search but not launch." in page.text) == ([], True)
