"""One node in the pages' words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import capfirst

from dashboard.base.templatetags.display import GPU_WORDS, card_look, hourly, limit_text, number
from scheduler_core.model.countries import country_name
from scheduler_core.model.node import Hold, OfferFacts, Workload
from scheduler_core.model.use import CardProcesses, CardUse
from scheduler_core.placement.fleet.usage import Card, NodeView

_STATUS_WORDS = {"down": "Offline", "standby": "On standby", "draining": "Draining"}


@dataclass(frozen=True)
class ListedCard:
    index: int
    label: str
    state: str = "listed"
    free_share: float = 0
    free_until: None = None
    free_for_s: None = None


class Resource(NamedTuple):
    title: str
    unit: str
    total: float | None
    used: float | None
    free: float | None


class Holder(NamedTuple):
    work: Workload
    is_ours: bool
    processes: CardProcesses | None  # on one card, where they are known


class CardRow(NamedTuple):
    card: Card
    square: list[Card | ListedCard]
    state: str  # in words
    use: CardUse
    holders: list[Holder]


def _price_words(usd_per_hour: float | None) -> str:
    return "unknown" if usd_per_hour is None else hourly(usd_per_hour)


class ShownNode:
    def __init__(self, view: NodeView, username: str = "", uses: Sequence[CardUse] = ()) -> None:
        self.uses = uses or [CardUse()] * len(view.cards)
        self.view, self.node, self.source, self._username = view, view.node, view.source, username
        self.is_offer = view.node.kind == "offer"
        self.status = _STATUS_WORDS.get(view.node.status, "")  # empty while it is up
        is_read = not self.is_offer and not view.source.stale and view.node.status in ("up", "draining")
        self.is_only_listed = is_read and not view.source.traits.reports_holders
        self.is_measured = is_read and not self.is_only_listed  # otherwise what is used and free is unknown
        self.used_cpus = view.used.cpus if self.is_measured else None
        self.used_memory_gib = view.used.memory_gib if self.is_measured else None

    def squares(self) -> list[Card | ListedCard]:
        return [
            ListedCard(card.index, card.label)
            if self.is_offer or (self.is_only_listed and card.state == "obtainable")
            else card
            for card in self.view.cards
        ]

    def gpu_labels(self) -> list[str]:
        return list(dict.fromkeys(card.label for card in self.view.cards))

    def place(self) -> list[str]:
        """The narrowest place by which people know it comes first."""
        node = self.node
        return list(dict.fromkeys(filter(None, (node.city, country_name(node.country or ""), node.region, node.cell))))

    def markets(self) -> list[tuple[str, str]]:
        """An offer's price on demand and as spot, in words."""
        offer = self.node.offer or OfferFacts("")
        sold = ("On demand", offer.on_demand, self.node.usd_per_hour), ("Spot", offer.spot, offer.spot_usd_per_hour)
        return [(title, _price_words(price) if is_sold else "not sold") for title, is_sold, price in sold]

    def labels(self) -> list[tuple[str, str]]:
        return sorted(self.node.labels.items())

    @cached_property
    def problem(self) -> str:
        if self.source.stale:
            return "No recent reading"
        status, obstacle = self.status, self.node.obstacle
        if obstacle:
            return f"{status}: it {obstacle}" if status else capfirst(obstacle)
        # Where cards say why they are blocked, the rest of the node is not in question.
        if words := status or ("" if self._has_only_card_troubles() else self.view.note):
            return words
        counts = {state: sum(card.state == state for card in self.view.cards) for state in ("offline", "blocked")}
        return ", ".join(f"{count} GPU{pluralize(count)} {state}" for state, count in counts.items() if count)

    def _has_only_card_troubles(self) -> bool:
        return all(card.reason for card in self.view.cards if card.state == "blocked")

    def holding(self) -> str:
        view, grid = self.view, self.node.grid
        if self.is_offer:
            return "List price, stock unknown"
        if view.used.gpus:
            return f"{number(view.used.gpus)} held by {self._who([it for it in view.workloads if it.cards])}"
        if view.workloads:
            return f"{'CPUs held' if view.cards else 'Held'} by {self._who(list(view.workloads))}"
        if self.is_only_listed:
            return "Holders unknown"
        if grid and grid.rented:
            return "Rented"
        if any(not hold.spot for hold in view.holds):
            return "Free for now"
        return "Free but for its reserve" if self.has_reserve() else "Whole node free"

    def holds(self) -> list[Hold]:
        """Soonest first."""
        return sorted(self.view.holds, key=lambda hold: (hold.starts_at is None, hold.starts_at or 0))

    def has_reserve(self) -> bool:
        return any((self.node.reserved_cpus, self.node.reserved_memory_gib, self.node.reserved_disk_gib))

    def _who(self, workloads: list[Workload]) -> str:
        ours = self.view.claim_ids
        owners = {"you" if it.id in ours and it.owner == self._username else it.owner for it in workloads}
        if len(owners) > 1:
            return f"{len(workloads)} workloads" if "" in owners else f"{len(owners)} owners"
        return owners.pop() or "other work"

    def resources(self) -> list[Resource]:
        parts = [("GPUs", "", "gpus")] if self.view.cards else []
        parts += [("CPUs", "", "cpus"), ("Memory", "GiB", "memory_gib"), ("Disk", "GiB", "disk_gib")]
        usage = (self.view.used, self.view.free)
        return [
            Resource(
                title,
                unit,
                getattr(self.view.total, part) if self.node.cpus or self.is_measured else None,  # else never read
                *(getattr(it, part) if self.is_measured else None for it in usage),
            )
            for title, unit, part in parts
        ]

    def holders(self) -> list[tuple[Workload, bool]]:
        """Each with whether it is ours: our machines, others' work if it is measured, then what is only kept."""
        marked = [(work, work.id in self.view.claim_ids) for work in self.view.workloads]
        known = (it for it in marked if it[1] or self.is_measured)
        return sorted(known, key=lambda it: (it[0].reserved, not it[1], -it[0].gpus))

    @cached_property
    def has_uses(self) -> bool:
        return any(use != CardUse() for use in self.uses)

    def cards(self) -> list[CardRow]:
        holders, rows = [] if self.is_offer else self.holders(), []
        for card, square, use in zip(self.view.cards, self.squares(), self.uses, strict=True):
            processes = {it.workload_id: it for it in use.processes}
            on_it = [
                Holder(work, is_ours, processes.get(work.id))
                for work, is_ours in holders
                if card.index in work.cards or work.id in processes
            ]
            rows.append(CardRow(card, [square], self._state_of(square, use), use, on_it))
        return rows

    def _state_of(self, card: Card | ListedCard, use: CardUse) -> str:
        if self.source.stale:
            return "unknown"
        if card.state == "listed" and self.is_only_listed:
            return "holders unknown"
        state = f"{GPU_WORDS[card.state]} {limit_text(card)}".strip()
        if card.free_share not in (0, 1):
            return f"{card.free_share:.0%} {state}"
        return state if card.state == "obtainable" else GPU_WORDS[card_look(card, use)]
