"""The Nodes page's filter, as conditions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from scheduler_core.model.gpu_names import gpu_label, gpu_memory_gib
from scheduler_core.placement.fleet.card_sets import CARD_STATES, CardSet
from scheduler_core.placement.fleet.categorical import Pool
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, Floats, Ints, Mask
from scheduler_core.placement.rules.cards import CardFilter
from scheduler_core.placement.rules.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf, Test
from scheduler_core.reports.search_conditions import found_by
from scheduler_core.reports.search_terms import Clause, Gpus, terms_of
from scheduler_core.reports.search_words import read_search
from scheduler_core.reports.wanted_cards import WantedCards

NO_GPU = "No GPU"
UNKNOWN_PLACE = "Unknown"
AVAILABILITY = ("free_gpu", "busy", "blocked", "offline", "unknown")

_OPEN = (None, None)


@dataclass(frozen=True, slots=True)
class NodeFilter:
    q: str = ""  # as `search_words` reads it
    sources: Sequence[str] = ()
    gpu_models: Sequence[str] = ()  # GPU labels, or NO_GPU
    availability: Sequence[str] = ()
    regions: Sequence[str] = ()  # as with countries, UNKNOWN_PLACE selects the nodes that have none
    countries: Sequence[str] = ()
    ranges: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    with_unknown: bool = False  # a node passes for a figure that its source does not report

    @property
    def clauses(self) -> tuple[Clause, ...]:
        return read_search(self.q)


EVERY_NODE = NodeFilter()


def _free(table: FleetView, left: Floats, unit: int) -> Floats:
    """As a node's view has it, except that what an offer has free is unknown."""
    return np.where(table.number("offer") > 0, np.nan, left * table.online() / unit)


def _gpu_memory(table: FleetView) -> Floats:
    card_groups = table.fleet.card_groups
    sizes = card_groups.kinds.table(gpu_memory_gib, lambda kind: gpu_memory_gib(kind.gpu) or 0, float)
    largest = card_groups.max_by_card_set(sizes[card_groups.kind])
    return table.spread("card_set", np.where(largest > 0, largest, np.nan))


FIGURES: dict[str, Callable[[FleetView], Floats]] = {
    "free_gpus": lambda table: _free(table, table.obtainable_gpus(), CARD),
    "free_cpus": lambda table: _free(table, table.number("left_cpus"), CPU),
    "free_memory_gib": lambda table: _free(table, table.number("left_memory"), GIB),
    "free_disk_gib": lambda table: _free(table, table.number("left_disk"), GIB),
    "gpu_memory_gib": _gpu_memory,
    "usd_per_hour": lambda table: table.number("usd_per_hour"),
}


def card_group_labels(fleet: Fleet) -> tuple[Pool[str], Ints]:
    """The distinct GPU labels, and each card group's."""
    labels: Pool[str] = Pool()
    by_kind = fleet.card_groups.kinds.table(gpu_label, lambda kind: gpu_label(kind.gpu), object)
    return labels, np.fromiter(map(labels.code, by_kind), np.intp)[fleet.card_groups.kind]


def card_sets_without_gpus(fleet: Fleet) -> Mask:
    return ~fleet.card_groups.card_sets_with(fleet.card_groups.count > 0)


def card_sets_where(fleet: Fleet, name: str, *values: object) -> Mask:
    """The card sets whose field of this name has one of the values."""

    def holds(card_set: CardSet | None) -> bool:
        return card_set is not None and getattr(card_set, name) in values

    return fleet.card_groups.card_sets.table((name, values), holds)


def offline_card_sets(fleet: Fleet) -> Mask:
    stale = [name for name, source in fleet.sources.items() if source.stale]
    return card_sets_where(fleet, "reach", "offline") | card_sets_where(fleet, "source", *stale)


def card_sets_only_listed(fleet: Fleet) -> Mask:
    return card_sets_where(
        fleet, "source", *(it.name for it in fleet.sources.values() if not it.traits.reports_holders)
    )


def card_set_availability(fleet: Fleet) -> Ints:
    """An index into AVAILABILITY. One past its end is for offers, and for nodes without GPUs that have capacity."""
    state = fleet.card_groups.state
    obtainable = fleet.card_groups.card_sets_with(state == CARD_STATES.index("obtainable"))
    unknown = card_sets_only_listed(fleet)
    in_order = {
        "none": card_sets_where(fleet, "offer", True),
        "offline": offline_card_sets(fleet),
        "free_gpu": obtainable & ~unknown,
        "blocked": fleet.card_groups.card_sets_with(state == CARD_STATES.index("blocked"))
        | card_sets_where(fleet, "reach", "draining"),
        "unknown": unknown,
        "busy": ~card_sets_without_gpus(fleet) | card_sets_where(fleet, "reach", "starved"),
    }
    codes = [(*AVAILABILITY, "none").index(name) for name in in_order]
    return np.select(list(in_order.values()), codes, len(AVAILABILITY))


