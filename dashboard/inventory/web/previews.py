"""What the preview of an upload shows: its totals and first nodes, its faults, and a choice for each column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dashboard.inventory.models import Source
from scheduler_core.formats.tabular.choices import BY_HEADING, SHEET
from scheduler_core.formats.tabular.reports import ColumnReport, FileReport
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import Node
from scheduler_core.model.source import Inventory

SHOWN_NODES = 10
SHOWN_COLUMNS = 100  # and any further one that is read or asked about


@dataclass(frozen=True)
class Contents:
    first_nodes: Sequence[tuple[Node, list[tuple[str, int]], str]]  # each with its cards by model, and its labels
    nodes: int
    cpus: float
    gpus: int
    workloads: int
    warnings: Sequence[str]
    dropped: int  # nodes of the replaced source that the file leaves out


class Select(NamedTuple):
    id: str
    heading: str
    samples: Sequence[str]
    options: Sequence[tuple[str, str]]  # the first has no value, and names what holds without a choice
    value: str
    is_asked: bool
    is_as_last_time: bool = False


class ShownFault(NamedTuple):
    text: str
    also: str
    selects: Sequence[Select]  # that may answer it


@dataclass(frozen=True)
class Preview:
    contents: Contents | None  # None while there are faults
    faults: Sequence[ShownFault]
    more_faults: str
    sheet: Select | None
    columns: Sequence[Select]
    unlisted_columns: int


def preview_of(report: FileReport, replaces: Source | None) -> Preview:
    groups, table = report.faults.groups, report.table
    asked = {heading for group in groups if group.first.is_question for heading in group.first.headings}
    every = table.columns if table else ()
    columns = [
        _column_select(f"column-{number}", column, column.heading in asked)
        for number, column in enumerate(every, 1)
        if number <= SHOWN_COLUMNS or column.use or column.heading in asked
    ]
    sheet = None
    if table and table.sheets[1:]:
        unchosen = "Choose…" if SHEET in asked else "Automatic" if table.given_sheet else table.sheet
        options = [("", unchosen), *((title, title) for title in table.sheets)]
        sheet = Select("sheet", "Sheet", (), options, table.given_sheet, SHEET in asked)
    selects = {select.heading: select for select in columns} | ({SHEET: sheet} if sheet else {})
    faults = [
        ShownFault(
            group.first.question if table else str(group.first),
            group.also,
            [selects[heading] for heading in group.first.headings[:3] if heading in selects],
        )
        for group in groups
    ]
    contents = None if faults else _contents(report.found, replaces)
    return Preview(contents, faults, report.faults.remainder, sheet, columns, len(every) - len(columns))


def _column_select(select_id: str, column: ColumnReport, is_asked: bool) -> Select:
    if column.given:
        unchosen = "Undo this choice"
    else:
        unchosen = "Choose…" if is_asked else column.use.title if column.use else "Not read"
    offered = [*column.offered, *[BY_HEADING] * column.is_remembered]
    options = [("", unchosen), *((f"{column.heading}={use.name}", use.title) for use in offered)]
    value = f"{column.heading}={column.given}" if column.given else ""
    return Select(
        select_id, column.heading, column.samples, options, value, is_asked, column.is_remembered and not value
    )


def _contents(inventory: Inventory, replaces: Source | None) -> Contents:
    nodes = inventory.nodes
    present = set()
    if replaces:
        readings = replaces.readings.filter(number__lte=replaces.published_number, withdrawn=False)
        present = set(readings.filter(node__made=False).values_list("node__name", flat=True))
    return Contents(
        first_nodes=[(node, _cards(node), _labels(node)) for node in nodes[:SHOWN_NODES]],
        nodes=len(nodes),
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(len(node.gpus) for node in nodes),
        workloads=sum(len(node.workloads) for node in nodes),
        warnings=inventory.warnings,
        dropped=len(present - {node.name for node in nodes}),
    )


def _cards(node: Node) -> list[tuple[str, int]]:
    return list(Counter(map(gpu_label, node.gpus)).items())


def _labels(node: Node) -> str:
    return ", ".join(f"{key}={value}" for key, value in node.labels.items())
