import re
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.fleet import cache
from dashboard.inventory.models import Source
from dashboard.search.listing import PAGE_ROWS
from scheduler_core.model.node import Workload
from tests.dashboard.search.pages import link, names, row, words
from tests.fixtures import host


@pytest.fixture
def lab(load):
    load(
        "lab",
        host("alder", 8, country="Belgium", workloads=(Workload("job", "speech", cpus=8, gpus=3),), usd_per_hour=8),
        host("birch", 2, model="L4", gpu_memory_gib=24, country="France", usd_per_hour=1.5),
        host("cedar", 4, status="down"),
        host("elm", memory_gib=None, labels={"rack": "north"}),
        simulate=False,
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["alder", "birch", "cedar", "elm"]),
        ("q=+SPEECH+", ["alder"]),
        ("q=north", ["elm"]),
        ("gpu=L4+24+GB&gpu=No+GPU", ["birch", "elm"]),
        ("availability=Offline", ["cedar"]),
        ("country=Belgium&source=lab", ["alder"]),
        ("source=gone", []),
        ("min_free_gpus=2&max_free_gpus=4", ["birch"]),
        ("max_usd_per_hour=$1,5", ["birch"]),
        ("min_gpu_memory_gib=40+GB&max_free_cpus=0", ["cedar"]),
        ("sort=-name", ["elm", "cedar", "birch", "alder"]),
        ("sort=usd_per_hour&q=&min_free_cpus=", ["birch", "alder", "cedar", "elm"]),
    ],
)
def test_the_address_filters_and_sorts(lab, get, query, expected):
    assert names(get(query)) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("min_free_gpus=lots", "Enter a number"),
        ("min_free_gpus=nan", "errorlist"),
        ("max_free_cpus=-1", "Enter 0 or more."),
        ("min_free_gpus=1&max_free_gpus=0", "cannot be under the least, 1."),
        ("sort=colour", "is not a sort order"),
        ("view=map", "is not a view"),
        ("availability=soon", "is not one of these"),
        ("page=last", "There is no such page"),
        ("q=" + "a+" * 21, "at most 20 words"),
        ("&".join(f"gpu={number}" for number in range(101)), "Tick at most 100"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_value_gets_a_message_and_the_rest_of_the_filter_applies(lab, get, query, message):
    page = get(f"country=France&{query}")
    assert message in page
    assert names(page) == ["birch"]


def test_a_facet_is_counted_as_if_it_were_not_set_and_keeps_simulated_nodes_apart(lab, load, get):
    load("demo", host("sim", 1))
    assert "A100 80 GB 2 1 simulated L4 24 GB 1 No GPU 1 Source lab 1" in words(get("gpu=L4+24+GB"))


def test_simulated_gpus_are_never_added_to_real_ones(lab, load, get):
    load("demo", host("sim", 8))
    page = get()
    assert "5 nodes 7 GPUs free Simulated 1 node, 8 GPUs free" in words(page)
    assert "Simulated" in row(page, "sim")
    assert "Simulated" not in row(page, "alder")


def test_a_row_says_who_holds_it_or_what_is_wrong_and_unknown_is_not_zero(lab, get):
    page = get()
    assert row(page, "alder").startswith("alder 3 held by speech A100 80 GB 5 8 / 32")
    assert row(page, "cedar").startswith("cedar Offline A100 80 GB ? unknown unknown")
    assert row(page, "elm").startswith("elm Whole node free No GPU 0 / 32 unknown lab Unknown No price")


def test_a_node_with_a_system_reserve_is_not_called_wholly_free(load, get):
    load("lab", host("alder", reserved_cpus=1))
    assert row(get(), "alder").startswith("alder Free but for its reserve")


def test_a_stale_reading_shows_no_usage_and_nothing_free(lab, get):
    Source.objects.update(kind="local", synced_at=timezone.now() - timedelta(minutes=38))
    cache.forget()
    page = get()
    assert row(page, "alder").startswith("alder No recent reading A100 80 GB ? unknown unknown")
    assert row(page, "alder").endswith("38 min ago stale")
    assert "4 nodes 0 GPUs free" in words(page)


def test_offers_come_last_and_are_not_free(load, get):
    load("lab", host("big", 8, kind="offer"), host("small", 1), simulate=False)
    page = get()
    assert names(page) == ["small", "big"]
    assert row(page, "big").startswith("big List price, stock unknown A100 80 GB ? 32 listed")
    assert "1 GPU free 1 listed offer" in words(page)


def test_pages_keep_the_filter_and_one_past_the_end_is_the_last(load, get):
    load("lab", host("other"), *(host(f"n{number}", 1) for number in range(PAGE_ROWS + 2)))
    last = [f"n{PAGE_ROWS}", f"n{PAGE_ROWS + 1}"]
    assert names(get(link(get("availability=free_gpu"), "Next"))) == last
    assert names(get("availability=free_gpu&page=999999")) == last


def test_a_chip_removes_its_own_filter_and_clear_removes_all_but_the_order(lab, get):
    page = get("q=lab&country=France&min_free_gpus=2&sort=name&page=2")
    assert link(page, "Country: France") == "q=lab&min_free_gpus=2&sort=name"
    assert link(page, "Free GPUs: 2 or more") == "q=lab&country=France&sort=name"
    assert link(page, "Clear") == "sort=name"


def test_a_head_sorts_by_its_column_and_then_reverses(lab, get):
    assert link(get(), "Node") == "sort=name"
    assert link(get("sort=name"), "Node") == "sort=-name"


def test_names_stay_text(load, get):
    load("lab", host("<b>node</b>", 1, model="<i>card</i>", country='"><u>land'))
    for query in ("q=<u>", "", "view=charts"):
        assert not re.search("<b>node|<i>card|<u>", get(query))


def test_an_empty_table_says_why(load, get):
    assert "No nodes yet" in get()
    load("lab", host("a"))
    assert "No node matches" in get("q=absent")
    assert "Put a word in double quotes" in get("q=1TB")
    assert "A number of GPUs means free ones" in get("q=2x+h100")
    assert "Remove a filter above" in get("min_free_gpus=1")


def test_an_amount_of_memory_may_be_typed_in_terabytes(load, get):
    load("lab", host("big", memory_gib=1024), host("small", memory_gib=1000))
    assert names(get("min_free_memory_gib=1TB")) == ["big"]
    assert "Enter a number" in get("min_free_cpus=1TB")
