"""Where and when a request could start, among the running machines' ends and the holds so far.

It steps through a node's timeline with the `Thresholds` that eviction uses, and asks placement itself wherever hints or
a query matter.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from scheduler_core.model.node import Hold
from scheduler_core.placement.eviction.thresholds import Thresholds
from scheduler_core.placement.fleet.foresight import EVER
from scheduler_core.placement.fleet.ledger import Free, end_of
from scheduler_core.placement.fleet.timeline import Timeline, Window
from scheduler_core.placement.fleet.units import CARD, CPU, GIB
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.match import share_out
from scheduler_core.placement.schedule import Match, plan
from scheduler_core.planning.board import Board
from scheduler_core.planning.candidates import FEW_NODES, Candidates

# Asking placement about a later start reads every busy node again, so a large fleet is asked about fewer starts.
_MOST_NODES_READ = 1000


class Place(NamedTuple):
    node_id: int
    cards: tuple[int, ...]
    amounts: Amounts
    free: Free | None = None  # on its node just before it, unless placement chose it

    @classmethod
    def of(cls, placement: Match) -> "Place":
        return cls(placement.node_id, placement.cards, placement.held)

    @classmethod
    def kept_by(cls, node_id: int, hold: Hold) -> "Place":
        return cls(node_id, hold.cards, Amounts(hold.cpus, hold.memory_gib, hold.disk_gib, hold.gpus))


class Slot(NamedTuple):
    start: float | None  # None when it depends on machines with no end
    places: list[Place]  # one for each machine


def by_placement(board: Board, candidates: Candidates, count: int, start: float) -> Slot | None:
    """Ranked as a launch would be."""
    request, scope = candidates.search
    found = plan(board.fleet(), request, count, replace(scope, starts_at=start, hosts_only=True))
    return Slot(None if start == EVER else start, list(map(Place.of, found.placements))) if found else None


def earliest(
    board: Board, candidates: Candidates, nodes: Sequence[tuple[float, int]], count: int, before: float = inf
) -> Slot | None:
    """`nodes` are `candidates.soonest_first`."""
    slot = _earliest_capacity(board, candidates, nodes, count, before)
    if not (slot and slot.start is not None and candidates.heeds_company):
        return slot
    fleet = board.fleet()
    busy = [entry for entry in fleet.entries if entry.claims or entry.holds]
    # One that is past its end is gone in a moment.
    ends = {max(end_of(it), fleet.now + 1) for entry in busy for it in entry.claims_and_holds}
    last = min(before, candidates.window().ends_at or inf)
    starts = [slot.start, *sorted(end for end in ends if slot.start < end < last)]
    tried = (
        by_placement(board, candidates, count, start) for start in starts[: 2 + _MOST_NODES_READ // (len(busy) + 1)]
    )
    return next(filter(None, tried), None)


def _earliest_capacity(
    board: Board, candidates: Candidates, nodes: Sequence[tuple[float, int]], count: int, before: float
) -> Slot | None:
    """A node is read only once its time has come."""
    window, unread = candidates.window(), 0
    openings: list[tuple[float, int, Free, Iterator[tuple[float, Free]]]] = []  # each node's next, by its place
    opened: dict[int, tuple[float, int, Free]] = {}  # each node's last: when, for how many machines, and with what
    most = 0  # that the opened nodes take; later holds may have closed them again

    def read_on(place: int, following: Iterator[tuple[float, Free]]) -> None:
        if opening := next(following, None):
            heapq.heappush(openings, (opening[0], place, opening[1], following))

    while True:
        while unread < len(nodes) and nodes[unread][0] <= (openings[0][0] if openings else before):
            if unread >= FEW_NODES and openings and openings[0][0] <= max(nodes[unread][0], window.start):
                break
            node_id = nodes[unread][1]
            timeline = board.timeline(node_id, window.is_spot)
            read_on(unread, timeline.openings(candidates.thresholds(node_id).fits, window, before))
            unread += 1
        if not openings:
            return None
        start, passed = openings[0][0], []
        while openings and openings[0][0] == start:
            _, place, free, following = heapq.heappop(openings)
            slots = 1 if count == 1 else candidates.thresholds(nodes[place][1]).slots(free, count)
            most += slots - (opened[place][1] if place in opened else 0)
            opened[place] = start, slots, free
            passed.append((place, following))
        if most >= count:
            then = window.at(start)
            for place in [place for place, (at, _, _) in opened.items() if at != start]:
                opened[place] = start, *_capacity_during(board, candidates, nodes[place][1], then, count)
            if (most := sum(slots for _, slots, _ in opened.values())) >= count:
                having = [(nodes[place][1], *opened[place][1:]) for place in sorted(opened) if opened[place][1]]
                return Slot(start, _tightest(board, candidates, having, then, count))
        for place, following in passed:
            read_on(place, following)


def _capacity_during(board: Board, candidates: Candidates, node_id: int, window: Window, most: int) -> tuple[int, Free]:
    """How many such machines the node takes for all of the window, and what is free on it."""
    timeline = board.timeline(node_id, window.is_spot)
    free = timeline.free_during(window)
    return 0 if timeline.maintenance_in(window) else candidates.thresholds(node_id).slots(free, most), free


def _tightest(
    board: Board, candidates: Candidates, having: list[tuple[int, int, Free]], window: Window, count: int
) -> list[Place]:
    """Real nodes before simulated ones, and then those with the fewest cards to spare."""
    if len(having) > 1:
        having.sort(key=lambda it: (candidates.tier(it[0]), sum([part for part in it[2].free_parts if part > 0])))
    places: list[Place] = []
    for node_id, slots, free in having:
        timeline, thresholds = board.timeline(node_id, window.is_spot), candidates.thresholds(node_id)
        for _ in range(min(slots, count - len(places))):
            places.append(_place(node_id, thresholds, free, _snuggest_cards(timeline, thresholds, free, window)))
            free = thresholds.taken_from(free, places[-1].cards)
    return places


def seated_on(timeline: Timeline, thresholds: Thresholds, hold: Hold, window: Window) -> Hold | None:
    """The hold on this node's cards, with all that it has, which may include a fair share."""
    if not thresholds.fits(free := timeline.free_during(window)):
        return None
    _, cards, least, _ = _place(0, thresholds, free, _snuggest_cards(timeline, thresholds, free, window))
    is_enough = least.gpus == hold.gpus and least.cpus <= hold.cpus and (least.memory_gib or 0) <= hold.memory_gib
    moved = replace(hold, cards=cards)
    return moved if is_enough and timeline.has_room_for(moved, window) else None


