import pytest

from scheduler_core.placement.explain import blocker_of, narrowing, near_misses, reasons, verdict
from scheduler_core.placement.schedule import Scope, capacity_for, count_matches
from scheduler_core.placement.suggest import suggest
from tests.scheduler_core.placement.fleets import SOURCES, ask, changed, fleet_of, host


@pytest.fixture
def fleet():
    return fleet_of(
        host("h100-01", 8, busy=6, country="Belgium", usd_per_hour=16, labels={"cuda": "12.1"}),
        host("h100-02", 8, busy=5, country="Belgium", usd_per_hour=24),
        host("a100-01", 4, "A100 80GB", cpus=32, country="France"),
        host("h100-03", 8, busy=8, status="down"),
    )


def why_not(fleet, node_id, **parts):
    return [(reason.text, reason.never) for reason in reasons(fleet, ask(**parts), node_id)]


def test_every_reason_has_figures_and_tells_never_from_full(fleet):
    assert why_not(fleet, 1, gpus=4, memory_gib=600, filters={"country": "France", "max_usd_per_hour": 5}) == [
        ("has country Belgium, not France", True),
        ("needs 4 GPUs, 2 free", False),
        ("needs 600 GiB of memory, has only 512 GiB", True),
        ("costs $16.00/h, over $5.00/h", True),
    ]


def test_the_wrong_model_is_one_reason_and_not_also_a_lack_of_cards(fleet):
    assert why_not(fleet, 3, gpus=1, gpu_models=["H100"]) == [("has 4 × A100 80 GB, and no H100", True)]


def test_a_node_that_is_down_quotes_no_free_figures(fleet):
    assert why_not(fleet, 4, gpus=1) == [("is down", False)]


def test_a_query_names_its_failing_part_and_the_nodes_value(fleet):
    query = ["and", [">", "$free_gpus", 1], [">=", "$labels.cuda", 12.4]]
    assert why_not(fleet, 1, hints={"queries": query}) == [
        ("needs label cuda at least 12.4, but label cuda is 12.1", True)
    ]


@pytest.mark.parametrize(
    ("parts", "sentence"),
    [
        ({"gpus": 4, "gpu_models": ["H100"]}, "no node has 4 free H100s; the most on one node is 3"),
        ({"cpus": 100}, "no node has 100 CPUs free; the most on one node is 64"),
        (
            {"gpus": 4, "cpus": 48},
            "no node that passes “48 CPUs free” has 4 free GPUs; the most on one node is 3",
        ),
        ({"gpus": 1, "gpu_models": ["B200"]}, "no node has a GPU of model B200"),
        ({"gpus": 1}, ""),
    ],
)
def test_the_verdict_names_the_blocker(fleet, parts, sentence):
    assert verdict(fleet, ask(**parts)) == sentence


def test_the_closest_miss_comes_first_and_stands_for_its_step(fleet):
    request = ask(gpus=4, gpu_models=["H100"])
    assert [view.node.name for view, _ in near_misses(fleet, request)] == ["h100-02", "h100-01", "h100-03", "a100-01"]
    assert narrowing(fleet, request)[-1].why == "h100-02: needs 4 GPUs, 3 free"


def suggested(fleet, locked=(), **parts):
    def check(changes):
        return 0 if set(changes) & set(locked) else count_matches(fleet, changed(ask(**parts), changes))

    return [(one.text, one.changes, one.count) for one in suggest(fleet, ask(**parts), Scope(), check)]


def test_the_smallest_changes_are_offered_with_their_counts(fleet):
    assert suggested(fleet, gpus=4, gpu_models=["H100"]) == [
        ("Allow A100 80 GB as well", {"resources.gpu_models": ["H100", "A100 80 GB"]}, 1),
        ("3 GPUs instead of 4", {"resources.gpus": 3}, 1),
    ]


