"""The Nodes page: a filtered, sorted page of nodes, and the counts beside it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from scheduler_core.model.errors import InvalidInput
from scheduler_core.placement.fleet.categorical import natural_key
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.partial_sort import Key, first_rows
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Floats, Ints
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.reports.left_out import Unreported, left_out_as_unreported
from scheduler_core.reports.node_filter import (
    AVAILABILITY,
    EVERY_NODE,
    FIGURES,
    NO_GPU,
    UNKNOWN_PLACE,
    NodeFilter,
    Selection,
    card_group_labels,
    card_set_availability,
    card_sets_without_gpus,
)
from scheduler_core.reports.totals import Totals, totals_of


@dataclass(frozen=True, slots=True)
class Page:
    count: int
    views: list[NodeView]
    totals: Totals
    unreported: Unreported | None = None


@dataclass(frozen=True, slots=True)
class FacetValue:
    value: str
    count: int
    simulated: int  # how many of `count`


def _text_rank(column: str, table: FleetView) -> Floats:
    return table.spread(column, table.column(column).pool.ranks())


def _gpu_rank(table: FleetView) -> Floats:
    labels, by_card_group = card_group_labels(table.fleet)
    last = table.fleet.card_groups.max_by_card_set(labels.ranks()[by_card_group] + 1)
    return table.spread("card_set", np.where(last > 0, last, np.nan))


def _age(table: FleetView) -> Floats:
    return table.by_source(lambda source: -source.seen_at.timestamp() if source.seen_at else np.nan)


def _surely_free_gpus(table: FleetView) -> Floats:
    free: Floats = FIGURES["free_gpus"](table) * table.by_source(lambda source: source.traits.reports_holders)
    return free


_NAME = partial(_text_rank, "name")
SORTS: dict[str, list[Callable[[FleetView], Floats]]] = {
    "name": [_NAME],
    "gpu": [_gpu_rank],
    "source": [partial(_text_rank, "source")],
    "place": [partial(_text_rank, column) for column in ("country", "city", "region", "cell")],
    "age": [_age],
    **{name: [figure] for name, figure in FIGURES.items()},
    "free_gpus": [_surely_free_gpus, FIGURES["free_gpus"]],
}


def _sorted_rows(selection: Selection, sort: str, limit: int) -> Ints:
    """Offers follow hosts, and unknown values come last, whichever way the sort runs."""
    if (name := sort.removeprefix("-")) not in SORTS:
        raise InvalidInput(f"sort: choose one of {', '.join(SORTS)}, with - in front to reverse it.", "sort")
    fleet = selection.fleet

    def key(figure: Callable[[FleetView], Floats], sign: int, rows: Ints) -> Floats:
        return np.fmin(sign * figure(FleetView(fleet, rows)), np.inf)

    chosen = [partial(key, figure, 1 if name == sort else -1) for figure in SORTS[name]]
    keys: list[Key] = [fleet.number("offer").take, *chosen, partial(key, _NAME, 1), fleet.number("id").take]
    return first_rows(selection.rows, keys, limit)


def browse(
    fleet: Fleet, node_filter: NodeFilter = EVERY_NODE, sort: str = "name", offset: int = 0, limit: int = 50
) -> Page:
    selection = Selection(fleet, node_filter)
    rows = _sorted_rows(selection, sort, offset + limit)[offset:]
    views = [fleet.view_at(row) for row in rows.tolist()]
    return Page(len(selection.rows), views, totals_of(selection), left_out_as_unreported(selection))


def matching_ids(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE, sort: str = "name") -> list[int]:
    return fleet.ids(_sorted_rows(Selection(fleet, node_filter), sort, len(fleet)))


def facets(fleet: Fleet, node_filter: NodeFilter = EVERY_NODE) -> dict[str, list[FacetValue]]:
    """Under the name of each field of NodeFilter that is a choice: its values, counted as if it were not set.

    A chosen value is listed even when no node has it, so that it can be unticked.
    """
    selection = Selection(fleet, node_filter)
    counters: dict[str, Callable[[FleetView], list[tuple[str, int, int]]]] = {
        "availability": _count_availability,
        "gpu_models": _count_models,
        "sources": partial(_count_column, "source"),
        "regions": partial(_count_column, "region"),
        "countries": partial(_count_column, "country"),
    }
    # These hold for only some of a node's cards, which need not be those that the rest of the filter is about.
    mixed = _labels_beside_others(fleet) if node_filter != EVERY_NODE else set()
    on_some_cards = {"gpu_models": mixed, "availability": {"free_gpu"}}
    result = {}
    for name, counter in counters.items():
        always = [it for it in AVAILABILITY if it != "unknown"] if name == "availability" else []
        counts = Counter(dict.fromkeys([*always, *getattr(node_filter, name)], 0))
        simulated: Counter[str] = Counter()
        for value, count, of_them in counter(selection.table(**{name: ()})):
            if value in on_some_cards.get(name, ()):
                count, of_them = _nodes_by("source", selection.table(**{name: (value,)})).sum(axis=0).tolist()
            if count:
                counts[value] += count
                simulated[value] += of_them
        result[name] = [FacetValue(value, count, simulated[value]) for value, count in counts.items()]
        if name != "availability":
            result[name].sort(key=lambda it: (it.value in (NO_GPU, UNKNOWN_PLACE), -it.count, natural_key(it.value)))
    return result


def _labels_beside_others(fleet: Fleet) -> set[str]:
    """The GPU labels that share a node with another."""
    (labels, label), card_groups = card_group_labels(fleet), fleet.card_groups
    mixed = card_groups.card_sets_with(label != card_groups.max_by_card_set(label)[card_groups.card_set])
    return {labels.values[code] for code in np.unique(label[mixed[card_groups.card_set]]).tolist()}


def _nodes_by(column: str, table: FleetView) -> Ints:
    """For each distinct value, a row of how many nodes have it and how many of those are simulated."""
    codes, size = table.codes(column), len(table.column(column).pool.values)
    simulated = table.by_source(lambda source: source.simulated)
    nodes = np.bincount(codes, minlength=size)
    return np.stack([nodes, nodes if simulated.all() else np.bincount(codes[simulated], minlength=size)], axis=1)


def _count_column(column: str, table: FleetView) -> list[tuple[str, int, int]]:
    counted = zip(table.column(column).pool.values, _nodes_by(column, table).tolist(), strict=True)
    return [(value or UNKNOWN_PLACE, nodes, simulated) for value, (nodes, simulated) in counted]


def _count_availability(table: FleetView) -> list[tuple[str, int, int]]:
    nodes, availability = _nodes_by("card_set", table), card_set_availability(table.fleet)
    sums = [nodes[availability == at].sum(axis=0).tolist() for at in range(len(AVAILABILITY))]
    return [(name, count, simulated) for name, (count, simulated) in zip(AVAILABILITY, sums, strict=True)]


def _count_models(table: FleetView) -> list[tuple[str, int, int]]:
    fleet, nodes = table.fleet, _nodes_by("card_set", table)
    labels, by_card_group = card_group_labels(fleet)
    label, card_set = np.divmod(
        np.unique(by_card_group * fleet.card_groups.size + fleet.card_groups.card_set), fleet.card_groups.size
    )
    counts = [np.bincount(label, column[card_set], len(labels.values)).astype(int).tolist() for column in nodes.T]
    without = nodes[card_sets_without_gpus(fleet)].sum(axis=0).tolist()
    return [*zip(labels.values, *counts, strict=True), (NO_GPU, *without)]
