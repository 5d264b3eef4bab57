import pytest
from django.utils.html import strip_tags

from dashboard.inventory.models import Node
from scheduler_core.model.node import GridFacts, Workload
from tests.fixtures import host


@pytest.fixture
def node_page(client_as, member):
    return lambda: client_as(member).get(f"/nodes/{Node.objects.get().pk}/").text


def words(markup):
    return " ".join(strip_tags(markup.replace("<", " <")).split())


def test_it_shows_what_is_free_and_who_holds_the_rest(load, node_page, api_as, member):
    theirs = Workload("w1", "speech", "train", cpus=8, memory_gib=32, gpus=0.5, cards=(0,))
    load("lab", host("alder", 2, workloads=(theirs,), reserved_cpus=2, labels={"items": "north"}, city="Ghent"))
    request = {"resources": {"cpus": 4, "memory_gib": 16, "gpus": 1}, "machine": {"name": "mine"}}
    assert api_as(member).post("/machines", json=request).status_code == 202
    markup = node_page()
    text = words(markup)
    assert "GPUs free 0.5 of 2" in text
    assert "CPUs free 18 of 32" in text
    assert "mine member · launched here 1 4 16" in text
    assert "train speech · started elsewhere 0.5 8 32" in text
    assert "System reserve Kept back for the node itself 2 0 0" in text
    assert "50% free train speech 1 · A100 80 GB A100 Held mine member" in text
    assert "Labels items north" in text
    assert f'href="/machines/{Node.objects.get().claims.get().pk}/"' in markup
    assert f'href="/compose/?node={Node.objects.get().pk}"' in markup


def test_an_offline_node_has_unknown_usage(load, node_page):
    load("lab", host("alder", 1, status="down", workloads=(Workload("w1", "speech", cpus=8),)))
    text = words(node_page())
    assert "CPUs free unknown of 32 Held unknown" in text
    assert "speech" not in text


def test_a_figure_that_is_not_reported_is_not_zero(load, node_page):
    load("lab", host("alder", disk_gib=None))
    assert "Disk free unknown Not reported." in words(node_page())


def test_a_node_that_was_never_read_has_no_size(load, node_page):
    load("lab", host("alder", cpus=0, status="down"))
    assert "CPUs free unknown Not reported." in words(node_page())


def test_a_grid_node_shows_its_farm(load, node_page):
    load("grid", host("tf-7", grid=GridFacts(7, 70, 212, "north farm", rentable=True)))
    assert "Farm north farm (212)" in words(node_page())


@pytest.mark.parametrize("node_id", [404, 10**30])
def test_a_node_that_is_gone_says_so(client_as, viewer, node_id):
    response = client_as(viewer).get(f"/nodes/{node_id}/")
    assert response.status_code == 404
    assert "There is no node" in response.text
