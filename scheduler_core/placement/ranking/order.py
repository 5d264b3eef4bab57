"""The order of the nodes that fit: by tier, fewest and newest victims, soft server group, and then the policy."""

from collections.abc import Iterator
from functools import cached_property, partial
from math import inf, nan

import numpy as np

from scheduler_core.placement.eviction.eviction import Clearing, Eviction
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.partial_sort import Key
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Floats, Ints, Mask
from scheduler_core.placement.ranking.scoring import Figures, Scorer, Tier, left_of
from scheduler_core.placement.rules.fair_share import shortfalls
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.grid import RENTED

_PIECE = 12_000  # rows


class Ranking:
    """A scorer's sort keys over the rows of a fleet as it is now."""

    def __init__(self, fleet: Fleet, scorer: Scorer, matching: Ints, eviction: Eviction | None = None) -> None:
        self._fleet, self._scorer, self._eviction = fleet, scorer, eviction
        self._card_costs = scorer.headroom.card_costs(FleetView(fleet)) if scorer.keeps_headroom else None
        self._source_order = {name: at for at, name in enumerate(fleet.sources)}
        # What the machine costs on a node, which no other machine there changes.
        self.cost_keys: list[Key] = [self.price_keys] if scorer.policy == "cheapest" else []
        if fleet.having["offer"]:
            offers = OfferOrder(fleet, scorer.footprint, matching)
            self.cost_keys = [*offers.before_price(), *self.cost_keys, *offers.by_price()]
        if scorer.footprint.shares_on(fleet.sources.values()):
            self.cost_keys.append(self._share_shortfalls)
        if fleet.having["on_grid"]:
            self.cost_keys.insert(0, self._not_paid_for)

    def keys(self) -> list[Key]:
        optional = (self.eviction_keys, self._eviction), (self.group_keys, self._scorer.member_weight)
        first = [self.tiers, *(key for key, applies in optional if applies)]
        return [*first, *self.cost_keys, self.scores, self.places, self.ids]

    def tiers(self, rows: Ints) -> Ints:
        tiers = self.source_tiers(rows)
        return tiers + (Tier.EVICTING - Tier.OWN) * self._eviction.needed[rows] if self._eviction else tiers

    def _clearings(self, rows: Ints) -> list[tuple[int, int, Clearing]]:
        """For each of the rows that needs an eviction: its place among them, the row, and how."""
        if not (eviction := self._eviction):
            return []
        at = np.flatnonzero(eviction.needed[rows])
        return [(place, row, eviction.clearing(row)) for place, row in zip(at.tolist(), rows[at].tolist(), strict=True)]

    def eviction_keys(self, rows: Ints) -> Floats:
        """Each row's place by the cost of freeing capacity, so the keys of two calls cannot be compared."""
        keys = np.zeros(len(rows))
        if clearings := self._clearings(rows):
            costs = [clearing.cost for _, _, clearing in clearings]
            order = {cost: at for at, cost in enumerate(sorted(set(costs)))}
            keys[[place for place, _, _ in clearings]] = [order[cost] for cost in costs]
        return keys

    def source_tiers(self, rows: Ints) -> Ints:
        """Within a tier, real nodes precede simulated ones."""
        table = FleetView(self._fleet, rows)
        tiers = table.by_source(lambda source: self._scorer.tier(source) + source.simulated)
        if not self._fleet.having["obstacle"]:
            return tiers
        last = table.by_source(lambda source: Tier.SEARCH_ONLY + source.simulated)
        return np.where(table.number("obstacle") > 0, last, tiers)

    def group_keys(self, rows: Ints) -> Floats:
        return FleetView(self._fleet, rows).by_node(self._scorer.members) * self._scorer.member_weight

    def _not_paid_for(self, rows: Ints) -> Mask:
        """A Grid node that the source's twin has rented costs it nothing more."""
        return ~RENTED.mask(FleetView(self._fleet, rows))

    def _share_shortfalls(self, rows: Ints) -> Floats:
        """Or the tightest fit would be the node whose free cards have no CPUs left beside them."""
        return shortfalls(self._scorer.footprint, FleetView(self._fleet, rows))

    def price_keys(self, rows: Ints) -> Floats:
        """An unknown price comes last."""
        return np.fmin(self._scorer.footprint.prices(FleetView(self._fleet, rows)), np.inf)

    def figures(self, rows: Ints) -> Figures:
        table, footprint, spreading = (
            FleetView(self._fleet, rows),
            self._scorer.footprint,
            self._scorer.policy == "spread",
        )
        figures = Figures(
            cpus=table.number("left_cpus"),
            memory=table.number("left_memory"),
            gpus=table.number("left_gpus"),
            wanted_cpus=footprint.units("cpus", table),
            wanted_memory=footprint.units("memory", table),
            card_cost=0 if self._card_costs is None else table.spread("card_set", self._card_costs),
            totals=tuple(table.number(f"total_{part}") for part in ("cpus", "memory", "gpus") if spreading),
        )
        if clearings := self._clearings(rows):
            at, after = [place for place, _, _ in clearings], np.array(list(self._figures_after(clearings))).T
            figures.cpus[at], figures.memory[at] = np.where(after[:2] == inf, nan, np.maximum(after[:2], 0))
            figures.gpus[at] = after[2]
            if self._card_costs is not None:
                figures.card_cost[at] = after[3]
        return figures

    def _figures_after(self, clearings: list[tuple[int, int, Clearing]]) -> Iterator[tuple[float, ...]]:
        """The CPUs, memory and GPU left after the evictions, and the cost of the cards."""
        card_sets = self._fleet.categorical["card_set"].codes
        known: dict[tuple[int, tuple[int, ...]], tuple[float, float]] = {}
        for _, row, (_, _, free) in clearings:
            if not (on_cards := known.get(key := (card_sets.item(row), free.free_parts))):
                gpus = self._fleet.entries[row].node.gpus
                free_parts = left_of(free, gpus)[2]
                on_cards = known[key] = sum(free_parts), self._scorer.choose_cards(gpus, free_parts)[1]
            yield free.sums[:2] + on_cards

    def scores(self, rows: Ints) -> Floats:
        # In pieces that fit the processor's cache.
        pieces = [self._scorer.score(self.figures(rows[at : at + _PIECE])) for at in range(0, len(rows), _PIECE)]
        return np.concatenate(pieces)

    def places(self, rows: Ints) -> Floats:
        """The source's place in the list of sources, then the node's place in its source."""
        table = FleetView(self._fleet, rows)
        sources: Floats = table.by_source(
            lambda source: self._source_order.get(source.name, len(self._source_order)) * 2.0**32
        )
        return table.number("position") + sources

    def ids(self, rows: Ints) -> Floats:
        return FleetView(self._fleet, rows).number("id")


