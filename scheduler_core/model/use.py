"""What cards and machines are doing at one moment. `None` is a figure that nobody measured, never zero."""

from dataclasses import dataclass
from typing import NamedTuple

IDLE_BELOW_PERCENT = 5


class CardProcesses(NamedTuple):
    """All that one holder runs on one card."""

    workload_id: str
    number: int  # 0 where the card's memory shows work whose processes are hidden
    memory_gib: float | None = None


@dataclass(frozen=True, slots=True)
class CardUse:
    device_id: str = ""  # as in `Gpu`; empty where the tool gives none
    utilization_percent: float | None = None
    memory_used_gib: float | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    processes: tuple[CardProcesses, ...] = ()  # only a host's reading has them

    @property
    def is_idle(self) -> bool | None:
        return None if self.utilization_percent is None else self.utilization_percent < IDLE_BELOW_PERCENT


@dataclass(frozen=True, slots=True)
class MachineUse:
    cpus_used: float | None = None  # 1.5 is one and a half CPUs kept busy
    memory_used_gib: float | None = None
    cards: tuple[CardUse, ...] = ()  # those that the machine sees, in its own order
