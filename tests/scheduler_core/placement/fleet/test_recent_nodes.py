from dataclasses import replace

from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import schedule

ENTRY = Entry(1, "lab", 0, Node("n0", 8, 32, gpus=(Gpu("T4"),) * 4))


def fleet_of(entry):
    fleet = Fleet()
    fleet.set_sources([SourceInfo("lab")])
    fleet.put([entry])
    return fleet


def described(fleet):
    [match] = schedule(fleet, Request(resources={"cpus": 1, "memory_gib": 1, "gpus": 1})).matches
    return match.view.free.gpus, match.cards, match.why.partition(",")[0]


def test_a_node_that_was_just_described_is_described_as_it_is_now():
    fleet = fleet_of(ENTRY)
    assert described(fleet) == (4, (0,), "Leaves 3 GPUs")
    with fleet.supposing():
        fleet.put([replace(ENTRY, claims=(Workload("claim", gpus=1, cards=(0,)),))])
        assert described(fleet) == (3, (1,), "Leaves 2 GPUs")
    assert described(fleet) == (4, (0,), "Leaves 3 GPUs")
    fleet.set_sources([SourceInfo("lab", stale=True)])
    assert fleet.view(1).free.gpus == 0


def test_two_fleets_do_not_mix_up_their_nodes():
    smaller = replace(ENTRY, node=replace(ENTRY.node, gpus=ENTRY.node.gpus[:3]))
    assert [described(fleet_of(entry))[0] for entry in (ENTRY, smaller)] == [4, 3]
