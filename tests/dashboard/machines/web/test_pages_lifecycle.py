import re
from datetime import UTC, timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Node
from dashboard.machines.models import Machine
from scheduler_core.providers.protocol import Refused
from tests.fixtures import host

WHOLE = {"resources": {"gpus": 2}}
TWO_HOURS = {"max_run_duration": "2h"}
SPOT = {"provisioning_model": "SPOT"}


@pytest.fixture
def client(client_as, member):
    return client_as(member)


def address(machine, action=""):
    return f"/machines/{machine['id']}/{action}"


def row(machine):
    return Machine.objects.get(pk=machine["id"])


def words(reply):
    return " ".join(unescape(re.sub("<[^>]+>", "", reply.text)).split())


def buttons(reply):
    main = reply.text.partition("<main")[2].partition("</header>")[0]
    return [re.sub("<[^>]+>", "", label) for label in re.findall(r'class="button[^>]*>(.*?)</(?:a|button)>', main)]


def test_the_buttons_fit_the_state_and_only_a_running_machine_reads_running(world, client, start, act, end, wait):
    machine = start(**WHOLE)
    waiting = start(wait=True, **WHOLE)
    assert buttons(client.get(address(machine))) == ["Stop", "Delete…"]
    assert buttons(client.get(address(waiting))) == ["Delete…"]
    client.post(address(machine, "stop/"))
    wait()
    page = client.get(address(machine))
    assert buttons(page) == ["Start", "Launch again", "Delete…"]
    assert "It keeps its files, and holds only its disk on n0." in words(page)
    assert ">Running<" not in page.text
    end(machine)
    assert buttons(client.get(address(machine))) == ["Launch again"]


@pytest.mark.parametrize("role", ["member", "viewer"])
def test_others_see_no_buttons_and_change_nothing(world, client_as, start, role):
    machine, other = start(scheduling=TWO_HOURS), client_as(ensure_user("other", role))
    before = row(machine).progress
    assert buttons(other.get(address(machine))) == []
    assert "/extend/" not in other.get(address(machine)).text + other.get("/machines/").text
    for action in ("stop/", "start/", "relaunch/", "extend/"):
        form = {"by": "1h", "shown_end": before.expires_at.isoformat()}
        assert other.post(address(machine, action), form).status_code == 403
    assert row(machine).progress == before


@pytest.mark.parametrize("typed", ["90 min", " 1H 30m ", "1,5 hours"])
def test_an_extension_sent_twice_counts_once(world, client, start, typed):
    machine = start(scheduling=TWO_HOURS)
    end = row(machine).expires_at
    for _ in range(2):
        assert client.post(address(machine, "extend/"), {"by": typed, "shown_end": end.isoformat()}).status_code == 302
    assert row(machine).expires_at == end + timedelta(minutes=90)
    assert "3 h 30 min left" in words(client.get("/machines/"))


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"by": "4"}, "Add a unit, such as 4 min or 4 h."),
        ({"by": "a while"}, "Enter a length of time"),
        ({"by": "0 h"}, "Enter a length of time"),
        ({"by": "200 d"}, "at most 120 days"),
        ({"until": "2001-01-01T00:00"}, "must end later"),
        ({"by": "1 h", "until": "2001-01-01T00:00"}, "Give either"),
        ({}, "Give either"),
    ],
)
def test_a_refused_extension_names_the_cause_and_keeps_what_was_typed(world, client, start, form, cause):
    machine = start(scheduling=TWO_HOURS)
    end = row(machine).expires_at
    reply = client.post(address(machine, "extend/"), form | {"shown_end": end.isoformat()})
    assert (reply.status_code, row(machine).expires_at) == (422, end)
    assert cause in words(reply)
    assert all(f'value="{typed}"' in reply.text for typed in form.values())


def test_an_extended_machine_tells_its_first_limit_from_its_time_left(world, client, start):
    machine = start(scheduling={"max_run_duration": 2 * 3600 + 45})
    client.post(address(machine, "extend/"), {"by": "1 d", "shown_end": row(machine).expires_at.isoformat()})
    assert "Time limit at launch2 h 1 minAt its end" in words(client.get(address(machine)))


def test_a_machine_that_cannot_be_extended_says_why(world, client, start):
    machine = start(scheduling={"preemptible": True})
    for action in ("", "extend/"):
        page = client.get(address(machine, action))
        assert "ends after 24 hours at the latest" in words(page)
        assert 'name="by"' not in page.text


def test_launching_again_offers_to_wait_and_a_second_press_adds_nothing(world, client, start, end):
    end(machine := start(**WHOLE))
    start(**WHOLE)
    offer = client.post(address(machine, "relaunch/"), {"page_id": "a"})
    assert (offer.status_code, buttons(offer), "Wait for capacity" in offer.text) == (409, [], True)
    places = {client.post(address(machine, "relaunch/"), {"page_id": "a", "wait": "1"}).url for _ in range(2)}
    assert places == {Machine.objects.get(state="waiting").get_absolute_url()}


