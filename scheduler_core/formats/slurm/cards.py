"""A node's cards, and which of them it reports as in use."""

import re
from collections import Counter
from typing import NamedTuple

from scheduler_core.formats.node_records import MAX_GPUS_PER_NODE
from scheduler_core.formats.slurm.gres import Gres
from scheduler_core.formats.slurm.records import Record


class Use(NamedTuple):
    gpus: int = 0  # that are held whole or in part
    cards: tuple[int, ...] = ()  # which, unless any will do
    is_known: bool = True  # that the others are free


class Cards:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._places: dict[int, int] = {}
        listed = record.gres("Gres")
        self._counts = _amounts(listed, "gpu") or self._tracked_counts()
        if self._counts.total() > MAX_GPUS_PER_NODE:
            raise record.fault(f"it has more than the limit of {MAX_GPUS_PER_NODE} cards on a node")
        self.kinds = list(self._counts.elements())  # each card's type
        self.shards_each = self._shards_each(_amounts(listed, "shard"))  # by type
        self.use = self._use() if self.kinds else Use()

    def places(self, held: Gres) -> list[int]:
        """Of its cards among ours, which are grouped by type. Slurm numbers them by device, so types may alternate."""
        for index in held.indexes:
            if index not in self._places and len(self._places) < len(self.kinds):
                taken, is_typed = set(self._places.values()), held.kind in self._counts
                alike = [at for at, kind in enumerate(self.kinds) if kind == held.kind or not is_typed]
                if spare := [at for at in alike if at not in taken]:
                    self._places[index] = index if index in spare else spare[0]
        return [self._places[index] for index in held.indexes if index in self._places]

    def _shards_each(self, shards: Counter[str]) -> dict[str, int]:
        """Slurm spreads them evenly, unless it is told otherwise."""
        found = {}
        for kind, count in self._counts.items():
            total, cards = (shards[kind], count) if kind in shards else (shards[""], len(self.kinds))
            if total and cards and not total % cards:
                found[kind] = total // cards
        return found

    def _tracked(self, key: str) -> dict[str, int]:
        """By type in lower case, with all together under "", from a list such as cpu=8,gres/gpu=4,gres/gpu:a100=4."""
        found = (re.fullmatch(r"gres/gpu(?::([^=]*))?=(.*)", word.lower()) for word in self._record.words(key))
        return {match[1] or "": self._record.whole(key, match[2]) for match in found if match}

    def _tracked_counts(self) -> Counter[str]:
        tracked = self._tracked("CfgTRES")
        typed = {kind: count for kind, count in tracked.items() if kind}
        return Counter(typed if sum(typed.values()) >= tracked.get("", 0) else {"": tracked[""]})

    def _use(self) -> Use:
        record = self._record
        used = record.gres("GresUsed")
        if any(it.name == "gpu" for it in used):
            return self._named([it for it in used if it.amount]) or self._counted(_amounts(used, "gpu"), used)
        if not (record.whole("CPUAlloc") or record.whole("AllocMem")):  # a suspended job keeps memory and cards
            return Use()
        if "alloctres" not in record.values or not (tracked := self._tracked("CfgTRES")):
            return Use(is_known=False)
        allocated = self._tracked("AllocTRES")
        total = allocated.pop("", sum(allocated.values()))
        by_kind = Counter({kind: allocated.get(kind.lower(), 0) for kind in self._counts})
        by_kind[""] += total - by_kind.total()
        if "" not in tracked and not tracked.keys() >= {kind.lower() for kind in self._counts}:
            return Use(total, is_known=False)
        return self._counted(by_kind, used)

    def _named(self, used: list[Gres]) -> Use | None:
        """None unless every card in use is named. No card is held both whole and in parts."""
        held: set[int] = set()
        for it in used:
            places = self.places(it)
            if (
                not places
                or held.intersection(places)
                or len(places) != (it.amount if it.name == "gpu" else len(it.indexes))
            ):
                return None
            held.update(places)
        return Use(len(held), tuple(sorted(held)))

    def _counted(self, by_kind: Counter[str], used: tuple[Gres, ...]) -> Use:
        total = by_kind.total()
        # Parts of cards are given out under other names, and hold cards that Slurm does not count as used.
        allocated = self._record.text("AllocTRES")
        if any(it.amount for it in used if it.name != "gpu") or re.search(r"(?i)/(shard|mps)[^,=]*=0*[1-9]", allocated):
            return Use(total, is_known=False)
        if len(self._counts) == 1 or total in (0, len(self.kinds)):
            return Use(total)
        of_card = [at < by_kind[kind] for kind, count in self._counts.items() for at in range(count)]
        held = tuple(index for index, is_held in enumerate(of_card) if is_held)
        return Use(total, held) if len(held) == total else Use(total, is_known=False)


def _amounts(listed: tuple[Gres, ...], name: str) -> Counter[str]:
    """By type."""
    amounts = Counter[str]()
    for it in listed:
        if it.name == name:
            amounts[it.kind] += it.amount
    return amounts
