"""A computer's GPUs as its vendors' tools list them, and who is using them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from scheduler_core.model.node import UNIDENTIFIED, Gpu, Workload
from scheduler_core.model.use import IDLE_BELOW_PERCENT, CardProcesses, CardUse
from scheduler_core.providers.host.commands import CommandResult, last_line

NVIDIA = "NVIDIA"
AMD = "AMD"
USE_UNKNOWN = "Its driver does not tell whether it is in use"


@dataclass(frozen=True, slots=True)
class GpuProcess:
    pid: int
    program: str = ""
    memory_mib: float | None = None


UNLISTED = GpuProcess(-1)  # stands for whatever holds memory that no listed process accounts for


@dataclass(frozen=True, slots=True)
class ProbedCard:
    gpu: Gpu
    selector: str  # what CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES calls it
    processes: tuple[GpuProcess, ...] = ()  # those that compute on it
    busy_percent: float | None = None
    has_unified_memory: bool = False  # it uses the computer's
    used_mib: float | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    minor: str = ""  # the N of its /dev/nvidiaN, which can change at a boot
    capabilities: tuple[str, ...] = ()  # the driver's names for the rights to a MIG instance

    @property
    def use(self) -> CardUse:
        # A sensor that fails can read 255, or 65,535.
        percent = self.busy_percent if (self.busy_percent or 0) <= 100 else None
        temperature_c = self.temperature_c if (self.temperature_c or 0) < 200 else None
        return CardUse(self.gpu.device_id, percent, _gib(self.used_mib), temperature_c, self.power_w)

    def out_of_use(self, condition: Literal["blocked", "offline"], reason: str) -> "ProbedCard":
        return replace(self, gpu=replace(self.gpu, condition=condition, reason=reason))


@dataclass(frozen=True, slots=True)
class Survey:
    """What GPU tools told."""

    cards: tuple[ProbedCard, ...] = ()
    faults: Mapping[str, str] = field(default_factory=dict)  # by vendor, why its tool listed nothing
    advice: tuple[str, ...] = ()  # sentences for admins

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(self.cards + other.cards, {**self.faults, **other.faults}, self.advice + other.advice)


@dataclass(frozen=True, slots=True)
class Holder:
    """Whose a process is: one of our machines, or a Unix user's program."""

    attempt_id: str = ""
    user: str = ""
    program: str = ""

    @property
    def workload_id(self) -> str:
        return self.attempt_id or f"process:{self.user}:{self.program}"


HolderOf = Callable[[ProbedCard, GpuProcess], Holder]


def unidentified(vendor: str, place: str, reason: str, model: str = "") -> ProbedCard:
    return ProbedCard(Gpu(model, vendor, device_id=UNIDENTIFIED + place), "").out_of_use("offline", reason)


def failure_of(report: CommandResult, program: str) -> str:
    """For a tool that gave no report."""
    if not report.code and report.output.strip():
        return f"{program} printed a report that cannot be read: {report.cause}"
    # A short complaint starts with the cause and ends with a detail, such as a version number.
    lines = [line for line in map(last_line, (report.errors or report.output).splitlines()) if line]
    return f"{program} failed: {'. '.join(lines) if 0 < len(lines) <= 2 else report.cause}"


def idle_count(cards: Sequence[ProbedCard]) -> int | None:
    """None when that cannot be told. A MIG instance reports no use, but without a process it does no work."""
    if any(card.busy_percent is None and card.processes for card in cards):
        return None
    return sum((card.busy_percent or 0) < IDLE_BELOW_PERCENT for card in cards)


def card_workloads(cards: Sequence[ProbedCard], holder_of: HolderOf) -> tuple[Workload, ...]:
    """One workload for each holder, so that its id survives a job's processes coming and going."""
    held: defaultdict[Holder, set[int]] = defaultdict(set)
    for index, card in enumerate(cards):
        for process in card.processes:
            held[holder_of(card, process)].add(index)
    workloads = (
        Workload(
            id=holder.workload_id,
            owner=holder.user,
            name=holder.program or ("" if holder.attempt_id else "Unknown work"),
            gpus=len(indexes),
            cards=tuple(sorted(indexes)),
        )
        for holder, indexes in held.items()
    )
    return tuple(sorted(workloads, key=lambda workload: workload.id))


def use_with_processes(card: ProbedCard, holder_of: HolderOf) -> CardUse:
    by_holder = defaultdict(list)
    for process in card.processes:
        by_holder[holder_of(card, process).workload_id].append(process)
    groups = []
    for workload_id, processes in by_holder.items():
        sizes = [process.memory_mib for process in processes]
        mib = None if None in sizes else sum(filter(None, sizes))
        groups.append(CardProcesses(workload_id, sum(process != UNLISTED for process in processes), _gib(mib)))
    return replace(card.use, processes=tuple(groups))


def _gib(mib: float | None) -> float | None:
    return None if mib is None else round(mib / 1024, 2)
