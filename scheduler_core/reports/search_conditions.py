"""Which nodes a search finds."""

import re
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Mask
from scheduler_core.placement.rules.conditions import OneOf
from scheduler_core.placement.rules.footprint import PARTS
from scheduler_core.placement.rules.hints import in_subnet
from scheduler_core.reports.search_terms import Address, Country, Gpus, Room, Term, Text
from scheduler_core.reports.wanted_cards import WantedCards

_SEARCHED = (
    "name",
    "source",
    "region",
    "country",
    "city",
    "cell",
    "instance_type",
    "provider",
    "label_text",
    "holders",
)
_PART_OF_AN_ADDRESS = re.compile(r"[0-9a-f]*[.:][0-9a-f.:]*")  # `12` or `db` alone would be in most addresses


def found_by(table: FleetView, q: str, cards: WantedCards) -> Mask:
    """`cards` has the clauses of `q`."""
    found = np.ones(len(table), bool)
    for clause in cards.clauses:
        found &= reduce(or_, (_meets(table, term, cards) for term in clause.terms))
    if any(it.least_gib for clause in cards.clauses for it in clause.gpus):
        found &= cards.mask(table)
    if not all(len(it.terms) == 1 and isinstance(it.terms[0], Text) for it in cards.clauses):
        found |= _has_text(table, q.strip(), ("name",), whole=True)  # a node that is called t4 or 2x is still found
    return found


def _meets(table: FleetView, term: Term, cards: WantedCards) -> Mask:
    """An offer has all that it lists, as it has for a request."""
    match term:
        case Text():
            columns = (*_SEARCHED, "ip") if _PART_OF_AN_ADDRESS.fullmatch(term.text) else _SEARCHED
            return _has_cards(table, term, cards) | _has_text(table, term.text, columns)
        case Country():
            return OneOf("country", [term.name]).mask(table) | _has_word(table, term.typed)
        case Address():
            return in_subnet(term.subnet).mask(table) | _has_word(table, term.typed)
        case Room():
            left = table.number(f"left_{term.part}")
            enough: Mask = (left >= round(term.amount * PARTS[term.part])) | (np.isnan(left) & cards.with_unknown)
            return enough & table.online()
        case Gpus(count=0):
            return _has_cards(table, term, cards)
        case Gpus():
            return (replace(cards, counted=term).most_free(table) >= term.count) & table.online()


def _has_cards(table: FleetView, term: Term, cards: WantedCards) -> Mask:
    card_groups = table.fleet.card_groups
    return table.spread("card_set", card_groups.card_sets_with(cards.named_by([term], card_groups)))


def _has_word(table: FleetView, word: str) -> Mask:
    """Apart from the country, where `Sudan` is a word of South Sudan."""
    return _has_text(table, word, tuple(it for it in _SEARCHED if it != "country"), whole=True)


def _has_text(table: FleetView, text: str, columns: tuple[str, ...], *, whole: bool = False) -> Mask:
    mask = np.zeros(len(table), bool)
    for column in columns:
        if (values := table.column(column).pool.containing(text, whole=whole)).any():
            mask |= table.spread(column, values)
    return mask
