"""Several machines placed one after another, each seeing those before it, without touching the fleet."""

import heapq
from dataclasses import replace
from typing import Any

import numpy as np

from scheduler_core.placement.decision import Decision
from scheduler_core.placement.match import Match, Room
from scheduler_core.placement.ranking import Figures
from scheduler_core.placement.units import CARD, CPU, GIB, Ints, in_units


def place(decision: Decision, count: int) -> list[Match] | None:
    """All of them, or None. Demand is read once, as it stood before the batch."""
    rows = decision.rows
    if count > 1 and decision.must_share_a_node:
        rows = decision.best(rows[decision.seats(rows, count) >= count], 1)
    else:
        # Taking a node changes no other node's score, so no node past the first `count` is ever reached.
        rows = decision.best(rows, count)
    if count == 1 or not len(rows):
        return decision.matches(rows) or None
    seats = decision.seats(rows, count)
    return _Batch(decision, rows).fill(seats.tolist(), count) if seats.sum() >= count else None


class _Batch:
    def __init__(self, decision: Decision, rows: Ints) -> None:
        self._judge, ranking = decision.judge, decision.ranking
        self._nodes = decision.matches(rows)
        self._rooms: dict[int, Room] = {}
        prices = ranking.price_keys(rows) if self._judge.policy == "cheapest" else np.zeros(len(rows))
        columns: list[Any] = [ranking.tiers(rows), ranking.group_keys(rows), prices, ranking.scores(rows)]
        columns += [ranking.places(rows), ranking.ids(rows), np.arange(len(rows))]
        self._heap = list(zip(*(column.tolist() for column in columns), strict=True))  # in order, so already a heap

    def fill(self, seats: list[float], count: int) -> list[Match]:
        placements = []
        for _ in range(count):
            tier, _, price, score, *tie_breaks, at = heapq.heappop(self._heap)
            placements.append(self._take(at))
            seats[at] -= 1
            if seats[at] > 0:
                node, room = self._nodes[at], self._rooms[at]
                score = score if node.entry.node.kind == "offer" else self._score(node, room)
                group_key = room.members * self._judge.member_weight
                heapq.heappush(self._heap, (tier, group_key, price, score, *tie_breaks, at))
        return placements

    def _take(self, at: int) -> Match:
        node = self._nodes[at]
        placement = Match(node.entry, node.source, node.usd_per_hour, self._judge)
        room = placement.room = self._rooms.get(at) or node.room
        placement.held = node.held
        if node.entry.node.kind == "offer":
            self._rooms[at] = replace(room, members=room.members + 1)
        else:
            self._rooms[at] = room.after(node.held, placement.cards, self._judge.need.cards.share)
        return placement

    def _score(self, match: Match, room: Room) -> float:
        node, held = match.entry.node, match.held
        totals = (in_units(node.cpus, CPU), in_units(node.memory_gib, GIB), in_units(len(node.gpus), CARD))
        wanted = in_units(held.cpus, CPU), in_units(held.memory_gib, GIB)
        card_cost = self._judge.choose_cards(node.gpus, room.cards)[1]
        return float(self._judge.score(Figures(room.cpus, room.memory, sum(room.cards), *wanted, card_cost, totals)))
