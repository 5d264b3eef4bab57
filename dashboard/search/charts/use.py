"""The chart of what a node's cards, or a machine, did in the last hour, day or month."""

import json
from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

from dashboard.samples.recording import MACHINE_GOOD_FOR_SECONDS
from dashboard.samples.store import SPANS, Span, Steps
from dashboard.samples.subjects import OWN


class Panel(NamedTuple):
    title: str
    unit: str
    usual_top: float | None
    rows: dict[str, list[float | None]]  # by name, a figure for each step. Several make a heatmap

    @property
    def top(self) -> float:
        """Of its scale."""
        return max(self.usual_top or 0, *(it or 0 for row in self.rows.values() for it in row)) or 1

    def spread(self) -> list[tuple[str, float | None, float | None]]:
        """Each row's average and highest."""
        known = {name: [it for it in figures if it is not None] for name, figures in self.rows.items()}
        return [(name, fmean(it) if it else None, max(it, default=None)) for name, it in known.items()]


def chosen_span(params: Mapping[str, Any]) -> Span:
    return SPANS.get(params.get("period", ""), SPANS["hour"])


def own_panels(steps: Steps, cpus: float | None, memory_gib: float | None) -> list[Panel]:
    return [
        Panel("CPUs used", "CPUs", cpus, {"Machine": _row(steps, OWN, 0, places=2)}),
        Panel("Memory used", "GiB", memory_gib, {"Machine": _row(steps, OWN, 1, places=2)}),
    ]


def card_panels(steps: Steps, indexes: Mapping[str, int], memory_gib: float | None) -> list[Panel]:
    """`indexes` has each part's card."""

    def rows(figure: int, places: int = 0) -> dict[str, list[float | None]]:
        return {f"GPU {index}": _row(steps, part, figure, places) for part, index in indexes.items()}

    return [
        Panel("GPU utilisation", "%", 100, rows(0)),
        Panel("GPU memory used", "GiB", memory_gib, rows(1, places=1)),
        Panel("GPU temperature", "°C", 90, rows(2)),
        Panel("GPU power", "W", None, rows(3)),
    ]


def _row(steps: Steps, part: str, figure: int, places: int) -> list[float | None]:
    figures = (parts[part][figure] if part in parts else None for parts in steps.values())
    return [None if it is None else round(it, places or None) for it in figures]


def chart_context(steps: Steps, span: Span, panels: list[Panel], *, simulated: bool) -> dict[str, Any]:
    panels = [panel for panel in panels if any(it is not None for row in panel.rows.values() for it in row)]
    figures = {
        "kind": "use",
        "since": min(steps),
        "step": span.step_seconds,
        "bridged": MACHINE_GOOD_FOR_SECONDS,  # a shorter silence is only the time between two measurements
        "panels": [{"unit": panel.unit, "top": panel.top, "rows": panel.rows} for panel in panels],
    }
    return {
        "periods": [(name, it == span) for name, it in SPANS.items()],
        "step_seconds": span.step_seconds,
        "panels": panels,
        "figures": json.dumps(figures, separators=(",", ":")),
        "simulated": simulated,
    }
