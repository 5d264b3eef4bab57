import html
import json
import re
from datetime import timedelta

import pytest
from django.http import QueryDict
from django.template.loader import render_to_string
from django.utils import timezone

from dashboard.live.registry import FRAGMENTS
from dashboard.search.history import take_snapshots
from scheduler_core.model.node import Workload
from tests.fixtures import host


@pytest.fixture
def draw(viewer):
    return lambda name, query="": FRAGMENTS[f"chart-{name}"].render(viewer, query, "token")


def figures(markup, attribute="figures"):
    return json.loads(html.unescape(re.search(rf'data-{attribute}="([^"]*)"', markup)[1]))


def values(markup):
    return [(row["narrows"][1], row["values"]) for row in figures(markup)["rows"]]


@pytest.fixture
def lab(load):
    held = (Workload("job", cpus=8, memory_gib=28, gpus=3),)
    nodes = host("a", 8, workloads=held), host("b", 2, status="draining"), host("c", 4, status="down")
    load("lab", *nodes, host("d", 1, model="L4", gpu_memory_gib=24), simulate=False)


def test_cards_are_counted_by_model_and_state_and_follow_the_filter(lab, draw):
    assert values(draw("models")) == [("A100 80 GB", [3, 5, 2, 4]), ("L4 24 GB", [0, 1, 0, 0])]
    assert values(draw("models", "availability=offline")) == [("A100 80 GB", [0, 0, 0, 4])]


def test_the_heatmap_counts_machines_of_each_size(lab, draw):
    assert values(draw("fits")) == [("A100 80 GB", [5, 2, 1, 0]), ("L4 24 GB", [1, 0, 0, 0])]


def test_capacity_that_no_node_reports_is_unknown_and_not_zero(load, draw):
    load("lab", host("a", disk_gib=None, reserved_cpus=2), host("b", disk_gib=None, memory_gib=None))
    markup = draw("capacity")
    assert values(markup) == [("lab", [0, 62, 2]), ("lab", [0, 128, 0]), ("lab", None)]
    assert "Not reported" in markup
    assert "unknown on 1 of 2 nodes" in markup


def test_simulated_cards_get_a_marked_row_of_their_own(lab, load, draw):
    assert "Simulated" not in draw("models")
    load("demo", host("x", 8))
    assert values(draw("models", "gpu=A100+80+GB")) == [("A100 80 GB", [3, 5, 2, 4]), ("A100 80 GB", [0, 8, 0, 0])]
    assert "Simulated" in draw("models")


def test_only_so_many_models_and_sources_are_drawn_and_the_rest_are_counted(load, draw):
    for number in range(12):
        load(f"site-{number}", host("a", 1, model=f"Model {number}"))
    assert (len(values(draw("models"))), len(values(draw("capacity")))) == (10, 15)
    assert "Not drawn: 2 more models" in draw("fits")
    assert "Not drawn: 7 more sources" in draw("capacity")


def test_an_empty_chart_says_why(load, draw):
    assert "There are no nodes yet." in draw("models")
    assert "Nothing has been recorded" in draw("history")
    load("lab", host("plain"), host("listed", 8, kind="offer"))
    assert "None of these nodes has a GPU." in draw("fits")
    assert "Listed offers never count" in draw("capacity", "q=listed")
    assert "No node matches" in draw("models", "q=absent")


def test_history_keeps_real_and_simulated_apart_and_follows_source_and_model(lab, load, draw):
    load("demo", host("x", 8))
    take_snapshots(timezone.now())

    def panels(query=""):
        return [(it["simulated"], it["points"][0][1]) for it in figures(draw("history", query))["panels"]]

    assert panels() == [(False, [0, 3, 2, 6, 4]), (True, [0, 0, 0, 8, 0])]
    assert panels("source=demo") == [(True, [0, 0, 0, 8, 0])]
    assert panels("gpu=L4+24+GB") == [(False, [0, 0, 0, 1, 0])]
    assert "follows only" not in draw("history", "source=demo&sort=name")
    assert "follows only the source and GPU model filters" in draw("history", "q=a")


def test_history_shows_cpus_when_there_are_no_gpus(load, draw):
    load("lab", host("a", workloads=(Workload("job", cpus=8),)))
    take_snapshots(timezone.now())
    assert "CPU allocation over time" in draw("history")
    assert figures(draw("history"))["panels"][0]["points"][0][1] == [8, 24]


def test_a_period_takes_in_only_its_own_snapshots(lab, draw):
    for days in (20, 3, 0):
        take_snapshots(timezone.now() - timedelta(days=days))
    shown = [figures(draw("history", f"period={period}")) for period in ("day", "week", "month")]
    assert [len(it["panels"][0]["points"]) for it in shown] == [1, 2, 3]


def test_the_edge_of_the_history_is_the_present_and_not_the_last_snapshot(load, draw):
    load("demo", host("x", 8))
    take_snapshots(timezone.now())
    load("demo", host("x", 8, workloads=(Workload("job", gpus=5),)))
    assert figures(draw("history-edge"), "edge")["simulated"]["GPU"] == [0, 5, 0, 3, 0]


def test_the_charts_can_be_included_in_any_page_whatever_its_query(lab, viewer):
    context = {"params": QueryDict("period=never&min_free_gpus=x&other=1"), "user": viewer, "csrf_token": "token"}
    assert render_to_string("search/charts.html", context).count("data-figures") == 3
