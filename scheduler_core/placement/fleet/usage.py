"""The plain reading of one node: who holds what, and what is left."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import sub
from typing import Literal, NamedTuple

from scheduler_core.model.gpu_names import gpu_label, gpu_memory_gib, gpu_vendor
from scheduler_core.model.node import NODE_GROUP_KEY, PROJECT_KEY, Gpu, Hold, Node, Workload
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.card_assignment import assign_cards, promised_parts, share_of
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, in_units

CardState = Literal["in_use", "obtainable", "blocked", "offline"]
# Whether a node's idle cards can be had. "starved" has no CPU or no memory left to go with them.
Reach = Literal["open", "starved", "draining", "offline"]

KEPT_NOTE = "Kept for a waiting machine"


class Kept(NamedTuple):
    """What holds take from one request, beyond what the node's machines hold now. In placement's units."""

    cpus: int = 0
    memory: int = 0
    disk: int = 0
    places: int = 0  # under a limit on machines
    parts: tuple[int, ...] = ()  # of each card
    evicting: bool = False  # the holds count on the spot machines having gone

    def beside(self, claims: Sequence[Workload]) -> "Kept":
        """The CPUs and memory that spot machines will hand over to the holds need not stand idle meanwhile."""
        if not self.evicting:
            return self
        cpus, memory, _ = _sums(list(filter(gives_way, claims)))
        return self._replace(cpus=max(self.cpus - cpus, 0), memory=max(self.memory - memory, 0))


NOTHING_KEPT = Kept()


@dataclass(frozen=True, slots=True)
class Entry:
    """A node as placement holds it. `position` is its place in its source's own order."""

    id: int
    source: str
    position: int
    node: Node
    claims: tuple[Workload, ...] = ()
    holds: tuple[Hold, ...] = ()  # they take nothing from what is free now
    kept: Kept = NOTHING_KEPT  # only in a fleet as one request sees it

    @property
    def claims_and_holds(self) -> tuple[Workload | Hold, ...]:
        return (*self.claims, *self.holds)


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
    reason: str = ""  # why its source has it as blocked or offline
    # Of an obtainable card. `free_until.py` fills them in.
    free_until: float | None = None  # when a planned start, a booking or maintenance takes it
    free_for_s: float | None = None  # the longest time limit that gets it, while it is kept for an unknown start

    @property
    def is_limited(self) -> bool:
        return self.free_until is not None or self.free_for_s is not None


class Limited(NamedTuple):
    """Those of some obtainable GPUs that are free only for a time."""

    gpus: float = 0
    until: float | None = None  # the soonest that one of them is taken, if that is known of any
    is_alike: bool = True  # the same limit holds for all

    @classmethod
    def among(cls, cards: Iterable[Card]) -> "Limited":
        limited = [card for card in cards if card.is_limited]
        until = min((card.free_until for card in limited if card.free_until is not None), default=None)
        limits = {(card.free_until, card.free_for_s) for card in limited}
        return cls(round(sum(card.free_share for card in limited), 3), until, len(limits) <= 1)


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
    holds: tuple[Hold, ...] = ()

    @property
    def maintenance(self) -> Hold | None:
        return next((hold for hold in self.holds if hold.kind == "maintenance"), None)

    @property
    def limited(self) -> Limited:
        return Limited.among(self.cards)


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
    free_parts: tuple[int, ...]  # of each card, the part that nobody holds
    ours: tuple[int, ...]  # of each card, the part that our claims use
    kept: tuple[int, ...]  # of each card, the part that is idle, but reserved or kept
    reach: Reach


def workloads_of(entry: Entry) -> tuple[Workload, ...]:
    """Other people's workloads, then our claims. A source that reports one of our machines adds nothing."""
    if not entry.claims:
        return entry.node.workloads
    claim_ids = {claim.id for claim in entry.claims}
    return (*(work for work in entry.node.workloads if work.id not in claim_ids), *entry.claims)


def labels_of(node: Node) -> Mapping[str, str]:
    """With the built-in keys of its node group."""
    if not (tenancy := node.tenancy):
        return node.labels
    return {**node.labels, NODE_GROUP_KEY: tenancy.group, **({PROJECT_KEY: tenancy.project} if tenancy.project else {})}


def is_machine(work: Workload) -> bool:
    """Whether it counts against a node's limit. A stopped machine, which holds only disk, does not."""
    return bool(work.cpus or work.memory_gib or work.gpus)


def gives_way(claim: Workload) -> bool:
    """Whether a standard machine may count on its capacity."""
    return (claim.spot or claim.leaving) and not claim.reserved