class OfferOrder:
    """Of offers among themselves, which is the same under every policy. Hosts have the lowest keys."""

    def __init__(self, fleet: Fleet, footprint: Footprint, matching: Ints) -> None:
        self._fleet, self._footprint, self._matching = fleet, footprint, matching

    def before_price(self) -> list[Key]:
        return [self._idle_gpus, self._repeats]

    def by_price(self) -> list[Key]:
        """The cheapest, then the smallest, with a type's zones together."""
        figures = ("total_gpus", "total_cpus", "total_memory")
        return [self._prices, *(partial(self._figure, name) for name in figures), self._types]

    def _of_offers(self, rows: Ints, values: Floats) -> Floats:
        """An unknown value comes last."""
        return np.where(self._fleet.number("offer").take(rows) > 0, np.fmin(values, np.inf), -1)

    def _idle_gpus(self, rows: Ints) -> Mask:
        if self._footprint.cards.count:
            return np.zeros(len(rows), bool)
        table = FleetView(self._fleet, rows)
        return table.number("offer") * table.number("total_gpus") > 0

    @cached_property
    def _in_lists(self) -> Mask:
        return FleetView(self._fleet).by_source(lambda source: not source.traits.paid)

    @cached_property
    def _sold_by_accounts(self) -> Floats:
        listings = self._fleet.number("listing").take(self._matching[~self._in_lists.take(self._matching)])
        return np.unique(listings[listings > 0])

    def _repeats(self, rows: Ints) -> Mask:
        """The rows of price lists that the result also has from an account."""
        repeats: Mask = self._in_lists.take(rows)
        if repeats.any():
            repeats &= np.isin(self._fleet.number("listing").take(rows), self._sold_by_accounts)
        return repeats

    def _prices(self, rows: Ints) -> Floats:
        return self._of_offers(rows, self._footprint.offer_prices(FleetView(self._fleet, rows)))

    def _figure(self, name: str, rows: Ints) -> Floats:
        return self._of_offers(rows, self._fleet.number(name).take(rows))

    def _types(self, rows: Ints) -> Floats:
        table = FleetView(self._fleet, rows)
        return self._of_offers(rows, table.spread("instance_type", table.column("instance_type").pool.ranks()))
