"""A spreadsheet lists hardware, and says nothing of what is free."""

import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command

from dashboard.inventory.models import Source
from scheduler_core.model.node import Workload
from tests.dashboard.search.pages import link, names, row, words
from tests.fixtures import host

SHEET = "name,cpus,memory_gib,gpus,gpu_model,vram\nalder,64,512,8,H100,\nbirch,64,512,4,H100,80\nelm,8,32,,,\n"


@pytest.fixture
def imported(db, tmp_path):
    def imported(text, *options, source="sheet"):
        (path := tmp_path / source).write_text(text)
        call_command("import", str(path), "--source", source, *options)

    return imported


def test_no_page_calls_a_spreadsheets_nodes_free(imported, get, api_as, member):
    imported(SHEET)
    page = get()
    assert row(page, "alder").startswith("alder Holders unknown H100 ≤ 8 64 listed 512 listed")
    assert row(page, "elm").startswith("elm Holders unknown")
    assert "3 nodes 12 GPUs only listed Node" in words(page)
    assert names(get("availability=free_gpu")) == []
    overview = words(get(path="/"))
    assert "GPUs obtainable now unknown of 12" in overview
    assert "GPUs held unknown of 12" in overview
    assert "It is not known which of these GPUs are free." in overview
    assert "CPUs · sheet 136 listed" in overview
    node = api_as(member).get("/nodes?q=alder").json()["items"][0]
    assert node["reports_holders"] is False
    assert "GPUs free unknown of 8" in words(get(path=f"/nodes/{node['id']}/"))


def test_a_search_counts_on_all_that_a_listed_node_has(imported, get):
    imported(SHEET)
    assert names(get("q=8x+h100")) == ["alder"]


def test_gpus_that_are_known_to_be_free_are_listed_first(imported, load, get):
    imported(SHEET)
    load("lab", host("fir", 1))
    assert names(get()) == ["fir", "alder", "birch", "elm"]


def test_the_overview_says_which_gpus_no_template_can_have(imported, get):
    imported(SHEET)
    busy = {"name": "fir", "cpus": 8, "gpus": 4, "gpu_model": "T4", "workloads": [{"gpus": 1}]}
    imported(json.dumps([busy]), source="cluster")
    page = get(path="/")
    assert "GPUs obtainable now 3 of 16" in words(page)
    assert "None can be launched from here: the source takes no launches 12 only listed" in words(page)
    assert names(get(link(page, "12 only listed"))) == ["alder", "birch", "elm"]


def test_a_simulated_spreadsheet_is_free_and_takes_launches(imported, get):
    imported(SHEET, "--simulate")
    assert "GPUs obtainable now 12 of 12 Largest single fit: 8 × H100 GPUs held" in words(get(path="/"))


def test_a_model_has_one_row_in_a_chart_whether_or_not_its_memory_is_known(load, get):
    unsized = {"gpu_memory_gib": None}
    load(
        "lab",
        *(host("a", 8, "H100"), host("b", 4, "H100", **unsized)),
        *(host("c", 1), host("d", 1, gpu_memory_gib=40), host("e", 1, **unsized)),
    )
    page = get("view=charts")
    assert "H100 12 of 12 free A100, memory unknown 1 of 1 free A100 40 GB 1 of 1 free" in words(page)
    assert "Name 1 GPU 2 GPUs 4 GPUs 8 GPUs H100 Simulated 12 6 3 1" in words(page)
    assert link(page, "H100") == "view=charts&gpu=H100+80+GB&gpu=H100"


def test_an_upgrade_marks_the_files_that_were_imported_without_workloads(load):
    load("sheet", host("a", 1), simulate=False)
    load("cluster", host("a", 1), host("b", 1, workloads=(Workload("w", gpus=1),)), simulate=False)
    load("made-up", host("a", 1))
    import_module("dashboard.search.migrations.0002_files_without_holders").mark_files_without_workloads(apps, None)
    assert [it.name for it in Source.objects.all() if not it.traits.reports_holders] == ["sheet"]
