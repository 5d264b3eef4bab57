from dataclasses import replace

import pytest

from scheduler_core.model.node import Gpu, Workload
from scheduler_core.model.source import SourceInfo, Traits
from scheduler_core.placement.explain import verdict
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.schedule import Scope, capacity_for, plan, schedule
from scheduler_core.planning.forecast import forecast
from tests.scheduler_core.placement.fleets import SHAPES, ask, fleet_of, host

NOVA = SourceInfo("nova", "openstack", Traits(launches=True, shapes=SHAPES), allow_launch=True)


def on_nova(**fields):
    return fleet_of((NOVA, host("a", **{"cpus": 16, "memory_gib": 64, "disk_gib": 1000, "usd_per_hour": 8} | fields)))


@pytest.mark.parametrize(
    ("parts", "shape", "held", "usd_per_hour"),
    [
        ({}, "m1.small", Amounts(2, 4, 20, 0), 1),
        ({"cpus": 3}, "m1.large", Amounts(8, 16, 80, 0), 4),
        ({"disk_gib": 300}, "boot-from-volume", Amounts(16, 64, 300, 0), 8),
        ({"machine": {"instance_type": "M1.LARGE"}}, "m1.large", Amounts(8, 16, 80, 0), 4),
        ({"gpus": 1}, "a100.two", Amounts(4, 16, 80, 2), 4),
        ({"machine": {"instance_type": "any.four"}}, "any.four", Amounts(8, 16, 500, 4), 8),
    ],
)
def test_a_machine_takes_holds_and_pays_for_the_smallest_shape_that_its_host_can_give(parts, shape, held, usd_per_hour):
    fleet = on_nova(gpus=4, model="A100")
    [placement] = plan(fleet, ask(**parts)).placements
    assert (placement.instance_type, placement.held, placement.usd_per_hour) == (shape, held, usd_per_hour)
    assert len(placement.cards) == held.gpus
    assert f"Runs as {shape} (" in placement.why
    assert capacity_for(fleet, ask(**parts)) == 8 // usd_per_hour


@pytest.mark.parametrize(
    ("fields", "parts", "words"),
    [
        ({"cpus": 64}, {"cpus": 20}, "no instance type that is large enough; the largest is boot-from-volume (16 CPUs"),
        (
            {"cpus": 6},
            {"cpus": 3},
            "needs capacity for m1.large (8 CPUs, 16 GiB of memory and 80 GiB of disk), 6 CPUs free",
        ),
        ({"gpus": 1}, {"gpus": 1}, "lacks the GPUs for t4.one (1 × T4"),
        ({}, {"cpus": 4, "machine": {"instance_type": "m1.small"}}, "m1.small (2 CPUs, 4 GiB of memory and 20 GiB of"),
    ],
)
def test_no_shape_fitting_is_explained(fields, parts, words):
    assert words in verdict(on_nova(**fields), ask(**parts))


def test_evicting_and_waiting_make_capacity_for_the_whole_shape():
    fleet = on_nova()
    claims = [Workload(f"spot-{at}", cpus=4, spot=True, since=at, ends_at=100 + at) for at in range(4)]
    fleet.put([replace(fleet.entry(1), claims=tuple(claims))])
    assert plan(fleet, ask(cpus=3)).placements[0].evicts == ("spot-3", "spot-2")
    assert forecast(fleet, ask(cpus=3, scheduling={"provisioning_model": "SPOT"})).at == 101


def test_a_machine_that_has_its_disk_needs_none():
    fleet = on_nova(disk_gib=10)
    assert not plan(fleet, ask())
    assert plan(fleet, ask(), 1, Scope(holds_disk=True)).placements[0].held.disk_gib == 0


def test_a_shape_for_one_type_of_host_is_given_only_there():
    fleet = fleet_of((NOVA, host("other")), (NOVA, host("g5", instance_type="g5.xlarge")))
    found = {it.entry.node.name: it.instance_type for it in schedule(fleet, ask()).matches}
    assert found == {"other": "m1.small", "g5": "g5.only"}
    assert verdict(fleet, ask(machine={"instance_type": "g5.only"}), Scope(node_id=1)).endswith(
        "no instance type g5.only"
    )


def test_a_shape_that_names_no_model_is_not_given_where_the_provider_could_pick_another():
    wanted = ask(gpus=4, gpu_models=["H100"])
    assert plan(on_nova(gpus=5), wanted).placements[0].instance_type == "any.four"
    mixed = on_nova(gpus=(*[Gpu("H100")] * 4, Gpu("L4")))
    assert not plan(mixed, wanted)
    assert "has other GPUs too, and any.four may be given any of them" in verdict(mixed, wanted)
    assert plan(mixed, ask(gpus=4))
