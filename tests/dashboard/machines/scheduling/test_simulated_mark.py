"""A request in the queue is marked as simulated while no real node could ever take it."""

import pytest

from tests.fixtures import host

ALL_CARDS = {"resources": {"gpus": 4}}


@pytest.fixture
def demo_holder(load, start):
    load("demo", host("d0", gpus=4))
    return start(**ALL_CARDS)


def test_a_real_node_counts_only_if_it_is_large_enough_and_takes_launches(demo_holder, real_nodes, load, launch):
    real_nodes(host("small", gpus=2))
    load("searched", host("large", gpus=4), simulate=False)
    launch(resources={"gpus": 2})
    waiting = [launch(resources={"gpus": gpus}, wait=True) for gpus in (4, 2, 8)]
    assert [(one["state"], one["simulated"]) for one in waiting] == [("waiting", mark) for mark in (True, False, False)]


def test_the_mark_goes_when_a_real_node_comes_even_one_that_is_down(demo_holder, real_nodes, launch, wait, read):
    waiting = launch(**ALL_CARDS, wait=True)
    assert waiting["simulated"]
    real_nodes(host("n0", gpus=4, status="down")), wait(seconds=1)
    assert (read(waiting)["state"], read(waiting)["simulated"]) == ("waiting", False)


def test_the_mark_keeps_it_from_no_real_node(demo_holder, real_nodes, launch, wait, read):
    waiting = launch(**ALL_CARDS, wait=True)
    real_nodes(host("n0", gpus=4)), wait(seconds=1)
    assert (read(waiting)["node"]["name"], read(waiting)["simulated"]) == ("n0", False)


def test_its_page_says_what_it_runs_as_only_once_it_is_placed(demo_holder, launch, client_as, member):
    pages = (client_as(member).get(f"/machines/{one['id']}/") for one in (demo_holder, launch(**ALL_CARDS, wait=True)))
    assert ["<h3>Simulated</h3>" in page.text for page in pages] == [True, False]
