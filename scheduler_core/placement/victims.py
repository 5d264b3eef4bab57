"""The fewest spot machines whose room makes a machine fit on one node, and among equally few the newest."""

from collections.abc import Sequence
from math import inf

from scheduler_core.placement.ledger import Free, Load
from scheduler_core.placement.want import Want

ALWAYS_EXACT = 12  # spot machines on a node
_MOST_TRIES = 150  # with more than that, before a greedy choice has to do


class _TooManyTries(Exception):
    pass


def fewest_victims(want: Want, free: Free, spot: Sequence[Load]) -> list[Load]:
    """`spot` is newest first, as is the answer. The machine must fit once all are gone, and not before any is."""
    search = _Search(want, free, spot)
    try:
        return next(found for size in range(1, len(spot) + 1) if (found := search.first(size)))
    except _TooManyTries:
        return _greedy(want, free, search.loads)


class _Search:
    """Tries sets in the order that puts newer machines first, and skips those that cannot free enough."""

    def __init__(self, want: Want, free: Free, spot: Sequence[Load]) -> None:
        self._want, self._rooms = want, list(free.rooms)
        self._tries = inf if len(spot) <= ALWAYS_EXACT else _MOST_TRIES
        busy = {index for index in want.cards if free.rooms[index] < want.room}
        missing = want.how_many - len(want.cards) + len(busy)
        self._busy = busy if missing > 0 else set()
        self._lack = (*(least - left for least, left in zip(want.least, free.sums, strict=True)), missing)
        short = [part for part in range(4) if self._lack[part] > 0]
        self.loads = spot
        self._cards = [[index for index in load.cards if index in self._busy] for load in spot]
        # Of each resource that is short, and then of cards, the most that the largest few can free.
        gains = [[load.sums[part] for load in spot] for part in short] + [list(map(len, self._cards))]
        self._lacks = [self._lack[part] for part in short]
        self._gains = list(zip(*gains, strict=True))
        self._largest = [sorted(column, reverse=True) for column in gains]

    def first(self, size: int) -> list[Load] | None:
        self._best = [[sum(column[:left]) for column in self._largest] for left in range(size + 1)]
        return self._extend(0, size, self._lacks, self._lack[4])

    def _extend(self, start: int, left: int, lacks: list[float], missing: float) -> list[Load] | None:
        best = self._best[left]
        if missing > best[-1] or any(map(float.__gt__, map(float, lacks), map(float, best))):
            return None
        if not left:
            return []
        tried, rooms, room = set(), self._rooms, self._want.room
        for at in range(start, len(self.loads) - left + 1):
            gains, cards, share = self._gains[at], self._cards[at], self.loads[at].share
            if (shape := (gains, share, *cards)) in tried:  # a newer one just like it led nowhere
                continue
            tried.add(shape)
            self._tries -= 1
            if self._tries < 0:
                raise _TooManyTries
            freed = 0
            for index in cards:
                freed += rooms[index] < room <= rooms[index] + share
                rooms[index] += share
            less = [lack - gain for lack, gain in zip(lacks, gains, strict=False)]
            rest = self._extend(at + 1, left - 1, less, missing - freed)
            for index in cards:
                rooms[index] -= share
            if rest is not None:
                return [self.loads[at], *rest]
        return None


def _greedy(want: Want, free: Free, spot: Sequence[Load]) -> list[Load]:
    """The cards that are cheapest to clear, then whoever frees most of what is short; then spare all that can be."""
    chosen = _for_cards(want, free, spot)
    free = free.plus(spot[at] for at in chosen)
    lacks = [(part, lack) for part in range(4) if (lack := want.least[part] - free.sums[part]) > 0]
    worth = [sum([min(load.sums[part] / lack, 1) for part, lack in lacks]) for load in spot]
    for at in sorted(set(range(len(spot))) - chosen, key=lambda at: (-worth[at], at)):
        if want.fits(free):
            break
        if any(spot[at].sums[part] and free.sums[part] < want.least[part] for part, _ in lacks):
            chosen.add(at)
            free = free.plus([spot[at]])
    for at in sorted(chosen, reverse=True):
        (cpus, memory, disk, places), cards, share, claim = spot[at]
        if want.fits(spared := free.plus([Load((-cpus, -memory, -disk, -places), cards, -share, claim)])):
            chosen.remove(at)
            free = spared
    return [spot[at] for at in sorted(chosen)]


def _for_cards(want: Want, free: Free, spot: Sequence[Load]) -> set[int]:
    holders: dict[int, list[int]] = {index: [] for index in want.cards}
    for at in sorted(range(len(spot)), key=lambda at: (-spot[at].share, at)):
        for index in holders.keys() & spot[at].cards:
            holders[index].append(at)
    ways = []
    for index, on_card in holders.items():
        room, way = free.rooms[index], set()
        for at in on_card:
            if room < want.room:
                room += spot[at].share
                way.add(at)
        if room >= want.room:
            ways.append(way)
    chosen: set[int] = set()
    for _ in range(want.how_many):
        ways.sort(key=lambda way: (sum(1 / len(spot[at].cards) for at in way - chosen), sorted(way)))
        chosen |= ways.pop(0)
    return chosen
