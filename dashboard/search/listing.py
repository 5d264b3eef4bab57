"""What the Nodes page's table and facets show."""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.http import QueryDict
from django.utils import timezone

from dashboard.fleet.cache import current_fleet
from dashboard.samples.present import cards_now
from dashboard.search.forms import FACETS, SORTS, NodesForm, value_label
from dashboard.search.left_out import left_out_by
from dashboard.search.shown_node import ShownNode
from scheduler_core.model.gpu_names import label_beside
from scheduler_core.reports.browse import FacetValue, browse, facets
from scheduler_core.reports.node_filter import UNKNOWN_PLACE

PAGE_ROWS = 25
OPEN_OPTIONS, MOST_OPTIONS = 8, 60  # of one facet, apart from those that are ticked
HEADS = {
    "name": "Node",
    "gpu": "GPU",
    "free_gpus": "Free GPUs",
    "free_cpus": "CPUs held",
    "free_memory_gib": "RAM held, GiB",
    "source": "Source",
    "place": "Place",
    "usd_per_hour": "Per hour",
    "age": "Age",
}


class Head(NamedTuple):
    title: str
    sorts_by: str
    query: str
    order: str  # for aria-sort, or ""
    is_number: bool


class Option(NamedTuple):
    value: str
    label: str
    real: int
    simulated: int
    checked: bool


def table_context(form: NodesForm, username: str) -> dict[str, Any]:
    rows = PAGE_ROWS if form.shown_view == "table" else 0
    node_filter, number = form.node_filter(), form.page_number
    with current_fleet() as fleet:
        found = browse(fleet, node_filter, form.shown_sort, min((number - 1) * rows, len(fleet)), rows)
        if number > (last := max(ceil(found.count / PAGE_ROWS), 1)):
            number = last
            found = browse(fleet, node_filter, form.shown_sort, (number - 1) * rows, rows)
        fleet_size, left_out = len(fleet), left_out_by(form, fleet, found.unreported)
    uses = cards_now(found.views, timezone.now())
    shown = [ShownNode(view, username, uses[view.id]) for view in found.views]
    return {
        "form": form,
        "count": found.count,
        "totals": found.totals,
        "fleet_size": fleet_size,
        "left_out": left_out,
        "counts_free_gpus": any(it.count for clause in node_filter.clauses for it in clause.gpus),
        "heads": [_head(form, name, title) for name, title in HEADS.items()],
        "hosts": [it for it in shown if not it.is_offer],
        "offers": [it for it in shown if it.is_offer],
        "page": Paginator(range(found.count), PAGE_ROWS).page(number),
        "params": QueryDict(form.query().removeprefix("?")),
    }


def _head(form: NodesForm, name: str, title: str) -> Head:
    order = {name: "ascending", f"-{name}": "descending"}.get(form.shown_sort, "")
    descends_next = order == "ascending" if order else SORTS[name].largest_first
    query = form.query(sort=f"-{name}" if descends_next else name)
    if order and name in ("free_cpus", "free_memory_gib"):
        title += " · by free"  # the column shows what is held, and the arrow must not seem to be about that
    return Head(title, SORTS[name].title, query, order, name in ("usd_per_hour", "age"))


def facets_context(form: NodesForm) -> dict[str, Any]:
    with current_fleet() as fleet:
        counted = facets(fleet, form.node_filter())
    groups = [_facet(form, name, counted[facet.filter_field]) for name, facet in FACETS.items()]
    return {
        "facets": [group for group in groups if group],
        "any_simulated": any(value.simulated for values in counted.values() for value in values),
    }


def _facet(form: NodesForm, name: str, values: list[FacetValue]) -> dict[str, Any] | None:
    ticked = form.chosen.get(name, ())
    if not ticked and name not in form.errors and all(it.value == UNKNOWN_PLACE for it in values):
        return None
    labels = [it.value for it in values]
    shown = partial(label_beside, others=labels) if name == "gpu" else partial(value_label, name)
    options = [
        Option(it.value, shown(it.value), it.count - it.simulated, it.simulated, it.value in ticked)
        for place, it in enumerate(values)
        if place < MOST_OPTIONS or it.value in ticked
    ]
    open_count = OPEN_OPTIONS if len(options) > 1.5 * OPEN_OPTIONS else len(options)  # a few more need no fold
    folded = options[open_count:]
    return {
        "name": name,
        "title": FACETS[name].title,
        "errors": form.errors.get(name, ""),
        "options": options[:open_count],
        "folded": folded,
        "starts_open": any(option.checked for option in folded),
        "left_out": len(values) - len(options),
    }