def _wanted_cards(node_filter: NodeFilter) -> WantedCards:
    return WantedCards(
        labels=tuple(node_filter.gpu_models),
        gib_range=node_filter.ranges.get("gpu_memory_gib", _OPEN),
        clauses=node_filter.clauses,
        with_unknown=node_filter.with_unknown,
    )


def _is_available(table: FleetView, wanted: Sequence[str], cards: CardFilter) -> Mask:
    card_groups, availability = table.fleet.card_groups, card_set_availability(table.fleet)
    chosen = np.array([*(name in wanted for name in AVAILABILITY), False])[availability]
    free = card_groups.card_sets_with(cards.card_groups(table) & (card_groups.state == CARD_STATES.index("obtainable")))
    return table.spread("card_set", chosen & (free | (availability != AVAILABILITY.index("free_gpu"))))


def _on_cards(node_filter: NodeFilter) -> Condition:
    """The ticks and ranges that speak of GPUs."""
    cards = _wanted_cards(node_filter)
    parts: list[Condition] = []
    if NO_GPU in cards.labels and cards.gib_range == _OPEN:
        parts.append(AnyOf([cards, Not(CardFilter())]))
    elif cards.labels or cards.gib_range != _OPEN:
        parts.append(cards)
    if (free := node_filter.ranges.get("free_gpus", _OPEN)) != _OPEN:
        parts.append(_between(lambda table: _free(table, cards.most_free(table), 1), *free))
    if node_filter.availability:
        parts.append(Test(partial(_is_available, wanted=node_filter.availability, cards=cards)))
    return AllOf(parts)


def _in_place(column: str, wanted: Sequence[str]) -> Condition:
    return OneOf(column, [*wanted, None] if UNKNOWN_PLACE in wanted else wanted)


def _between(figure: Callable[[FleetView], Floats], low: float | None, high: float | None) -> Condition:
    return Between(figure, -inf if low is None else low, inf if high is None else high)


def _is_unreported(table: FleetView, name: str) -> Mask:
    """What an offer has free is not missing: there is no such figure."""
    unreported: Mask = np.isnan(FIGURES[name](table)) & ((table.number("offer") == 0) | (name == "usd_per_hour"))
    return unreported


def _in_ranges(node_filter: NodeFilter) -> Condition:
    parts: list[Condition] = []
    for name, pair in node_filter.ranges.items():
        if pair != _OPEN and name not in ("free_gpus", "gpu_memory_gib"):
            within = _between(FIGURES[name], *pair)
            parts.append(
                AnyOf([within, Test(partial(_is_unreported, name=name))]) if node_filter.with_unknown else within
            )
    return AllOf(parts)


def _parts(it: NodeFilter) -> Iterator[tuple[object, Condition]]:
    """Each condition, after all that it reads of the filter, so that the facets need not work it out again."""
    cards = _wanted_cards(it)
    if cards.clauses:
        is_about_amounts = any(
            isinstance(term, Gpus) and (term.count or term.least_gib) for term in terms_of(it.clauses)
        )
        yield (it.q, cards if is_about_amounts else it.with_unknown), Test(partial(found_by, q=it.q, cards=cards))
    if it.gpu_models or it.availability or it.ranges:
        yield (cards, it.availability, it.ranges), _on_cards(it)
    if it.ranges:
        yield (it.ranges, it.with_unknown), _in_ranges(it)
    if it.sources:
        yield ("source", it.sources), OneOf("source", it.sources)
    for column, wanted in (("region", it.regions), ("country", it.countries)):
        if wanted:
            yield (column, wanted), _in_place(column, wanted)


class Selection:
    """The nodes that a filter selects."""

    def __init__(self, fleet: Fleet, node_filter: NodeFilter) -> None:
        self.fleet, self.filter = fleet, node_filter
        self._masks: dict[str, Mask] = {}
        self.rows = self._rows(node_filter)

    def table(self, **changes: Any) -> FleetView:
        """The selected nodes, perhaps as if these parts of the filter were set otherwise."""
        rows = self.rows_if(**changes)
        return FleetView(self.fleet, None if len(rows) == len(self.fleet) else rows)

    def rows_if(self, **changes: Any) -> Ints:
        changed = replace(self.filter, **changes)
        return self.rows if changed == self.filter else self._rows(changed)

    def _rows(self, node_filter: NodeFilter) -> Ints:
        table = FleetView(self.fleet)
        selected = np.ones(len(table), bool)
        for read, condition in _parts(node_filter):
            if (key := repr(read)) not in self._masks:
                self._masks[key] = condition.mask(table)
            selected &= self._masks[key]
        return np.flatnonzero(selected)