def _cards_in(thresholds: Thresholds, free: Free) -> list[int]:
    return [at for at in thresholds.cards if free.free_parts[at] >= thresholds.least_part] if thresholds.share else []


def _snuggest_cards(timeline: Timeline, thresholds: Thresholds, free: Free, window: Window) -> list[int]:
    cards = _cards_in(thresholds, free)
    if len(cards) > thresholds.how_many:
        cards.sort(key=lambda at: (free.free_parts[at], timeline.gaps_around(at, thresholds.least_part, window)))
    return cards


def _place(node_id: int, thresholds: Thresholds, free: Free, best_cards: list[int]) -> Place:
    (cpus, memory, disk, _), cards = thresholds.held, tuple(sorted(best_cards[: thresholds.how_many]))
    return Place(
        node_id, cards, Amounts(cpus / CPU, memory / GIB, disk / GIB, len(cards) * thresholds.share / CARD), free
    )


def some_day(board: Board, candidates: Candidates, count: int) -> Slot | None:
    """Where the least has to leave, for one that fits only once machines with no end have gone."""
    if candidates.heeds_company:
        return by_placement(board, candidates, count, EVER)
    fleet, window = board.fleet(), candidates.window()
    nodes = candidates.nearest_first(fleet)
    places: list[Place] = []
    frees: dict[int, tuple[Free, Free]] = {}  # of each node: for good as it is, and with all our machines gone
    for only_idle in (True, False) if count > 1 else (False,):
        for node_id in nodes:
            thresholds, timeline = candidates.thresholds(node_id), board.timeline(node_id, window.is_spot)
            if (closed := timeline.maintenance_in(window)) and closed.ends_at is None:
                continue  # no machine's end opens it
            idle, cleared = frees.get(node_id) or (timeline.free_during(window), fleet.ledger(node_id).cleared.free)
            while thresholds.fits(cleared) and (thresholds.fits(idle) or not only_idle):
                cards, last = _cards_in(thresholds, cleared), timeline.frees[-1].free_parts
                # Those that are sure to come free, and of these the ones that are already.
                cards.sort(key=lambda at: (last[at] < thresholds.least_part, -idle.free_parts[at]))
                places.append(place := _place(node_id, thresholds, cleared, cards))
                if len(places) == count:
                    return Slot(None, places)
                idle, cleared = thresholds.taken_from(idle, place.cards), thresholds.taken_from(cleared, place.cards)
            frees[node_id] = idle, cleared
    return None


def matches_of(candidates: Candidates, places: Sequence[Place]) -> list[Match]:
    """For their prices and their words."""
    decision = candidates.decision
    matches = decision.plain_matches(np.array([decision.fleet.row(place.node_id) for place in places], np.intp))
    for match, place in zip(matches, places, strict=True):
        if place.free:
            match.suppose(place.free, 0)
        else:
            match.held = place.amounts
        match.cards = place.cards
    return share_out(matches) if places[0].free else matches
