"""One node's capacity from now on, as its machines end and its holds begin."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from math import inf
from operator import sub
from typing import NamedTuple

from scheduler_core.model.node import Hold, Workload
from scheduler_core.placement.fleet.card_assignment import share_of
from scheduler_core.placement.fleet.ledger import Free, Ledger, Load, end_of
from scheduler_core.placement.fleet.units import CPU, GIB, in_units

# A hold whose start is unknown is lent to machines with a time limit up to this.
LONGEST_LOAN_S = 24 * 3600
# A machine takes a moment to leave. One that is this far past its end is no longer counted on to.
LATEST_LEAVING_S = 15 * 60
# A spot machine's notice runs out this long before a hold begins, so that it has gone by then.
STOPPING_S = 15


class Window(NamedTuple):
    """The time for which a request wants capacity."""

    start: float
    length_s: float = inf
    ends_at: float | None = None  # in place of a length, so it stays where it is when the start moves
    keeps_disk: bool = False  # for good, after its end
    notice_s: float | None = None  # only a spot machine has one: it needs no more than the time to leave again

    @property
    def end(self) -> float:
        return self.start + self.length_s if self.ends_at is None else self.ends_at

    @property
    def is_spot(self) -> bool:
        return self.notice_s is not None

    @property
    def is_long(self) -> bool:
        return (self.length_s if self.ends_at is None else self.ends_at - self.start) > LONGEST_LOAN_S

    def at(self, start: float) -> "Window":
        return Window(start, *self[1:])


def least_of(one: Free, other: Free) -> Free:
    (a, b, c, d), (e, f, g, h) = one.sums, other.sums
    sums = a if a < e else e, b if b < f else f, c if c < g else g, d if d < h else h
    return Free(sums, tuple(map(min, one.free_parts, other.free_parts)))


_NOBODY = Workload("")


def load_of_hold(hold: Hold, card_count: int, sign: int = 1) -> Load:
    """A card that the node no longer has is left out."""
    sums = in_units(hold.cpus, CPU), in_units(hold.memory_gib, GIB), in_units(hold.disk_gib, GIB)
    cards = tuple([index for index in hold.cards if index < card_count])
    return Load((sign * sums[0], sign * sums[1], sign * sums[2], sign), cards, sign * share_of(hold), _NOBODY)


def will_leave(claim: Workload, now: float) -> bool:
    return now - LATEST_LEAVING_S < end_of(claim) < inf


class Timeline:
    """`frees[n]` holds from `times[n]` until the next time, and the last for ever.

    A standard request's timeline has no spot machines on it, unless the node is one where nobody is evicted.
    """

    def __init__(self, ledger: Ledger, now: float, holds: Iterable[Hold], *, evicts: bool, for_spot: bool) -> None:
        self._lends_to_spot, self._for_spot = evicts, for_spot
        self.given_way = ledger.yielding if evicts and not for_spot else []
        self.times, self.frees = [now], [ledger.free.plus(self.given_way)]
        self.closed: list[Hold] = []  # for maintenance
        self.undated: list[Hold] = []
        counted = {id(load.claim) for load in self.given_way}
        for load in ledger.ending:
            if id(load.claim) not in counted and will_leave(load.claim, now):
                if (end := end_of(load.claim)) > self.times[-1]:
                    self.times.append(end)
                    self.frees.append(self.frees[-1])
                self.frees[-1] = self.frees[-1].plus([load])
        for hold in holds:
            self.add(hold)

    def add(self, hold: Hold) -> None:
        if hold.spot and not self._for_spot:
            return
        if hold.starts_at is None:
            self.undated.append(hold)
        elif hold.kind == "maintenance":
            self.closed.append(hold)
            self._split(end_of(hold))
        else:
            self._shift(hold, hold.starts_at, -1)

    def remove(self, hold: Hold) -> None:
        if hold.spot and not self._for_spot:
            return
        if hold.starts_at is None:
            self.undated.remove(hold)
        else:
            self._shift(hold, hold.starts_at, 1)

    def _split(self, moment: float) -> int:
        """The number of the stretch that begins then."""
        if moment == inf:
            return len(self.times)
        at = bisect_left(self.times, moment := max(moment, self.times[0]))
        if at == len(self.times) or self.times[at] != moment:
            self.times.insert(at, moment)
            self.frees.insert(at, self.frees[at - 1])
        return at

    def _shift(self, hold: Hold, start: float, sign: int) -> None:
        frees, first, last = self.frees, self._split(start), self._split(end_of(hold))
        load = load_of_hold(hold, len(frees[0].free_parts), sign)
        frees[first:last] = [free.plus((load,)) for free in frees[first:last]]
        if hold.keeps_disk and hold.disk_gib:
            disk = Load((0, 0, load.sums[2], 0), (), 0, _NOBODY)
            frees[last:] = [free.plus((disk,)) for free in frees[last:]]
        for at in sorted({first, last}, reverse=True) if sign > 0 and not self.closed else ():
            if 0 < at < len(frees) and frees[at] == frees[at - 1]:
                del frees[at], self.times[at]

    def _end_of(self, window: Window) -> float:
        if window.notice_s is not None and self._lends_to_spot:
            return min(window.end, window.start + window.notice_s + STOPPING_S)
        return window.end

    def maintenance_in(self, window: Window) -> Hold | None:
        end = self._end_of(window)
        return next((it for it in self.closed if (it.starts_at or 0) < end and window.start < end_of(it)), None)

    def free_during(self, window: Window) -> Free:
        """What a machine could hold for all of it."""
        return self._less_undated(self._least_during(window), window)

    def _least_during(self, window: Window) -> Free:
        first = max(bisect_right(self.times, window.start) - 1, 0)
        free = self.frees[first]
        for at in range(first + 1, bisect_left(self.times, self._end_of(window))):
            free = least_of(free, self.frees[at])
        return self._with_lasting_disk(free, window, first)

    def _with_lasting_disk(self, free: Free, window: Window, first: int) -> Free:
        if window.keeps_disk and free.sums[2] < inf:
            cpus, memory, _, places = free.sums
            free = Free((cpus, memory, min([later.sums[2] for later in self.frees[first:]]), places), free.free_parts)
        return free

    def _less_undated(self, free: Free, window: Window) -> Free:
        if self.undated and window.is_long and not (window.is_spot and self._lends_to_spot):
            free = free.plus(load_of_hold(hold, len(free.free_parts), -1) for hold in self.undated)
        return free

    def openings(self, fits: Callable[[Free], bool], window: Window, before: float) -> Iterator[tuple[float, Free]]:
        """The starts, from the window's own, at which something fits for all of it, with what is then free."""
        times, frees = self.times, self.frees
        before, first = min(before, window.ends_at or inf), max(bisect_right(times, window.start) - 1, 0)
        while first < len(times) and (start := max(times[first], window.start)) < before:
            first, at = first + 1, first
            if not fits(free := frees[at]):
                continue
            then = window.at(start)
            stretches = range(first, bisect_left(times, self._end_of(then), first))
            for later in stretches:
                if not fits(frees[later]):  # so no start before it will do
                    first = later + 1
                    break
            else:
                for later in stretches:
                    free = least_of(free, frees[later])
                free = self._less_undated(self._with_lasting_disk(free, then, at), then)
                if fits(free) and not self.maintenance_in(then):
                    yield start, free

    def has_room_for(self, hold: Hold, window: Window) -> bool:
        """For a hold that is not on it yet. Its start is promised, so it goes before those that have none."""
        free = self._least_during(window)
        load = load_of_hold(hold, len(free.free_parts))
        return len(load.cards) == len(hold.cards) and has_room(free, load) and not self.maintenance_in(window)

    def gaps_around(self, card: int, part: int, window: Window) -> tuple[float, float]:
        """A sort key that puts first the card on which the window leaves the least idle time, after it and before."""
        times, frees, first = self.times, self.frees, bisect_left(self.times, window.start)
        after = next((times[at] for at in range(first, len(times)) if frees[at].free_parts[card] < part), inf)
        before = next((at for at in reversed(range(first)) if frees[at].free_parts[card] < part), -1)
        return after, -before


def has_room(free: Free, load: Load) -> bool:
    """For capacity that is settled to the card. What it takes none of may be overdrawn."""
    short = any(taken and left < 0 for taken, left in zip(load.sums, map(sub, free.sums, load.sums), strict=True))
    return not short and all(free.free_parts[index] >= load.share for index in load.cards)
