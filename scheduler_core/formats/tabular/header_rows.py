"""A heading for each column that tells it from the others, with its unit if a row of units follows the header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from scheduler_core.formats.tabular.choices import SECTIONS, TOTALS, heading_key
from scheduler_core.formats.tabular.headings import Column, Schema
from scheduler_core.formats.tabular.records import UNKNOWN_TEXTS, shortened
from scheduler_core.formats.tabular.sheets import MAX_COLUMNS, Header, filled_cells, is_blank_or_comment
from scheduler_core.model.errors import InvalidInput

BY_PLACE = re.compile(r"column [0-9]+\)?$")  # ends the key of a heading that is empty or repeated
_MAX_HEADING_LENGTH = 80
_COUNTS = frozenset({"#", "count", "pcs", "cards", "qty", "no.", "number"})
_NO_UNIT = UNKNOWN_TEXTS | _COUNTS | {"text", "string", "unit", "units"}


class Heading(NamedTuple):
    title: str
    written: str  # in the header's cell
    unit: str  # in the cell below
    is_by_place: bool  # it is empty or repeated, so it may be another column's in the next file

    def readings(self, place: int, schema: Schema) -> list[Column]:
        """A unit that fits none of the heading's fields leaves none."""
        bare, with_unit = (schema.readings(place, text) for text in (self.written, f"{self.written} {self.unit}"))
        stated = {it.field.name: it for it in with_unit if it.states_unit}
        found = []
        for column in bare:
            repeats = column.states_unit and (column.field.units or {}).get(self.unit.lower()) == column.per_unit
            if not self.unit or repeats or column.field.units is None:
                found.append(column)
            elif column.field.name in stated:
                found.append(stated[column.field.name])
        return [column._replace(heading=self.title) for column in (found if bare else with_unit)]


def row_of_units(header: Header, schema: Schema) -> Sequence[object]:
    """The row under the header, if it holds nothing but units."""
    try:
        below = next(islice(header.sheet.rows(), header.number, None), ())[:MAX_COLUMNS]
    except InvalidInput:  # reported with the rows
        return ()
    cells = {place: _unit(text).lower() for place, text in filled_cells(below).items()}
    if is_blank_or_comment(below) or any(re.search("[0-9]", text) for text in cells.values()):
        return ()
    headings = filled_cells(header.cells)
    fields = {place: found[0].field for place in cells if (found := schema.readings(place, headings.get(place, "")))}
    if any(field.required and field.units is None and cells[at] not in _NO_UNIT for at, field in fields.items()):
        return ()
    units = _COUNTS.union(*(field.units or () for field in schema.fields))
    is_unit = (fields[place].units is not None if place in fields else text in units for place, text in cells.items())
    return below if any(is_unit) else ()


def headings_of(header: Header, units_row: Sequence[object]) -> list[Heading]:
    written = {place: " ".join(text.split()) for place, text in filled_cells(header.cells).items()}
    units = {
        place: _unit(text) for place, text in filled_cells(units_row).items() if _unit(text).lower() not in _NO_UNIT
    }
    titles = [_title(written.get(place, ""), units.get(place, "")) for place in range(len(header.cells))]
    uses = Counter(map(heading_key, [*titles, SECTIONS, TOTALS]))
    headings = []
    for place, title in enumerate(titles):
        if is_by_place := not title or uses[heading_key(title)] > 1:
            title = f"{title} (column {place + 1})" if title else f"Column {place + 1}"
        headings.append(Heading(title, written.get(place, ""), units.get(place, ""), is_by_place))
    return headings


def _unit(text: str) -> str:
    return " ".join(text.strip("()[]").split()).removeprefix("in ")


def _title(written: str, unit: str) -> str:
    is_new = unit and not written.lower().rstrip(")]").endswith(unit.lower())
    return shortened(f"{written} ({unit})".strip() if is_new else written, _MAX_HEADING_LENGTH)
