"""The chart of allocation over time. Real and simulated sources get a panel each, and are never added together."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any, NamedTuple

from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.search.forms import NodesForm
from dashboard.search.history import HOUR, SNAPSHOT_SECONDS, Level, level_of, levels_since, start_of, summed
from scheduler_core.reports.node_filter import NO_GPU, NodeFilter


class ChartRange(NamedTuple):
    title: str
    length: timedelta
    step_seconds: int


PERIODS = {
    "day": ChartRange("24 h", timedelta(days=1), SNAPSHOT_SECONDS),
    "week": ChartRange("Week", timedelta(days=7), HOUR),
    "month": ChartRange("Month", timedelta(days=30), 3 * HOUR),
}
# From the bottom up: words and look.
BANDS = {
    "GPU": (
        ("launched here", "ours"),
        ("started elsewhere", "busy"),
        ("blocked", "blocked"),
        ("obtainable", "room"),
        ("offline", "offline"),
    ),
    "CPU": (("held", "busy"), ("not held", "idle")),
}


def _heights(level: Level, resource: str) -> list[float]:
    gpus = [level.ours, level.others, level.blocked, level.obtainable, level.offline]
    heights = gpus if resource == "GPU" else [level.cpus_used, level.cpus_total - level.cpus_used]
    return [round(height, 2) for height in heights]


@dataclass(frozen=True)
class Panel:
    simulated: bool
    points: dict[datetime, list[float]]

    def spread(self) -> list[tuple[float, float, float]]:
        """For each band: its lowest, average and highest."""
        return [(min(band), fmean(band), max(band)) for band in zip(*self.points.values(), strict=True)]


def past_context(form: NodesForm) -> dict[str, Any]:
    period, node_filter = PERIODS[form.shown_period], form.node_filter()
    until = start_of(timezone.now(), SNAPSHOT_SECONDS) + timedelta(seconds=SNAPSHOT_SECONDS)
    since = until - period.length
    found = {
        simulated: levels_since(since, period.step_seconds, sources, _labels(node_filter))
        for simulated, sources in _sources(node_filter).items()
    }
    resource = "GPU" if any(level.gpus for levels in found.values() for level in levels.values()) else "CPU"
    panels = [
        Panel(simulated, {at: _heights(it, resource) for at, it in found[simulated].items()}) for simulated in found
    ]
    panels = [panel for panel in panels if any(map(any, panel.points.values()))]
    figures = {
        "kind": "history",
        "resource": resource,
        "bands": BANDS[resource],
        "step": period.step_seconds,
        "since": since.timestamp(),
        "until": until.timestamp(),
        "panels": [
            {"simulated": it.simulated, "points": [(at.timestamp(), heights) for at, heights in it.points.items()]}
            for it in panels
        ],
    }
    return {
        "form": form,
        "resource": resource,
        "figures": json.dumps(figures, separators=(",", ":")),
        "panels": [(it.simulated, list(zip(BANDS[resource], it.spread(), strict=True))) for it in panels],
        "all_simulated": [panel.simulated for panel in panels] == [True],
        "periods": [(name, it.title, form.query(period=name) or "?") for name, it in PERIODS.items()],
        "ignores_filters": node_filter != NodeFilter(sources=node_filter.sources, gpu_models=node_filter.gpu_models),
    }


def present_figures(form: NodesForm, levels: dict[str, dict[str, Level]]) -> str:
    """The right edge of the chart, which must agree with the other charts between two snapshots too."""
    node_filter = form.node_filter()
    edges = {}
    for simulated, sources in _sources(node_filter).items():
        level = summed(level_of(levels.get(source.name, {}), _labels(node_filter)) for source in sources)
        edges["simulated" if simulated else "real"] = {resource: _heights(level, resource) for resource in BANDS}
    return json.dumps(edges)


def _sources(node_filter: NodeFilter) -> dict[bool, list[Source]]:
    """The real ones, then the simulated ones."""
    wanted = [it for it in Source.objects.all() if not node_filter.sources or it.name in node_filter.sources]
    return {simulated: [it for it in wanted if it.simulated == simulated] for simulated in (False, True)}


def _labels(node_filter: NodeFilter) -> set[str]:
    return {"" if label == NO_GPU else label for label in node_filter.gpu_models}
