"""Joins the rows of a price list into offers: one for each machine in each place, with both of its prices."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

from scheduler_core.formats.node_records import MAX_NODES, size_as_sold
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import gpu_label, gpu_name
from scheduler_core.model.node import Gpu, Node, OfferFacts
from scheduler_core.model.offers import ATTACHES_GPUS, card_as_sold

MAX_PRICE_ROWS = 2 * MAX_NODES  # on demand and spot
# gpuhunt's flags on rows that nobody can start as one machine now: a booking ahead, a second listing, a cluster.
_NOT_ON_SALE = frozenset({"gcp-dws-calendar-mode", "gcp-g4-preview", "runpod-cluster"})


class PricedItem(NamedTuple):
    """What a price is for."""

    provider: str
    instance_type: str
    region: str
    cpus: float
    memory_gib: float | None = None
    gpu_count: int = 0
    gpu_model: str = ""
    gpu_vendor: str = ""
    gpu_memory_gib: float | None = None
    disk_gib: float | None = None
    arch: str = ""


class PriceList:
    def __init__(self) -> None:
        # By listing, then by whether it is spot. A price of None is on sale at an unknown price.
        self._prices: dict[PricedItem, dict[bool, float | None]] = {}

    def add(self, listing: PricedItem, usd_per_hour: float | None, *, spot: bool) -> None:
        """Of two prices for one listing the higher stays, so that no cost is understated."""
        if not listing.gpu_count:
            listing = listing._replace(gpu_model="", gpu_vendor="", gpu_memory_gib=None)
        prices = self._prices.setdefault(listing, {})
        if len(self._prices) > MAX_NODES:
            raise InvalidInput(f"The price list has more than the limit of {MAX_NODES:,} offers.")
        new = usd_per_hour if usd_per_hour and usd_per_hour > 0 and isfinite(usd_per_hour) else None
        known = prices.get(spot)
        prices[spot] = max(known, new) if known and new else known or new

    def offers(self) -> list[Node]:
        """In the order of their names, which does not change with the prices."""
        return [_offer(name, listing, self._prices[listing]) for name, listing in sorted(_named(self._prices).items())]


def is_on_sale(flags: Iterable[str]) -> bool:
    return _NOT_ON_SALE.isdisjoint(flags)


def _named(listings: Iterable[PricedItem]) -> dict[str, PricedItem]:
    """Each under the shortest name that tells it from the others."""
    named: dict[str, PricedItem] = {}
    unnamed = list(listings)
    for detail in range(3):
        names = [_name(listing, detail) for listing in unnamed]
        uses, alike = Counter(names), []
        for name, listing in zip(names, unnamed, strict=True):
            if uses[name] == 1 and name not in named:
                named[name] = listing
            else:
                alike.append(listing)
        unnamed = alike
    numbers: Counter[str] = Counter()
    for listing in sorted(unnamed, key=repr):
        name = stem = _name(listing, 2)
        while name == stem or name in named:
            numbers[stem] += 1
            name = f"{stem} #{numbers[stem]}"
        named[name] = listing
    return named


def _name(listing: PricedItem, detail: int) -> str:
    gpus = size = ""
    # Attached GPUs are always named, so that a name does not depend on what else is listed today.
    if listing.gpu_count and (detail or listing.provider in ATTACHES_GPUS):
        card = _cards(listing)[0]
        gpus = f"{listing.gpu_count}x {gpu_label(card) if detail else gpu_name(card.model).family}"
    if detail > 1:
        size = f"{listing.cpus:g} CPUs" + (f" {listing.memory_gib:g} GiB" if listing.memory_gib else "")
    return " ".join(filter(None, (listing.provider, listing.instance_type, gpus, size, listing.region)))


def _offer(name: str, listing: PricedItem, prices: dict[bool, float | None]) -> Node:
    return Node(
        name=name,
        kind="offer",
        cpus=listing.cpus,
        memory_gib=listing.memory_gib or None,
        disk_gib=listing.disk_gib or None,
        gpus=_cards(listing),
        instance_type=listing.instance_type,
        region=listing.region or None,
        usd_per_hour=prices.get(False),
        labels=_labels(listing.provider, listing.arch),
        offer=OfferFacts(listing.provider, False in prices, True in prices, prices.get(True)),
    )


def _cards(listing: PricedItem) -> tuple[Gpu, ...]:
    cards = _shared_cards(listing.gpu_count, listing.gpu_model, listing.gpu_vendor, listing.gpu_memory_gib)
    if len(cards) == 1 and (sold := card_as_sold(listing.provider, listing.instance_type, cards[0])) is not cards[0]:
        return (sold,)
    return cards


@lru_cache(maxsize=1024)
def _shared_cards(count: int, model: str, vendor: str, memory_gib: float | None) -> tuple[Gpu, ...]:
    maker = vendor.upper() if vendor.lower() in ("nvidia", "amd") else vendor.title()
    return (Gpu(model, maker, size_as_sold(memory_gib)),) * count


@lru_cache(maxsize=256)
def _labels(provider: str, arch: str) -> dict[str, str]:
    return {"provider": provider} | ({"arch": arch} if arch else {})
