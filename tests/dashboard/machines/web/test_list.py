import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project
from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine, stop_machine
from dashboard.machines.models import Machine
from tests.fixtures import host

CURRENT = ["queued", "job-10", "job-2", "Übung", "trainer"]  # newest first


@pytest.fixture
def client(client_as, member):
    return client_as(member)


@pytest.fixture
def lab(load, member, wait):
    nodes = host("north", 2, "NVIDIA A100-SXM4-80GB"), host("Zürich", 1, "L4", 24), host("south", 1, "L40S", 48)
    load("lab", *nodes)
    emile = ensure_user("Émile", "member")
    Project.objects.create(name="vision").members.add(emile)
    MachineTemplate.objects.create(name="2024", request={"resources": {"gpus": 1, "gpu_models": ["L4"]}})

    def named(user, name, request, **options):
        request = request | {"machine": {"name": name, "machine_id": f"label-{len(name)}{name[-1]}"}}
        return launch(user, LaunchRequest(request, **{"project": "default"} | options))[0]

    def on(model, gpus, cpus, limit):
        resources = {"gpus": gpus, "gpu_models": [model], "cpus": cpus, "memory_gib": 16}
        return {"resources": resources, "scheduling": {"max_run_duration": limit}}

    old = named(member, "old", {})
    named(member, "trainer", on("A100", 2, 16, "2h"))
    named(member, "Übung", {"template": "2024", "resources": {"cpus": 6}})
    stopped = named(member, "job-2", on("L40S", 0.5, 2, "1h"))
    named(emile, "job-10", on("L40S", 0.5, 4, "1h"), project="vision")
    named(member, "queued", on("A100", 1, 1, "1h"), wait=True)
    wait()
    stop_machine(member, stopped.pk), delete_machine(member, old.pk)
    wait()


def names(reply):
    return [unescape(name) for name in re.findall(r'<a class="name" href="/machines/[^>]+>([^<]+)', reply.text)]


def options(reply, name):
    select = re.search(rf'<select id="by-{name}".*?</select>', reply.text)[0]
    return re.findall(r'<option value="([^"]+)"', select)


def test_a_search_finds_what_a_row_shows_whatever_its_case_and_accents(lab, client):
    trainer = Machine.objects.get(name="trainer")
    expected = {
        **{typed: ["Übung"] for typed in ("übung", "UBUNG", "U\u0308bung", "zurich", "2024", "l4", "6 CPUs")},
        **{typed: ["trainer"] for typed in ("TRAIN", "80gb", "2x a100", "2 × A100 80 GB", "16 cpus", "label-7r")},
        **{typed: ["trainer"] for typed in (str(trainer.pk), str(trainer.pk)[:8].upper(), str(trainer.attempt_id))},
        **{typed: ["job-10"] for typed in ("emile", "vision", " running\xa0 l40s ")},
        "a100": ["queued", "trainer"],
        **{typed: ["job-2"] for typed in ("stopped", "only its disk")},
        "no limit": ["Übung"],
        "south": ["job-10", "job-2"],
        **{typed: [] for typed in ("a10", "old", "%", ".*", "trainer south", "sweep", "reserved", "backup")},
    }
    assert {typed: names(client.get("/machines/", {"q": typed})) for typed in expected} == expected


def test_a_booking_reads_as_booked_and_is_found_by_what_its_row_says(lab, client, member):
    request = {"machine": {"name": "paper"}, "scheduling": {"max_run_duration": "1h"}}
    [paper] = launch(member, LaunchRequest(request, starts_at=timezone.now() + timedelta(days=3)))
    Machine.objects.filter(name="trainer").update(idle_since=timezone.now())
    expected = {"q=booked": ["paper"], "q=in+line": ["queued"], "q=idle": ["trainer"], "q=doubt": []}
    expected |= {"state=booked": ["paper"], "state=waiting": ["queued"]}
    assert {query: names(client.get(f"/machines/?{query}")) for query in expected} == expected
    page = client.get(paper.get_absolute_url()).text
    assert '<span class="status is-booked">Booked</span>' in page
    assert "<dt>Node</dt><dd>Settled when it starts</dd>" in page


