"""How a request's policy scores a node, and which of its cards it picks."""

from collections.abc import Mapping
from enum import IntEnum
from math import inf, nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scheduler_core.model.node import Gpu
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.card_sets import usable_parts
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import Free
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.ranking.headroom import Headroom
from scheduler_core.placement.rules.cards import CardFootprint
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.hints import group_of
from scheduler_core.placement.rules.scope import PAID_RULE, LaunchRule, Scope

_Choices: TypeAlias = dict[tuple[int, ...], tuple[tuple[int, ...], float]]  # by the usable part of each card


class Tier(IntEnum):
    OWN = 10
    EVICTING = 20
    PAID = 30
    SEARCH_ONLY = 40


class SourceTerms(NamedTuple):
    """What is the same for a request on every host of one source."""

    tier: Tier
    obstacle: str  # why this launch may not use the source, or ""
    held: Amounts  # where the host gives no shape, and without the fair share of its GPUs
    takes_share: bool


class Figures(NamedTuple):
    """What a policy reads of one node, as numbers, or of many, as arrays."""

    cpus: Any  # left, as are the next two
    memory: Any
    gpus: Any
    wanted_cpus: Any
    wanted_memory: Any
    card_cost: Any  # only Headroom reads it
    totals: tuple[Any, ...]  # of CPUs, memory and GPUs; only spreading reads them


def left_of(free: Free, gpus: tuple[Gpu, ...]) -> tuple[float, float, tuple[int, ...]]:
    """The CPUs, memory and free part of each card, as a policy reads them."""
    cpus, memory, *_ = free.sums
    free_parts = (
        free.free_parts
        if min(free.free_parts, default=0) >= 0
        else tuple(max(free_part, 0) for free_part in free.free_parts)
    )
    return max(cpus, 0), nan if memory == inf else max(memory, 0), usable_parts(gpus, free_parts)


class Scorer:
    """A request's policy. It holds nothing of the fleet, so it may be asked after the fleet has changed."""

    def __init__(
        self, fleet: Fleet, request: Request, scope: Scope, rules: list[LaunchRule], footprint: Footprint
    ) -> None:
        self.footprint, self.starts_at = footprint, scope.starts_at or fleet.now
        self.policy = request.policy or "headroom"
        self.keeps_headroom = self.policy in ("headroom", "cheapest")  # among equal prices, it ranks as Headroom does
        self.headroom = Headroom(FleetView(fleet), footprint.cards)
        self.group = group_of(fleet, request)
        self.members = fleet.members_by_node(self.group, scope.movers) if self.group else {}
        self.fleet_has_gpus = bool(fleet.number("total_gpus").any())
        # What each member already on a node adds to its sort key.
        self.member_weight = (
            {"soft-affinity": -1, "soft-anti-affinity": 1}.get(self.group.policy, 0) if self.group else 0
        )
        self._rules = rules
        self._terms: dict[str, SourceTerms] = {}
        self._choices: dict[tuple[Gpu, ...], _Choices] = {}
        self._choices_by_id: dict[int, tuple[tuple[Gpu, ...], _Choices]] = {}  # with the tuple, so its id stays its own

    def terms(self, source: SourceInfo) -> SourceTerms:
        if not (terms := self._terms.get(source.name)):
            obstacle = next((f"{source.name} {rule.obstacle}." for rule in self._rules if not rule.allows(source)), "")
            held, takes_share = self.footprint.held_on_host(source), self.footprint.shares_on([source])
            terms = self._terms[source.name] = SourceTerms(self.tier(source), obstacle, held, takes_share)
        return terms

    def tier(self, source: SourceInfo) -> Tier:
        if not all(rule.allows(source) for rule in self._rules if rule.path != PAID_RULE):
            return Tier.SEARCH_ONLY
        return Tier.PAID if source.traits.paid and self.policy != "cheapest" else Tier.OWN

    def score(self, figures: Figures) -> Any:
        """Lower is better."""
        before = figures[:3]
        after = (
            figures.cpus - figures.wanted_cpus,
            figures.memory - figures.wanted_memory,
            figures.gpus - self.footprint.cards.total,
        )
        if self.keeps_headroom:
            return figures.card_cost + self.headroom.node_cost(before, after)
        if self.policy == "first_fit":
            return figures.cpus * 0
        counted = 3 if self.footprint.cards.count else 2
        parts = zip(after[:counted], figures.totals, strict=False)
        return -sum(np.fmax(left / np.maximum(total, 1), 0) for left, total in parts)

    def choose_cards(self, gpus: tuple[Gpu, ...], usable: tuple[int, ...]) -> tuple[tuple[int, ...], float]:
        """The cards to take on a node that fits, and Headroom's cost for the best of them."""
        if not self.footprint.cards.count:
            return (), 0
        # Like nodes mostly share one tuple of cards, which is far quicker to know by its identity than to hash.
        if not (known := self._choices_by_id.get(id(gpus))):
            known = self._choices_by_id[id(gpus)] = gpus, self._choices.setdefault(gpus, {})
        if not (choice := known[1].get(usable)):
            choice = known[1][usable] = self.choose(self.footprint.cards, gpus, usable, {})
        return choice

    def choose(
        self, footprint: CardFootprint, gpus: tuple[Gpu, ...], usable: tuple[int, ...], order: Mapping[int, float]
    ) -> tuple[tuple[int, ...], float]:
        """The same for any cards, such as a shape's. Among equally good ones, those lowest in `order` come first."""
        idle, empty, costs = sum(usable), usable.count(CARD), []
        last: tuple[Gpu, int] | None = None
        cost: float | None = None
        for index, card in enumerate(zip(gpus, usable, strict=True)):
            if card != last:
                last, cost = card, self._card_cost(*card, idle, empty) if footprint.takes(*card) else None
            if cost is not None and footprint.allows(index):
                costs.append((cost, order.get(index, inf), index))
        costs.sort()
        return tuple(sorted(index for *_, index in costs[: footprint.count])), costs[0][0] if costs else 0

    def _card_cost(self, gpu: Gpu, free_part: int, idle: int, empty: int) -> float:
        if self.keeps_headroom:
            return float(self.headroom.card_cost(free_part, self.headroom.scarcity(gpu), idle, empty))
        return -free_part if self.policy == "spread" else free_part
