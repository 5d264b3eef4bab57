"""The small protocol behind which every source kind sits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from scheduler_core.model.node import Gpu
from scheduler_core.model.observation import Observation
from scheduler_core.model.source import Inventory


class ProviderError(Exception):
    """A call failed and its outcome is unknown, so the same call is made again. The message is shown to users."""


class Refused(ProviderError):
    """The provider will not run this machine, and asking again would not help."""


@dataclass(frozen=True, slots=True)
class Site:
    """What a provider may know of the installation that it works for."""

    installation_id: str  # tags our machines, so that nobody else's are touched
    data_dir: Path
    local_runtime: str = "auto"


@dataclass(frozen=True, slots=True)
class Order:
    """One machine on one node, committed before the first call. Its id makes a second create harmless."""

    id: str
    name: str
    node_name: str
    cpus: float = 0
    memory_gib: float = 0
    disk_gib: float = 0
    cards: tuple[Gpu, ...] = ()
    image: str = ""  # empty for the source's default
    public_keys: tuple[str, ...] = ()
    startup_script: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    handle: Mapping[str, str] = field(default_factory=dict)
    isolated_only: bool = False  # its owner may not run code outside a container: refuse rather than do so


class Reader(Protocol):
    def read(self) -> Inventory:
        """Read the whole source, or raise ProviderError: a partial reading is never returned."""


class Launcher(Protocol):
    """Every call may be repeated, may race with its twin in another process, and returns within 20 seconds."""

    def create(self, order: Order) -> Observation:
        """Bring the machine closer to running, from absent or from stopped. Called until it reports "running"."""

    def observe(self, order: Order) -> Observation:
        """Report on the machine and change nothing. When in doubt raise ProviderError; never guess "absent"."""

    def stop(self, order: Order) -> Observation:
        """End its processes and keep its files, port and host key. Called until it reports "stopped"."""

    def authorize(self, order: Order) -> None:
        """From now on, exactly the order's public keys log in to a running machine."""

    def warn(self, order: Order, text: str) -> None:
        """Tell whoever and whatever is in a running machine that it is about to end."""

    def delete(self, order: Order) -> Observation:
        """Remove every trace of it, knowing only its id. Called until it reports "absent"."""

    def list_machines(self) -> set[str]:
        """The ids of all machines of this installation of which anything exists."""
