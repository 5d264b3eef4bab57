"""The charts of the fleet as it is now: rows of figures, each row with the filter that a click on it sets."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.base.templatetags.display import number
from dashboard.search.forms import NodesForm
from scheduler_core.placement.fleet.categorical import natural_key
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.reports.gpu_prices import lowest_gpu_prices
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.totals import (
    FIT_SIZES,
    Meter,
    SourceCapacity,
    capacity_by_source,
    fits_by_model,
    gpus_by_model,
    totals,
)

MOST_MODELS, MOST_SOURCES, MOST_PROVIDERS = 10, 5, 9


@dataclass(frozen=True)
class ChartColumn:
    title: str
    look: str = ""  # see `look` in chart-style.js, and a class in charts.css
    narrows: tuple[str, str] | None = None  # a field and value that a click adds to the row's


@dataclass(frozen=True)
class ChartRow:
    name: str
    note: str
    simulated: bool
    values: Sequence[float | None] | None  # by column; None when unknown
    narrows: tuple[str, str]


@dataclass(frozen=True)
class Chart:
    title: str
    kind: str
    columns: Sequence[ChartColumn]
    rows: Sequence[ChartRow]
    form: NodesForm
    note: str = ""
    why_empty: str = ""

    @property
    def all_simulated(self) -> bool:
        return bool(self.rows) and all(row.simulated for row in self.rows)

    def linked_rows(self) -> list[tuple[ChartRow, str]]:
        return [(row, self.form.query(**dict([row.narrows]))) for row in self.rows]

    def figures(self) -> str:
        columns = [vars(column) for column in self.columns]
        rows = [{"values": row.values, "narrows": row.narrows} for row in self.rows]
        return json.dumps({"kind": self.kind, "columns": columns, "rows": rows})


GPU_COLUMNS = (
    ChartColumn("Held", "busy"),
    ChartColumn("Obtainable", "free", ("availability", "free_gpu")),
    ChartColumn("Idle but blocked", "blocked", ("availability", "blocked")),
    ChartColumn("Offline", "offline", ("availability", "offline")),
)
LIMITED_COLUMN = ChartColumn("For a limited time", "room", ("availability", "free_gpu"))
FIT_COLUMNS = [ChartColumn(f"{size} GPU{pluralize(size)}", narrows=("min_free_gpus", str(size))) for size in FIT_SIZES]
CAPACITY_COLUMNS = (
    ChartColumn("Held", "busy"),
    ChartColumn("Free", "free"),
    ChartColumn("Reserved, draining or offline", "offline"),
)


def models_chart(fleet: Fleet, form: NodesForm) -> Chart:
    models = gpus_by_model(fleet, form.node_filter())
    rows, any_limited = [], any(model.limited.gpus for model in models[:MOST_MODELS])
    columns = (*GPU_COLUMNS[:2], LIMITED_COLUMN, *GPU_COLUMNS[2:]) if any_limited else GPU_COLUMNS
    for model in models[:MOST_MODELS]:
        gpus = model.gpus
        free = (gpus.obtainable - model.limited.gpus, model.limited.gpus) if any_limited else (gpus.obtainable,)
        values = [round(count, 2) for count in (gpus.in_use, *free, gpus.blocked, gpus.offline)]
        rows.append(
            ChartRow(model.label, _free_of(gpus.obtainable, gpus.total), model.simulated, values, ("gpu", model.label))
        )
    note = "Obtainable cards can be had now. Blocked ones are idle but out of reach, as on a draining node."
    if any_limited:
        note += " Those for a limited time can be had until a planned start, a booking or maintenance."
    note = f"{note} {_left_out(models, MOST_MODELS, 'model')}"
    return Chart("GPUs by model", "counts", columns, rows, form, note, _why_empty(fleet, form.node_filter(), rows))


def fits_chart(fleet: Fleet, form: NodesForm) -> Chart:
    models = fits_by_model(fleet, form.node_filter())
    rows = [
        ChartRow(it.label, "", it.simulated, list(it.fits.values()), ("gpu", it.label)) for it in models[:MOST_MODELS]
    ]
    later = " Some may have to end before what is planned." if fleet.holding else ""
    note = (
        f"Machines that fit, one size at a time, by free cards alone.{later} {_left_out(models, MOST_MODELS, 'model')}"
    )
    return Chart("What fits now", "grid", FIT_COLUMNS, rows, form, note, _why_empty(fleet, form.node_filter(), rows))


def capacity_chart(fleet: Fleet, form: NodesForm) -> Chart:
    sources = sorted(capacity_by_source(fleet, form.node_filter()), key=lambda it: (it.simulated, -it.cpus.total))
    rows = [
        _capacity_row(source, title, meter)
        for source in sources[:MOST_SOURCES]
        for title, meter in (("CPUs", source.cpus), ("Memory, GiB", source.memory_gib), ("Disk, GiB", source.disk_gib))
    ]
    gaps = [sentence for source in sources[:MOST_SOURCES] for sentence in _unreported(source)]
    note = " ".join([*gaps, _left_out(sources, MOST_SOURCES, "source")]).strip()
    why_empty = _why_empty(fleet, form.node_filter(), rows)
    return Chart("CPU, memory and disk by source", "shares", CAPACITY_COLUMNS, rows, form, note, why_empty)


def prices_chart(fleet: Fleet, form: NodesForm) -> Chart:
    """The models and providers that can be compared with the most others come first."""
    prices = lowest_gpu_prices(fleet, form.node_filter())
    models = sorted(prices, key=lambda label: (-len(prices[label]), natural_key(label)))
    shown = sorted(models[:MOST_MODELS], key=lambda label: -min(prices[label].values()))
    sellers = Counter(provider for label in shown for provider in prices[label])
    providers = sorted(sellers, key=lambda provider: (-sellers[provider], provider))
    drawn = providers[:MOST_PROVIDERS]
    rows = [ChartRow(label, "", False, list(map(prices[label].get, drawn)), ("gpu", label)) for label in shown]
    note = "A whole machine's lowest list price on demand, divided by its GPUs. Solid blue is the lowest in its row."
    note = " ".join([note, _left_out(models, MOST_MODELS, "model"), _left_out(providers, MOST_PROVIDERS, "provider")])
    return Chart("Price per GPU-hour", "prices", list(map(ChartColumn, drawn)), rows, form, note.strip())


def _capacity_row(source: SourceCapacity, title: str, meter: Meter | None) -> ChartRow:
    name, narrows = f"{title} · {source.source}", ("source", source.source)
    if meter is None:
        return ChartRow(name, "Not reported", source.simulated, None, narrows)
    places = 1 if meter.total < 100 else 0
    values = [
        round(amount, places) for amount in (meter.used, meter.free, max(meter.total - meter.used - meter.free, 0))
    ]
    return ChartRow(name, _free_of(values[1], round(meter.total, places)), source.simulated, values, narrows)


def _unreported(source: SourceCapacity) -> list[str]:
    return [
        f"{title} is unknown on {number(meter.unknown_nodes)} of {number(source.nodes)} nodes of {source.source}."
        for title, meter in (("Memory", source.memory_gib), ("Disk", source.disk_gib))
        if meter and meter.unknown_nodes
    ]


def _free_of(free: float, total: float) -> str:
    return f"{number(free)} of {number(total)} free"


def _left_out(found: Sequence[Any], most: int, noun: str) -> str:
    more = len(found) - most
    return f"Not drawn: {more} more {noun}{pluralize(more)}. Filter by {noun} to see the rest." if more > 0 else ""


def _why_empty(fleet: Fleet, node_filter: NodeFilter, rows: Sequence[ChartRow]) -> str:
    if rows:
        return ""
    if not len(fleet):
        return "There are no nodes yet."
    found = totals(fleet, node_filter)
    if found.real.nodes or found.simulated.nodes:
        return "None of these nodes has a GPU."
    if found.public_nodes:
        return "Public grid nodes count only when the filter names their source."
    return "Listed offers never count as capacity." if found.offers else "No node matches the filter."
