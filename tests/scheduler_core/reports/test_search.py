import pytest

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Gpu, Workload
from scheduler_core.reports.browse import browse, facets
from scheduler_core.reports.left_out import Unreported, similar_models
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.search_words import read_search
from tests.scheduler_core.placement.fleets import SOURCES, ask, fleet_of, host, ranked

CLOUD = SOURCES[3]
A100, T4 = Gpu("NVIDIA A100-SXM4-80GB"), Gpu("Tesla T4", memory_gib=16)


@pytest.fixture(scope="module")
def fleet():
    return fleet_of(
        host("hopper", 8, "NVIDIA H100 80GB HBM3", busy=6, country="Belgium", ip="10.0.0.1", memory_gib=2048),
        host("held", 8, "NVIDIA H100 80GB HBM3", busy=7, country="BE", ip="10.0.0.12"),
        host("unsized", 4, "H100", country="GB", ip="2001:db8::7", memory_gib=None),
        host("mixed", (A100, T4, T4), country="United Kingdom", ip="10.0.1.1", cpus=128),
        host("forty", 4, "A100-PCIE-40GB", country="Switzerland", city="Zürich"),
        host("slices", 7, "A100 MIG 1g.10gb", country="Germany", city="Berlin"),
        host("ten", 1, "A10", city="Łódź", country="PL"),
        host("ten-g", 1, "A10G", labels={"team": "ml"}),
        host("four", 1, "L4", workloads=(Workload("w", "José", cpus=1),)),
        host("site-l40s-01", 1, "L40S", labels={"product": "NVIDIA-L40S"}),
        host("game", 2, "NVIDIA GeForce RTX 4090", country="USA", city="New York"),
        host("t4", country="Nigeria", disk_gib=4096),
    )


def found(fleet, q, **rest):
    return {view.node.name for view in browse(fleet, NodeFilter(q=q, **rest)).views}


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        ("2x h100; 2×H100; 2xh100; h100 x2; h100x2; 2 x h100; h100:2; 2*h100; 2 H100s; h100 2x", "hopper unsized"),
        ("--gres=gpu:h100:2; gpu:h100:2; 2 free h100; h100 with 2 gpus; \uff12x h100", "hopper unsized"),
        ("80gb; 80 GB; 80g; 80GiB; 80gb+; >=80gb; at least 80 GB; 80 gb vram; 81920 MB", "hopper held mixed"),
        ("a10 or l4; a10|l4; a10 || l4; A10 OR L4; a10/l4; a10, l4; (a10 or l4); a10 or l4 or", "ten four"),
        ("rtx 4090; rtx4090; 4090; RTX-4090; NVIDIA GeForce RTX 4090; rtx 40", "game"),
        ("L4; nvidia l4; l4 gpu", "four"),
        ("A10", "ten"),
        ("a10g", "ten-g"),
        ("a100", "mixed forty"),
        ("a100 40gb; a100-40gb; A100 40; 4xa100-40gb; a100 pcie", "forty"),
        ("a100 40gb+; 40gb a100", "mixed forty"),
        ("a100 mig 1g.10gb; 1g.10gb", "slices"),
        ("2x a100 or h100", "hopper unsized forty"),
        ("a100 or h100 80gb", "hopper held mixed"),
        ("t4 or h100 80gb", "hopper held mixed"),
        ("4x a100 or 2x t4", "forty mixed"),
        ("2x 80gb; 2 gpus with 80 GB", "hopper"),
        ("a100 t4; 1x a100 2x t4; 2x t4; NVIDIA A100-SXM4-80GB; 128 cores; a100 80 cpus", "mixed"),
        ("t4 80gb; 2x t4 80gb; 9x h100; niger; 10.0.0.2; FR", ""),
        ("1tb; 1 TB of memory; h100 1tb; h100 600 GB RAM; ram:1,5tb", "hopper"),
        ("h100 80 gb ram; h100 32 cpus 80gb", "hopper held"),
        ("2tb disk; nigeria", "t4"),
        ("10.0.0.1; 10.0.0.1:22; 10.0.0.1/32", "hopper"),
        ("10.0.0.0/24; 10.0.0.; 10.0.0.1, 10.0.0.12", "hopper held"),
        ("2001:db8::7; 2001:0DB8:0:0:0:0:0:7; [2001:db8::7]:22; 2001:db8::/32; 2001:db8::", "unsized"),
        ("BE; be; belgium; België; belg; h100 in BE", "hopper held"),
        ("UK; gb; united kingdom; Great Britain", "unsized mixed"),
        ('us; usa; United States; new york; "new york"; “New York”', "game"),
        ("ch or de; ch/de; switzerland, germany", "forty slices"),
        ("zurich; ZÜRICH; Zu\u0308rich", "forty"),
        ("lodz; poland", "ten"),
        ("jose", "four"),
        ("ml; team=ml", "ten-g"),
        ('"a10"', "mixed forty slices ten ten-g"),
        ("t4", "mixed t4"),
        ("site-l40s-01; l40s", "site-l40s-01"),
    ],
    ids=lambda value: value[:20],
)
def test_each_spelling_finds_the_same_nodes(fleet, spellings, expected):
    for q in spellings.split("; "):
        assert found(fleet, q) == set(expected.split()), q
        assert read_search(" ".join(clause.typed for clause in read_search(q))) == read_search(q), q


