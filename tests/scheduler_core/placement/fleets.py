"""Fleets and requests for placement's tests, written out or drawn at random."""

import uuid
from dataclasses import replace

from scheduler_core.model.node import Gpu, GridFacts, Node, OfferFacts, ServerGroup, Workload
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import Shape, SourceInfo, Traits
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import Scope, schedule
from scheduler_core.planning.starting import claim_for

LAB = SourceInfo("lab", traits=Traits(launches=True, shares_gpus=True), allow_launch=True)


def uid(number):
    return str(uuid.UUID(int=number, version=4))


def host(name, gpus=0, model="H100", busy=0, cpus=64, memory_gib=512, **fields):
    fields.setdefault("workloads", (Workload(f"on-{name}", gpus=busy),) if busy else ())
    return Node(name, cpus, memory_gib, gpus=(Gpu(model),) * gpus if isinstance(gpus, int) else gpus, **fields)


def fleet_from(sources, entries, groups=()):
    fleet = Fleet()
    fleet.set_sources(sources)
    fleet.put(entries)
    fleet.set_groups(groups)
    return fleet


def fleet_of(*nodes, groups=()):
    """Each is a node on LAB, or a source and a node. Ids count from 1."""
    pairs = [node if isinstance(node, tuple) else (LAB, node) for node in nodes]
    entries = [Entry(at + 1, source.name, at, node) for at, (source, node) in enumerate(pairs)]
    return fleet_from(list({source.name: source for source, _ in pairs}.values()), entries, groups)


def ask(**parts):
    """A request, whose resources may be given directly."""
    resources = {name: parts.pop(name) for name in list(parts) if name not in Request.model_fields}
    return Request(**{"resources": resources} | parts)


def ranked(fleet, request, **scope):
    return [match.view.node.name for match in schedule(fleet, request, Scope(**scope), len(fleet)).matches]


def hold(fleet, placement, group=""):
    entry = fleet.entry(placement.node_id)
    claim = claim_for(placement, f"claim-{entry.id}-{len(entry.claims)}", group)
    fleet.put([replace(entry, claims=(*entry.claims, claim))])


SHAPES = (
    Shape("m1.large", 8, 16, 80),
    Shape("m1.small", 2, 4, 20),
    Shape("boot-from-volume", 16, 64),
    Shape("g5.only", 1, 8, 80, host_type="g5.xlarge"),
    Shape("t4.one", 4, 8, 80, 1, "T4"),
    Shape("a100.two", 4, 16, 80, 2, "A100"),
    Shape("any.four", 8, 16, 500, 4),
)
SOURCES = [
    LAB,
    SourceInfo("local", "local", Traits(True, isolated=False, runs_images=False, default_cpus=2), allow_launch=True),
    SourceInfo(
        "demo", traits=replace(LAB.traits, default_memory_gib=4, default_disk_gib=60), allow_launch=True, simulated=True
    ),
    SourceInfo("cloud", "aws", Traits(launches=True, paid=True, can_stop=False), allow_launch=True),
    SourceInfo("nova", "openstack", Traits(launches=True, shapes=SHAPES, default_disk_gib=30), allow_launch=True),
    SourceInfo("prices", "prices"),
    SourceInfo("grid", "threefold"),
    replace(LAB, name="old", stale=True),
]
CARDS = [
    Gpu("NVIDIA A100-SXM4-80GB"),
    Gpu("A100", memory_gib=40),
    Gpu("Tesla T4", "NVIDIA Corporation", 16, "0000:0e:00.0/10de/1eb8"),
    Gpu("Instinct MI300X"),
    Gpu("A100", memory_gib=40, condition="blocked"),
    Gpu("Tesla T4", condition="offline"),
]
GROUPS = [
    ServerGroup(uid(9000 + at), f"group-{at}", policy, limit, members)
    for at, (policy, limit, members) in enumerate(
        [
            ("affinity", None, ()),
            ("affinity", None, (uid(10), uid(20), uid(30))),
            ("anti-affinity", None, (uid(40), uid(50))),
            ("anti-affinity", 2, (uid(60), uid(61), uid(70))),
            ("soft-affinity", None, (uid(80), uid(81))),
            ("soft-anti-affinity", None, (uid(90),)),
        ]
    )
]


