"""What one machine would hold on a node, and what it would cost there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scheduler_core.model.node import Node
from scheduler_core.model.request import Request
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.cards import CardFilter, CardNeed
from scheduler_core.placement.table import Table
from scheduler_core.placement.units import CARD, CPU, GIB, Floats, in_units
from scheduler_core.placement.usage import Amounts

_PRICE_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Need:
    cpus: (
        float | None
    )  # that it holds, which on an overcommitted node is fewer than it has. None takes the source's default
    memory_gib: float | None
    disk_gib: float
    cards: CardNeed

    @classmethod
    def of(cls, request: Request, only_cards: tuple[int, ...] = ()) -> "Need":
        resources, filters = request.resources, request.filters
        accepted = CardFilter(
            models=tuple(resources.gpu_models or ()),
            memory_gib=resources.gpu_memory_gib or 0,
            vendor_name=filters.gpu_vendor_name or "",
            device_name=filters.gpu_device_name or "",
            vendor_id=filters.gpu_vendor_id or "",
            device_id=filters.gpu_device_id or "",
            idle=bool(filters.gpu_available),
        )
        gpus = in_units(resources.gpus, CARD)
        cards = CardNeed(accepted, 1, gpus) if 0 < gpus < CARD else CardNeed(accepted, -(-gpus // CARD))
        cpus = request.scheduling.min_node_cpus or resources.cpus or None
        cards = replace(cards, only=only_cards) if only_cards else cards
        return cls(cpus, resources.memory_gib or None, resources.disk_gib or 0, cards)

    def on_source(self, part: str, source: SourceInfo) -> float:
        """The CPUs, or GiB of memory or disk, held on a node of this source."""
        if part == "cpus":
            return self.cpus or source.traits.default_cpus
        return self.memory_gib or source.traits.default_memory_gib if part == "memory" else self.disk_gib

    def units(self, part: str, table: Table) -> Floats:
        return table.by_source(lambda source: float(in_units(self.on_source(part, source), PARTS[part])))

    def held(self, node: Node, source: SourceInfo) -> Amounts:
        if node.kind == "offer":
            return Amounts(node.cpus, node.memory_gib or self.memory_gib or 0, self.disk_gib, len(node.gpus))
        cpus, memory_gib = self.on_source("cpus", source), self.on_source("memory", source)
        return Amounts(cpus, memory_gib, self.disk_gib, self.cards.total / CARD)

    def prices(self, table: Table) -> Floats:
        """The node's price times the machine's largest share of it; an offer's whole price; NaN if unknown."""
        share: Any = table.number("offer")
        wanted = {"cpus": self.units("cpus", table), "memory": self.units("memory", table), "gpus": self.cards.total}
        for part, amount in wanted.items():
            share = np.fmax(share, amount / np.maximum(table.number(f"total_{part}"), 1))
        prices: Floats = np.round(table.number("usd_per_hour") * np.minimum(share, 1), _PRICE_DECIMALS)
        return prices


PARTS = {"cpus": CPU, "memory": GIB, "disk": GIB}