def usage_of(entry: Entry) -> Usage:
    node, workloads = entry.node, workloads_of(entry)
    # Each machine on an offer is new hardware, so an offer is never used up.
    holding = workloads if node.kind == "host" else ()
    used = cpus, memory, disk = _sums(holding)
    idle = free_parts = [CARD] * len(node.gpus)
    if holding and (entry.holds or any(claim.reserved for claim in entry.claims)):
        using = [work for work in holding if not work.reserved]
        promised = promised_parts(len(idle), holding, entry.holds)
        used, in_use = _sums(using), iter(assign_cards(node.gpus, idle, using, promised))
        free_parts = list(idle)
        reserved = iter(assign_cards(node.gpus, free_parts, [work for work in holding if work.reserved]))
        cards = [next(reserved if work.reserved else in_use) for work in holding]
    else:
        cards = assign_cards(node.gpus, free_parts, holding) if holding else [work.cards for work in workloads]
    if entry.kept is not NOTHING_KEPT:
        later = entry.kept.beside(entry.claims)
        cpus, memory, disk = cpus + later.cpus, memory + later.memory, disk + later.disk
        free_parts = [max(free_part - part, 0) for free_part, part in zip(free_parts, later.parts, strict=True)]
    kept = (0,) * len(idle) if free_parts is idle else tuple(map(sub, idle, free_parts))
    ours = _parts_in_use(entry.claims if holding else (), cards, len(idle))
    left = _left_of(node, cpus, memory, disk)
    return Usage(workloads, cards, *used, *left, tuple(free_parts), ours, kept, _reach(node, left[0], left[1]))


def _parts_in_use(claims: Sequence[Workload], cards: Sequence[tuple[int, ...]], card_count: int) -> tuple[int, ...]:
    """Of each card. `cards` ends with those of the claims."""
    parts = [0] * card_count
    for at, claim in enumerate(claims, len(cards) - len(claims)):
        for index in () if claim.reserved else cards[at]:
            parts[index] = min(parts[index] + share_of(claim), CARD)
    return tuple(parts)


def _left_of(node: Node, cpus: int, memory: int, disk: int) -> tuple[int, int | None, int | None]:
    left_memory = None if node.memory_gib is None else _left(node.memory_gib, node.reserved_memory_gib, memory, GIB)
    left_disk = None if node.disk_gib is None else _left(node.disk_gib, node.reserved_disk_gib, disk, GIB)
    if _is_rented_out(node):
        return 0, left_memory and 0, left_disk and 0
    return _left(node.cpus, node.reserved_cpus, cpus, CPU), left_memory, left_disk


def _reach(node: Node, left_cpus: int, left_memory: int | None) -> Reach:
    if node.status != "up":
        return "draining" if node.status == "draining" else "offline"
    # The Grid books more CPUs than a node has, so there a card is never short of them.
    return "open" if (left_cpus or node.grid) and left_memory != 0 else "starved"


def _is_rented_out(node: Node) -> bool:
    """All of such a Grid node is its renter's, however little of it they use."""
    return node.grid is not None and node.grid.rented and not node.grid.available


def _sums(workloads: Sequence[Workload]) -> tuple[int, int, int]:
    cpus = memory = disk = 0
    for work in workloads:
        cpus += in_units(work.cpus, CPU)
        memory += in_units(work.memory_gib, GIB)
        disk += in_units(work.disk_gib, GIB)
    return cpus, memory, disk


def _left(total: float, reserved: float, used: int, unit: int) -> int:
    return max(round(total * unit) - round(reserved * unit) - used, 0)


def card_state(gpu: Gpu, free_part: int, kept: int, reach: Reach) -> CardState:
    if reach == "offline" or gpu.condition == "offline":
        return "offline"
    if not free_part:
        return "blocked" if kept else "in_use"
    return "obtainable" if reach == "open" and gpu.condition == "ok" else "blocked"


@lru_cache(maxsize=4096)
def _card(index: int, gpu: Gpu, free_part: int, kept: int, reach: Reach) -> Card:
    state = card_state(gpu, free_part, kept, reach)
    free_share = 0 if state == "offline" else (free_part + (kept if state == "blocked" else 0)) / CARD
    vendor, label, memory_gib = gpu_vendor(gpu), gpu_label(gpu), gpu_memory_gib(gpu)
    return Card(index, vendor, gpu.model, label, memory_gib, free_share, state, gpu.device_id, gpu.reason)


def view_of(entry: Entry, source: SourceInfo, usage: Usage | None = None) -> NodeView:
    node, usage = entry.node, usage or usage_of(entry)
    reach = "offline" if source.stale else usage.reach
    cards = [
        _card(index, gpu, usage.free_parts[index], usage.kept[index], reach) for index, gpu in enumerate(node.gpus)
    ]
    obtainable = sum(usage.free_parts[card.index] for card in cards if card.state == "obtainable")
    up = reach in ("open", "starved")
    held_gpus = len(cards) * CARD - sum(usage.free_parts) - sum(usage.kept)
    assigned = zip(usage.workloads, usage.cards, strict=True)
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
        workloads=tuple(work if work.cards == held else replace(work, cards=held) for work, held in assigned),
        claim_ids=frozenset(claim.id for claim in entry.claims),
        note=_note(node, usage) if any(card.state == "blocked" for card in cards) else "",
        holds=entry.holds,
    )


def _note(node: Node, usage: Usage) -> str:
    if usage.reach == "draining":
        return "Draining"
    if usage.reach == "starved" and not _is_rented_out(node):
        if not _left(node.cpus, node.reserved_cpus, usage.used_cpus, CPU):
            return "Too little CPU left"
        full = node.memory_gib is not None and not _left(
            node.memory_gib, node.reserved_memory_gib, usage.used_memory, GIB
        )
        return "Too little memory left" if full else KEPT_NOTE
    if any(kept and not free_part for kept, free_part in zip(usage.kept, usage.free_parts, strict=True)):
        return KEPT_NOTE
    return "Cannot be rented now" if node.grid else "Not available at its source"
