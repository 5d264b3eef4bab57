from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.base.refusals import NotFound
from dashboard.fleet.cache import current_fleet, require_node
from dashboard.live.registry import fragment
from dashboard.samples.past import node_past
from dashboard.samples.present import cards_now
from dashboard.samples.subjects import ACTIVITY, NODE
from dashboard.search import listing
from dashboard.search.charts import over_time, present, use
from dashboard.search.forms import NodesForm
from dashboard.search.history import present_levels
from dashboard.search.shown_node import ShownNode
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import NodeView

FLEET = ["nodes", "sources"]
NODE_USE = NODE + "{id}"


@fragment("node-table", "search/node_table.html", [*FLEET, ACTIVITY])
def table(user: User, params: QueryDict) -> dict[str, Any]:
    return listing.table_context(NodesForm(params), user.username)


@fragment("node-facets", "search/node_facets.html", FLEET)
def facets(user: User, params: QueryDict) -> dict[str, Any]:
    return listing.facets_context(NodesForm(params))


@fragment("node-head", "search/node.html#head", FLEET)
@fragment("node-holders", "search/node.html#holders", FLEET)
@fragment("node-holds", "search/node.html#holds", FLEET)
@fragment("node-facts", "search/node.html#facts", FLEET)
def node(user: User, params: QueryDict) -> dict[str, Any]:
    view = _view(params)
    return {"view": view, "node": view.node, "shown": ShownNode(view, user.username)}


@fragment("node-cards", "search/node.html#cards", [*FLEET, NODE_USE])
def node_cards(user: User, params: QueryDict) -> dict[str, Any]:
    view = _view(params)
    return {"view": view, "shown": ShownNode(view, user.username, cards_now([view], timezone.now())[view.id])}


@fragment("node-chart", "search/charts/use.html", [NODE_USE])
def node_chart(user: User, params: QueryDict) -> dict[str, Any]:
    view, span = _view(params), use.chosen_span(params)
    if (steps := node_past(view, span, timezone.now())) is None:
        return {}
    indexes = {str(card.index): card.index for card in view.cards}
    panels = use.card_panels(steps, indexes, max(card.memory_gib or 0 for card in view.cards))
    return use.chart_context(steps, span, panels, simulated=view.source.simulated)


def _view(params: QueryDict) -> NodeView:
    if not (node_id := params.get("id", "")[:18]).isdecimal():
        raise NotFound("There is no such node.")
    with current_fleet() as fleet:
        return require_node(fleet, int(node_id))


def _chart(make: Callable[[Fleet, NodesForm], present.Chart], user: User, params: QueryDict) -> dict[str, Any]:
    form = NodesForm(params)
    with current_fleet() as fleet:
        return {"chart": make(fleet, form)}


fragment("chart-models", "search/charts/rows.html", FLEET)(partial(_chart, present.models_chart))
fragment("chart-fits", "search/charts/rows.html", FLEET)(partial(_chart, present.fits_chart))
fragment("chart-prices", "search/charts/rows.html", FLEET)(partial(_chart, present.prices_chart))
fragment("chart-capacity", "search/charts/rows.html", FLEET)(partial(_chart, present.capacity_chart))


@fragment("chart-history", "search/charts/history.html", topics=["history"])
def history(user: User, params: QueryDict) -> dict[str, Any]:
    return over_time.past_context(NodesForm(params))


# Apart from the history, so that a change in the fleet does not read a month of snapshots again.
@fragment("chart-history-edge", "search/charts/history.html#edge", FLEET)
def history_edge(user: User, params: QueryDict) -> dict[str, Any]:
    with current_fleet() as fleet:
        levels = present_levels(fleet)
    return {"edge": over_time.present_figures(NodesForm(params), levels)}
