"""What the demo's cards and machines do. It is a function of the time, so nothing is stored and nothing has to run."""

import math
from collections.abc import Sequence
from hashlib import blake2s
from typing import NamedTuple

from scheduler_core.model.node import Workload
from scheduler_core.model.use import CardProcesses, CardUse

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_PASSING_JOB_SECONDS = 31 * _HOUR


class DemoCard(NamedTuple):
    name: str  # any text that no other card has
    memory_gib: float | None
    holders: Sequence[Workload]
    loaded_at: float  # when the demo was. Before that, other work came and went on the cards that are free


def demo_card_use(card: DemoCard, at: float) -> CardUse:
    holders = [work for work in card.holders if work.since <= at]
    if not holders and at < card.loaded_at - 6 * _HOUR * _chance(card.name, "freed"):
        job = f"{card.name} {int(at / _PASSING_JOB_SECONDS + _chance(card.name))}"
        holders = [Workload(job, gpus=1)] if _chance(job, "came") < 0.6 else []
    size_gib, load, processes = card.memory_gib or 16, 0.0, []
    for work in holders:
        share = min(work.gpus, 1)
        load += share * _load(work, at) * (1 - 0.08 * _drift(card.name, at / _MINUTE))
        memory_gib = share * size_gib * (0.35 + 0.55 * _chance(work.id, "memory"))
        processes.append(CardProcesses(work.id, 1, round(memory_gib, 1)))
    return CardUse(
        utilization_percent=round(100 * load),
        memory_used_gib=round(sum(it.memory_gib or 0 for it in processes), 1),
        temperature_c=round(29 + 7 * _chance(card.name) + 40 * load),
        power_w=round(min(60 + 5 * size_gib, 700) * (0.14 + 0.8 * load)),  # larger cards draw more
        processes=tuple(processes),
    )


def demo_own_use(work: Workload, at: float) -> tuple[float, float]:
    """The CPUs that a machine keeps busy, and the GiB of memory that it uses."""
    cpus = work.cpus * _load(work, at) * (0.3 + 0.4 * _drift(f"{work.id} cpus", at / (4 * _MINUTE)))
    return round(cpus, 2), round(work.memory_gib * (0.4 + 0.2 * _drift(f"{work.id} memory", at / _HOUR)), 2)


def _load(work: Workload, at: float) -> float:
    """From 0 to 1. A machine that was launched here, and so has a `since`, trains all the time."""
    if not work.since:
        daylight = 0.5 - 0.5 * math.cos(math.tau * (at / _DAY - 0.1))
        if work.name.startswith("inference"):
            return 0.1 + 0.4 * daylight + 0.2 * _drift(work.id, at / (3 * _MINUTE))
        if work.name.startswith("notebook"):  # in bursts
            return max(0, _drift(work.id, at / (12 * _MINUTE)) - 1 + 0.6 * daylight) / 0.6
        if _drift(f"{work.id} runs", at / (9 * _HOUR)) < 0.2:  # one run is over, and nobody has begun the next
            return 0
    is_saving = (at / (17 * _MINUTE) + _chance(work.id)) % 1 < 0.07
    return 0.3 if is_saving else 0.85 + 0.15 * _drift(work.id, at / (6 * _MINUTE))


def _chance(*names: object) -> float:
    """From 0 to 1, and always the same for the same names."""
    return int.from_bytes(blake2s(repr(names).encode(), digest_size=4).digest()) / 2**32


def _drift(name: str, steps: float) -> float:
    """From 0 to 1, moving to a new value with each whole step."""
    step, part = divmod(steps, 1)
    return (1 - part) * _chance(name, step) + part * _chance(name, step + 1)
