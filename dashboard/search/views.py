from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import islice
from urllib.parse import urlsplit

from asgiref.sync import sync_to_async
from django.http import HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django_htmx.http import push_url, replace_url

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import NotFound
from dashboard.catalog.resolving import find_template
from dashboard.fleet.answers import scope_for
from dashboard.fleet.cache import current_fleet, require_node
from dashboard.search.forms import SORT_CHOICES, NodesForm
from dashboard.search.shown_node import ShownNode
from dashboard.search.template_fit import template_fit
from dashboard.search.to_compose import compose_query
from scheduler_core.formats.node_export import NODE_COLUMNS, READING_COLUMNS, csv_lines, node_row
from scheduler_core.model.errors import InvalidInput
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.reports.browse import matching_ids

BATCH_ROWS = 500  # of an export; the fleet is locked only while a batch is read, and no batch is kept
FREE_PARTS = ("gpus", "cpus", "memory_gib", "disk_gib")
HEADER = (*NODE_COLUMNS, *READING_COLUMNS)


async def csv_chunks(node_ids: Sequence[int]) -> AsyncIterator[str]:
    lines = csv_lines(HEADER, _rows(node_ids))
    next_chunk = sync_to_async(lambda: "".join(islice(lines, BATCH_ROWS)))
    while chunk := await next_chunk():
        yield chunk


@require_safe
def template_fit_partial(request: UserRequest, name: str) -> HttpResponse:
    if not (template := find_template(name)):
        raise NotFound(f"There is no template named {name}.")
    scope = scope_for(request.user, launch_only=True)
    with current_fleet() as fleet:
        fit = template_fit(fleet, template, scope)
    return render(request, "search/template_fit.html", {"fit": fit})


@require_safe
def nodes(request: UserRequest) -> HttpResponse:
    form = NodesForm(request.GET)
    views = [(name, form.query(view=name)) for name in ("table", "charts")]
    return filtered_page(
        request, form, "search/nodes.html", sort_choices=SORT_CHOICES, views=views, to_compose=compose_query(form)
    )


def filtered_page(request: UserRequest, form: NodesForm, template: str, **context: object) -> HttpResponse:
    """For a template that extends search/filtered.html."""
    response = render(request, template, {"form": form, "chips": form.chips()} | context)
    if request.headers.get("HX-Trigger") != "node-filter":
        return response
    before = type(form)(QueryDict(urlsplit(request.headers.get("HX-Current-URL", "")).query))
    # Typing on in a box that already has a value is not another step for the Back button.
    is_same_step = before.chosen.keys() == form.chosen.keys() and all(
        before.chosen[name] == value for name, value in form.chosen.items() if isinstance(value, list)
    )
    return (replace_url if is_same_step else push_url)(response, request.path + form.query())


@require_safe
def export(request: UserRequest) -> StreamingHttpResponse:
    form = NodesForm(request.GET)
    for name, messages in form.errors.items():
        raise InvalidInput(f"{name}: {messages[0]}", name)
    with current_fleet() as fleet:
        node_ids = matching_ids(fleet, form.node_filter(), form.shown_sort)
    headers = {"Content-Disposition": 'attachment; filename="nodes.csv"'}
    return StreamingHttpResponse(csv_chunks(node_ids), content_type="text/csv; charset=utf-8", headers=headers)


@require_safe
@never_cache  # each visit needs its own page_id, or Back and Launch would lead to the earlier machine
def node(request: UserRequest, node_id: int) -> HttpResponse:
    with current_fleet() as fleet:
        view = require_node(fleet, node_id)
    return render(request, "search/node.html", {"view": view})


def _rows(node_ids: Sequence[int]) -> Iterator[list[object]]:
    """A node that was removed meanwhile is left out."""
    for start in range(0, len(node_ids), BATCH_ROWS):
        with current_fleet() as fleet:
            views = [fleet.view(node_id) for node_id in node_ids[start : start + BATCH_ROWS]]
        yield from map(_row, filter(None, views))


def _row(view: NodeView) -> list[object]:
    source, is_measured = view.source, ShownNode(view).is_measured
    free = [getattr(view.free, part) if is_measured else None for part in FREE_PARTS]
    read_at = source.seen_at and source.seen_at.isoformat(timespec="seconds")
    return [*node_row(view.node), source.name, _yes_or_no(source.simulated), *free, read_at, _yes_or_no(source.stale)]


def _yes_or_no(fact: bool) -> str:
    return "yes" if fact else "no"
