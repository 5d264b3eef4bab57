"""Machine types, the GPUs that go with them, and the names of their offers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from scheduler_core.model.gpu_names import gpu_name
from scheduler_core.model.node import Gpu
from scheduler_core.model.offers import card_as_sold

# The API gives no GPU's memory. A model that is not here has what its name states, or an unknown amount.
_GPU_MEMORY_GIB = {
    "nvidia-tesla-p4": 8,
    "nvidia-tesla-t4": 16,
    "nvidia-tesla-p100": 16,
    "nvidia-tesla-v100": 16,
    "nvidia-l4": 24,
    "nvidia-tesla-a100": 40,
    "nvidia-rtx-pro-6000": 96,
    "nvidia-b200": 180,
}
# Nor does it say what an N1 type may have attached: by model and count, the most CPUs and GiB of memory.
_ATTACHABLE = {
    "nvidia-tesla-t4": {1: (48, 312), 2: (48, 312), 4: (96, 624)},
    "nvidia-tesla-p4": {1: (24, 156), 2: (48, 312), 4: (96, 624)},
    "nvidia-tesla-p100": {1: (16, 104), 2: (32, 208), 4: (96, 624)},
    "nvidia-tesla-v100": {1: (12, 78), 2: (24, 156), 4: (48, 312), 8: (96, 624)},
}
_CUSTOM = re.compile(r"(?:[a-z]\d[a-z]?-)?custom-(?P<cpus>[1-9]\d{0,3})-(?P<mib>[1-9]\d{0,7})(?:-ext)?")
_WITH_GPUS = re.compile(r"[ag][2-9]x?")
_NOT_ON_DEMAND = re.compile(r"a3-highgpu-[124]g.*|(a3-ultragpu|a4x?)-.*")
# The older series. Hyperdisk is the only kind that all later ones take.
_PERSISTENT_DISK = re.compile(r"[efgn]1|[acegmn]2d?|t2[ad]|m1|c3d?|m3|h3|z3|a3")
_HYPERDISK_ONLY = re.compile(r"a3-ultragpu-.*|.*-metal")


@dataclass(frozen=True, slots=True)
class MachineType:
    name: str
    cpus: int
    memory_gib: float
    gpu_model: str = ""
    gpus: int = 0
    attached: bool = False  # its GPUs are not part of the type, and must be asked for
    arm: bool = False
    local_ssd: bool = False

    @classmethod
    def of(cls, listed: Mapping[str, Any]) -> "MachineType":
        gpus = (listed.get("accelerators") or [{}])[0]
        return cls(
            listed["name"],
            listed["guestCpus"],
            listed["memoryMb"] / 1024,
            gpus.get("guestAcceleratorType", ""),
            gpus.get("guestAcceleratorCount", 0),
            arm=listed.get("architecture") == "ARM64",
            local_ssd=bool(listed.get("bundledLocalSsds")),
        )

    @property
    def full_name(self) -> str:
        return f"{self.name}+{self.gpu_model}*{self.gpus}" if self.attached else self.name

    @property
    def cards(self) -> tuple[Gpu, ...]:
        return (card_as_sold("gcp", self.name, card(self.gpu_model)),) * self.gpus

    @property
    def is_sold_on_demand(self) -> bool:
        """The API lists the others like any type, though they take spot machines and reservations only."""
        return not _NOT_ON_DEMAND.fullmatch(self.name)

    def with_attached(self, most_cards: Mapping[str, int]) -> Iterator["MachineType"]:
        """Each valid choice among these accelerators."""
        for model, counts in _ATTACHABLE.items() if series_of(self.name) == "n1" else ():
            for count, (cpus, memory_gib) in counts.items():
                has_capacity = self.cpus <= cpus and (self.memory_gib <= memory_gib or self.name.endswith("-ext"))
                if has_capacity and count <= most_cards.get(model, 0):
                    yield replace(self, gpu_model=model, gpus=count, attached=True)


def custom_type(name: str) -> MachineType | None:
    found = _CUSTOM.fullmatch(name.lower())
    return MachineType(found[0], int(found["cpus"]), int(found["mib"]) / 1024) if found else None


def card(model: str) -> Gpu:
    return Gpu(model, "NVIDIA", _GPU_MEMORY_GIB.get(model) or gpu_name(model).memory_gib)


def series_of(type_name: str) -> str:
    return "n1" if type_name.startswith("custom-") else type_name.partition("-")[0]


def comes_with_gpus(type_name: str) -> bool:
    return bool(_WITH_GPUS.fullmatch(series_of(type_name)))


def can_migrate(kind: MachineType) -> bool:
    return not (kind.gpus or kind.name.endswith("-metal") or series_of(kind.name) in ("h3", "h4d"))


def boot_disk_type(type_name: str) -> str:
    is_older = _PERSISTENT_DISK.fullmatch(series_of(type_name)) and not _HYPERDISK_ONLY.fullmatch(type_name)
    return "pd-balanced" if is_older else "hyperdisk-balanced"


def offer_name(kind: MachineType, zone: str) -> str:
    return f"{kind.full_name}@{zone}"


def is_offer(node_name: str) -> bool:
    """Otherwise it names a sole-tenant node."""
    return "@" in node_name


def attached_in(name: str) -> tuple[str, int] | None:
    """The model and count in the name of an offer or a shape."""
    found = re.search(r"\+([\w-]+)\*(\d+)", name)
    return (found[1], int(found[2])) if found else None
