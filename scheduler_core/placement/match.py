"""A node that fits, what a machine would hold there, and why it ranks where it does.

Everything here is worked out on first use, from nothing that the fleet can change, so reading it needs no lock.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf, nan
from sys import float_info
from typing import Any, Generic, NamedTuple, TypeVar

from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import ServerGroup
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.eviction.eviction import Clearing
from scheduler_core.placement.fleet.free_until import view_ahead
from scheduler_core.placement.fleet.ledger import Free, end_of
from scheduler_core.placement.fleet.recent_nodes import recent_node
from scheduler_core.placement.fleet.units import (
    CARD,
    CPU,
    GIB,
    counted,
    cpus_text,
    figure,
    gib_text,
    gpus_text,
    in_units,
    listed,
    price_text,
)
from scheduler_core.placement.fleet.usage import Amounts, Entry, NodeView
from scheduler_core.placement.ranking.scoring import Scorer, Tier, left_of
from scheduler_core.placement.rules.fair_share import share_of
from scheduler_core.placement.rules.footprint import shape_text

_TIER_WORDS = {
    Tier.SEARCH_ONLY: "Ranks after the nodes that take this launch.",
    Tier.PAID: "Paid, so own hardware ranks first.",
}

T = TypeVar("T")


class _kept(Generic[T]):
    """`cached_property` without the lock that it takes before Python 3.12, which costs more than most of these."""

    def __init__(self, work_out: Callable[[Any], T]) -> None:
        self._work_out, self._name = work_out, work_out.__name__

    def __get__(self, match: Any, _: type) -> T:
        value = match.__dict__[self._name] = self._work_out(match)
        return value


class Remaining(NamedTuple):
    """What a node has left, in placement's units. Unknown memory is NaN."""

    cpus: float
    memory: float
    cards: tuple[int, ...]
    members: int  # of the request's server group

    def after(self, held: Amounts, cards: tuple[int, ...], share: int) -> "Remaining":
        free_parts = list(self.cards)
        for index in cards:
            free_parts[index] -= share
        cpus, memory = in_units(held.cpus, CPU), in_units(held.memory_gib, GIB)
        return Remaining(self.cpus - cpus, self.memory - memory, tuple(free_parts), self.members + 1)


