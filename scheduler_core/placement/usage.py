"""The plain reading of one node: who holds what, and what is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil
from typing import Literal, NamedTuple

from scheduler_core.model.gpu_names import gpu_label, gpu_memory_gib, gpu_vendor
from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.units import CARD, CPU, GIB, in_units

CardState = Literal["in_use", "obtainable", "blocked", "offline"]
# Whether a node's idle cards can be had. "starved" has no CPU or no memory left to go with them.
Reach = Literal["open", "starved", "draining", "offline"]


@dataclass(frozen=True, slots=True)
class Entry:
    """A node as placement holds it. `position` is its place in its source's own order."""

    id: int
    source: str
    position: int
    node: Node
    claims: tuple[Workload, ...] = ()


@dataclass(frozen=True, slots=True)
class Amounts:
    cpus: float
    memory_gib: float | None
    disk_gib: float | None
    gpus: float


@dataclass(frozen=True, slots=True)
class Card:
    index: int
    vendor: str
    model: str  # as the source reports it
    label: str
    memory_gib: float | None
    free_share: float  # the part that nobody holds; it can be had only if the card is obtainable
    state: CardState
    device_id: str


@dataclass(frozen=True, slots=True)
class NodeView:
    id: int
    node: Node
    source: SourceInfo
    total: Amounts
    used: Amounts
    free: Amounts
    cards: tuple[Card, ...]
    workloads: tuple[Workload, ...]  # other people's and our claims, each once, with `cards` filled in
    claim_ids: frozenset[str]
    note: str  # why idle cards are out of reach, or ""


class Usage(NamedTuple):
    """A node's sums in placement's units, whatever its status. What is left is clamped at zero."""

    workloads: Sequence[Workload]
    cards: Sequence[tuple[int, ...]]  # of each workload
    used_cpus: int
    used_memory: int
    used_disk: int
    left_cpus: int
    left_memory: int | None
    left_disk: int | None
    rooms: tuple[int, ...]  # of each card, the part that nobody holds
    ours: tuple[int, ...]  # of each card, the part that our claims hold
    reach: Reach


def workloads_of(entry: Entry) -> tuple[Workload, ...]:
    """Other people's workloads, then our claims. A source that reports one of our machines adds nothing."""
    if not entry.claims:
        return entry.node.workloads
    claim_ids = {claim.id for claim in entry.claims}
    return (*(work for work in entry.node.workloads if work.id not in claim_ids), *entry.claims)


def usage_of(entry: Entry) -> Usage:
    node, workloads = entry.node, workloads_of(entry)
    # Each machine on an offer is new hardware, so an offer is never used up.
    holding = workloads if node.kind == "host" else ()
    cpus = memory = disk = 0
    for work in holding:
        cpus += in_units(work.cpus, CPU)
        memory += in_units(work.memory_gib, GIB)
        disk += in_units(work.disk_gib, GIB)
    left_cpus = _left(node.cpus, node.reserved_cpus, cpus, CPU)
    left_memory = None if node.memory_gib is None else _left(node.memory_gib, node.reserved_memory_gib, memory, GIB)
    left_disk = None if node.disk_gib is None else _left(node.disk_gib, node.reserved_disk_gib, disk, GIB)
    rooms, cards = _deal_cards(node.gpus, holding)
    ours = [0] * len(rooms)
    for at in range(len(holding) - len(entry.claims), len(holding)) if holding else ():
        for index in cards[at]:
            ours[index] = min(ours[index] + _share_of(holding[at]), CARD)
    reach: Reach = "open" if left_cpus and left_memory != 0 else "starved"
    if node.status != "up":
        reach = "draining" if node.status == "draining" else "offline"
    cards = cards if holding else [work.cards for work in workloads]
    return Usage(workloads, cards, cpus, memory, disk, left_cpus, left_memory, left_disk, rooms, tuple(ours), reach)


def _left(total: float, reserved: float, used: int, unit: int) -> int:
    return max(round(total * unit) - round(reserved * unit) - used, 0)


