"""What a source holds, and what machines on it can and cannot do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from scheduler_core.model.kinds import KindFacts, facts_of
from scheduler_core.model.node import Node, ServerGroup
from scheduler_core.model.requests.request import Request
from scheduler_core.model.use import CardUse

PLAIN_PROCESS = "Plain process"  # the runtime that isolates nothing


@dataclass(frozen=True, slots=True)
class Shape:
    """One of the fixed sizes in which a source's hosts give out machines, such as an OpenStack flavor."""

    name: str
    cpus: float
    memory_gib: float
    disk_gib: float = 0  # that it takes from the host
    gpus: int = 0
    gpu_model: str = ""  # empty when any of a host's cards will do
    host_type: str = ""  # if set, only hosts of this `instance_type` give it


@dataclass(frozen=True, slots=True)
class MissingImage:
    """One of a source's two default images, which its last reading did not find."""

    name: str
    for_gpus: bool
    region: str = ""  # empty for the whole source


@dataclass(frozen=True, slots=True)
class Traits:
    """What a provider declares about launching on its source. The defaults describe one that is only searched."""

    launches: bool = False
    reports_holders: bool = True  # otherwise it lists only hardware, and what that has free is at most what it has
    runtime: str = ""  # in the page's words, such as "Podman container"
    caveats: tuple[str, ...] = ()  # sentences on what the runtime does not isolate or enforce
    isolated: bool = True  # otherwise only admins may launch
    runs_images: bool = True
    shares_gpus: bool = False
    can_stop: bool = True
    resizes: bool = False  # a stopped machine can start with other CPUs, memory or GPUs
    moves: bool = False  # a machine migrates, and restarts, on any node; otherwise only where its disk is
    paid: bool = False
    # Held when a request leaves them out.
    default_cpus: float = 0
    default_memory_gib: float = 0
    default_disk_gib: float = 0
    shapes: tuple[Shape, ...] = ()  # if there are any, a machine on a host takes and holds the smallest that fits
    subnet_zones: tuple[tuple[str, str], ...] = ()  # each subnet's id and zone, on a kind that has subnets
    stops_any_spot: bool = True  # otherwise only a spot machine whose termination action is STOP
    can_extend: bool = True  # otherwise the provider enforces the time limit that the machine started with
    # What a request without an image gets, to show before launch.
    default_image: str = ""
    default_gpu_image: str = ""
    gpu_images: tuple[tuple[str, str], ...] = ()  # in place of that, by the card's model as it is reported
    missing_images: tuple[MissingImage, ...] = ()


@dataclass(frozen=True, slots=True)
class DiskUse:
    """What one of our machines has written to a disk that it shares with others."""

    attempt_id: str
    written_gib: float
    over_gib: float = 0  # beyond what it may
    disk_is_nearly_full: bool = False
    is_growing: bool = False


@dataclass(frozen=True, slots=True)
class Inventory:
    """A whole reading of a source, with the nodes in the source's own order."""

    nodes: Sequence[Node]
    server_groups: Sequence[ServerGroup] = ()
    traits: Traits = Traits()
    # Hosts that did not answer, by name, each with an obstacle. They go down and keep their last figures.
    unreachable: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()  # sentences for admins, such as the rights that are missing
    disk_uses: Sequence[DiskUse] = ()  # of those that could be measured
    # By node name. Apart from the nodes, since it differs in every reading and a node is stored only when it changes.
    card_uses: Mapping[str, Sequence[CardUse]] = field(default_factory=dict)


class RequestCheck(Protocol):
    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        """Raises InvalidInput, naming the field, for what the source cannot do."""


@dataclass(frozen=True, slots=True)
class SourceInfo:
    """A source as placement sees it."""

    name: str
    kind: str = "file"
    traits: Traits = Traits()
    allow_launch: bool = False
    simulated: bool = False
    stale: bool = False  # its reading is too old to trust, so its nodes offer nothing
    seen_at: datetime | None = None
    settings: RequestCheck | None = field(default=None, repr=False)

    @property
    def facts(self) -> KindFacts:
        return facts_of(self.kind)

    @property
    def launchable(self) -> bool:
        return self.allow_launch and self.traits.launches


def caveats_told(runtime: str, caveats: Sequence[str], *, to_admin: bool) -> Sequence[str]:
    """Those of a plain process quote the engines that would not start, and only admins can launch one or mend that."""
    if to_admin or runtime != PLAIN_PROCESS:
        return caveats
    return ("A plain process is not isolated, so only admins may launch one.",)