@dataclass
class Match:
    entry: Entry
    source: SourceInfo
    usd_per_hour: float | None  # the machine's price
    scorer: Scorer = field(repr=False, compare=False)
    rank: int = 0  # from 0
    follows_real: bool = False  # the first match is on real hardware
    clearing: Clearing | None = field(default=None, repr=False)  # None when it fits in what is free now

    def __post_init__(self) -> None:
        # In the shape that this host gives, if it has shapes.
        asked = self.scorer.footprint
        self.footprint = asked.on_node(self.entry.source, self.entry.node) if asked.shaped else asked
        self._terms = self.scorer.terms(self.source)

    @property
    def node_id(self) -> int:
        return self.entry.id

    @property
    def evicts(self) -> tuple[str, ...]:
        """The claims to give notice to, newest first."""
        return tuple(victim.id for victim in self.clearing.victims) if self.clearing else ()

    @property
    def awaits(self) -> tuple[str, ...]:
        """The claims that must be gone before the machine starts."""
        return self.clearing.awaits if self.clearing else ()

    def suppose(self, free: Free, members: int) -> None:
        """Place the machine in this capacity, not in what the node has now."""
        self.remaining = Remaining(*left_of(free, self.entry.node.gpus), members)

    @_kept
    def view(self) -> NodeView:
        return view_ahead(self.entry, self.source, self.scorer.starts_at)

    @_kept
    def remaining(self) -> Remaining:
        """Before this machine. A batch sets it, to what its earlier machines left."""
        node = recent_node(self.entry)
        memory = nan if node.usage.left_memory is None else node.usage.left_memory
        return Remaining(node.usage.left_cpus, memory, node.usable, self.scorer.members.get(self.entry.id, 0))

    @property
    def instance_type(self) -> str:
        """The shape's name, or else the node's own type; "" if there is neither."""
        return self.footprint.shape.name if self.footprint.shape else self.entry.node.instance_type or ""

    @_kept
    def cards(self) -> tuple[int, ...]:
        if self.entry.node.kind == "offer":
            return tuple(range(len(self.entry.node.gpus)))
        if self.footprint.cards.count and (self.footprint.shape or self.entry.holds):
            gpus, usable = self.entry.node.gpus, self.remaining.cards
            return self.scorer.choose(self.footprint.cards, gpus, usable, self._next_holds())[0]
        return self.scorer.choose_cards(self.entry.node.gpus, self.remaining.cards)[0]

    def _next_holds(self) -> dict[int, float]:
        """When each card is next promised. A short machine takes such a card, and leaves the others to long ones."""
        starts: dict[int, float] = {}
        for hold in self.entry.holds:
            start = float_info.max if hold.starts_at is None else hold.starts_at
            for index in hold.cards if end_of(hold) > self.scorer.starts_at else ():
                starts[index] = min(starts.get(index, inf), start)
        return starts

    @property
    def least_held(self) -> Amounts:
        """Without the fair share of its GPUs."""
        if self.footprint.shape or self.entry.node.kind == "offer":
            return self.footprint.held(self.entry.node, self.source)
        return self._terms.held

    @_kept
    def held(self) -> Amounts:
        return _with_share(self, [self.remaining]) if self.takes_share else self.least_held

    @property
    def takes_share(self) -> bool:
        return self.entry.node.kind == "host" and self._terms.takes_share

    @property
    def obstacle(self) -> str:
        """Why this launch may not use the node, or ""."""
        node = self.entry.node
        return self._terms.obstacle or (f"{node.name} {node.obstacle}." if node.obstacle else "")

    @property
    def launchable(self) -> bool:
        return not self.obstacle

    @property
    def why(self) -> str:
        node, scorer, sentences = self.entry.node, self.scorer, []
        if self.clearing:
            sentences.append(self._eviction(self.clearing))
        if scorer.group and scorer.member_weight:
            sentences.append(self._group(scorer.group))
        if node.kind == "offer":
            sentences.append(self._offer())
        else:
            if node.grid and node.grid.rented:
                sentences.append("Your team rents it already, so it ranks first on the Grid.")
            if scorer.policy != "headroom":
                sentences.append(self._policy())
            if self.footprint.shape:
                sentences.append(f"Runs as {shape_text(self.footprint.shape)}.")
            sentences.append(self._fit())
        return " ".join(filter(None, (*sentences, self._tier())))

    def _offer(self) -> str:
        market = "spot" if self.footprint.spot else "on demand"
        if self.usd_per_hour is None:
            price = f"Its price {'as ' if self.footprint.spot else ''}{market} is unknown, so it ranks by size."
        else:
            price = f"Costs {price_text(self.usd_per_hour)} {market}."
        idle = " Its GPUs are not needed." if self.entry.node.gpus and not self.footprint.cards.count else ""
        return f"A listed offer, with unknown stock. {price}{idle}"

    def _eviction(self, clearing: Clearing) -> str:
        if victims := clearing.victims:
            names = listed([victim.name or victim.id for victim in victims], "and")
            return f"Evicts the spot machine{'s' if len(victims) > 1 else ''} {names}."
        return f"Waits for {counted(len(self.awaits), 'machine')} already given notice." if self.awaits else ""

    def _group(self, group: ServerGroup) -> str:
        wish = "together" if group.policy == "soft-affinity" else "apart"
        return f"Runs {counted(self.remaining.members, 'member')} of {group.name}, which prefers to be {wish}."

    def _policy(self) -> str:
        if self.scorer.policy == "first_fit":
            return f"Number {self.entry.position + 1} in the list of {self.source.name}."
        if self.scorer.policy == "spread":
            return "Ranked by the part of it that stays free." if self.rank else "The largest part of it stays free."
        if self.usd_per_hour is None:
            return "Has no price, so it follows those that have."
        return f"{'Costs' if self.rank else 'Cheapest, at'} {price_text(self.usd_per_hour)}."

    def _fit(self) -> str:
        """In plain numbers and not by `Remaining.after`, since a search words fifty of these."""
        wanted, before, held, cards = self.footprint.cards, self.remaining, self.held, self.cards
        had_gpus = sum(before.cards)
        gpus = had_gpus - len(cards) * wanted.share
        cpus, memory = before.cpus - in_units(held.cpus, CPU), before.memory - in_units(held.memory_gib, GIB)
        is_exact = wanted.count and wanted.share == CARD and not gpus
        left = [gpus_text(gpus / CARD)] if had_gpus and not is_exact else []
        left.append(cpus_text(cpus / CPU))
        if self.entry.node.memory_gib is not None:
            left.append(f"{gib_text(memory / GIB)} of memory")
        leaves = listed(left, "and")
        if wanted.share < CARD:
            part = before.cards[cards[0]]
            card = "Starts on an empty card" if part == CARD else f"Shares card {cards[0]}"
            fit = f"{card}, which keeps {figure((part - wanted.share) / CARD)} free, and leaves {leaves} free in all."
        elif is_exact:
            fit = f"Exact fit: takes the last {counted(wanted.count, 'free GPU')} and leaves {leaves}."
        else:
            fit = f"Leaves {leaves} free."
        if not self.scorer.keeps_headroom:
            return fit
        stranded = self.scorer.headroom.stranded_on_one
        return fit + self._headroom(stranded(cpus, memory, gpus) - stranded(before.cpus, before.memory, had_gpus), gpus)

    def _headroom(self, newly_stranded: float, gpus_left: int) -> str:
        if newly_stranded > 0 and (stranded := round(newly_stranded / CARD, 1)):
            return f" It strands about {gpus_text(stranded)}, for lack of CPU or memory."
        if self.cards and self.scorer.headroom.scarcity(gpu := self.entry.node.gpus[self.cards[0]]) > 1:
            return f" The {gpu_label(gpu)} is in demand, which counts against it."
        if gpus_left:
            return " It strands no GPU."
        return "" if self.cards or not self.scorer.fleet_has_gpus else " No idle GPU here needs that capacity."

    def _tier(self) -> str:
        if not self.rank:  # nothing ranks before it
            return ""
        if obstacle := self.entry.node.obstacle:
            return f"It {obstacle}, so it ranks after the nodes that take this launch."
        if words := _TIER_WORDS.get(self._terms.tier):
            return words
        return "Simulated, so real nodes rank first." if self.source.simulated and self.follows_real else ""


