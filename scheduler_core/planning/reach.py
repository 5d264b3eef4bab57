"""The sources on which a change can alter what the plan says to a request. A change elsewhere needs no new plan."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler_core.model.requests.query import Comparison, Logic, Query, Variable, parse_query
from scheduler_core.model.requests.request import size_lock_of
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Mask
from scheduler_core.placement.rules.conditions import OnSource
from scheduler_core.placement.rules.query import query_condition
from scheduler_core.planning.candidates import Candidates

_FREE = {"$free_gpus", "$free_vcpus", "$free_ram_mb", "$free_disk_mb"}  # each is highest on an empty node
_FOLLOWING_CLAIMS = _FREE | {"$vcpus_used", "$disk_mb_used", "$num_instances"}


class Reach(NamedTuple):
    by_readings: frozenset[str]  # the sources that it may use, whatever their nodes are like
    by_claims: frozenset[str]  # those of them with a node that could take it, as machines come and go
    heeds_all_claims: bool = False  # its hints name work that may be anywhere


def reach_of(candidates: Candidates) -> Reach:
    decision, request = candidates.decision, candidates.search.request
    sources, hints = decision.fleet.sources, request.hints
    rules = [it.condition for it in decision.requirements if isinstance(it.condition, OnSource)]
    usable = frozenset(name for name, source in sources.items() if all(rule.holds(source) for rule in rules))
    by_readings = frozenset(sources) if size_lock_of(request) else usable  # a lock goes by the best offer of all
    if hints.group or hints.same_hosts or hints.different_hosts:
        return Reach(frozenset(sources), usable, heeds_all_claims=True)
    possible, table = candidates.apart_from_query, decision.table
    if hints.queries and (query := parse_query(hints.queries)):
        possible = possible & _may_be(True, query, table, table.if_empty())
    names = table.column("source").pool.values
    codes = np.flatnonzero(np.bincount(table.codes("source")[possible])).tolist()
    return Reach(by_readings, frozenset(str(names[code]) for code in codes))


def _may_be(outcome: bool, query: Query, table: FleetView, emptied: FleetView) -> Mask:
    """The nodes on which the query could have this outcome under some claims. In doubt, it could."""
    if isinstance(query, Logic):
        if query.operator == "not":
            return _may_be(not outcome, query.parts[0], table, emptied)
        join = np.logical_and if (query.operator == "and") == outcome else np.logical_or
        joined: Mask = join.reduce([_may_be(outcome, part, table, emptied) for part in query.parts])
        return joined
    if not any(isinstance(it, Variable) and it.name in _FOLLOWING_CLAIMS for it in query.operands):
        passes = query_condition(query).mask(table)
        return passes if outcome else ~passes
    if outcome and (floor := _as_floor(query)):
        return query_condition(floor).mask(emptied) | query_condition(floor).mask(table)
    return np.ones(len(table), bool)


def _as_floor(query: Comparison) -> Comparison | None:
    """The least that must be free for it to hold, if it sets one."""
    first, *others = query.operands
    numbers = [it for it in others if isinstance(it, float)]
    if not (isinstance(first, Variable) and first.name in _FREE) or numbers != others or "<" in query.operator:
        return None
    return replace(query, operator=">" if query.operator == ">" else ">=", operands=(first, min(numbers)))
