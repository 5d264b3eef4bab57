import pytest

from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from scheduler_core.model.requests.request import ShownOffer
from tests.clients import Filled
from tests.dashboard.offers import account, offer, read
from tests.fixtures import NO_SUCH_ID

TWO_T4 = "gpus=2&gpu_models=T4&max_run_duration=8h"


def offers(usd=4):
    big = [offer("g.big", zone, usd, 1, gpus=4, cpus=48) for zone in ("us-east-1a", "us-east-1b")]
    return [*big, offer("g.big", "eu-west-1a", 5, gpus=4, cpus=48), offer("g4dn.xlarge", "us-east-1a", gpus=1)]


@pytest.fixture
def cloud(lab, member, step):
    """Open to the member, while the lab's T4s are taken for two hours."""
    request = {"resources": {"gpus": 2, "gpu_models": ["T4"]}, "scheduling": {"max_run_duration": "2h"}}
    launch(member, LaunchRequest(request))
    step()
    source = account(*offers())
    source.projects.set(member.projects.all())
    return source


def paid_machines():
    return list(Machine.objects.filter(source_name="account"))


def test_a_full_lab_offers_the_wait_beside_a_start_at_the_price_shown(cloud, compose):
    page = compose(TWO_T4)
    assert "Only offers fit now: no node has 2 free T4s" in page.text
    assert page.buttons("launch_when_free")
    for words in ("Free at about", "For $4.00 an hour", "Start now · $4.00/h, $32.00 for 8 h", "Image: gpu-os"):
        assert words in page.text
    assert "g.big · 4 × T4 · 48 CPUs · 192 GiB · 100 GiB disk" in page.text
    for _ in range(2):
        page.submit(launch_paid=page.buttons("launch_paid")[0])
    [machine] = paid_machines()
    asked = machine.launch.request
    assert (machine.usd_per_hour, machine.launch.pinned_node_id, asked.machine.region) == (4, None, None)
    assert (asked.shown_offer, asked.filters.max_usd_per_hour) == (ShownOffer("account", "g.big", 4, "T4"), 4)


def test_a_price_that_rose_since_it_was_shown_launches_nothing(cloud, compose):
    page = compose(TWO_T4)
    read(cloud, *offers(usd=4.5))
    assert "the lowest price is $4.50/h" in page.submit(launch_paid=page.buttons("launch_paid")[0]).text
    assert not paid_machines()


def test_a_row_stands_for_its_regions_zones_and_launches_in_that_region(cloud, compose):
    page = compose(f"{TWO_T4}&cloud=aws")
    assert "3 offers fit" in page.text
    assert "2 zones" in page.text
    assert not page.buttons("launch_paid")
    _, in_europe = page.buttons("launch_offer")
    page.submit(launch_offer=in_europe)
    assert [machine.region for machine in paid_machines()] == ["eu-west-1a"]


def test_an_unknown_price_is_said_on_the_button_and_a_size_keeps_its_type(cloud, compose):
    page = compose("instance_type=m%2Bt4")
    assert "Start now · price unknown" in page.text
    page.submit(launch_paid=page.buttons("launch_paid")[0])
    assert [(it.instance_type, it.usd_per_hour) for it in paid_machines()] == [("g4dn.xlarge", None)]


def test_a_locked_template_can_start_now_too(cloud, compose):
    request = {"resources": {"gpus": 2, "gpu_models": ["T4"]}}
    MachineTemplate.objects.create(name="pair", request=request, locked=["resources.gpus"])
    page = compose("template=pair&count=2")
    assert "$8.00/h, no time limit" in page.text
    page.submit(launch_paid=page.buttons("launch_paid")[0])
    assert [machine.instance_type for machine in paid_machines()] == ["g.big", "g.big"]


@pytest.mark.parametrize(("locked", "types"), [("resources", ["one"]), ("resources.gpus", ["one", "wide"])])
def test_every_row_of_a_locked_template_starts_the_type_that_it_shows(cloud, compose, locked, types):
    sizes = ("one", 1, 1, 4), ("wide", 2, 1, 64), ("four", 4, 4, 48)
    read(cloud, *(offer(name, "us-east-1a", usd, gpus=gpus, cpus=cpus) for name, usd, gpus, cpus in sizes))
    MachineTemplate.objects.create(
        name="t", request={"resources": {"gpus": 1}, "machine": {"cloud": "aws"}}, locked=[locked]
    )
    page = compose("template=t")
    for choice in page.buttons("launch_offer"):
        page.submit(launch_offer=choice)
    assert sorted(machine.instance_type for machine in paid_machines()) == types


def test_a_batch_that_showed_own_hardware_buys_nothing_when_that_is_gone(cloud, compose, member):
    page = compose("gpus=2&sources=lab&sources=account&count=2")
    launch(member, LaunchRequest({"resources": {"gpus": 4}}))
    assert "Nothing was launched" in page.submit(launch_all=page.buttons("launch_all")[0]).text
    assert not paid_machines()


@pytest.mark.parametrize("choice", ["", "x:1", f"{NO_SUCH_ID}:1", "{node}:free", "{node}:-1"])
def test_a_garbled_choice_launches_nothing(cloud, compose, choice):
    page = compose(TWO_T4)
    node = page.buttons("launch_paid")[0].partition(":")[0]
    assert "Nothing was launched" in page.submit(launch_paid=choice.format(node=node)).text
    assert not paid_machines()


def test_a_paid_source_is_closed_to_members_until_it_is_given_to_their_project(cloud, compose, api_as, member, admin):
    Source.objects.get(name="account").projects.clear()
    assert not compose(TWO_T4).buttons("launch_paid")
    assert compose(TWO_T4, admin).buttons("launch_paid")
    refusal = api_as(member).post("/machines", json={"machine": {"cloud": "aws"}})
    assert refusal.status_code == 409
    assert "An admin opens it" in refusal.json()["detail"]


def test_a_templates_button_has_its_price(cloud, client_as, member):
    request = {"resources": {"gpus": 4}, "machine": {"cloud": "aws"}, "scheduling": {"max_run_duration": "2h"}}
    MachineTemplate.objects.create(name="burst", request=request)
    assert "$4.00/h, $8.00 for 2 h</span></button>" in client_as(member).get("/").text


def test_the_list_starts_no_paid_machine_without_its_price(cloud, member, client_as):
    [machine] = launch(member, LaunchRequest({"filters": {"sources": ["account"]}}))
    Machine.objects.filter(pk=machine.id).update(state="stopped")
    client, ticked = client_as(member), {"action": "start", "machine": machine.id}
    assert "/start/" not in client.get("/machines/").text + client.get("/").text
    assert "See the price to start" in client.get("/").text
    question = client.get("/machines/selected/", ticked)
    assert f"Start · ${machine.usd_per_hour:.2f}/h" in question.text
    price = f"shown_usd_per_hour-{machine.id}"
    assert float(Filled(question).data[price]) == machine.usd_per_hour
    cheaper = client.post("/machines/selected/", ticked | {price: machine.usd_per_hour / 2}, follow=True)
    assert ("The price has risen" in cheaper.text, Machine.objects.get(pk=machine.id).state) == (True, "stopped")