def test_another_model_of_the_same_maker_is_offered_first():
    fleet = fleet_of(host("amd", 1, "MI300X 192GB"), host("nvidia", 1, "L4 24GB"))
    assert suggested(fleet, gpus=1, gpu_models=["T4"])[0][0] == "Allow L4 24 GB as well"


def test_a_locked_field_is_not_offered(fleet):
    found = suggested(fleet, ["resources.gpu_models"], gpus=4, gpu_models=["H100"])
    assert [text for text, *_ in found] == ["3 GPUs instead of 4"]


def test_two_changes_are_offered_when_no_single_one_works(fleet):
    assert suggested(fleet, cpus=100, filters={"country": "Japan"}) == [
        ("Drop “Country Japan”, and 64 CPUs instead of 100", {"filters.country": None, "resources.cpus": 64}, 2)
    ]


def test_a_price_limit_is_raised_to_the_lowest_price(fleet):
    found = suggested(fleet, gpus=1, gpu_models=["H100"], filters={"max_usd_per_hour": 1})
    assert found[0] == ("Allow up to $2.00/h", {"filters.max_usd_per_hour": 2}, 1)


def test_a_whole_card_is_offered_where_cards_are_not_shared():
    assert suggested(fleet_of((SOURCES[1], host("n", 1))), gpus=0.5) == [("Take a whole GPU", {"resources.gpus": 1}, 1)]


def test_going_without_a_gpu_is_the_last_resort():
    assert [text for text, *_ in suggested(fleet_of(host("n")), gpus=1, gpu_models=["T4"])] == ["Do without a GPU"]


def test_the_example_for_a_gpu_condition_is_a_node_with_gpus():
    assert verdict(fleet_of(host("plain"), host("cards", 2, "A100")), ask(gpus=2, gpu_memory_gib=80)).endswith(
        "for example, cards has 2 × A100, and no GPU known to have 80 GB"
    )


RACK = {"machine": {"kubernetes_node_selector": {"rack": "a"}}}


@pytest.mark.parametrize(
    ("state", "parts", "cause", "sentence"),
    [
        ({"busy": 2}, RACK, "resources.gpus", "has 1 free GPU"),
        ({"busy": 2}, {"hints": {"queries": ["=", "$labels.rack", "a"]}}, "resources.gpus", "has 1 free GPU"),
        ({"status": "down"}, RACK, "status", "wanted is down"),
        ({"status": "down"}, {"gpu_models": ["L4"]}, "status", "wanted is down"),
    ],
)
def test_the_verdict_is_about_the_nodes_that_could_take_it(state, parts, cause, sentence):
    fleet = fleet_of(host("other", 2), host("wanted", 2, "L4 24GB", labels={"rack": "a"}, **state))
    assert blocker_of(fleet, ask(gpus=1, **parts)) == cause
    assert verdict(fleet, ask(gpus=1, **parts)).endswith(sentence)


def test_a_full_node_is_not_blamed_for_a_label_that_no_node_has():
    assert verdict(fleet_of(host("full", 2, busy=2)), ask(gpus=1, **RACK)) == "full has no label rack"


@pytest.mark.parametrize(
    ("parts", "machines", "texts"),
    [
        ({"gpus": 8}, 5, ["2 GPUs instead of 8"]),
        ({"gpus": 16}, 4, ["4 GPUs instead of 16"]),
        ({"gpus": 8, "cpus": 64}, 4, ["4 GPUs instead of 8, and 32 CPUs instead of 64"]),
        ({"gpus": 8, "gpu_models": ["T4"]}, 4, ["Allow H100 as well, and 4 GPUs instead of 8"]),
        ({"gpus": 2}, 17, []),
    ],
)
def test_a_suggestion_has_the_largest_figure_at_which_all_the_machines_fit(parts, machines, texts):
    fleet, request = fleet_of(host("a", 8), host("b", 8)), ask(**parts)

    def check(changes):
        return int(capacity_for(fleet, changed(request, changes)) >= machines)

    assert [one.text for one in suggest(fleet, request, Scope(), check, machines)] == texts