def share_out(placements: list[Match]) -> list[Match]:
    """Gives machines that were placed one after another, each holding its least, equal fair shares of their node."""
    by_node = defaultdict[int, list[Match]](list)
    for placement in placements:
        if placement.takes_share:
            by_node[placement.node_id].append(placement)
    for together in by_node.values():
        least = together[0].least_held
        held = _with_share(together[0], [placement.remaining for placement in together])
        cpus, memory = in_units(held.cpus, CPU) - in_units(least.cpus, CPU), _memory(held) - _memory(least)
        for earlier, placement in enumerate(together):
            left = placement.remaining
            placement.held = held
            placement.remaining = left._replace(cpus=left.cpus - earlier * cpus, memory=left.memory - earlier * memory)
    return placements


def _memory(held: Amounts) -> int:
    return in_units(held.memory_gib, GIB)


def _with_share(match: Match, steps: Sequence[Remaining]) -> Amounts:
    """`steps` has what each of the node's new machines finds, after those before it have taken their least."""
    node, least, gpus = match.entry.node, match.least_held, match.footprint.cards.total

    def granted(part: str, amount: float, usable: float, unit: int) -> float:
        if not match.footprint.takes_share(part, match.source):
            return amount
        shares = [share_of(usable * unit, len(node.gpus) * CARD, gpus, unit)]
        for earlier, step in enumerate(steps):
            left = getattr(step, part) + earlier * in_units(amount, unit)
            shares.append(share_of(left, sum(step.cards) + earlier * gpus, gpus, unit))
        return max(amount, float(min(shares)) / unit)

    held = replace(least, cpus=granted("cpus", least.cpus, node.cpus - node.reserved_cpus, CPU))
    if node.memory_gib is None:
        return held
    usable_gib = node.memory_gib - node.reserved_memory_gib
    return replace(held, memory_gib=granted("memory", least.memory_gib or 0, usable_gib, GIB))
