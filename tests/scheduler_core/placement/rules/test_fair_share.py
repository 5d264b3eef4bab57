from dataclasses import replace

import pytest

from scheduler_core.model.node import Workload
from scheduler_core.placement.schedule import plan
from scheduler_core.planning.forecast import forecast
from tests.scheduler_core.placement.fleets import LAB, ask, fleet_of, hold, host, ranked

SIZED = replace(LAB, name="sized", traits=replace(LAB.traits, default_cpus=1, default_memory_gib=1))


def sizes(found):
    return [(it.held.cpus, it.held.memory_gib) for it in found.placements]


def busy(name, cpus):
    return host(name, 8, workloads=(Workload(name, cpus=cpus),))


@pytest.mark.parametrize(
    ("node", "asked", "expected"),
    [
        (host("n", 8), {"gpus": 4}, (32, 256)),
        (host("n", 8), {"gpus": 0.5}, (4, 32)),
        (host("n", 8), {"gpus": 4, "cpus": 3}, (3, 256)),
        (host("n", 8), {}, (1, 1)),
        (host("n", 8, reserved_cpus=16), {"gpus": 4}, (24, 256)),
        (host("n", 8, memory_gib=None), {"gpus": 4}, (32, 1)),
        (busy("n", 32), {"gpus": 4}, (16, 256)),
        (busy("n", 63), {"gpus": 4}, (1, 256)),
    ],
)
def test_gpus_bring_their_share_of_what_the_node_has_left(node, asked, expected):
    assert sizes(plan(fleet_of((SIZED, node)), ask(**asked))) == [expected]


def test_a_source_without_default_sizes_holds_only_what_is_asked():
    assert sizes(plan(fleet_of(host("n", 8)), ask(gpus=4))) == [(0, 0)]


def test_every_card_gets_the_same_share_in_a_batch_or_one_by_one():
    fleet = fleet_of((SIZED, busy("n", 32)))
    assert sizes(plan(fleet, ask(gpus=1), 8)) == [(4, 64)] * 8
    for _ in range(8):
        found = plan(fleet, ask(gpus=1))
        assert sizes(found) == [(4, 64)]
        hold(fleet, found.placements[0])
    assert sizes(forecast(fleet, ask(gpus=1), 8)) == [(4, 64)] * 8


@pytest.mark.parametrize("policy", ["headroom", "first_fit"])
def test_a_node_that_can_give_the_share_comes_first(policy):
    fleet = fleet_of((SIZED, busy("starved", 62)), (SIZED, host("idle", 8)))
    assert ranked(fleet, ask(gpus=8, policy=policy)) == ["idle", "starved"]
