"""What machines report of themselves, as pods and virtual machines do."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.inventory.claims import release
from dashboard.inventory.models import Claim, Source
from dashboard.inventory.revisions import changing_fleet, fleet_state
from dashboard.machines.models import Machine
from dashboard.samples.recording import record_cards, record_machines
from scheduler_core.model.node import Gpu
from scheduler_core.model.use import CardProcesses, CardUse, MachineUse
from tests.dashboard.offers import account, offer
from tests.dashboard.samples.pages import drawn, words
from tests.fixtures import host

USE = MachineUse(1.5, 6, (CardUse("GPU-seen-inside", 80, 10, 60, 200),))


@pytest.fixture
def launch(api_as, admin):
    def launch(**request):
        request = {"resources": {"gpus": 1, "cpus": 4, "memory_gib": 8}} | request
        return Machine.objects.get(pk=api_as(admin).post("/machines", json=request).json()["items"][0]["id"])

    return launch


@pytest.fixture
def running_on(load, launch, step, clock):
    """Two machines with a card each, on a node that then passes for real."""

    def running_on(node):
        load("lab", node)
        launch(), launch(), step()
        with changing_fleet():
            Source.objects.update(simulated=False)
            Machine.objects.update(simulated=False)
        return sorted(Machine.objects.all(), key=lambda machine: machine.card_indexes)

    return running_on


def test_a_machines_report_shows_on_its_page_and_on_the_card_that_it_holds(running_on, client_as, viewer, exported):
    silent, machine = running_on(host("a", 2))
    revision = fleet_state().revision
    record_machines([(machine, USE)], timezone.now())
    assert fleet_state().revision == revision
    page = client_as(viewer).get(machine.get_absolute_url())
    assert "CPUs 1.5 / 4 Memory, GiB 6 / 8 GPU 1, % 80 / 100 10 / 80 GiB · 60 °C · 200 W" in words(page)
    assert [row[-1] for _, rows in drawn(page) for row in rows.values()] == [1.5, 6, 80, 10, 60, 200]
    assert "Period" not in client_as(viewer).get(silent.get_absolute_url()).text
    assert exported("gpu_utilization", "node", "card") == {"a 1": 80}
    assert exported("machine_cpus_used", "machine", "owner") == {f"{machine.id} admin": 1.5}


def test_a_stale_report_is_unknown_and_stays_in_the_chart(running_on, clock, client_as, viewer):
    _, machine = running_on(host("a", 2))
    record_machines([(machine, USE)], timezone.now())
    clock.shift(timedelta(hours=2))
    text = words(client_as(viewer).get(machine.get_absolute_url()))
    assert "CPUs unknown Memory, GiB unknown GPU 1, % unknown Nothing was measured" in text
    [(_, rows), *_] = drawn(client_as(viewer).get(f"{machine.get_absolute_url()}?period=day"))
    assert list(filter(None, rows["Machine"])) == [1.5]


def test_what_a_machine_said_of_a_card_ends_with_its_hold(running_on, exported):
    _, machine = running_on(host("a", 2))
    record_machines([(machine, USE)], timezone.now())
    with changing_fleet() as state:
        release(state, Claim.objects.filter(pk=machine.pk))
    assert exported("gpu_utilization") == {}


def test_a_hosts_reading_gives_a_machine_its_cards_and_names_its_processes(running_on, client_as, viewer):
    cards = tuple(Gpu("A100", memory_gib=80, device_id=f"GPU-{name}") for name in "ab")
    _, machine = running_on(replace(host("a"), gpus=cards))
    read = CardUse("GPU-b", 55, processes=(CardProcesses(str(machine.attempt_id), 3, 12),))
    record_cards(machine.source, {"a": [read], "gone": [read]}, timezone.now())
    record_machines([(machine, MachineUse(1, 2))], timezone.now())
    assert "GPU 1, % 55 / 100" in words(client_as(viewer).get(machine.get_absolute_url()))
    assert f"{machine.name} admin 3 processes, 12 GiB" in words(client_as(viewer).get(f"/nodes/{machine.node_id}/"))


def test_machines_on_one_offer_have_cards_of_their_own(launch, api_as, admin, exported):
    account(offer("g4dn.xlarge", "us-east-1", usd=0.5, gpus=1))
    machines = [launch(filters={"sources": ["account"]}) for _ in range(2)]
    Machine.objects.update(state="running")
    record_machines([(machine, USE) for machine in machines], timezone.now())
    assert exported("gpu_utilization", "machine") == {str(machine.id): 80 for machine in machines}
    assert api_as(admin).get("/nodes").json()["items"][0]["gpus"][0]["utilization_percent"] is None
