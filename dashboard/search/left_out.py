"""The notice of what a filter leaves out unexpectedly, with the addresses that take it in."""

from typing import NamedTuple

from dashboard.search.forms import NodesForm
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.reports.left_out import Unreported, similar_models
from scheduler_core.reports.search_terms import Clause, Gpus

MOST_SIMILAR = 4
_UNREPORTED = {
    "gpu_memory_gib": "GPU memory",
    "free_memory_gib": "memory",
    "free_disk_gib": "disk",
    "usd_per_hour": "price",
}


class LeftOut(NamedTuple):
    unreported_nodes: int
    unreported_figures: list[str]
    with_unknown_query: str
    similar: list[tuple[str, str]]  # each a model, and the query that adds it


def left_out_by(form: NodesForm, fleet: Fleet, unreported: Unreported | None) -> LeftOut:
    node_filter = form.node_filter()
    similar = similar_models(fleet, node_filter)[:MOST_SIMILAR]
    return LeftOut(
        unreported.nodes if unreported else 0,
        [_UNREPORTED[name] for name in unreported.figures] if unreported else [],
        form.query(with_unknown="on"),
        [(family, form.query(q=_also_for(node_filter.clauses, family))) for family in similar],
    )


def _also_for(clauses: tuple[Clause, ...], family: str) -> str:
    """The search, with this model as one more choice beside the one that its name starts with."""
    typed = []
    for clause in clauses:
        beside = [it for it in clause.gpus if it.family and family.startswith(it.family)]
        typed.append(Clause((*clause.terms, *(Gpus(family, count=it.count) for it in beside[:1]))).typed)
    return " ".join(typed)
