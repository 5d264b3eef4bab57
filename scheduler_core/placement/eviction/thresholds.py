"""The requirements on capacity as plain numbers for one node, to try against the states that its ledger can reach."""

from math import inf
from typing import NamedTuple

from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import Shape
from scheduler_core.placement.fleet.card_sets import CardSet, CardType
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import Free, Sums
from scheduler_core.placement.fleet.units import CARD, GIB, in_units
from scheduler_core.placement.rules.footprint import PARTS, Footprint


class Thresholds(NamedTuple):
    least: Sums  # that must be free; minus infinity for what is not asked for
    held: Sums
    cards: tuple[int, ...]  # those that would do
    how_many: int  # of them must have `least_part` free
    least_part: int
    share: int  # that it takes of each; 0 if it only asks for an idle card to be there

    def fits(self, free: Free) -> bool:
        (sums, free_parts), least = free, self.least
        if sums[0] < least[0] or sums[1] < least[1] or sums[2] < least[2] or sums[3] < least[3]:
            return False
        missing, least_part = self.how_many, self.least_part
        for index in self.cards:
            missing -= free_parts[index] >= least_part
        return missing <= 0

    def slots(self, free: Free, most: int) -> int:
        """How many such machines, up to `most`, fit one after another."""
        if not self.fits(free):
            return 0
        parts = zip(free.sums, self.least, self.held, strict=True)
        limits = [most, *((left - least) // held + 1 for left, least, held in parts if held and left < inf)]
        if self.share:
            limits.append(
                sum(max(free.free_parts[at] - self.least_part + self.share, 0) // self.share for at in self.cards)
            )
            limits[-1] //= self.how_many
        return int(min(limits))

    def shortfall(self, free: Free) -> float:
        """What has to leave, with all that the machine asks for of one resource as 1."""
        lack = 0.0
        for left, least in zip(free.sums, self.least, strict=True):
            if left < least:
                lack += (least - left) / least
        if self.how_many:
            best = sorted([free.free_parts[index] for index in self.cards])[-self.how_many :]
            lack += sum([self.least_part - part for part in best if part < self.least_part]) / (
                self.how_many * self.least_part
            )
        return lack

    def taken_from(self, free: Free, cards: tuple[int, ...]) -> Free:
        cpus, memory, disk, places = (left - held for left, held in zip(free.sums, self.held, strict=True))
        free_parts = tuple(part - self.share if index in cards else part for index, part in enumerate(free.free_parts))
        return Free((cpus, memory, disk, places), free_parts)


class Wants:
    """One request's Thresholds on each row of a fleet as it is now."""

    def __init__(self, fleet: Fleet, request: Request, footprint: Footprint) -> None:
        self._fleet, self._footprint = fleet, footprint
        self._filters = 0, round((request.filters.mru or 0) * GIB), round((request.filters.sru or 0) * GIB)
        self._card_sets = fleet.categorical["card_set"]
        self._by_card_set: dict[tuple[int, Shape | None], Thresholds] = {}
        self._by_cards: dict[tuple[str, Shape | None, tuple[int, ...]], Thresholds] = {}
        self._accepted: dict[Shape | None, list[bool]] = {}

    def at(self, row: int) -> Thresholds:
        code, footprint = self._card_sets.codes.item(row), self._footprint
        if footprint.shaped:
            entry = self._fleet.entries[row]
            footprint = footprint.on_node(entry.source, entry.node)
        if not (thresholds := self._by_card_set.get((code, footprint.shape))):
            card_set = self._card_sets.pool.values[code]
            cards = self._cards(footprint, card_set)
            key = card_set.source, footprint.shape, cards
            thresholds = self._by_cards.get(key) or self._want(footprint, card_set.source, cards)
            self._by_card_set[code, footprint.shape] = self._by_cards[key] = thresholds
        return thresholds

    def _cards(self, machine: Footprint, card_set: CardSet) -> tuple[int, ...]:
        footprint, kinds = machine.cards, self._fleet.card_groups.kinds
        if not footprint.count and not footprint.filter.idle:
            return ()
        if not (accepted := self._accepted.get(machine.shape)):
            accepted = self._accepted[machine.shape] = footprint.filter.kinds(self._fleet.card_groups).tolist()
        cards, last, fit = [], None, False
        for index, gpu in enumerate(card_set.gpus):
            if gpu is not last:
                working = gpu.condition == "ok" or not footprint.count
                last, fit = gpu, working and accepted[kinds.code(CardType(card_set.source, gpu))]
            if fit and footprint.allows(index):
                cards.append(index)
        return tuple(cards)

    def _want(self, machine: Footprint, source: str, cards: tuple[int, ...]) -> Thresholds:
        footprint, info = machine.cards, self._fleet.source(source)
        cpus, memory, disk = (in_units(machine.on_source(part, info), unit) for part, unit in PARTS.items())
        least = [max(pair) or -inf for pair in zip((cpus, memory, disk), self._filters, strict=True)]
        return Thresholds(
            least=(least[0], least[1], least[2], 1),
            held=(cpus, memory, disk, 1),
            cards=cards,
            how_many=footprint.count or int(footprint.filter.idle),
            least_part=CARD if footprint.filter.idle else footprint.share,
            share=footprint.share if footprint.count else 0,
        )
