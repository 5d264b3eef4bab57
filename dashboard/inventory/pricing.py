"""An account's offers take their prices from what the `prices` sources have stored."""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from dashboard.inventory import stored_nodes
from dashboard.inventory.models import Reading, Source
from scheduler_core.model.node import Node
from scheduler_core.model.offers import LISTS_LOWEST_SPOT, Product, product_of
from scheduler_core.model.regions import region_around
from scheduler_core.model.source import Inventory
from scheduler_core.providers.registry import PRICE_LIST

_KEPT_LISTS = 8


class Prices(NamedTuple):
    on_demand: float | None = None
    spot: float | None = None


# By product and by zone, region, or "" for a row that names no place.
PriceList = dict[tuple[Product, str], Prices]


def with_prices(source: Source, inventory: Inventory) -> Inventory:
    """An admin's own table comes first, then what the account itself reports, then the catalogues."""
    own: list[PriceList] = []
    catalogues: list[PriceList] = []
    for listing in Source.objects.filter(kind=PRICE_LIST):
        price_list = _price_list(listing.pk, listing.published_number, listing.synced_at, source.kind)
        (catalogues if listing.reads_itself else own).append(price_list)
    return replace(inventory, nodes=[_priced(node, own, catalogues) for node in inventory.nodes])


def _priced(node: Node, own: list[PriceList], catalogues: list[PriceList]) -> Node:
    if not node.offer or not (product := product_of(node)):
        return node
    places = _place(node), region_around(_place(node)), ""

    def found_in(lists: list[PriceList]) -> list[Prices]:
        return [prices for one in lists for place in places if (prices := one.get((product, place)))]

    listed = found_in(catalogues)
    if node.offer.provider in LISTS_LOWEST_SPOT:  # which would understate every other zone
        listed = [Prices(prices.on_demand) for prices in listed]
    known = zip(*found_in(own), _prices_of(node), *listed, strict=True)
    on_demand, spot = (next((price for price in market if price is not None), None) for market in known)
    return replace(node, usd_per_hour=on_demand, offer=replace(node.offer, spot_usd_per_hour=spot))


def _place(node: Node) -> str:
    return (node.region or "").strip().lower()


def _prices_of(node: Node) -> Prices:
    return Prices(node.usd_per_hour, node.offer.spot_usd_per_hour if node.offer else None)


@lru_cache(maxsize=_KEPT_LISTS)
def _price_list(source_id: int, number: int, synced_at: datetime | None, provider: str) -> PriceList:
    """Kept until the list is read again, since an account syncs far more often."""
    readings = Reading.objects.filter(source=source_id, number__lte=number)
    rows = readings.filter(data__contains=f'"provider":{json.dumps(provider)}').order_by("number")
    newest = dict(rows.values_list("node", "data").iterator())
    exact: PriceList = {}
    by_region: PriceList = {}
    for node in map(stored_nodes.decode, newest.values()):
        if node.status == "up" and (product := product_of(node)):
            for prices, place in ((exact, _place(node)), (by_region, region_around(_place(node)))):
                prices[product, place] = _dearest([prices.get((product, place), Prices()), _prices_of(node)])
    return by_region | exact


def _dearest(several: Iterable[Prices]) -> Prices:
    """Where zones or rows differ, a price is never understated."""
    markets = zip(*several, strict=True)
    return Prices(*(max((price for price in market if price is not None), default=None) for market in markets))