def test_machines_that_are_left_for_one_reason_share_a_line(lab, client, member, wait):
    stop_machine(member, Machine.objects.get(name="Übung").pk), wait()
    ids = Machine.objects.filter(name__in=["job-2", "Übung"]).order_by("name").values_list("pk", flat=True)
    question = client.get("/machines/selected/", {"action": "extend", "machine": list(ids)}).text
    assert question.count("It is stopped, so it has no time to extend.") == 1


def test_a_search_that_is_too_long_is_refused(client):
    reply = client.get("/machines/", {"q": "x" * 201})
    assert (reply.status_code, "at most 200 characters" in reply.text) == (422, True)


def test_the_filters_narrow_the_list_together(lab, client):
    expected = {
        "": CURRENT,
        "state=running": ["job-10", "Übung", "trainer"],
        "state=Waiting": ["queued"],
        "state=ended": ["old"],
        "show=ended": ["old"],
        "state=all": [*CURRENT, "old"],
        "state=sleeping": [],
        "project=vision": ["job-10"],
        "node=south": ["job-10", "job-2"],
        "template=2024": ["Übung"],
        "node=south&owner=me": ["job-2"],
        "node=south&state=running&q=job": ["job-10"],
    }
    assert {query: names(client.get(f"/machines/?{query}")) for query in expected} == expected


def test_each_filter_offers_what_the_machines_have_and_keeps_what_is_chosen(lab, client):
    page = client.get("/machines/")
    offered = [options(page, name) for name in ("project", "node", "template")]
    assert offered == [["default", "vision"], ["north", "south", "Zürich"], ["2024"]]
    assert options(client.get("/machines/?state=stopped&node=gone"), "node") == ["gone", "south"]


def test_each_column_sorts_both_ways_with_empty_cells_last(lab, client):
    expected = {
        "name": ["job-2", "job-10", "queued", "trainer", "Übung"],
        "-name": ["Übung", "trainer", "queued", "job-10", "job-2"],
        "state": ["job-10", "Übung", "trainer", "job-2", "queued"],
        "-size": ["trainer", "Übung", "queued", "job-10", "job-2"],
        "node": ["trainer", "job-10", "job-2", "Übung", "queued"],
        "-node": ["Übung", "job-10", "job-2", "trainer", "queued"],
        "owner": ["job-10", "queued", "job-2", "Übung", "trainer"],
        "-age": CURRENT[::-1],
        "time": ["job-10", "trainer", "queued", "job-2", "Übung"],
        "-time": ["trainer", "job-10", "queued", "job-2", "Übung"],
        "nonsense": CURRENT,
    }
    assert {sort: names(client.get("/machines/", {"sort": sort})) for sort in expected} == expected


def test_a_search_and_a_sort_cover_every_page(load, client, member):
    load("lab", host("n0", cpus=64))
    launch(member, LaunchRequest({"machine": {"name": "job"}}, count=52))
    assert names(client.get("/machines/?q=job&sort=-name&page=2")) == ["job-2", "job-1"]


def test_the_bare_address_leads_to_mine_until_everyones_is_chosen(client):
    assert client.get("/machines/").status_code == 200
    client.get("/machines/?owner=me")
    assert client.get("/machines/").url == "/machines/?owner=me"
    assert client.get("/machines/?q=emile").status_code == 200
    client.get("/machines/?owner=all")
    assert client.get("/machines/").status_code == 200


def test_only_rows_that_one_may_change_can_be_ticked(lab, client_as, member, admin, viewer):
    ticks = [
        client_as(user).get("/machines/?state=all").text.count('aria-label="Select ')
        for user in (admin, member, viewer)
    ]
    assert ticks == [5, 4, 0]
