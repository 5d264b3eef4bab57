"""The charts of the fleet as it is now: rows of figures, each row with the filter that a click on it sets."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.base.templatetags.display import number
from dashboard.search.charts.model_rows import ModelRow, joined_note, model_rows
from dashboard.search.forms import NodesForm
from scheduler_core.placement.fleet.categorical import natural_key
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.reports.gpu_prices import lowest_gpu_prices
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.totals import (
    FIT_SIZES,
    Meter,
    ModelGpus,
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
    narrows: tuple[str, ...]  # a field, and then its values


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
        return [(row, self.form.query(**{row.narrows[0]: row.narrows[1:]})) for row in self.rows]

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
UNKNOWN_COLUMN = ChartColumn("Holders unknown", "idle", ("availability", "unknown"))
_ALL_GPU_COLUMNS = (*GPU_COLUMNS[:2], LIMITED_COLUMN, *GPU_COLUMNS[2:], UNKNOWN_COLUMN)
FIT_COLUMNS = [ChartColumn(f"{size} GPU{pluralize(size)}", narrows=("min_free_gpus", str(size))) for size in FIT_SIZES]
CAPACITY_COLUMNS = (
    ChartColumn("Held", "busy"),
    ChartColumn("Free", "free"),
    ChartColumn("Reserved, draining or offline", "offline"),
)


def _chart_row(model: ModelRow, note: str, values: Sequence[float | None]) -> ChartRow:
    return ChartRow(model.name, note, model.simulated, values, ("gpu", *model.labels))


def _sums(rows: Iterable[Iterable[float]]) -> list[float]:
    return [round(sum(column), 2) for column in zip(*rows, strict=True)]


def _by_column(model: ModelGpus) -> tuple[float, ...]:
    gpus, limited = model.gpus, model.limited.gpus
    return gpus.in_use, gpus.obtainable - limited, limited, gpus.blocked, gpus.offline, gpus.unknown


def models_chart(fleet: Fleet, form: NodesForm) -> Chart:
    counts = {(it.label, it.simulated): _by_column(it) for it in gpus_by_model(fleet, form.node_filter())}
    models = model_rows(counts)
    drawn = {
        it: dict(zip(_ALL_GPU_COLUMNS, _sums(counts[label, it.simulated] for label in it.labels), strict=True))
        for it in models[:MOST_MODELS]
    }
    columns = [it for it in _ALL_GPU_COLUMNS if it in GPU_COLUMNS or any(sums[it] for sums in drawn.values())]
    rows = [_chart_row(it, _gpus_note(sums), [sums[at] for at in columns]) for it, sums in drawn.items()]
    note = "Obtainable cards can be had now. Blocked ones are idle but out of reach, as on a draining node."
    if LIMITED_COLUMN in columns:
        note += " Those for a limited time can be had until a planned start, a booking or maintenance."
    note = " ".join(filter(None, [note, joined_note(drawn), _left_out(models, MOST_MODELS, "model")]))
    return Chart("GPUs by model", "counts", columns, rows, form, note, _why_empty(fleet, form.node_filter(), rows))


def _gpus_note(sums: Mapping[ChartColumn, float]) -> str:
    total, unknown = round(sum(sums.values())), sums[UNKNOWN_COLUMN]
    if unknown == total:
        return f"{number(total)} listed"
    return _free_of(sums[GPU_COLUMNS[1]] + sums[LIMITED_COLUMN], total)


def fits_chart(fleet: Fleet, form: NodesForm) -> Chart:
    fits = {(it.label, it.simulated): it.fits.values() for it in fits_by_model(fleet, form.node_filter())}
    models = model_rows(fits)
    rows = [_chart_row(it, "", _sums(fits[label, it.simulated] for label in it.labels)) for it in models[:MOST_MODELS]]
    note = "Machines that fit, one size at a time, by free cards alone."
    if fleet.holding:
        note += " Some may have to end before what is planned."
    why_empty = _why_empty(fleet, form.node_filter(), rows)
    if (
        not all(it.traits.reports_holders for it in fleet.sources.values())
        and totals(fleet, form.node_filter()).real.gpus.unknown
    ):
        note += " Cards whose holders are unknown are not counted."
        why_empty = "It is not known which of these GPUs are free."
    note = " ".join(filter(None, [note, _left_out(models, MOST_MODELS, "model")]))
    return Chart("What fits now", "grid", FIT_COLUMNS, rows, form, note, why_empty)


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
    by_label = lowest_gpu_prices(fleet, form.node_filter())
    prices = {it: _lowest(by_label[label] for label in it.labels) for it in model_rows((it, False) for it in by_label)}
    models = sorted(prices, key=lambda it: (-len(prices[it]), natural_key(it.name)))
    shown = sorted(models[:MOST_MODELS], key=lambda it: -min(prices[it].values()))
    sellers = Counter(provider for model in shown for provider in prices[model])
    providers = sorted(sellers, key=lambda provider: (-sellers[provider], provider))
    drawn = providers[:MOST_PROVIDERS]
    rows = [_chart_row(model, "", list(map(prices[model].get, drawn))) for model in shown]
    note = "A whole machine's lowest list price on demand, divided by its GPUs. Solid blue is the lowest in its row."
    note = " ".join([note, _left_out(models, MOST_MODELS, "model"), _left_out(providers, MOST_PROVIDERS, "provider")])
    return Chart("Price per GPU-hour", "prices", list(map(ChartColumn, drawn)), rows, form, note.strip())


def _lowest(prices: Iterable[Mapping[str, float]]) -> dict[str, float]:
    return dict(sorted((pair for by_provider in prices for pair in by_provider.items()), key=lambda it: -it[1]))


def _capacity_row(source: SourceCapacity, title: str, meter: Meter | None) -> ChartRow:
    name, narrows = f"{title} · {source.source}", ("source", source.source)
    if meter is None:
        return ChartRow(name, "Not reported", source.simulated, None, narrows)
    if not source.reports_holders:
        return ChartRow(name, f"{number(meter.total, 0)} listed", source.simulated, None, narrows)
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
