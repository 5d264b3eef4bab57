import json
from bisect import bisect_right
from itertools import groupby
from typing import Any

from django.core.paginator import Paginator
from django.http import QueryDict

from dashboard.accounts.models import User
from dashboard.live.registry import fragment
from dashboard.machines.scheduling.outlooks import put_in_words
from dashboard.machines.scheduling.queue import QUEUE
from dashboard.search.charts.model_rows import ModelRow, joined_note, model_rows
from dashboard.timeline import listing
from dashboard.timeline.forms import PlanForm
from dashboard.timeline.lanes import NodeLanes
from dashboard.timeline.listing import PAGE_NODES
from scheduler_core.model.durations import DAY, MINUTE
from scheduler_core.reports.occupancy import FreeGpus

# History is recorded every five minutes, which moves the left edge on while nothing else changes.
TOPICS = ["nodes", "sources", "history"]
MOST_LISTED = 20
MOST_MODELS = 6  # of each of real and simulated
CHART_STEP_S = 15 * MINUTE


@fragment("plan-nodes", "timeline/nodes.html", [*TOPICS, "machines"])
def nodes(user: User, params: QueryDict) -> dict[str, Any]:
    form = PlanForm(params)
    found = listing.nodes_in(form, (form.page_number - 1) * PAGE_NODES, PAGE_NODES, or_last_page=True)
    doubts = set(map(str, listing.in_doubt().values_list("id", flat=True)))
    return {
        "form": form,
        "found": found,
        "nodes": [NodeLanes(it, form.since, form.until, doubts, found.now) for it in found.nodes],
        "page": Paginator(range(found.count), PAGE_NODES).get_page(form.page_number),
        "params": QueryDict(form.query().removeprefix("?")),
    }


@fragment("plan-waiting", "timeline/waiting.html", ["nodes", "machines", QUEUE])
def waiting(user: User, params: QueryDict) -> dict[str, Any]:
    lists = [("Bookings in doubt", listing.in_doubt()), ("Waiting with no start yet", listing.unplaced())]
    counted = [(title, put_in_words(machines[:MOST_LISTED]), machines.count()) for title, machines in lists]
    return {"lists": [(title, first, max(count - MOST_LISTED, 0)) for title, first, count in counted if count]}


@fragment("plan-chart", "timeline/chart.html", TOPICS)
def chart(user: User, params: QueryDict) -> dict[str, Any]:
    ahead, until = listing.coming_week(PlanForm(params))
    by_label = {(it.label, it.simulated): it for it in ahead}
    models = model_rows(by_label)
    drawn = [it for _, alike in groupby(models, lambda it: it.simulated) for it in list(alike)[:MOST_MODELS]]
    shown = [_together(it, [by_label[label, it.simulated] for label in it.labels]) for it in drawn]
    since = (until - 7 * DAY) // MINUTE * MINUTE
    days = [since + day * DAY for day in range(7)]
    panels = [{"top": model.total, "steps": _thinned(model, since)} for model in shown]
    return {
        "models": shown,
        "days": [(day, [_fewest(model, day, day + DAY) for model in shown]) for day in days],
        "joined": joined_note(drawn),
        "left_out": len(models) - len(shown),
        "figures": json.dumps({"kind": "ahead", "since": since, "until": since + 7 * DAY, "panels": panels}),
    }


def _step_at(model: FreeGpus, moment: float) -> int:
    return max(bisect_right(model.steps, moment, key=lambda step: step[0]) - 1, 0)


def _together(row: ModelRow, parts: list[FreeGpus]) -> FreeGpus:
    times = sorted({at for part in parts for at, _ in part.steps})
    steps = [(at, sum(part.steps[_step_at(part, at)][1] for part in parts)) for at in times]
    return FreeGpus(row.name, row.simulated, sum(part.total for part in parts), steps)


def _fewest(model: FreeGpus, start: float, end: float) -> float:
    return min(free for at, free in model.steps[_step_at(model, start) :] if at < end)


def _thinned(model: FreeGpus, since: float) -> list[tuple[float, float]]:
    """Where many changes crowd together, the lowest and the last of them stand for all."""
    steps = [(since, model.steps[0][1])]
    for _, group in groupby(model.steps[1:], lambda step: step[0] // CHART_STEP_S):
        crowd = list(group)
        steps += dict.fromkeys((min(crowd, key=lambda step: step[1]), crowd[-1]))
    return steps
