"""One node's capacity as our claims leave it: what eviction and the plan reckon with."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from math import ceil, inf
from operator import sub
from typing import NamedTuple

from scheduler_core.model.node import Hold, Workload
from scheduler_core.placement.fleet.card_assignment import share_of
from scheduler_core.placement.fleet.units import CARD, CPU, GIB, in_units
from scheduler_core.placement.fleet.usage import Entry, gives_way, is_machine, usage_of

# CPUs, memory, disk and places under a node's limit on machines, in placement's units.
Sums = tuple[float, float, float, float]


class Load(NamedTuple):
    """What a claim gives back when it is evicted or expires."""

    sums: Sums
    cards: tuple[int, ...]
    share: int
    claim: Workload


class Free(NamedTuple):
    """Below zero where more is promised than is left, and infinite where there is no known limit."""

    sums: Sums
    free_parts: tuple[int, ...]

    def plus(self, loads: Iterable[Load]) -> "Free":
        (cpus, memory, disk, places), free_parts = self.sums, list(self.free_parts)
        for sums, cards, share, _ in loads:
            cpus, memory, disk, places = cpus + sums[0], memory + sums[1], disk + sums[2], places + sums[3]
            for index in cards:
                free_parts[index] += share
        return Free((cpus, memory, disk, places), tuple(free_parts))

    def minus(self, load: Load) -> "Free":
        (cpus, memory, disk, places), cards, share, claim = load
        return self.plus([Load((-cpus, -memory, -disk, -places), cards, -share, claim)])


def is_stopped(claim: Workload) -> bool:
    """Whether it holds only disk, and nothing would end it. Like other people's work, it is never expected to leave."""
    return not claim.reserved and claim.ends_at is None and not is_machine(claim) and not gives_way(claim)


def end_of(claim: Workload | Hold) -> float:
    return inf if claim.ends_at is None else claim.ends_at


def load_of(work: Workload, *, whole: bool = False) -> Load:
    disk = in_units(work.disk_gib, GIB) if whole or not work.keeps_disk else 0
    sums = in_units(work.cpus, CPU), in_units(work.memory_gib, GIB), disk, is_machine(work)
    return Load(sums, work.cards, share_of(work), work)


def _pinned(work: Workload, cards: tuple[int, ...], card_count: int) -> Workload:
    """One that found too few cards with capacity doubles up on others, so that it is still there when they empty."""
    if (missing := ceil(work.gpus) - len(cards)) > 0:
        cards += tuple(index for index in range(card_count) if index not in cards)[:missing]
    return work if work.cards == cards else replace(work, cards=cards)


class Ledger:
    """Every workload stays on the cards that it has now, whoever leaves."""

    def __init__(self, entry: Entry) -> None:
        node, usage = entry.node, usage_of(entry)
        assigned = zip(usage.workloads, usage.cards, strict=True)
        everyone = [_pinned(work, cards, len(node.gpus)) for work, cards in assigned]
        foreign = len(everyone) - len(entry.claims)
        self.entry = replace(
            entry, node=replace(node, workloads=tuple(everyone[:foreign])), claims=tuple(everyone[foreign:])
        )
        most = node.tenancy.max_machines if node.tenancy else None
        totals = (
            round(node.cpus * CPU) - round(node.reserved_cpus * CPU),
            inf if node.memory_gib is None else round(node.memory_gib * GIB) - round(node.reserved_memory_gib * GIB),
            inf if node.disk_gib is None else round(node.disk_gib * GIB) - round(node.reserved_disk_gib * GIB),
            inf if most is None else most,
        )
        held = Free((0, 0, 0, 0), (0,) * len(node.gpus)).plus(load_of(work, whole=True) for work in everyone)
        later = entry.kept.beside(entry.claims)
        cpus, memory, disk, places = map(sub, map(sub, totals, held.sums), later[:4])
        parts = zip_longest(held.free_parts, later.parts, fillvalue=0)
        self.free = Free((cpus, memory, disk, places), tuple(CARD - part - kept for part, kept in parts))
        newest_first = sorted(self.entry.claims, key=lambda claim: (-claim.since, claim.id))
        self.yielding = [load_of(claim) for claim in newest_first if gives_way(claim)]
        (cpus, memory, disk, places), free_parts = self.free.plus(self.yielding)
        cpus, memory = cpus - entry.kept.cpus + later.cpus, memory - entry.kept.memory + later.memory
        self.vacated = Free((cpus, memory, disk, places), free_parts)

    @cached_property
    def ending(self) -> list[Load]:
        """The claims with a known end, soonest first."""
        return [load_of(claim) for claim in sorted(self.entry.claims, key=end_of) if end_of(claim) < inf]

    def yielding_but(self, spared: Collection[str]) -> list[Load]:
        return [load for load in self.yielding if load.claim.id.lower() not in spared] if spared else self.yielding

    def without(self, loads: Iterable[Load]) -> Entry:
        """The node once these have been evicted or have expired. One that is stopped stays, with its disk and group."""
        gone = {id(load.claim) for load in loads}
        claims = [
            Workload(claim.id, disk_gib=claim.disk_gib, group=claim.group) if id(claim) in gone else claim
            for claim in self.entry.claims
            if id(claim) not in gone or claim.keeps_disk
        ]
        return replace(self.entry, claims=tuple(claims))

    @cached_property
    def cleared(self) -> "Ledger":
        """The node with no hold, and nothing of ours on it but the stopped machines."""
        return Ledger(replace(self.entry, claims=tuple(filter(is_stopped, self.entry.claims)), holds=()))
