"""Hardware as a source reports it, and the work that holds parts of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

NodeStatus = Literal["up", "standby", "draining", "down"]
HoldKind = Literal["planned", "booked", "maintenance"]
GroupPolicy = Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]

# The labels that Compute Engine gives every node of a group. Nobody else may set one with their prefix.
RESERVED_LABEL_PREFIX = "compute.googleapis.com/"
NODE_NAME_KEY = f"{RESERVED_LABEL_PREFIX}node-name"
NODE_GROUP_KEY = f"{RESERVED_LABEL_PREFIX}node-group-name"
PROJECT_KEY = f"{RESERVED_LABEL_PREFIX}project"

UNIDENTIFIED = "unidentified:"  # starts the `device_id` of a card that is there, but too broken to say which it is


@dataclass(frozen=True, slots=True)
class Gpu:
    """One card, or one MIG instance. Its index is its place in `Node.gpus`."""

    model: str = ""  # as the source reports it
    vendor: str = ""  # empty when the source does not say
    memory_gib: float | None = None  # nominal: a card that reports 81,559 MiB has 80
    device_id: str = ""  # the source's own handle, such as a UUID or a PCI address
    # What the source knows apart from workloads: "blocked" is working but out of our reach.
    condition: Literal["ok", "blocked", "offline"] = "ok"
    reason: str = ""  # for that condition, as a sentence without its full stop


@dataclass(frozen=True, slots=True)
class Workload:
    """Something that holds part of a node: other people's work, or one of our claims.

    A reader reports one of our machines under its attempt's id. It is stored under the claim's, and so counted once.
    """

    id: str
    owner: str = ""
    name: str = ""
    cpus: float = 0
    memory_gib: float = 0
    disk_gib: float = 0
    gpus: float = 0  # whole cards, or under 1 for a share of one card
    cards: tuple[int, ...] = ()  # which cards; empty when the source gives only a count
    group: str = ""  # the server group that a claim joined
    # The rest is known only of our claims, but for the end of a batch job. Times are Unix seconds.
    reserved: bool = False  # it starts once the machines that it evicts are gone
    spot: bool = False  # gives way to a standard machine
    keeps_disk: bool = False  # when it gives way or expires, because it is stopped rather than deleted
    leaving: bool = False  # has had its notice, so its capacity is on its way to others
    since: float = 0
    ends_at: float | None = None
    notice_s: float = 0  # that it gets before it gives way


@dataclass(frozen=True, slots=True)
class Hold:
    """Capacity kept for later: for a waiting machine or a booking, under that machine's id, or all of it for upkeep."""

    id: str
    kind: HoldKind
    starts_at: float | None  # None while a machine with no end is in the way
    ends_at: float | None = None
    owner: str = ""
    name: str = ""  # of the machine, or the note of a maintenance window
    cpus: float = 0
    memory_gib: float = 0
    disk_gib: float = 0
    gpus: float = 0
    cards: tuple[int, ...] = ()
    group: str = ""
    spot: bool = False  # so it is only an estimate, which binds no standard machine
    keeps_disk: bool = False  # after its end
    since: float = 0  # when it joined the line, or was booked


@dataclass(frozen=True, slots=True)
class GridFacts:
    """What the ThreeFold Grid says of a node. Other nodes have none, and match no filter on them."""

    node_id: int
    twin_id: int
    farm_id: int
    farm_name: str = ""
    certification_type: str = ""
    free_ips: int = 0
    free_hdd_gib: float = 0
    classic: bool = True  # a light node has no public IP, Yggdrasil or WireGuard
    ipv4: bool = False
    ipv6: bool = False
    domain: bool = False
    dedicated: bool = False
    rentable: bool = False
    rented: bool = False
    available: bool = True  # healthy, and open to the source's twin


@dataclass(frozen=True, slots=True)
class OfferFacts:
    """What a price list or a cloud says of an offer. The price on demand is the node's own."""

    provider: str  # such as "aws"; for our three clouds, their source kind
    on_demand: bool = True
    spot: bool = True
    spot_usd_per_hour: float | None = None


@dataclass(frozen=True, slots=True)
class Tenancy:
    """A node in a node group. It takes only machines that ask for it with an IN affinity."""

    group: str
    project: str = ""
    overcommit: bool = False  # a machine counts as its `min_node_cpus`
    minimal_servers: bool = False  # after maintenance or a failure, its machines wait for this very node
    max_machines: int | None = None


@dataclass(frozen=True, slots=True)
class Node:
    """One reading of one node. `None` is a figure that the source does not report, never zero."""

    name: str
    cpus: float
    memory_gib: float | None = None
    disk_gib: float | None = None
    gpus: tuple[Gpu, ...] = ()
    kind: Literal["host", "offer"] = "host"
    status: NodeStatus = "up"
    ip: str | None = None
    region: str | None = None
    country: str | None = None
    city: str | None = None
    cell: str | None = None
    instance_type: str | None = None  # a cloud's own name for this hardware
    usd_per_hour: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    workloads: tuple[Workload, ...] = ()
    # Kept back for the system itself: never free, and held by nobody.
    reserved_cpus: float = 0
    reserved_memory_gib: float = 0
    reserved_disk_gib: float = 0
    # Why nothing can be launched here although it is up, or why it is not up, as in "has no container runtime".
    obstacle: str = ""
    gpu_work_only: bool = False  # takes only machines that ask for a GPU
    image_obstacle: str = ""  # why it takes only machines that name their image, worded like `obstacle`
    gpu_faults: Mapping[str, str] = field(default_factory=dict)  # by vendor, why its cards could not be read
    cards_missing_since: float | None = None  # ours to set: since when `gpus` has cards that the source left out
    grid: GridFacts | None = None
    offer: OfferFacts | None = None
    tenancy: Tenancy | None = None  # ours to set, never a source's


@dataclass(frozen=True, slots=True)
class ServerGroup:
    """`members` are the ids of other people's workloads; our claims name their group themselves."""

    id: str
    name: str
    policy: GroupPolicy
    max_server_per_host: int | None = None
    members: tuple[str, ...] = ()