def _share_of(work: Workload) -> int:
    return in_units(work.gpus, CARD) if 0 < work.gpus < 1 else CARD


def _deal_cards(gpus: Sequence[Gpu], workloads: Sequence[Workload]) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
    """The room left on each card, and each workload's cards.

    Named cards go first, then bare counts take the lowest cards with room. So a new claim, which only ever takes
    room that was left, moves nobody.
    """
    rooms = [CARD] * len(gpus)
    cards: list[tuple[int, ...]] = []
    unnamed = []
    for at, work in enumerate(workloads):
        named = tuple(index for index in dict.fromkeys(work.cards) if 0 <= index < len(gpus)) if work.cards else ()
        cards.append(named)
        for index in named:
            rooms[index] = max(rooms[index] - _share_of(work), 0)
        if work.gpus > len(named):
            unnamed.append((work.gpus < 1, at))
    for _, at in sorted(unnamed):
        share, missing = _share_of(workloads[at]), ceil(workloads[at].gpus) - len(cards[at])
        taken = [index for index, gpu in enumerate(gpus) if rooms[index] >= share and gpu.condition == "ok"][:missing]
        if len(taken) < missing:  # more is held than the working cards have room for: never call the rest free
            rest = [index for index, room in enumerate(rooms) if room and index not in taken]
            taken += sorted(rest, key=lambda index: -rooms[index])[: missing - len(taken)]
        for index in taken:
            rooms[index] = max(rooms[index] - share, 0)
        cards[at] += tuple(taken)
    return tuple(rooms), cards


def card_state(gpu: Gpu, room: int, reach: Reach) -> CardState:
    if reach == "offline" or gpu.condition == "offline":
        return "offline"
    if not room:
        return "in_use"
    return "obtainable" if reach == "open" and gpu.condition == "ok" else "blocked"


@lru_cache(maxsize=4096)
def _card(index: int, gpu: Gpu, room: int, reach: Reach) -> Card:
    state = card_state(gpu, room, reach)
    free_share = 0 if state == "offline" else room / CARD
    return Card(
        index, gpu_vendor(gpu), gpu.model, gpu_label(gpu), gpu_memory_gib(gpu), free_share, state, gpu.device_id
    )


def view_of(entry: Entry, source: SourceInfo, usage: Usage | None = None) -> NodeView:
    node, usage = entry.node, usage or usage_of(entry)
    reach = "offline" if source.stale else usage.reach
    cards = [_card(index, gpu, usage.rooms[index], reach) for index, gpu in enumerate(node.gpus)]
    obtainable = sum(usage.rooms[card.index] for card in cards if card.state == "obtainable")
    up = reach in ("open", "starved")
    held_gpus = len(cards) * CARD - sum(usage.rooms)
    return NodeView(
        id=entry.id,
        node=node,
        source=source,
        total=Amounts(node.cpus, node.memory_gib, node.disk_gib, len(cards)),
        used=Amounts(
            usage.used_cpus / CPU,
            None if node.memory_gib is None else usage.used_memory / GIB,
            None if node.disk_gib is None else usage.used_disk / GIB,
            held_gpus / CARD,
        ),
        free=Amounts(
            up * usage.left_cpus / CPU,
            None if usage.left_memory is None else up * usage.left_memory / GIB,
            None if usage.left_disk is None else up * usage.left_disk / GIB,
            obtainable / CARD,
        ),
        cards=tuple(cards),
        workloads=tuple(
            work if work.cards == held else replace(work, cards=held)
            for work, held in zip(usage.workloads, usage.cards, strict=True)
        ),
        claim_ids=frozenset(claim.id for claim in entry.claims),
        note=_note(node, usage) if any(card.state == "blocked" for card in cards) else "",
    )


def _note(node: Node, usage: Usage) -> str:
    if usage.reach == "draining":
        return "Draining"
    if usage.reach == "starved":
        return "Too little memory left" if usage.left_cpus else "Too little CPU left"
    return "Cannot be rented now" if node.grid else "Not available at its source"
