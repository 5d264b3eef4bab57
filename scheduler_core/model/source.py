"""What a source holds, and what machines on it can and cannot do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.model.node import Node, ServerGroup


@dataclass(frozen=True, slots=True)
class Traits:
    """What a provider declares about launching on its source. The defaults describe one that is only searched."""

    launches: bool = False
    runtime: str = ""  # in the page's words, such as "Podman container"
    caveats: tuple[str, ...] = ()  # sentences on what the runtime does not isolate or enforce
    isolated: bool = True  # otherwise only admins may launch
    runs_images: bool = True
    shares_gpus: bool = False
    can_stop: bool = True
    keeps_cards: bool = False  # a stopped machine starts again only on the cards that it had
    moves: bool = False  # a machine migrates, and restarts, on any node; otherwise only where its disk is
    paid: bool = False
    # Held when a request leaves them out.
    default_cpus: float = 0
    default_memory_gib: float = 0


@dataclass(frozen=True, slots=True)
class Inventory:
    """A whole reading of a source, with the nodes in the source's own order."""

    nodes: Sequence[Node]
    server_groups: Sequence[ServerGroup] = ()
    traits: Traits = Traits()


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

    @property
    def launchable(self) -> bool:
        return self.allow_launch and self.traits.launches
