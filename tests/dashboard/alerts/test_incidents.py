"""What is told, and that it is told once."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.accounts.tokens import make_token
from dashboard.alerts import incidents
from dashboard.alerts.models import Channel, Incident
from dashboard.base.installation import site_url
from dashboard.inventory.models import Node, Source
from dashboard.inventory.readings import forget_vanished, store_reading
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine
from dashboard.notifications.models import Notification
from scheduler_core.model.node import Gpu
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.registry import KINDS
from tests.connections import before_the_next_transaction
from tests.fixtures import host
from tests.rigs.tasks import run_due

CARDS = tuple(Gpu("A100", "nvidia", 80, f"GPU-{index}") for index in range(2))
N0 = replace(host("n0"), gpus=CARDS)


@pytest.fixture
def read(monkeypatch, clock, load):
    """Stores a reading of `lab`, a real source that reads itself and never goes stale."""
    load("lab", N0)
    with changing_fleet():
        Source.objects.update(simulated=False, sync_seconds=10**7)
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], reader=lambda config, site: None))

    def read(*nodes, **more):
        store_reading(Source.objects.get(), Inventory(nodes, traits=Traits(launches=True), **more), timezone.now())

    read(N0)
    return read


def silent(*names):
    return {"unreachable": dict.fromkeys(names, "does not answer")}


def inbox(user):
    return list(Notification.objects.filter(user=user).order_by("pk").values_list("title", flat=True))


def test_a_node_without_machines_is_told_down_once_and_back_once(read, chat, later, admin, member):
    read(**silent("n0")), later(seconds=59)
    assert chat.titles == []
    later(seconds=1), later(days=2)
    [message] = chat.received
    assert message["message"] == f"It does not answer.\n{site_url()}/nodes/{Node.objects.get().pk}/"
    read(N0), later(minutes=1), later(hours=1)
    assert chat.titles == inbox(admin) == ["The node n0 of lab is down", "The node n0 of lab is back"]
    assert ([one["type"] for one in chat.received], inbox(member)) == (["warning", "success"], [])


def test_admins_are_told_without_any_channel_and_metrics_count_it(read, later, admin):
    read(**silent("n0")), later(minutes=1)
    assert inbox(admin) == ["The node n0 of lab is down"]
    metrics = Client().get("/metrics", headers={"Authorization": f"Bearer {make_token(admin, 'prometheus')}"})
    assert 'nodeyard_nodes_down{source="lab"} 1.0' in metrics.text


def test_a_blip_is_not_told_and_a_node_that_flaps_is_one_incident(read, chat, later):
    read(**silent("n0")), later(seconds=15), read(N0), later(minutes=5)
    assert (chat.titles, Incident.objects.count()) == ([], 0)
    for _ in range(6):
        read(**silent("n0")), later(seconds=30), read(N0), later(seconds=30)
    assert chat.titles == ["The node n0 of lab is down"]


def test_a_hundred_nodes_that_fail_over_two_readings_are_one_message(read, chat, later, admin):
    nodes = [N0, *(host(f"n{number}") for number in range(1, 100))]
    names = [node.name for node in nodes]
    read(*nodes), read(*nodes[50:], **silent(*names[:50])), later(seconds=15)
    read(**silent(*names)), later(seconds=45), later(minutes=5)
    read(*nodes[:50], **silent(*names[50:])), later(seconds=15), read(*nodes), later(seconds=45), later(minutes=5)
    assert chat.titles == inbox(admin) == ["100 nodes are down", "100 nodes are back"]
    assert " and 95 more. For each: It does not answer." in chat.received[0]["message"]


def test_a_worker_whose_look_is_overtaken_repeats_nothing(read, chat, later, clock):
    read(**silent("n0")), later(), clock.shift(timedelta(minutes=1))
    with before_the_next_transaction(incidents.survey):
        incidents.survey()
    later()
    assert chat.titles == ["The node n0 of lab is down"]


def test_a_card_is_told_by_itself_and_is_not_back_while_its_node_is_down(read, chat, later):
    read(replace(N0, gpus=CARDS[:1])), later(minutes=1)
    read(**silent("n0")), later(minutes=2), read(N0), later(minutes=1)
    assert chat.received[0]["message"].startswith("It is no longer listed.")
    assert chat.titles[:2] == ["GPU 1 on n0 is down", "The node n0 of lab is down"]
    assert sorted(chat.titles[2:]) == ["GPU 1 on n0 is back", "The node n0 of lab is back"]


def test_a_driver_that_has_never_answered_is_told(read, chat, later):
    read(N0, host("new", gpu_faults={"nvidia": "nvidia-smi did not answer"})), later(minutes=1)
    read(N0, replace(N0, name="new")), later(minutes=1)
    assert chat.titles == ["The nvidia driver on new is down", "The nvidia driver on new is back"]


def test_a_drained_node_is_expected_to_go_down_until_its_drain_ends(read, chat, later, boss):
    path = f"/nodes/{Node.objects.get().pk}"
    boss.post(f"{path}/drain"), read(**silent("n0")), later(hours=1)
    assert chat.titles == []
    boss.post(f"{path}/undrain"), later(minutes=1)
    assert chat.titles == ["The node n0 of lab is down"]


def test_a_node_that_an_admin_removes_is_not_called_back(read, chat, later):
    read(), later(minutes=1), forget_vanished(Source.objects.get()), later(minutes=5)
    assert (chat.titles, Incident.objects.count()) == (["The node n0 of lab is down"], 0)


def test_a_source_is_told_once_its_retry_has_failed_too(read, chat, later):
    Source.objects.update(status="error", error="The key is refused."), later(minutes=2)
    assert chat.titles == []
    later(minutes=1), Source.objects.update(error="It does not answer."), later(hours=1), read(N0), later(minutes=1)
    assert chat.titles == ["The source lab cannot be read", "The source lab can be read again"]


def test_an_orphan_is_told_once(read, chat, later):
    orphan = Source.objects.get().orphans.create(attempt_id="3f2b8c1e-5d4a", description="a VM")
    later(minutes=1), later(days=1), orphan.delete(), later(minutes=5)
    assert chat.titles == ["The machine 3f2b8c1e on lab has no record"]


def test_a_budget_is_told_when_nearly_and_when_wholly_spent(read, chat, later, boss, clock):
    clock.move_to(timezone.now().replace(day=2))
    read(replace(N0, usd_per_hour=1))
    assert boss.post("/machines", json={"resources": {"gpus": 2, "cpus": N0.cpus}}).status_code == 202
    Project.objects.update(monthly_budget_usd=10)
    later(hours=7), later(minutes=1)
    assert chat.titles == []
    for _ in range(5):
        later(hours=1)
    assert chat.titles == [
        "The project default has spent 80% of its budget",
        "The project default has spent its budget",
    ]


def test_a_launch_that_waits_long_is_one_alert_and_its_name_stays_text(read, chat, later, boss):
    boss.post("/machines", json={"resources": {"gpus": 2}})
    name = "@everyone <!here> [a](http://b) *c* _d_ e_f"
    request = {"resources": {"gpus": 1}, "count": 2, "wait": True, "machine": {"name": name}}
    assert boss.post("/machines", json=request).status_code == 202
    later(minutes=59), later(seconds=59)
    assert chat.titles == []
    later(seconds=1), later(minutes=1), later(days=1)
    [title] = chat.titles
    assert (set(title) & set("@<>[]*"), "://" in title, title.count("_")) == (set(), False, 1)
    assert title.endswith("e_f-1 of admin has waited for an hour")


def test_a_booking_waits_only_from_its_start(read, chat, later, boss):
    request = {"resources": {"gpus": 2}, "scheduling": {"max_run_duration": "8h"}, "machine": {"name": "b"}}
    starts_at = (timezone.now() + timedelta(days=1)).isoformat()
    assert boss.post("/machines", json=request | {"starts_at": starts_at}).status_code == 202
    later(days=1), later(minutes=59)  # and nothing runs the queue
    assert chat.titles == []
    later(minutes=1), later(minutes=1)
    assert chat.titles == ["b of admin has waited for an hour"]


def test_nothing_simulated_is_told(load, chat, later, boss):
    load("demo", host("up", gpus=1), host("off", status="down"))
    for _ in range(2):
        boss.post("/machines", json={"resources": {"gpus": 1}, "wait": True})
    later(hours=2), later(hours=2)
    assert (Machine.objects.queued().count(), chat.titles) == (1, [])


def test_a_quiet_round_writes_nothing_even_during_an_incident(read, later):
    read(**silent("n0")), later(minutes=1)
    with CaptureQueriesContext(connection) as queries:
        incidents.survey(), run_due(Channel.TASK)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
