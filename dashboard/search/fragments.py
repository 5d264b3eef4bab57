from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import QueryDict

from dashboard.accounts.models import User
from dashboard.live.registry import fragment
from dashboard.search.charts import over_time, present
from dashboard.search.fleet_copy import current_fleet
from dashboard.search.forms import NodesForm
from dashboard.search.history import present_levels
from scheduler_core.placement.fleet import Fleet

FLEET = ["nodes", "sources"]


def _chart(make: Callable[[Fleet, NodesForm], present.Chart], user: User, params: QueryDict) -> dict[str, Any]:
    form = NodesForm(params)
    with current_fleet() as fleet:
        return {"chart": make(fleet, form)}


fragment("chart-models", "search/charts/rows.html", FLEET)(partial(_chart, present.models_chart))
fragment("chart-fits", "search/charts/rows.html", FLEET)(partial(_chart, present.fits_chart))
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
