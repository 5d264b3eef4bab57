from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.formats.price_offers import PricedItem, PriceList
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import OfferFacts

N1 = PricedItem("gcp", "n1-standard-4", "us-west1-b", 4, 15)
BOX = PricedItem("rack", "box", "", 8, 32, 1, "A100", "nvidia", 40)


def offers(*listings):
    prices = PriceList()
    for listing in listings:
        prices.add(listing, 1, spot=False)
    return prices.offers()


def names(*listings):
    return [offer.name for offer in offers(*listings)]


def test_attached_gpus_are_named_whatever_else_is_listed():
    t4 = N1._replace(gpu_count=1, gpu_model="T4")
    assert names(t4) == ["gcp n1-standard-4 1x T4 us-west1-b"]
    assert names(N1, t4, t4._replace(gpu_count=2), t4._replace(gpu_model="V100")) == [
        f"gcp n1-standard-4 {gpus}us-west1-b" for gpus in ("1x T4 ", "1x V100 ", "2x T4 ", "")
    ]


def test_offers_of_one_name_say_what_tells_them_apart():
    assert names(BOX, BOX._replace(gpu_memory_gib=80)) == ["rack box 1x A100 40 GB", "rack box 1x A100 80 GB"]
    assert names(BOX, BOX._replace(cpus=16))[0] == "rack box 1x A100 40 GB 16 CPUs 32 GiB"


@given(
    st.lists(
        st.builds(
            BOX._replace,
            instance_type=st.sampled_from(["box", "box 1x A100 40 GB", "box 1x A100 40 GB 8 CPUs 32 GiB #1"]),
            cpus=st.sampled_from([8, 16]),
            disk_gib=st.sampled_from([None, 100]),
        ),
        unique=True,
    )
)
def test_names_are_unique_and_do_not_depend_on_the_order_of_rows(listings):
    assert len(set(names(*listings))) == len(listings)
    assert offers(*listings) == offers(*reversed(listings))


@pytest.mark.parametrize("price", [None, 0, -1, nan, inf])
def test_a_price_that_is_none_is_unknown_and_never_free(price):
    prices = PriceList()
    prices.add(N1, price, spot=False)
    prices.add(N1, price, spot=True)
    [offer] = prices.offers()
    assert (offer.usd_per_hour, offer.offer) == (None, OfferFacts("gcp"))


def test_of_two_prices_the_higher_stays_and_a_spot_price_is_never_the_price_on_demand():
    prices = PriceList()
    for price in (None, 2, 2, 1, None):
        prices.add(N1, price, spot=True)
    [offer] = prices.offers()
    assert (offer.usd_per_hour, offer.offer) == (None, OfferFacts("gcp", on_demand=False, spot_usd_per_hour=2))


def test_a_drivers_figure_for_gpu_memory_becomes_the_size_on_the_box():
    assert offers(BOX._replace(gpu_memory_gib=22.35))[0].gpus[0].memory_gib == 24


@pytest.mark.parametrize(
    ("provider", "instance_type", "model", "memory_gib", "label"),
    [
        ("gcp", "g4-standard-6", "RTXPRO6000", 12, "RTX PRO 6000 1/8 12 GB"),
        ("gcp", "g4-standard-48", "RTXPRO6000", 96, "RTX PRO 6000 96 GB"),
        ("azure", "Standard_NV6ads_A10_v5", "A10", 4, "A10 1/6 4 GB"),
        ("azure", "Standard_NV18ads_A10_v5", "A10 1/2", 12, "A10 1/2 12 GB"),
    ],
)
def test_a_slice_is_listed_as_an_account_names_it(provider, instance_type, model, memory_gib, label):
    [offer] = offers(PricedItem(provider, instance_type, "there", 6, 20, 1, model, "nvidia", memory_gib))
    assert list(map(gpu_label, offer.gpus)) == [label]


@pytest.mark.parametrize("listed", [(0.2, 0.38), (0.38, 0.2)])
def test_of_azures_two_meters_for_one_size_the_dearer_counts(listed):
    prices = PriceList()
    for price in listed:
        prices.add(PricedItem("azure", "Standard_D4s_v6", "eastus", 4, 16), price, spot=False)
    assert [offer.usd_per_hour for offer in prices.offers()] == [0.38]
