"""The judge of a chaos run notices what it is there to notice."""

import pytest

from tests.chaos.provider import CPUS, Books

pytestmark = pytest.mark.slow


def attempt(name, node="node-0", cpus=1, cards=()):
    return {"id": f"{name}/{node}", "machine": name, "node": node, "number": 1, "cpus": cpus, "cards": cards}


def test_a_repeated_create_makes_nothing_and_one_on_another_node_doubles():
    books = Books(1)
    for node in ("node-0", "node-0", "node-1"):
        books.create(attempt("a", node))
    assert books.made == {"a": 2}


def test_a_card_given_twice_or_too_many_cpus_is_over_capacity():
    books = Books(1)
    books.create(attempt("a", cpus=CPUS - 1, cards=["0"]))
    books.create(attempt("b", cards=["1"]))
    assert books.over_capacity == []
    books.create(attempt("c"))
    books.create(attempt("d", "node-1", cards=["0"]))
    books.create(attempt("e", "node-1", cards=["0"]))
    assert len(books.over_capacity) == 2


def test_a_create_that_comes_after_its_delete_stays_until_it_is_removed():
    books = Books(1)
    assert books.delete(attempt("a")) == "absent"
    books.create(attempt("a"))
    assert [one["machine"] for one in books.listing(None)] == ["a"]
