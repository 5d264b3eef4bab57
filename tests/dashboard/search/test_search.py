import csv
import re

import pytest
from asgiref.sync import async_to_sync
from django.http import QueryDict
from django.utils.http import urlencode

from dashboard.catalog.request_form import RequestForm
from scheduler_core.model.node import Workload
from tests.dashboard.search.pages import chips, link, names, words
from tests.fixtures import host

H100 = {"model": "H100", "region": "eu-west"}


@pytest.fixture
def lab(load):
    return load(
        "lab",
        host("alder", 8, **H100, country="BE", ip="10.0.0.1", labels={"team": "Vision"}),
        host("birch", 2, **H100, country="Belgium", workloads=(Workload("job", "speech", gpus=1),)),
        host("cedar", 4, country="Switzerland", city="Zürich"),
        host("elm", 4, model="A10", gpu_memory_gib=24, country="US", city="New York"),
        host("fir", 4, model="A10G", gpu_memory_gib=24),
        host("oak", 4, **H100, gpu_memory_gib=None),
    )


@async_to_sync
async def exported_names(response):
    text = b"".join([chunk async for chunk in response.streaming_content]).decode("utf-8-sig")
    return [it["name"] for it in csv.DictReader(text.splitlines())]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"q": "2x a100 or h100 80gb"}, ["alder", "cedar"]),
        ({"q": "2x a100 or h100 80gb", "with_unknown": "on"}, ["alder", "cedar", "oak"]),
        ({"q": "zurich or 10.0.0.1"}, ["alder", "cedar"]),
    ],
)
def test_words_mean_the_same_on_the_page_in_the_export_and_in_the_api(
    lab, get, client_as, api_as, member, query, expected
):
    address = urlencode(query | {"sort": "name"})
    assert names(get(address)) == expected
    assert exported_names(client_as(member).get(f"/nodes/export.csv?{address}")) == expected
    for route in ("nodes", "plan"):
        assert [it["name"] for it in api_as(member).get(f"/{route}?{urlencode(query)}").json()["items"]] == expected


def test_chips_say_how_the_words_were_read_and_each_removes_its_own(lab, get):
    page = get("q=2×a100|h100+80g+in+belgium+vision")
    read = ["At least 2 free GPUs", "GPU model A100 or H100", "GPU memory of 80 GB or more", "In Belgium"]
    assert chips(page) == [*read, "Contains “vision”"]
    assert chips(get(link(page, "Contains “vision”"))) == read
    assert chips(get(link(page, read[0])))[:3] == read[1:]


def test_a_country_in_the_address_may_be_a_code(lab, get):
    assert sorted(names(get("country=be"))) == ["alder", "birch"]


def test_cards_of_unknown_memory_are_not_left_out_without_a_word(lab, get):
    page = get("q=h100&min_gpu_memory_gib=80")
    assert "1 more node may match, but its GPU memory is unknown." in words(page)
    assert "H100, memory unknown" in words(get())
    included = get(link(page, "Include it"))
    assert sorted(names(included)) == ["alder", "birch", "oak"]
    assert "may match" not in included


def test_a_model_with_a_similar_name_is_one_click_away(lab, get):
    page = get("q=2x+a10")
    assert names(page) == ["elm"]
    assert names(get(link(page, "A10G"))) == ["elm", "fir"]


def in_composer(get, query):
    """The request that the link holds, and what the composer says was left behind."""
    address = link(get(query), "Use in Compose")
    form = RequestForm(QueryDict(address))
    assert form.is_valid(), form.errors
    notice = re.search(r'id="left-behind".*?</div>', get(address, "/compose/"), re.DOTALL)
    return form.document(), list(map(words, re.findall("<b>(.*?)</b>", notice[0] if notice else "")))


@pytest.mark.parametrize(
    ("query", "request_"),
    [
        (
            "gpu=A100+80+GB&gpu=L4+24+GB&source=lab&country=Belgium&min_free_cpus=4&max_usd_per_hour=9",
            {
                "resources": {"gpus": 1, "gpu_models": ["A100 80 GB", "L4 24 GB"], "cpus": 4},
                "filters": {"sources": ["lab"], "country": "Belgium", "max_usd_per_hour": 9},
            },
        ),
        (
            "q=2x+a100+or+h100+80gb+BE+16+cores+64gb+ram&min_free_cpus=8",
            {
                "resources": {"gpus": 2, "gpu_models": ["A100", "H100"], "gpu_memory_gib": 80}
                | {"cpus": 16, "memory_gib": 64},
                "filters": {"country": "Belgium"},
            },
        ),
        (
            "q=LAB+eu-west+team=vision+10.0.0.1",
            {
                "filters": {"sources": ["lab"]},
                "machine": {"region": "eu-west", "kubernetes_node_selector": {"team": "Vision"}},
                "hints": {"build_near_host_ip": "10.0.0.1/32"},
            },
        ),
        ("q=zurich&availability=free_gpu", {"resources": {"gpus": 1}, "filters": {"city": "Zürich"}}),
        ("q=new+york+nvidia", {"resources": {"gpus": 1}, "filters": {"city": "New York", "gpu_vendor_name": "nvidia"}}),
        ("q=h100&gpu=H100+80+GB&gpu=A10+24+GB", {"resources": {"gpus": 1, "gpu_models": ["H100 80 GB"]}}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_use_in_compose_carries_over_all_that_a_request_can_say(lab, get, query, request_):
    assert in_composer(get, query) == (request_, [])


def test_use_in_compose_takes_a_nodes_name_for_that_node(lab, get):
    assert link(get("q=Alder"), "Use in Compose") == f"node={lab.nodes.get(name='alder').pk}"


def test_the_composer_names_each_part_that_could_not_be_carried_over(lab, get):
    query = "q=h100+speech+ml&country=BE&country=CH&availability=busy&min_free_cpus=2&max_free_cpus=8"
    assert in_composer(get, f"{query}&min_usd_per_hour=1") == (
        {"resources": {"gpus": 1, "gpu_models": ["H100"], "cpus": 2}},
        [
            "Availability: Fully held",
            "Country: Belgium, Switzerland",
            "Free CPUs: 8 or less",
            "Price: 1 $/h or more",
            "Contains “speech”",
            "In Mali (or the word “ml”)",
        ],
    )


def test_what_was_left_behind_stays_text(lab, get):
    assert "<u>x" not in get(link(get("q=<u>x"), "Use in Compose"), "/compose/")
