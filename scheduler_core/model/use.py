"""What cards and machines are doing at one moment. `None` is a figure that nobody measured, never zero."""

from dataclasses import dataclass

IDLE_BELOW_PERCENT = 5


@dataclass(frozen=True, slots=True)
class CardUse:
    device_id: str = ""  # as in `Gpu`; empty where the tool gives none
    utilization_percent: float | None = None
    memory_used_gib: float | None = None
    temperature_c: float | None = None
    power_w: float | None = None


@dataclass(frozen=True, slots=True)
class MachineUse:
    cpus_used: float | None = None  # 1.5 is one and a half CPUs kept busy
    memory_used_gib: float | None = None
    cards: tuple[CardUse, ...] = ()  # those that the machine sees, in its own order