def random_workload(dice, number, cards):
    gpus = dice.choice([0, 0, 0.3, 0.5, 1, 2])
    named = tuple(dice.sample(range(cards), min(cards, round(gpus) or 1))) if gpus and dice.random() < 0.5 else ()
    amounts = dice.choice([0, 1, 4, 8]), dice.choice([0, 0.7, 16]), dice.choice([0, 50]), gpus
    return Workload(uid(number), dice.choice(["", "ci", "vision-1"]), "", *amounts, cards=named)


def random_grid(dice, number):
    flags = [dice.random() < 0.7 for _ in range(8)]
    farm = dice.choice([(1, "Freefarm", "Diy"), (2, "Green", "Certified")])
    return GridFacts(number % 5, number % 3, *farm, dice.randrange(3), dice.choice([0, 500]), *flags)


def random_entry(dice, number):
    source, count = dice.choice([*SOURCES, LAB, LAB]), dice.choice([0, 1, 2, 4, 8])
    gpus = tuple(dice.choices(CARDS, k=count)) if dice.random() < 0.3 else (dice.choice(CARDS[:4]),) * count
    work = [random_workload(dice, 10 * number + at, count) for at in range(dice.randrange(4))]
    claims = [replace(claim, group=dice.choice(["", GROUPS[3].id])) for claim in work[dice.randrange(4) :]]
    offer = OfferFacts(dice.choice(["aws", "gcp"]), dice.random() < 0.9, dice.random() < 0.8, dice.choice([None, 1]))
    offer = {"aws": replace(offer, provider="aws"), "prices": offer}.get(source.kind)
    node = Node(
        name=f"n{number}",
        cpus=dice.choice([8, 16, 64]),
        memory_gib=dice.choice([None, 16, 64, 256]),
        disk_gib=dice.choice([None, 100, 1000]),
        gpus=gpus,
        kind="offer" if offer else "host",
        offer=offer,
        obstacle=dice.choice([""] * 12 + ["has no container runtime"]),
        gpu_work_only=dice.random() < 0.08,
        status=dice.choice(["up"] * 12 + ["standby", "draining", "down"]),
        ip=dice.choice([None, f"192.0.2.{number % 256}", f"198.51.100.{number % 256}", f"2001:db8::{number:x}"]),
        region=dice.choice([None, "eu-west-1", "us-east1-c"]),
        country=dice.choice([None, "Belgium", "France"]),
        city=dice.choice([None, "Ghent"]),
        cell=dice.choice([None, "east"]),
        instance_type=dice.choice([None, "g5.xlarge"]),
        usd_per_hour=dice.choice([None, 0, 2, 8]),
        labels=dice.choice([{}, {"team": "vision"}, {"team": "speech", "cuda": "12.4"}, {f"key{number % 80}": "x"}]),
        workloads=tuple(work[:2]),
        reserved_cpus=dice.choice([0, 1]),
        reserved_memory_gib=dice.choice([0, 2]),
        grid=random_grid(dice, number) if source.kind == "threefold" else None,
    )
    return Entry(number, source.name, dice.randrange(50), node, tuple(claims))


def random_fleet(dice, size):
    fleet = fleet_from(SOURCES, [random_entry(dice, number) for number in range(size)], GROUPS)
    for count, share, models in ((1, 300, ("T4",)), (1, 500, ()), (4, 1000, ("A100",))):
        fleet.demand = fleet.demand.after(10, 4000, 2**24, count, share, (models, 0))
    return fleet


