"""The composer over time: bookings, capacity that is lent until later, and machines that start one by one."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
TUESDAY = datetime(2030, 1, 8, 8, tzinfo=UTC)
START = "starts_at=2030-01-08T09:00&starts_at_zone=Europe/Berlin"
A100S = "gpus=4&gpu_models=A100"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture(autouse=True)
def _noon():
    with time_machine.travel(NOON, tick=False):
        yield


@pytest.fixture
def take(lab, admin, step):
    """The cards of the node a100, for somebody else."""

    def take(start=None, limit="1d", gpus=4):
        request = {"resources": {"gpus": gpus, "gpu_models": ["A100"]}, "scheduling": {"max_run_duration": limit}}
        launch(admin, LaunchRequest(request, starts_at=start))
        step()

    return take


def press(page, button, number=0):
    """The machines that come of it."""
    before = list(Machine.objects.values_list("pk", flat=True))
    page.submit(**{button: page.buttons(button)[number]})
    return list(Machine.objects.exclude(pk__in=before))


def test_a_node_that_is_full_today_is_booked_for_next_week(compose, take):
    take()
    page = compose(f"{A100S}&{START}&max_run_duration=2d")
    assert "1 node fits from 08 Jan, 08:00 UTC" in page.text
    assert "Stops at 10 Jan, 08:00 UTC and keeps its files." in page.text
    assert "about $384.00 until then Book " in page.text
    assert not page.buttons("launch")
    assert json.loads(page.response.context["api_body"])["starts_at"] == TUESDAY.isoformat()
    [booked] = press(page, "launch_all")
    assert (booked.is_booked, booked.starts_at, booked.expires_at) == (True, TUESDAY, TUESDAY + 2 * DAY)
    assert booked.launch.pinned_node_id is None


@pytest.mark.parametrize("offset", ["%2B01:00", "+01:00", "%2B0100"])
def test_a_link_gives_its_times_with_an_offset(compose, offset):
    page = compose(f"gpus=1&starts_at=2030-01-08T09:00:00{offset}&until=2030-01-08T10:00Z")
    assert f'data-moment="{TUESDAY.isoformat()}"' in page.html
    assert (page.sent["starts_at"], page.sent["starts_at_zone"]) == (["2030-01-08T08:00"], ["UTC"])
    [booked] = press(page, "launch_all")
    assert (booked.starts_at, booked.expires_at) == (TUESDAY, TUESDAY + 2 * HOUR)


@pytest.mark.parametrize(
    ("query", "field", "said"),
    [
        ("starts_at=2030-01-01T11:00Z&max_run_duration=1h", "starts_at", "already passed"),
        ("starts_at=2030-06-01T11:00Z&max_run_duration=1h", "starts_at", "more than 120 days away"),
        ("starts_at=0001-01-01T00:00%2B09:00", "starts_at", "Enter a date and a time"),
        (f"{START}&until=2030-01-08T08:00Z", "until", "must end after it starts"),
        (START, "max_run_duration", "needs a time limit"),
        (f"{START}&max_run_duration=1h&provisioning_model=SPOT", "provisioning_model", "promised nothing"),
    ],
)
def test_what_cannot_be_booked_is_said_beside_its_field(compose, query, field, said):
    page = compose(query)
    assert list(page.response.context["form"].errors) == [field]
    assert said in page.errors(field)


@pytest.mark.parametrize("length", ["max_run_duration=2d", "until=2030-01-10T08:00Z"])
def test_a_time_that_is_taken_leads_to_an_earlier_end_or_the_next_start(compose, take, length):
    take(TUESDAY + DAY)
    page = compose(f"{A100S}&{START}&{length}")
    assert "Nothing fits then" in page.text
    assert "Fits if it ends by 09 Jan, 08:00 UTC" in page.text
    assert not page.buttons("launch_when_free")
    [shorter], [later] = press(page, "launch_other_time", 0), press(page, "launch_other_time", 1)
    assert (shorter.starts_at, shorter.expires_at) == (TUESDAY, TUESDAY + DAY)
    assert (later.starts_at, later.expires_at) == (TUESDAY + 2 * DAY, TUESDAY + 4 * DAY)


def test_a_machine_with_no_end_leaves_no_later_start(compose, take):
    take(limit=None)
    page = compose(f"{A100S}&{START}&max_run_duration=1h")
    assert "No later start is certain either" in page.text
    assert not page.buttons("launch_other_time")


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"max_booking_ahead_seconds": 86_400}, "takes bookings at most 1 d ahead"),
        ({"max_booked_gpu_hours": 100}, "This needs 192."),
        ({"max_lifetime_seconds": 86_400}, "allows a machine to live 1 d"),
        ({"max_gpus": 4, "max_lifetime_seconds": 2 * 86_400}, ""),  # today's machine has ended by then
    ],
)
def test_limits_are_those_of_the_bookings_own_time(compose, take, limits, said):
    take()
    Project.objects.update(**limits)
    page = compose(f"{A100S}&{START}&max_run_duration=2d")
    assert said in page.text
    assert ("Over a limit" in page.text) == bool(said) == (not press(page, "launch_all"))


def test_an_export_has_no_start(compose):
    page = compose(f"{START}&max_run_duration=2d")
    assert "2030" not in page.submit(export="").response.context["json_text"]


@pytest.mark.parametrize("asked", [A100S, f"{A100S}&max_run_duration=8h", "gpus=2&gpu_models=A100&count=2"])
def test_capacity_that_is_kept_for_later_is_lent_in_one_click(compose, take, asked):
    take(NOON + 2 * HOUR)
    page = compose(asked)
    assert "Fits if it ends by 01 Jan, 14:00 UTC" in page.text
    machines = press(page, "launch_other_time")
    assert {(machine.state, machine.expires_at) for machine in machines} == {("starting", NOON + 2 * HOUR)}


def test_the_search_is_for_the_exact_end(compose, take):
    take(NOON + 2 * HOUR)
    with time_machine.travel(NOON + timedelta(seconds=0.4), tick=False):
        assert not compose(f"{A100S}&until=2030-01-01T14:01Z").buttons("launch")
        assert press(compose(f"{A100S}&until=2030-01-01T14:00Z"), "launch")


def test_a_locked_time_limit_is_not_shortened(compose, take):
    take(NOON + 2 * HOUR)
    request = {"resources": {"gpus": 4}, "scheduling": {"max_run_duration": "5h"}}
    MachineTemplate.objects.create(name="fixed", request=request, locked=["scheduling.max_run_duration"])
    assert "ends by" not in compose("template=fixed").text


def test_machines_start_one_by_one_when_only_some_fit(compose):
    page = compose("gpus=2&count=5")
    assert "3 of 5 fit now" in page.text
    done = page.submit(launch_each=page.buttons("launch_each")[0])
    assert "Starting 3 of 5 machines." in done.text
    assert sorted(Machine.objects.values_list("state", flat=True)) == ["starting"] * 3 + ["waiting"] * 2
    assert not compose("cpus=1&count=2").buttons("launch_each")


def test_machines_start_one_by_one_under_a_projects_limit(compose):
    Project.objects.update(max_gpus=2)
    machines = press(compose("gpus=1&count=3"), "launch_each")
    assert sorted(machine.state for machine in machines) == ["starting", "starting", "waiting"]


@pytest.mark.parametrize("gpus", [4, 8])
def test_every_suggestion_fits_all_the_machines(compose, gpus):
    page = compose(f"gpus={gpus}&count=3")
    [suggestion] = page.response.context["suggestions"]
    assert suggestion.text == f"2 GPUs instead of {gpus}"
    assert "All 3 machines fit" in page.submit(apply=suggestion.edits).text


def test_every_suggestion_of_a_refused_launch_is_accepted(lab, api_as, member):
    api = api_as(member)
    found = api.post("/machines", json={"resources": {"gpus": 4}, "count": 3}).json()["suggestions"]
    assert [(it["text"], it["machines"]) for it in found] == [("2 GPUs instead of 4", 3), ("1 machine instead of 3", 1)]
    assert found[1]["request"] == {"resources": {"gpus": 4}, "count": 1}
    assert api.post("/machines", json={"count": 3} | found[0]["request"]).status_code == 202


def test_the_wait_tells_of_turns_and_promises_spot_nothing(compose, take, member):
    take()
    assert "it is kept for you" in compose(A100S).text
    spot = compose(f"{A100S}&provisioning_model=SPOT").text
    assert ("promised nothing" in spot, "kept for you" in spot) == (True, False)
    launch(member, LaunchRequest({"resources": {"gpus": 4}, "scheduling": {"max_run_duration": "1h"}}, wait=True))
    assert "once your earlier request has started" in compose(A100S).text
