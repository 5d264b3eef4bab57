"""Which cards each workload holds, when some name their cards and others give only a count."""

from collections.abc import Sequence
from math import ceil

from scheduler_core.model.node import Gpu, Hold, Workload
from scheduler_core.placement.fleet.units import CARD, in_units


def share_of(work: Workload | Hold) -> int:
    """The part that it holds of each of its cards."""
    return in_units(work.gpus, CARD) if 0 < work.gpus < 1 else CARD


def assign_cards(
    gpus: Sequence[Gpu], free_parts: list[int], workloads: Sequence[Workload], promised: Sequence[int] = ()
) -> list[tuple[int, ...]]:
    """Each workload's cards, whose shares it takes out of `free_parts`.

    Named cards go first, then bare counts take the lowest cards that fit. So a new claim, which only ever takes
    capacity that was left, moves nobody. `promised` is the part of each card that a bare count cannot be on.
    """
    cards: list[tuple[int, ...]] = []
    unnamed = []
    for at, work in enumerate(workloads):
        named = tuple(index for index in dict.fromkeys(work.cards) if 0 <= index < len(gpus)) if work.cards else ()
        cards.append(named)
        for index in named:
            free_parts[index] = max(free_parts[index] - share_of(work), 0)
        if work.gpus > len(named):
            unnamed.append((work.gpus < 1, at))
    open_ = (
        [min(free_part, CARD - part) for free_part, part in zip(free_parts, promised, strict=True)]
        if promised
        else free_parts
    )
    for _, at in sorted(unnamed):
        share, missing = share_of(workloads[at]), ceil(workloads[at].gpus) - len(cards[at])
        taken = [index for index, gpu in enumerate(gpus) if open_[index] >= share and gpu.condition == "ok"][:missing]
        if len(taken) < missing:  # more is held than the working cards have capacity for: never call the rest free
            rest = [index for index, free_part in enumerate(free_parts) if free_part and index not in taken]
            taken += sorted(rest, key=lambda index: -free_parts[index])[: missing - len(taken)]
        for index in taken:
            open_[index], free_parts[index] = max(open_[index] - share, 0), max(free_parts[index] - share, 0)
        cards[at] += tuple(taken)
    return cards


def promised_parts(card_count: int, workloads: Sequence[Workload], holds: Sequence[Hold]) -> list[int]:
    """Of each card, what reservations and holds are sure to need, with the named work that stays beside them.

    They were given cards that no bare count was on. Putting one there later, when the machine that they wait for has
    gone, would make the card that it really holds look free.
    """
    waiting, staying = [0] * card_count, [0] * card_count
    for work in workloads:
        for index in set(work.cards).intersection(range(card_count)):
            waiting[index] += share_of(work) if work.reserved else 0
            staying[index] += 0 if work.leaving else share_of(work)
    for hold in holds:
        for index in set(hold.cards).intersection(range(card_count)):
            waiting[index] = max(waiting[index], share_of(hold))
    return list(map(max, waiting, staying))