FLAGS = "dedicated domain gpu_available has_gpu ipv4 ipv6 rentable rented wireguard ygg"
VALUES = {
    "resources.cpus": [0, 0.5, 4, 16, 100],
    "resources.memory_gib": [0.7, 8, 64],
    "resources.disk_gib": [60, 500],
    "resources.gpus": [0, 0.3, 0.6, 1, 2, 4, 9],
    "resources.gpu_models": [["a100"], ["T4", "A100 80GB"], ["H100"]],
    "resources.gpu_memory_gib": [16, 40, 80, 100],
    "filters.sources": [[], ["lab"], ["cloud", "demo"], ["grid"]],
    "filters.max_usd_per_hour": [0.5, 2],
    "filters.certification_type": ["diy"],
    "filters.city": ["GHENT"],
    "filters.country": ["belgium", "Japan"],
    "filters.farm_ids": [[1], [2, 3]],
    "filters.farm_name": ["green"],
    "filters.free_ips": [0, 2],
    "filters.gpu_device_id": ["1EB8"],
    "filters.gpu_device_name": ["sxm4"],
    "filters.gpu_vendor_id": ["10de"],
    "filters.gpu_vendor_name": ["nvidia", "amd"],
    "filters.hru": [100],
    "filters.mru": [0, 40],
    "filters.sru": [70],
    "filters.node_id": [3],
    "filters.twin_id": [2],
    **{f"filters.{flag}": [True, True, False] for flag in FLAGS.split()},
    "hints.additional_properties": [{"team": "vision"}],
    "hints.build_near_host_ip": ["192.0.2.7", "198.51.100.3/28", "2001:db8::/123"],
    "hints.group": [group.id for group in GROUPS],
    "hints.target_cell": ["east"],
    "hints.queries": [
        ["<", "$num_instances", 3],
        ["or", [">=", "$labels.cuda", 12], ["not", ["<", "$free_ram_mb", 30000]]],
        ["and", [">", "$free_gpus", 1], [">=", "$free_vcpus", "$vcpus_used"]],
        ["not", ["in", "$labels.team", "vision", "$host"]],
        ["or", ["<", "$usd_per_hour", 3], ["=", "$labels.key70", "x"], ["<=", "$disk_mb_used", 0]],
    ],
    "scheduling.instance_termination_action": ["STOP"],
    "scheduling.node_affinities": [
        [{"key": "team", "operator": "IN", "values": ["vision", "speech"]}],
        [{"key": "team", "operator": "NOT_IN", "values": ["vision"]}],
        [{"key": "compute.googleapis.com/node-name", "operator": "IN", "values": ["n1", "n2", "n3"]}],
    ],
    "machine.cloud": ["aws", "file"],
    "machine.image": ["ubuntu:24.04"],
    "machine.instance_type": ["G5.xlarge", "M1.Large", "t4.one"],
    "machine.spot_price": [0.5, 1],
    "scheduling.provisioning_model": ["SPOT"],
    "machine.kubernetes_node_selector": [{"team": "speech", "accelerator": "infer"}],
    "machine.region": ["eu-west", "us-east1"],
}


def changed(request, changes):
    document = request.model_dump()
    for path, value in changes.items():
        part, name = path.split(".")
        document[part][name] = value
    return Request(**document)


def random_request(dice, fleet):
    paths = [*dice.sample(sorted(VALUES), dice.randrange(4)), *dice.sample(list(VALUES)[:6], dice.randrange(4))]
    paths += [path for path in ("hints.group", "hints.queries") if dice.random() < 0.15]
    changes = {path: dice.choice(VALUES[path]) for path in paths}
    ids = sorted(work.id for entry in fleet.entries for work in entry.node.workloads)
    for path in ("hints.same_hosts", "hints.different_hosts"):
        if ids and dice.random() < 0.05:
            changes[path] = dice.choices(ids, k=8)
    return changed(Request(policy=dice.choice([None, None, "cheapest", "spread", "first_fit"])), changes)


def random_scope(dice):
    return Scope(
        launch_only=dice.random() < 0.4,
        admin=dice.random() < 0.5,
        node_id=dice.choice([None] * 12 + [3]),
        without_sources=frozenset(dice.choice([(), (), (), ("demo",)])),
        without_nodes=frozenset(dice.choice([(), (), (), (1, 2, 999)])),
    )
