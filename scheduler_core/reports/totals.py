"""Sums over the fleet for headline figures, charts and history. Real and simulated are never added together.

Offers are never counted. Nor are ThreeFold's nodes, which are not the team's own, unless the filter names their source.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from scheduler_core.placement.fleet.card_sets import CARD_STATES
from scheduler_core.placement.fleet.categorical import natural_key
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, Floats, Ints, Mask
from scheduler_core.placement.fleet.usage import Card, Limited
from scheduler_core.reports.node_filter import (
    EVERY_NODE,
    NodeFilter,
    Selection,
    card_group_labels,
    card_sets_only_listed,
    card_sets_where,
    offline_card_sets,
)

FIT_SIZES = (1, 2, 4, 8)
_UNLIMITED = Limited()
_OBTAINABLE, _UNKNOWN = CARD_STATES.index("obtainable"), len(CARD_STATES)


@dataclass(frozen=True, slots=True)
class GpuCounts:
    """In cards. A shared card is split between the states, so all but `ours` add up to `total`."""

    in_use: float = 0
    obtainable: float = 0
    blocked: float = 0
    offline: float = 0
    ours: float = 0  # how much of `in_use`
    unknown: float = 0  # within reach, but their source does not say whether anybody holds them

    @property
    def others(self) -> float:
        return round(self.in_use - self.ours, 3)

    @property
    def is_all_unknown(self) -> bool:
        return self.unknown > 0 and not (self.obtainable or self.in_use)

    @property
    def total(self) -> int:
        return round(self.in_use + self.obtainable + self.blocked + self.offline + self.unknown)


@dataclass(frozen=True, slots=True)
class Tally:
    nodes: int
    nodes_online: int  # up or draining, with a fresh reading
    gpus: GpuCounts
    largest_fit: int  # the most whole cards of one model that are obtainable on one node
    largest_fit_label: str
    limited: Limited = _UNLIMITED
    search_only_gpus: float = 0  # how many of the obtainable are on sources that take no launches


@dataclass(frozen=True, slots=True)
class Totals:
    real: Tally
    simulated: Tally
    offers: int
    public_nodes: int  # ThreeFold's, when they are left out


@dataclass(frozen=True, slots=True)
class ModelGpus:
    label: str
    simulated: bool
    gpus: GpuCounts
    limited: Limited = _UNLIMITED


@dataclass(frozen=True, slots=True)
class ModelFits:
    label: str
    simulated: bool
    fits: dict[int, int]  # for each of FIT_SIZES, how many machines with that many whole cards fit, by cards alone


@dataclass(frozen=True, slots=True)
class Meter:
    """Over the nodes that report the figure. The rest of `total` is reserved, kept, draining or offline."""

    used: float
    free: float
    total: float
    unknown_nodes: int


@dataclass(frozen=True, slots=True)
class SourceCapacity:
    source: str
    simulated: bool
    nodes: int
    cpus: Meter
    memory_gib: Meter | None  # None when no node reports it
    disk_gib: Meter | None
    reports_holders: bool = True  # otherwise only each meter's total is known


@dataclass(frozen=True, slots=True)
class Allocation:
    """A node's CPUs and memory are in the row of its first card's label, or of "" if it has none."""

    source: str
    label: str
    simulated: bool
    ours: float
    others: float
    obtainable: float
    blocked: float
    offline: float
    cpus_used: float
    cpus_total: float
    memory_used_gib: float
    memory_total_gib: float


def _counted_card_sets(selection: Selection) -> Mask:
    fleet, named = selection.fleet, selection.filter.sources
    public = [it.name for it in fleet.sources.values() if it.facts.is_public and it.name not in named]
    return ~card_sets_where(fleet, "offer", True) & ~card_sets_where(fleet, "source", *public)


def counted_rows(selection: Selection, rows: Ints) -> list[int]:
    """Those of the rows that are selected, and count in totals."""
    rows = np.intersect1d(rows, selection.rows, assume_unique=True)
    counted: list[int] = rows[
        FleetView(selection.fleet, rows).spread("card_set", _counted_card_sets(selection))
    ].tolist()
    return counted


def _limited_cards(selection: Selection) -> dict[bool, list[Card]]:
    """By whether they are simulated. Only nodes with holds are looked at."""
    fleet, found = selection.fleet, defaultdict[bool, list[Card]](list)
    if fleet.holding:
        rows = fleet.rows(fleet.holding)
        for row in counted_rows(selection, rows[FleetView(fleet, rows).obtainable_gpus() > 0]):
            view = fleet.view_at(row)
            found[view.source.simulated] += [card for card in view.cards if card.is_limited]
    return found


class _Census:
    """The selected nodes that count, and their cards, summed by card set and by card group."""

    def __init__(self, selection: Selection) -> None:
        fleet = self.fleet = selection.fleet
        card_groups, sources = fleet.card_groups, fleet.sources.values()
        self.selected = np.bincount(selection.table().codes("card_set"), minlength=card_groups.size)
        self.offers = card_sets_where(fleet, "offer", True)
        self.counts = _counted_card_sets(selection)
        self.nodes = self.selected * self.counts
        self.simulated = card_sets_where(fleet, "source", *(it.name for it in sources if it.simulated))
        self.offline = offline_card_sets(fleet)
        self.labels, self.card_group_label = card_group_labels(fleet)
        self.state = np.where(self.offline[card_groups.card_set], CARD_STATES.index("offline"), card_groups.state)
        self.only_listed = card_sets_only_listed(fleet)
        self.state[self.only_listed[card_groups.card_set] & (self.state == _OBTAINABLE)] = _UNKNOWN

    def gpus(self, group: Ints, groups: int) -> list[GpuCounts]:
        """Summed over the card groups that share a number."""
        card_groups = self.fleet.card_groups
        cards = self.nodes[card_groups.card_set] * card_groups.count
        obtainable, blocked, offline = (self.state == CARD_STATES.index(state) for state in CARD_STATES[1:])
        kept = card_groups.kept * ~offline
        in_use = (CARD - card_groups.free_part) * ~offline - kept
        parts = [in_use, card_groups.free_part * obtainable, card_groups.free_part * blocked + kept, CARD * offline]
        parts += [card_groups.ours * ~offline, card_groups.free_part * (self.state == _UNKNOWN)]
        sums = [np.bincount(group, cards * part, groups) / CARD for part in parts]
        return [GpuCounts(*counts) for counts in np.array(sums).T.tolist()]

    def model_groups(self) -> tuple[Ints, list[tuple[str, bool]]]:
        """Each card group's model, as a number, and each model's label and whether it is simulated."""
        names = [(label, simulated) for label in self.labels.values for simulated in (False, True)]
        return self.card_group_label * 2 + self.simulated[self.fleet.card_groups.card_set], names

    def whole_cards(self) -> tuple[Ints, Ints, Ints]:
        """For each model in each card set with empty, obtainable cards: its number, how many nodes, how many cards."""
        card_groups = self.fleet.card_groups
        at = (self.state == _OBTAINABLE) & (card_groups.free_part == CARD) & (self.nodes[card_groups.card_set] > 0)
        pairs, pair = np.unique(
            self.model_groups()[0][at] * card_groups.size + card_groups.card_set[at], return_inverse=True
        )
        group, card_set = np.divmod(pairs, card_groups.size)
        return group, self.nodes[card_set], np.bincount(pair, card_groups.count[at]).astype(np.intp)


def totals(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE) -> Totals:
    return totals_of(Selection(fleet, node_filter))


def totals_of(selection: Selection) -> Totals:
    census = _Census(selection)
    fleet, card_set = selection.fleet, selection.fleet.card_groups.card_set
    gpus = census.gpus(census.simulated[card_set].astype(np.intp), 2)
    launchable = card_sets_where(fleet, "source", *(it.name for it in fleet.sources.values() if it.launchable))
    search_only = census.gpus(np.where(launchable, 2, census.simulated)[card_set], 3)
    group, _, cards = census.whole_cards()
    limited = _limited_cards(selection)

    def tally(simulated: bool) -> Tally:
        nodes, own = census.nodes * (census.simulated == simulated), group % 2 == simulated
        most = int(cards[own].max(initial=0))
        labels = [census.labels.values[label] for label in np.unique(group[own & (cards == most)] // 2).tolist()]
        counts = int(nodes.sum()), int(nodes[~census.offline].sum())
        for_a_time, elsewhere = Limited.among(limited[simulated]), search_only[simulated].obtainable
        return Tally(*counts, gpus[simulated], most, min(labels, default=""), for_a_time, elsewhere)

    offers = int(census.selected[census.offers].sum())
    return Totals(tally(False), tally(True), offers, len(selection.rows) - offers - int(census.nodes.sum()))


def _models(census: _Census) -> list[tuple[int, ModelGpus]]:
    """Each group that has cards, real before simulated, the most numerous first."""
    group, names = census.model_groups()
    counted = enumerate(zip(names, census.gpus(group, len(names)), strict=True))
    models = [(at, ModelGpus(*name, gpus)) for at, (name, gpus) in counted if gpus.total]
    return sorted(models, key=lambda it: (it[1].simulated, -it[1].gpus.total, natural_key(it[1].label)))


def gpus_by_model(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE) -> list[ModelGpus]:
    selection = Selection(fleet, node_filter)
    limited = _limited_cards(selection)
    return [
        replace(model, limited=Limited.among(card for card in limited[model.simulated] if card.label == model.label))
        for model in gpus_now_by_model(selection)
    ]


def gpus_now_by_model(selection: Selection) -> list[ModelGpus]:
    """Without a look at what is kept for later."""
    return [model for _, model in _models(_Census(selection))]


def fits_by_model(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE) -> list[ModelFits]:
    census = _Census(Selection(fleet, node_filter))
    group, nodes, cards = census.whole_cards()
    fits = {size: np.bincount(group, nodes * (cards // size), 2 * len(census.labels.values)) for size in FIT_SIZES}
    return [
        ModelFits(model.label, model.simulated, {size: int(counts[at]) for size, counts in fits.items()})
        for at, model in _models(census)
        if model.gpus.total > model.gpus.unknown
    ]


def _meter(table: FleetView, part: str, unit: int, online: Mask, measured: Mask) -> Meter | None:
    total = table.number(f"total_{part}")
    unknown = int(np.count_nonzero(np.isnan(total)))
    if unknown == len(table):
        return None
    total = np.fmax(total, 0)
    used = np.minimum(table.number(f"used_{part}"), total) * measured
    free = np.fmax(table.number(f"left_{part}"), 0) * online
    return Meter(float(used.sum()) / unit, float(free.sum()) / unit, float(total.sum()) / unit, unknown)


def capacity_by_source(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE) -> list[SourceCapacity]:
    """In the order of the sources. What offline nodes use is unknown, and left out of `used`."""
    selection = Selection(fleet, node_filter)
    census, selected = _Census(selection), selection.table()
    capacities = []
    for name, source in fleet.sources.items():
        card_sets = census.counts & card_sets_where(fleet, "source", name)
        if not census.selected[card_sets].any():
            continue
        table = FleetView(fleet, selection.rows[selected.spread("card_set", card_sets)])
        states = table.online(), ~table.spread("card_set", census.offline)
        if cpus := _meter(table, "cpus", CPU, *states):
            meters = _meter(table, "memory", GIB, *states), _meter(table, "disk", GIB, *states)
            capacities.append(
                SourceCapacity(name, source.simulated, len(table), cpus, *meters, source.traits.reports_holders)
            )
    return capacities


def allocation(fleet: Fleet) -> list[Allocation]:
    """One row for each source and GPU label. What is only listed is left out."""
    census, table, card_groups = _Census(Selection(fleet, EVERY_NODE)), FleetView(fleet), fleet.card_groups
    sources, labels = fleet.categorical["source"].pool, [*census.labels.values, ""]
    card_set_source = np.array([0, *(sources.code(card_set.source) for card_set in card_groups.card_sets.values[1:])])
    card_set_label = np.full(card_groups.size, len(labels) - 1)
    card_sets, first_card_group = np.unique(card_groups.card_set, return_index=True)
    card_set_label[card_sets] = census.card_group_label[first_card_group]
    groups = len(sources.values) * len(labels)
    gpus = census.gpus(card_set_source[card_groups.card_set] * len(labels) + census.card_group_label, groups)
    node_group = table.spread("card_set", card_set_source * len(labels) + card_set_label)
    counts = table.spread("card_set", census.counts & ~census.only_listed)
    measured = ~table.spread("card_set", census.offline)
    sums: list[Floats] = []
    for part, unit in (("cpus", CPU), ("memory", GIB)):
        total = np.fmax(table.number(f"total_{part}"), 0) * counts
        used = np.minimum(table.number(f"used_{part}"), total) * measured
        sums += [np.bincount(node_group, amount, groups) / unit for amount in (used, total)]
    rows = []
    for group, (cards, amounts) in enumerate(zip(gpus, np.array(sums).T.tolist(), strict=True)):
        if cards.total > cards.unknown or any(amounts):
            source, label = sources.values[group // len(labels)], labels[group % len(labels)]
            states = (cards.ours, cards.others, cards.obtainable, cards.blocked, cards.offline)
            rows.append(Allocation(source, label, fleet.source(source).simulated, *states, *amounts))
    return sorted(rows, key=lambda row: (row.source, row.label))
