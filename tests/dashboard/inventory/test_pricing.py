import pytest

from dashboard.inventory.models import Source
from dashboard.inventory.pricing import with_prices
from scheduler_core.model.source import Inventory
from tests.dashboard.offers import offer, price_list, read
from tests.fixtures import host

pytestmark = pytest.mark.django_db


def prices(*nodes, kind="aws"):
    priced = with_prices(Source(kind=kind), Inventory(nodes)).nodes
    return [(node.usd_per_hour, node.offer and node.offer.spot_usd_per_hour) for node in priced]


def test_an_offer_takes_its_zones_price_or_its_regions_and_unknown_stays_unknown():
    price_list(offer("T3.small", "us-east-1", 2, 1), offer("t3.small", "us-east-1b", None, 0.5), origin="table")
    zones = [offer("t3.small", zone) for zone in ("us-east-1a", "us-east-1b", "us-west-2a")]
    others = offer("t3.large", "us-east-1a"), host("own", usd_per_hour=7)
    assert prices(*zones, *others) == [(2, 1), (2, 0.5), (None, None), (None, None), (7, None)]


def test_an_admins_table_wins_and_the_catalogue_fills_its_gaps():
    price_list(offer("t3.small", "us-east-1a", 2))
    price_list(offer("t3.small", None, None, 1.5), name="ours", origin="table")
    assert prices(offer("t3.small", "us-east-1a", None, 1)) == [(2, 1.5)]


def test_the_spot_price_of_awss_cheapest_zone_is_never_given_to_another():
    price_list(offer("t3.small", "us-east-1", 2, 0.5), offer("D2s_v6", "eastus", 2, 0.5, provider="azure"))
    assert prices(offer("t3.small", "us-east-1a", None, 0.9), offer("t3.small", "us-east-1b")) == [(2, 0.9), (2, None)]
    assert prices(offer("Standard_D2s_v6", "eastus", provider="azure"), kind="azure") == [(2, 0.5)]


def test_attached_gpus_are_part_of_the_price_and_an_unlisted_zone_pays_its_regions_dearest():
    def n1(name, zone, gpus, usd=None, model="T4"):
        return offer(name, zone, usd, gpus=gpus, model=model, provider="gcp")

    rows = [n1("n1-standard-4", "us-east1-c", gpus, 1 + gpus) for gpus in (0, 1, 2)]
    price_list(*rows, n1("n1-standard-4", "us-east1-d", 1, 2.5), offer("n1-standard-4", "us-east1-c", 9))
    ours = [n1("n1-standard-4+nvidia-tesla-t4*1", f"us-east1-{zone}", 1, model="nvidia-tesla-t4") for zone in "cb"]
    found = prices(
        *ours, n1("n1-standard-4", "us-east1-c", 0), n1("n1-standard-4", "us-east1-c", 1, model="P4"), kind="gcp"
    )
    assert [on_demand for on_demand, _ in found] == [2, 2.5, 1, None]


def test_a_new_reading_of_the_list_replaces_its_prices():
    listing = price_list(offer("a", "us-east-1", 1), offer("b", "us-east-1", 1))
    assert prices(offer("a", "us-east-1a")) == [(1, None)]
    read(listing, offer("a", "us-east-1", 3))
    assert prices(offer("a", "us-east-1a"), offer("b", "us-east-1a")) == [(3, None), (None, None)]
