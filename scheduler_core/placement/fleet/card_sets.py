"""The fleet's cards as columns. Nodes whose cards are in the same state share one card set, and are judged once."""

from collections import Counter
from typing import Any, NamedTuple, get_args

import numpy as np

from scheduler_core.model.node import Gpu
from scheduler_core.placement.fleet.categorical import Pool
from scheduler_core.placement.fleet.units import CARD, Floats, Ints, Mask
from scheduler_core.placement.fleet.usage import CardState, Reach, card_state

CARD_STATES: tuple[CardState, ...] = get_args(CardState)


class CardSet(NamedTuple):
    source: str
    offer: bool
    reach: Reach
    gpus: tuple[Gpu, ...]
    free_parts: tuple[int, ...]
    ours: tuple[int, ...]
    kept: tuple[int, ...]


class CardType(NamedTuple):
    source: str
    gpu: Gpu


def usable_parts(gpus: tuple[Gpu, ...], free_parts: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(free_part if gpu.condition == "ok" else 0 for gpu, free_part in zip(gpus, free_parts, strict=True))


class CardGroups:
    """One entry for each group of like cards in each card set."""

    card_set: Ints
    kind: Ints
    count: Ints  # how many cards
    free_part: Ints  # on each of them, the part that nobody holds
    usable: Ints  # the same, or 0 if the source keeps the card from us
    ours: Ints
    kept: Ints  # idle, but reserved or kept, so not in `free_part`
    state: Ints  # an index into CARD_STATES, as if the source were fresh
    card_set_idle: Ints  # the usable capacity of the whole card set
    card_set_empty: Ints  # its number of usable empty cards

    def __init__(self, card_sets: Pool[Any]) -> None:
        self.card_sets = card_sets
        self.kinds: Pool[CardType] = Pool()
        self.size = 1  # card sets read so far; the first is None
        self._matrix: Ints = np.zeros((10, 0), np.intp)
        self._append([])

    def catch_up(self) -> None:
        new = range(self.size, len(self.card_sets.values))
        if new:
            self._append(
                [card_group for code in new for card_group in self._card_groups_of(code, self.card_sets.values[code])]
            )
            self.size = new.stop

    def _card_groups_of(self, code: int, card_set: CardSet) -> list[tuple[int, ...]]:
        usable = usable_parts(card_set.gpus, card_set.free_parts)
        alike = Counter(zip(card_set.gpus, card_set.free_parts, usable, card_set.ours, card_set.kept, strict=True))
        whole = (sum(usable), usable.count(CARD))
        return [
            (
                *(code, self.kinds.code(CardType(card_set.source, gpu)), count, free_part, usable_part, ours, kept),
                *(CARD_STATES.index(card_state(gpu, free_part, kept, card_set.reach)), *whole),
            )
            for (gpu, free_part, usable_part, ours, kept), count in alike.items()
        ]

    def _append(self, card_groups: list[tuple[int, ...]]) -> None:
        new = np.array(card_groups, np.intp).reshape(-1, len(self._matrix)).T
        self._matrix = np.ascontiguousarray(np.concatenate([self._matrix, new], axis=1))
        self.card_set, self.kind, self.count, self.free_part, self.usable, self.ours, self.kept = self._matrix[:7]
        self.state, self.card_set_idle, self.card_set_empty = self._matrix[7:]

    def card_sets_with(self, card_groups: Mask) -> Mask:
        card_sets = np.zeros(self.size, bool)
        card_sets[self.card_set[card_groups]] = True
        return card_sets

    def sum_by_card_set(self, per_card_group: Ints) -> Floats:
        return np.bincount(self.card_set, per_card_group, self.size).astype(float, copy=False)

    def max_by_card_set(self, per_card_group: Ints | Floats) -> Floats:
        most = np.zeros(self.size)
        np.maximum.at(most, self.card_set, per_card_group.astype(float, copy=False))
        return most
