"""The Headroom policy: place a machine where it costs later requests the least usable GPU.

Costs are in thousandths of a card. The two cost functions take arrays, to rank a fleet, or plain numbers, to follow
one node through a batch.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from scheduler_core.model.node import Gpu
from scheduler_core.placement.fleet.demand import Demand
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, Floats, Mask
from scheduler_core.placement.rules.cards import CardFilter, CardFootprint

_STRANDING = 0.3  # of GPU left without the CPU or memory that usually goes with it
_CROWDING = 0.2  # of coming close to stranding, where CPU is as short as GPU
_MARGIN = 0.7  # the part of a node's CPU and memory that is then counted on
_BLOCKING = 0.02  # of GPU left where larger requests no longer fit
_SCARCITY = 0.6  # of taking a model that other requests insist on
_TIGHTNESS = 3  # of capacity left over, which decides when the rest is equal
_GIVING_UP = 0.05  # the chance that capacity which turns a request away is never used
_HIGHEST_PRESSURE = 9
# One imagined request, so that a fleet that has seen none still keeps CPU and memory beside its idle cards.
_PRIOR_CPUS, _PRIOR_MEMORY = 4 * CPU, 16 * GIB


@lru_cache(maxsize=8)
def _waste_by_free_part(shares: tuple[tuple[int, float], ...]) -> Floats:
    """For each free part of a card, how much of it is likely to end up unused."""
    waste = np.arange(CARD + 1.0)
    shares = shares or ((CARD, 1),)
    sizes, weights = np.array([share for share, _ in shares]), np.array([weight for _, weight in shares], float)
    weights /= weights.sum()
    # A part depends only on parts smaller by the smallest share or more, so that many are worked out at once.
    for start in range(sizes[0], CARD + 1, sizes[0]):
        free_parts = np.arange(start, min(start + sizes[0], CARD + 1))
        left = free_parts[:, None] - sizes
        fitting = weights * (left >= 0)
        chance = fitting.sum(axis=1)
        given_up = _GIVING_UP * (1 - chance)
        waste[free_parts] = ((fitting * waste.take(left, mode="clip")).sum(axis=1) + given_up * free_parts) / (
            chance + given_up
        )
    return waste


def _block_risk(demand: Demand) -> Floats:
    """By number of empty cards, the part of requests that want several cards and more than that."""
    several = {count: weight for count, weight in demand.counts.items() if count > 1}
    wanting = np.zeros(max(several, default=0) + 1)
    wanting[[count - 1 for count in several]] = list(several.values())
    risk: Floats = wanting[::-1].cumsum()[::-1]
    return risk / (sum(demand.counts.values()) or 1)


def _crowding(table: FleetView, usable: Mask, demand: Demand) -> float:
    """The weight of keeping a margin of CPU and memory beside idle cards.

    A margin spreads machines out, which breaks up large nodes. So it starts only as demand for CPU nears that for GPU,
    each against what is installed, and it ends as requests for several cards reach a quarter of GPU demand.
    """
    in_several = CARD * sum(count * weight for count, weight in demand.counts.items() if count > 1)
    if (large := (in_several + CARD) / (demand.gpus + CARD)) >= 1 / 4:
        return 0
    cpus, gpus = (float((table.number(name) * usable).sum()) for name in ("total_cpus", "total_gpus"))
    contention = (demand.cpus + demand.other_cpus) / (demand.gpus + CARD) * gpus / (cpus or 1)
    return _CROWDING * min(max((contention - 0.9) * 10, 0), 1) * (1 - 4 * large)


def _pressures(table: FleetView, usable: Mask, demand: Demand) -> list[tuple[CardFilter, float]]:
    """For each preference seen, its part of the demand over its part of the GPUs that a launch could take."""
    if not demand.preferences:
        return []
    card_groups = table.fleet.card_groups
    nodes = np.bincount(table.codes("card_set"), usable, card_groups.size)
    free = np.bincount(
        card_groups.kind,
        nodes[card_groups.card_set] * card_groups.count * card_groups.usable,
        len(card_groups.kinds.values),
    )
    all_free, pressures = free.sum() or 1, []
    for (models, memory_gib), gpus in demand.preferences.items():
        accepted = CardFilter(models, memory_gib)
        pressures.append(
            (accepted, gpus / demand.gpus / max(float(free @ accepted.kinds(card_groups) / all_free), 0.001))
        )
    return pressures


class Headroom:
    """Holds nothing of the fleet, so it may be asked after the fleet has changed."""

    def __init__(self, table: FleetView, footprint: CardFootprint) -> None:
        demand = table.fleet.demand
        self._footprint = footprint
        self._gpu_per_cpu = (demand.gpus + CARD) / (demand.cpus + _PRIOR_CPUS)
        self._gpu_per_memory = (demand.gpus + CARD) / (demand.memory + _PRIOR_MEMORY)
        self._waste = _waste_by_free_part(demand.settled_shares)
        self._risk = _block_risk(demand)
        usable = table.online() & table.by_source(lambda source: source.launchable) & (table.number("offer") == 0)
        self._crowding = _crowding(table, usable, demand)
        self._pressures = _pressures(table, usable, demand) if footprint.count else []
        self._scarcities: dict[Gpu, float] = {}

    def scarcity(self, gpu: Gpu) -> float:
        if (scarcity := self._scarcities.get(gpu)) is None:
            pressure = sum(pressure for accepted, pressure in self._pressures if accepted.accepts(gpu))
            scarcity = self._scarcities[gpu] = min(pressure, _HIGHEST_PRESSURE) ** 2
        return scarcity

    def card_cost(self, free_part: Any, scarcity: Any, idle: Any, empty: Any) -> Any:
        """Of taking cards with this part free, on a node with `idle` GPU in all and `empty` empty cards."""
        footprint = self._footprint
        empty_after = empty - footprint.count * (free_part == CARD)
        risk_before, risk_after = self._risk.take(empty, mode="clip"), self._risk.take(empty_after, mode="clip")
        return (
            footprint.count * (self._waste[free_part - footprint.share] - self._waste[free_part])
            + _BLOCKING * ((idle - footprint.total) * risk_after - idle * risk_before)
            + _SCARCITY * footprint.total * scarcity
        )

    def card_costs(self, table: FleetView) -> Floats:
        """For each card set, the cost of its best cards."""
        card_groups = table.fleet.card_groups
        if not self._footprint.count:
            return np.zeros(card_groups.size)
        pressure = np.zeros(len(card_groups.kinds.values))
        for accepted, amount in self._pressures:
            pressure += amount * accepted.kinds(card_groups)
        scarcity = np.minimum(pressure, _HIGHEST_PRESSURE) ** 2
        at = np.flatnonzero(self._footprint.card_groups(table))
        costs = self.card_cost(
            card_groups.usable[at],
            scarcity[card_groups.kind[at]],
            card_groups.card_set_idle[at],
            card_groups.card_set_empty[at],
        )
        best = np.full(card_groups.size, np.inf)
        np.minimum.at(best, card_groups.card_set[at], costs)
        return best

    def stranded(self, cpus: Any, memory: Any, gpus: Any) -> Any:
        """The GPU that lacks the CPU or memory that requests usually want with it. Unknown memory is no limit."""
        return np.maximum(gpus - np.fmin(cpus * self._gpu_per_cpu, memory * self._gpu_per_memory), 0)

    def stranded_on_one(self, cpus: float, memory: float, gpus: float) -> float:
        """The same, ten times as fast on plain numbers. `min` passes over a NaN that comes second."""
        return max(gpus - min(cpus * self._gpu_per_cpu, memory * self._gpu_per_memory), 0)

    def node_cost(self, before: tuple[Any, Any, Any], after: tuple[Any, Any, Any]) -> Any:
        """Of going from one amount of free CPU, memory and GPU to another."""
        cpus, _, gpus = after
        left_over = cpus * (_TIGHTNESS / (128 * CPU)) + gpus * (_TIGHTNESS / (8 * CARD))
        return self._loss(*after) - self._loss(*before) + left_over

    def _loss(self, cpus: Any, memory: Any, gpus: Any) -> Any:
        loss = _STRANDING * self.stranded(cpus, memory, gpus)
        if not self._crowding:
            return loss
        at_risk = self.stranded(cpus * _MARGIN, memory * _MARGIN, gpus)
        return loss + self._crowding * at_risk * at_risk / np.maximum(gpus, 1)
