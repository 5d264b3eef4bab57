"""Small nodes crowded with our claims, and a plain reading of them as those claims leave."""

from collections import Counter
from dataclasses import replace

from scheduler_core.model.node import Gpu, Hold, Node, Tenancy, Workload
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import Scope, capacity_for, plan
from scheduler_core.planning.starting import claim_for
from tests.scheduler_core.placement.fleets import GROUPS, LAB, ask, fleet_from, uid

NO_EVICTION = Scope(evict=False)
SPOT = {"provisioning_model": "SPOT"}
OUR_RACK = {"node_affinities": [{"key": "rack", "operator": "IN", "values": ["a"]}]}


def claim(name, *cards, **fields):
    return Workload(name, name=name, cards=cards, **{"gpus": len(cards)} | fields)


def spot(name, *cards, **fields):
    return claim(name, *cards, spot=True, **fields)


def kept(name, *cards, starts_at, kind="planned", **fields):
    return Hold(name, kind, starts_at, name=name, cards=cards, **{"gpus": len(cards)} | fields)


def holding(fleet, *holds):
    """The fleet, with a list of holds for each of its first nodes."""
    fleet.put([replace(fleet.entry(at), holds=tuple(on_node)) for at, on_node in enumerate(holds, 1)])
    return fleet


def claimed(fleet, *claims):
    """The fleet, with a list of claims for each of its first nodes."""
    fleet.put([replace(fleet.entry(at), claims=tuple(on_node)) for at, on_node in enumerate(claims, 1)])
    return fleet


def random_resources(dice, scale=1):
    return {
        "cpus": dice.choice([0, 1, 2, 4]) * scale,
        "memory_gib": dice.choice([1, 4, 8]) * scale,
        "disk_gib": dice.choice([0, 0, 20]) * scale,
        "gpus": dice.choice([0, 0, 0.3, 0.5, 1, 1, 2]),
    }


def crowded_entry(dice, number):
    """Filled by the engine itself, so that nothing in use overlaps."""
    node = Node(
        *(f"n{number}", 16, dice.choice([None, 32]), 100),
        gpus=tuple(dice.choices([Gpu("H100"), Gpu("H100"), Gpu("T4")], k=dice.choice([0, 2, 4]))),
        labels={"rack": "a"},
        workloads=(Workload(f"theirs-{number}", cpus=2, gpus=dice.choice([0, 0.5, 1])),) * dice.randrange(2),
        tenancy=dice.choice([None, None, Tenancy("team", max_machines=4)]),
    )
    entry = Entry(number, LAB.name, number, node)
    fleet = fleet_from([LAB], [entry])
    for at in range(dice.randrange(10)):
        if found := plan(fleet, ask(**random_resources(dice), scheduling=OUR_RACK), 1, NO_EVICTION):
            reserved = dice.random() < 0.1
            claim = replace(
                claim_for(found.placements[0], uid(1000 + 100 * number + at)),
                group=dice.choice([""] * 12 + [GROUPS[0].id, GROUPS[2].id, GROUPS[3].id]),
                reserved=reserved,
                spot=not reserved and dice.random() < 0.7,
                keeps_disk=dice.random() < 0.4,
                leaving=not reserved and dice.random() < 0.1,
                since=dice.random(),
                ends_at=dice.choice([None, 10, 20, 30, 40, 50]),
            )
            fleet.put([entry := replace(entry, claims=(*entry.claims, claim))])
    return entry


def crowded_fleet(dice, size):
    return fleet_from([LAB], [crowded_entry(dice, number) for number in range(size)], GROUPS)


def capacity_request(dice, **parts):
    resources = random_resources(dice, dice.choice([1, 2, 3]))
    resources["cpus"] = resources["cpus"] or 0.5  # or a node that reports no memory would take any number
    resources["gpu_models"] = dice.choice([None, None, ["H100"]]) if resources["gpus"] else None
    filters = dice.choice([{}] * 6 + [{"mru": 16}, {"gpu_available": True}])
    return ask(**{"scheduling": OUR_RACK} | resources | parts, filters=filters)


def without(fleet, entry, ids):
    """Other people's work stays on its cards, and a machine that is stopped leaves its disk."""
    theirs = tuple(work for work in fleet.view(entry.id).workloads if work.id.startswith("theirs"))
    claims = [claim for claim in entry.claims if claim.id not in ids]
    claims += [
        Workload(claim.id, disk_gib=claim.disk_gib, group=claim.group)
        for claim in entry.claims
        if claim.id in ids and claim.keeps_disk
    ]
    return replace(entry, node=replace(entry.node, workloads=theirs), claims=tuple(claims))


def fits_as_it_is(entry, request):
    return capacity_for(fleet_from([LAB], [entry]), request, NO_EVICTION) > 0


def is_within_capacity(entry):
    node, workloads, cards = entry.node, (*entry.node.workloads, *entry.claims), Counter()
    for work in workloads:
        cards.update(dict.fromkeys(work.cards, min(work.gpus, 1)))
    machines = sum(bool(work.cpus or work.memory_gib) for work in workloads)
    return (
        all(
            sum(getattr(work, part) for work in workloads) <= (getattr(node, part) or 1e9)
            for part in ("cpus", "memory_gib", "disk_gib")
        )
        and max(cards.values(), default=0) < 1.0001
        and (not node.tenancy or machines <= node.tenancy.max_machines)
    )