def test_a_waiting_machine_shows_its_place_and_when_capacity_is_expected(world, client, start):
    end = row(start(scheduling=TWO_HOURS, **WHOLE)).expires_at.astimezone(UTC)
    first, second = start(wait=True, **WHOLE), start(wait=True, **WHOLE)
    assert f"Number 1 in line, free at about {end:%d %b, %H:%M} UTC" in words(client.get(address(first)))
    assert "Nothing fits now" in words(client.get(address(second)))
    assert "People take turns" in words(client.get(address(second)))
    for place in ("/machines/", "/"):
        assert re.search("Not in line yet.*Number 1 in line", words(client.get(place)))
    node_page = client.get(f"/nodes/{Node.objects.get().pk}/")
    assert (address(first) in node_page.text, address(second) in node_page.text) == (True, False)


def test_a_template_button_can_join_the_line(world, client, start):
    MachineTemplate.objects.create(name="whole", request=WHOLE)
    start(**WHOLE)
    assert "Number 1 in line" in words(
        client.post("/machines/launch/", {"template": "whole", "wait": "1"}, follow=True)
    )


def test_a_preemption_shows_on_both_machines_and_on_the_node(world, client, start, wait):
    spot, standard = start(scheduling=SPOT, **WHOLE), start(**WHOLE)
    wait(seconds=12)
    assert "Preempted in 18 s" in words(client.get(address(spot)))
    assert "Its capacity on n0 is reserved" in words(client.get(address(standard)))
    node_page = words(client.get(f"/nodes/{Node.objects.get().pk}/"))
    assert "Spot, giving way" in node_page
    assert "kept for a waiting machine" in node_page


def test_a_failed_launch_shows_every_refusal(real_nodes, client, start, wait):
    real_nodes(host("n0"), host("n1")).fail_before["create"] = Refused("Its disk is full.")
    machine = start()
    for _ in range(4):
        wait(seconds=1)
    page = words(client.get(address(machine)))
    for text in ("Refused by n0", "Refused by n1", "It did not start, and holds nothing"):
        assert text in page


def test_a_failed_script_is_told_above_the_steps(world, client, start):
    world.report = {"script_exit_code": 3}
    top = words(client.get(address(start()))).partition("Progress")[0]
    assert "The start-up script failed with exit code 3" in top


def test_only_admins_act_on_a_node_and_everyone_sees_what_blocks_its_drain(
    world, client, client_as, admin, start, end, wait
):
    machine, node_id, as_admin = start(machine={"name": "stays"}), Node.objects.get().pk, client_as(admin)
    page, upkeep = f"/nodes/{node_id}/", f"/nodes/{node_id}/maintenance/"
    assert (buttons(client.get(page))[1:], buttons(as_admin.get(page))[2:]) == ([], ["Drain…"])
    assert client.get(upkeep).status_code == client.post(upkeep, {"action": "drain"}).status_code == 403
    assert [as_admin.post(upkeep, {"action": action}).status_code for action in ("fail", "melt")] == [409, 422]
    as_admin.post(upkeep, {"action": "drain"})
    wait()
    assert "Draining: 1 machine still blocks it" in words(client.get(page))
    assert "Its node is being drained" in words(client.get(address(machine)))
    end(machine)
    assert "Drained: no machine launched here runs on it" in words(client.get(page))


def test_a_simulated_node_fails_and_recovers_even_while_it_drains(load, client_as, admin):
    load("lab", host("n0"))
    client, upkeep = client_as(admin), f"/nodes/{Node.objects.get().pk}/maintenance/"
    actions = ("drain", "fail", "undrain", "recover")
    assert [buttons(client.post(upkeep, {"action": action}, follow=True))[2:] for action in actions] == [
        ["Undrain", "Simulate a failure…"],
        ["Undrain", "Recover"],
        ["Drain…", "Recover"],
        ["Drain…", "Simulate a failure…"],
    ]


@pytest.mark.parametrize("path", ["/machines/", "/"])
def test_a_longer_list_costs_no_more_queries(world, client, start, path):
    def queries():
        start(scheduling=TWO_HOURS), start(wait=True, count=2, **WHOLE)
        client.get(path)
        with CaptureQueriesContext(connection) as made:
            client.get(path)
        return len(made)

    assert queries() == queries()
    assert client.get(path).text.count("Not in line yet") == 4


def test_a_refused_button_leads_back_to_its_page_and_names_no_raw_field(world, client, start, act, end, wait):
    def told(path, **form):
        reply = client.post(path, form, headers={"Referer": "/templates/"}, follow=True)
        return reply.redirect_chain[-1][0], *map(str, reply.context["messages"])

    MachineTemplate.objects.create(name="whole", request=WHOLE)
    end(deleted := start(template="whole", resources={"gpus": 1}))
    act(stopped := start(**WHOLE), "stop"), wait()
    Project.objects.update(max_gpus_per_member=1)
    MachineTemplate.objects.update(locked=["resources.gpus"])
    over = "The project default allows 1 GPU for each member. This needs 2. "
    over += "Ask for fewer, or ask an admin to raise the limit."
    assert told("/machines/launch/", template="whole") == ("/templates/", over)
    assert told(address(stopped, "start/")) == told(address(stopped, "relaunch/")) == (address(stopped), over)
    assert told(address(deleted, "stop/"))[1].endswith("is deleted, so it cannot be stopped.")
    assert told(address(deleted, "relaunch/"))[1].startswith("The template whole locks “GPUs”.")


def test_a_simulated_machine_says_where_its_terminal_would_be_why_it_has_none(load, client, start):
    load("made-up", host("pretend"))
    page = words(client.get(address(start())))
    assert "There is nothing to log in to pretend is a simulated node" in page
