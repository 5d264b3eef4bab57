"""A lock binds the hardware that is granted, whatever is given beside the template."""

import random

import pytest

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Node, OfferFacts
from scheduler_core.model.requests.request import SizedRequest
from scheduler_core.model.requests.resolve import Template, resolve
from scheduler_core.model.source import SourceInfo, Traits
from scheduler_core.placement.schedule import Scope, plan
from scheduler_core.planning.forecast import forecast
from tests.scheduler_core.placement.fleets import SHAPES, fleet_of, host

AWS = SourceInfo("account", "aws", Traits(launches=True, paid=True), allow_launch=True)
NOVA = SourceInfo("nova", "openstack", Traits(launches=True, shapes=SHAPES), allow_launch=True)
LAUNCH = Scope(launch_only=True)
# Each with its CPUs, memory, cards, their model and its price.
TYPES = {
    "small": (4, 16, 0, "", 0.2),
    "small-fast": (4, 16, 0, "", 0.4),
    "large": (48, 192, 0, "", 2),
    "t4": (4, 16, 1, "T4", 0.5),
    "l4": (4, 16, 1, "L4", 0.8),
    "t4-wide": (64, 256, 1, "T4", 4),
    "t4-four": (48, 192, 4, "T4", 3.9),
}
DETOURS = [
    {"filters": {"mru": 150}},
    {"filters": {"has_gpu": True}},
    {"filters": {"gpu_device_name": "L4"}},
    {"filters": {"gpu_device_name": "A100"}},
    {"filters": {"sources": ["nova", "account"]}},
    {"hints": {"queries": [">=", "$free_gpus", 4]}},
    {"hints": {"queries": [">", "$usd_per_hour", 0.3]}},
    {"hints": {"queries": [">=", "$vcpus_total", 48]}},
    {"machine": {"region": "far"}},
    {"machine": {"instance_type": "t4-four"}},
    {"scheduling": {"provisioning_model": "SPOT"}},
    {"resources": {"cpus": 8}},
    {"resources": {"disk_gib": 300}},
    {"resources": {"gpus": 1}},
    {"policy": "spread"},
    {"policy": "cheapest"},
]


def offer(name, region) -> Node:
    cpus, memory_gib, gpus, model, usd = TYPES[name]
    facts = OfferFacts("aws", spot_usd_per_hour=1 / usd)
    fields = {"kind": "offer", "instance_type": name, "region": region, "usd_per_hour": usd, "offer": facts}
    return host(f"{name} {region}", gpus, model, cpus=cpus, memory_gib=memory_gib, **fields)


@pytest.fixture(scope="module")
def fleet():
    offers = [offer(name, "near") for name in TYPES] + [offer(name, "far") for name in ("large", "t4-four")]
    hosts = [host(model, 4, model, disk_gib=2000) for model in ("T4", "A100")]
    return fleet_of(*((AWS, it) for it in offers), *((NOVA, it) for it in hosts))


def request_for(given, resources, source, locked):
    """As it is read back from a stored launch."""
    template = Template("fixed", {"resources": resources, "filters": {"sources": [source]}}, locked)
    return SizedRequest.model_validate(resolve(given, template, {}).stored())


def test_no_request_on_a_locked_template_gets_other_hardware_than_the_template_alone(fleet):
    dice, granted, node_ids = random.Random(14), 0, [entry.id for entry in fleet.entries]
    for _ in range(400):
        source, resources = dice.choice(["account", "nova"]), {"cpus": 4, "gpus": dice.choice([0, 1])}
        part = dice.choice(["", "", "cpus", "gpus"])
        locked = [f"resources.{part}".rstrip(".")]
        given = {name: value for detour in dice.sample(DETOURS, dice.randint(0, 2)) for name, value in detour.items()}
        try:
            request = request_for(given, resources, source, locked)
        except InvalidInput:
            continue
        pin, refused = dice.choice([None, None, dice.choice(node_ids)]), dice.sample(node_ids, dice.randint(0, 3))
        scope = Scope(launch_only=True, node_id=pin, without_nodes=frozenset(refused))
        found = dice.choice([plan, forecast])(fleet, request, dice.choice([1, 2]), scope)
        for placement in found.placements if found else ():
            [alone] = plan(fleet, request_for({}, resources, placement.source.name, []), 1, LAUNCH).placements
            granted += 1
            if part:
                assert getattr(placement.held, part) <= getattr(alone.held, part), (given, resources, locked)
            else:
                assert placement.instance_type == alone.instance_type, (given, resources)
    assert granted > 100


@pytest.mark.parametrize(
    ("given", "locked", "expected"),
    [
        ({"filters": {"mru": 150}}, [], "t4-four"),
        ({"filters": {"mru": 150}}, ["resources.gpus"], "t4-wide"),
        ({"filters": {"mru": 150}}, ["resources"], None),
        ({"filters": {"gpu_device_name": "L4"}}, ["resources.gpus"], "l4"),
        ({"filters": {"gpu_device_name": "L4"}}, ["resources.gpu_models"], None),
        ({"scheduling": {"provisioning_model": "SPOT"}}, ["resources"], "t4"),
    ],
)
def test_what_is_not_locked_may_still_change(fleet, given, locked, expected):
    found = plan(fleet, request_for(given, {"gpus": 1}, "account", locked), 1, LAUNCH)
    assert (found and found.placements[0].instance_type) == expected