@pytest.mark.parametrize("q", [",", '""', "|", "()", "\u0301", " , | "])
def test_punctuation_alone_hides_no_node(fleet, q):
    assert len(found(fleet, q)) == len(fleet)


@pytest.mark.parametrize("q", ["|".join(map(str, range(21))), "a" * 201])
def test_an_endless_search_is_refused(q):
    with pytest.raises(InvalidInput, match="at most 20 words and 200 characters"):
        read_search(q)


@pytest.mark.parametrize(
    ("q", "wanted"),
    [
        ("2x h100", {"gpus": 2, "gpu_models": ["H100"]}),
        ("2x a100 or t4", {"gpus": 2, "gpu_models": ["A100", "T4"]}),
        ("1x 80gb", {"gpus": 1, "gpu_memory_gib": 80}),
        ("free gpu in uk", {"gpus": 1, "filters": {"country": "uk"}}),
        ("belgium", {"filters": {"country": "be"}}),
        ("zurich", {"filters": {"city": "zurich"}}),
    ],
)
def test_a_search_finds_the_nodes_that_its_request_does(fleet, q, wanted):
    assert found(fleet, q) == set(ranked(fleet, ask(**wanted))) != set()


def test_an_offer_has_the_gpus_that_it_lists():
    fleet = fleet_of((CLOUD, host("eight", 8, kind="offer")), (CLOUD, host("one", 1, kind="offer")))
    assert found(fleet, "2x h100 32 cpus") == {"eight"}


def test_a_whole_word_is_found_among_many_names_and_among_the_newest():
    fleet = fleet_of(*(host(f"cn{number}") for number in range(400)), host("acne"))
    assert browse(fleet, NodeFilter(q="cn")).count == 400
    fleet.put(fleet_of(host("new-cn"), host("cnn")).entries)
    assert browse(fleet, NodeFilter(q="cn")).count == 399


def test_a_countrys_spellings_are_one_facet(fleet):
    counts = {it.value: it.count for it in facets(fleet)["countries"]}
    assert (counts["Belgium"], counts["United Kingdom"], "BE" in counts) == (2, 2, False)


@pytest.mark.parametrize(
    ("wanted", "figure", "left_out"),
    [
        ({"q": "80gb"}, "gpu_memory_gib", {"unsized"}),
        ({"q": "h100 80gb"}, "gpu_memory_gib", {"unsized"}),
        ({"q": "", "gpu_models": ["H100 80 GB"]}, "gpu_memory_gib", {"unsized"}),
        ({"q": "", "ranges": {"gpu_memory_gib": (48, None)}}, "gpu_memory_gib", {"unsized", "site-l40s-01", "game"}),
        ({"q": "1tb"}, "free_memory_gib", {"unsized"}),
        ({"q": "", "ranges": {"free_memory_gib": (1024, None)}}, "free_memory_gib", {"unsized"}),
    ],
)
def test_nodes_that_may_have_an_unreported_figure_are_counted_and_can_be_included(fleet, wanted, figure, left_out):
    assert browse(fleet, NodeFilter(**wanted)).unreported == Unreported(len(left_out), [figure])
    assert found(fleet, **wanted, with_unknown=True) - found(fleet, **wanted) == left_out


@pytest.mark.parametrize(("q", "similar"), [("a10", ["A10G"]), ("a100", ["A100 MIG 1g.10gb"]), ("l4", []), ("x", [])])
def test_models_whose_names_go_on_from_the_search_are_named(fleet, q, similar):
    assert similar_models(fleet, NodeFilter(q=q)) == similar
