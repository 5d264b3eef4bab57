"""Several machines placed one after another, each seeing those before it, without touching the fleet."""

import heapq
from typing import Any

import numpy as np

from scheduler_core.placement.decision import Decision
from scheduler_core.placement.eviction.eviction import newest_first
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, Floats, Ints, in_units
from scheduler_core.placement.match import Match, Remaining, share_out
from scheduler_core.placement.ranking.scoring import Figures, Tier
from scheduler_core.placement.sparing import with_fewer_victims

_MOST_HOMES_TRIED = 20


def place(decision: Decision, count: int) -> list[Match] | None:
    """All of them, or None. Demand is read once, as it stood before the batch."""
    if count > 1 and decision.must_share_a_node:
        return _together(decision, count)
    # Taking a node changes no other node's score, so no node past the first `count` is ever reached.
    return _on(decision, decision.best(decision.rows, count), count)


def _on(decision: Decision, rows: Ints, count: int) -> list[Match] | None:
    if count == 1 or not len(rows):
        return decision.matches(rows) or None
    slots = decision.slots(rows, count)
    if slots.sum() < count:
        return None
    placements = _Batch(decision, rows, slots, count).fill(count)
    if not decision.eviction or sum(len(it.evicts) for it in placements) < 2:
        return share_out(placements)
    cleared = {it.node_id for it in placements if it.clearing}
    evictors = {
        node_id: (decision.eviction.evictor(row), int(most))
        for row, most in zip(rows.tolist(), slots.tolist(), strict=True)
        if (node_id := decision.fleet.entries[row].id) in cleared
    }
    return share_out(with_fewer_victims(placements, evictors))


def _together(decision: Decision, count: int) -> list[Match] | None:
    """On one node. If no own node has capacity for all, on the one of the best few where the fewest are evicted."""
    rows = decision.rows[decision.slots(decision.rows, count) >= count]
    if not decision.eviction:
        return _on(decision, decision.best(rows, 1), count)
    takes_all = decision.slots(rows, count, evicting=False) >= count
    first = decision.best(rows[takes_all], 1)
    if takes_all.all() or (len(first) and decision.ranking.tiers(first)[0] < Tier.EVICTING):
        return _on(decision, first, count)
    homes = decision.best(rows[~takes_all], _MOST_HOMES_TRIED)
    plans = filter(None, (_on(decision, home, count) for home in homes.reshape(-1, 1)))
    return min(plans, key=_cost_of, default=None)


def _cost_of(plan: list[Match]) -> tuple[float, ...]:
    victims = [victim for it in plan if it.clearing for victim in it.clearing.victims]
    return plan[0].source.simulated, len(victims), *newest_first(victims)


class _Batch:
    def __init__(self, decision: Decision, rows: Ints, slots: Floats, count: int) -> None:
        self._scorer, ranking, eviction = decision.scorer, decision.ranking, decision.eviction
        self._slots = slots.tolist()
        self._next = decision.matches(rows)  # on each node, its next machine
        for match in self._next:
            match.held = match.least_held
        self._free_slots = decision.slots(rows, count, evicting=False).tolist() if eviction else list(self._slots)
        self._evictors = {
            at: eviction.evictor(row)
            for at, row in enumerate(rows.tolist())
            if eviction and self._free_slots[at] < self._slots[at]
        }
        prices = np.array([np.zeros(len(rows)), *(key(rows) for key in ranking.cost_keys)]).T
        costs = np.fromiter((it.clearing.cost if it.clearing else () for it in self._next), object)
        columns: list[Any] = [ranking.tiers(rows), costs, ranking.group_keys(rows), prices]
        columns += [ranking.scores(rows), ranking.places(rows), ranking.ids(rows), np.arange(len(rows))]
        self._heap = list(zip(*(column.tolist() for column in columns), strict=True))  # in order, so already a heap

    def fill(self, count: int) -> list[Match]:
        placements = []
        for left in reversed(range(count)):
            tier, _, _, price, score, *tie_breaks, at = heapq.heappop(self._heap)
            placement = self._next[at]
            placement.rank, placement.follows_real = 0, False
            placements.append(placement)
            self._slots[at] -= 1
            self._free_slots[at] -= 1
            if left and self._slots[at] > 0:
                following = self._next[at] = self._after(at, placement)
                score = score if following.entry.node.kind == "offer" else self._score(following, following.remaining)
                cost = following.clearing.cost if following.clearing else ()
                tier = Tier.EVICTING + following.source.simulated if following.clearing else tier
                group_key = following.remaining.members * self._scorer.member_weight
                heapq.heappush(self._heap, (tier, cost, group_key, price, score, *tie_breaks, at))
        return placements

    def _after(self, at: int, last: Match) -> Match:
        """The machine that would follow this one on its node."""
        following, remaining = Match(last.entry, last.source, last.usd_per_hour, self._scorer), last.remaining
        following.held = last.held
        if evictor := self._evictors.get(at):
            evictor.take(last.cards, last.evicts)
        if evictor and self._free_slots[at] <= 0:
            following.clearing = evictor.clearing()
            following.suppose(following.clearing.free, remaining.members + 1)
        elif last.entry.node.kind == "offer":
            following.remaining = remaining._replace(members=remaining.members + 1)
        else:
            following.remaining = remaining.after(last.held, last.cards, last.footprint.cards.share)
        return following

    def _score(self, match: Match, remaining: Remaining) -> float:
        node, held = match.entry.node, match.held
        totals = (in_units(node.cpus, CPU), in_units(node.memory_gib, GIB), in_units(len(node.gpus), CARD))
        wanted = in_units(held.cpus, CPU), in_units(held.memory_gib, GIB)
        card_cost = self._scorer.choose_cards(node.gpus, remaining.cards)[1]
        return float(
            self._scorer.score(
                Figures(remaining.cpus, remaining.memory, sum(remaining.cards), *wanted, card_cost, totals)
            )
        )
