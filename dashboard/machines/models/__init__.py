from dashboard.machines.models.launches import FURTHEST_BOOKING, Launch
from dashboard.machines.models.logs import Log, LogChunk
from dashboard.machines.models.machines import ACTIVE, BOOKED, Attempt, Event, Holding, Machine, MachineQuerySet
from dashboard.machines.models.queue import LimitUse, QueueState
from dashboard.machines.models.usage import GpuDay, Run, Shortage, Spend

__all__ = [
    "ACTIVE",
    "BOOKED",
    "FURTHEST_BOOKING",
    "Attempt",
    "Event",
    "GpuDay",
    "Holding",
    "Launch",
    "LimitUse",
    "Log",
    "LogChunk",
    "Machine",
    "MachineQuerySet",
    "QueueState",
    "Run",
    "Shortage",
    "Spend",
]
