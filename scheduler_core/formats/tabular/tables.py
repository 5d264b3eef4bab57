"""Hands out the rows of a table, and sets aside those that are no entries."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from scheduler_core.formats.tabular.cell_text import undo_defusing
from scheduler_core.formats.tabular.choices import NO_CHOICES, SECTIONS, TOTALS, Choices
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.headings import Column, Schema
from scheduler_core.formats.tabular.layouts import Layout
from scheduler_core.formats.tabular.records import Fault, Record, quote, shortened, some
from scheduler_core.formats.tabular.reports import TableReport
from scheduler_core.formats.tabular.sheets import MAX_COLUMNS, filled_cells, is_blank_or_comment, read_sheets
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import as_number, shown_decimal_marks
from scheduler_core.model.text import plain_text

_ROWS_IN_A_SPREADSHEET = 2**20
_ROWS_SAMPLED = 50
_SAMPLES = 3
_TOTALS = re.compile(r"(grand |sub[- ]?)?(totals?|sum|average)([ :(].*)?", re.IGNORECASE)
_LIKE_A_ROW = re.compile(r" [0-9.]++ [0-9]|[,;|\t] ?[0-9]")  # typed with another separator
_COMMENTED_OUT = re.compile(r"#[^\W\d]")  # "#3" is a name


class Table:
    """The rows under the header that `schema` recognises. `noun` names them in messages, in the plural.

    What is wrong with the header or with a whole row is in `faults`, to which its reader adds those of the cells.
    """

    def __init__(self, data: bytes, schema: Schema, noun: str, max_rows: int, choices: Choices = NO_CHOICES) -> None:
        self.faults = Faults()
        self.layout = Layout(read_sheets(data), schema, choices, self.faults)
        # Rows keep only the cells that are read.
        self.columns: dict[str, Column] = {
            name: column._replace(key=place) for place, (name, column) in enumerate(self.layout.columns.items())
        }
        self.overruled: dict[str, Fault] = {}  # the first doubt about each column
        self._samples: dict[str, dict[str, None]] = {}
        self._titles: list[tuple[int, str]] = []  # of sections, each with its row
        self._totals: list[tuple[int, str]] = []
        self.rows = list(islice(self._read_rows(), max_rows + 1))
        if len(self.rows) > max_rows:
            raise InvalidInput(f"The table has more than the limit of {max_rows:,} {noun}. Split it into several.")
        self._doubt_titles()
        if not self.rows and not self.faults.count:
            self.faults.add(InvalidInput(f"The table has a header but no {noun}."))

    def warnings(self, expected: Collection[str] = ()) -> list[str]:
        """Of all that is left out, which would be lost without another sign. The `expected` columns are not named."""
        left_out = {
            "These columns are not read": [
                quote(it) for it in self.layout.unread_headings() if it.lower() not in expected
            ],
            "These are taken for the titles of sections": _rows_with_text(self._titles),
            "These totals are left out": _rows_with_text(self._totals),
        }
        return [
            *self.layout.warnings,
            *(f"{doubt.finding} It is read as chosen." for doubt in self.overruled.values()),
            *(f"{what}: {some(names)}." for what, names in left_out.items() if names),
        ]

    def report(self) -> TableReport:
        return self.layout.report({heading: list(texts) for heading, texts in self._samples.items()}, self.overruled)

    @cached_property
    def decimal_mark(self) -> str | None:
        """What the table's numbers prove, or else what its shape shows."""
        numeric = [column for column in self.columns.values() if column.field.units is not None]
        if marks := shown_decimal_marks(self._texts(numeric)):
            return marks.pop() if len(marks) == 1 else None
        # Nobody counts fractions of a thousandth or of a MiB, so a comma there groups thousands.
        if any("," in text for text in self._texts([column for column in numeric if column.per_unit >= 1000])):
            return "."
        is_plain_csv = self.layout.header.sheet.separator == "," and not any(
            "," in text for text in self._texts(numeric)
        )
        return "." if is_plain_csv else None

    def _texts(self, columns: list[Column]) -> set[str]:
        return {cell for row in self.rows for column in columns if isinstance(cell := row.cells[column.key], str)}

    def _numbered_rows(self) -> Iterator[tuple[int, Sequence[object]]]:
        header = self.layout.header
        try:
            yield from islice(enumerate(header.sheet.rows(), 1), self.layout.first_row - 1, None)
        except InvalidInput as fault:  # nothing below it can be read
            self.faults.add(fault)

    def _read_rows(self) -> Iterator["Row"]:
        header, section, first_width = self.layout.header, None, 0
        places = [int(column.key) for column in self.layout.columns.values()]
        for number, cells in self._numbered_rows():
            if number > _ROWS_IN_A_SPREADSHEET or len(cells) > MAX_COLUMNS:
                limit = f"{_ROWS_IN_A_SPREADSHEET:,} rows and {MAX_COLUMNS:,} columns"
                raise InvalidInput(f"{header.place(number)} goes past the limit of {limit}, empty ones included.")
            if is_blank_or_comment(cells) or cells in self.layout.header_rows:  # joined files repeat their header
                continue
            if title := self._title_in(cells):
                self._titles.append((number, section := title))
                self._sample(SECTIONS, title)
                continue
            first_width = first_width or len(cells)
            if header.sheet.separator and not self._has_right_width(number, cells, first_width):
                continue
            kept = [section if place < 0 else cells[place] if place < len(cells) else None for place in places]
            row = Row([undo_defusing(cell) if isinstance(cell, str) else cell for cell in kept], self, number)
            if self._is_entry(row, number, cells):
                if number < self.layout.first_row + _ROWS_SAMPLED:
                    for place, text in filled_cells(cells[: len(self.layout.headings)]).items():
                        self._sample(self.layout.headings[place], text)
                yield row

    def _sample(self, heading: str, text: str) -> None:
        if len(samples := self._samples.setdefault(heading, {})) < _SAMPLES:
            samples[shortened(" ".join(text.split()), 32)] = None

    def _title_in(self, cells: Sequence[object]) -> str:
        """Words that stand alone in a row but for remarks, where they cannot be a further line of the entry above."""
        texts = ((place, plain_text(str(cell))) for place, cell in enumerate(cells) if cell is not None)
        remarks = self.layout.remark_places
        filled = list(islice((it for it in texts if it[1] and (it[0] not in remarks or it[1][0].isdigit())), 2))
        if len(filled) != 1:
            return ""
        place, text = filled[0]
        is_title = place in self.layout.title_places and as_number(text[:40]) is None
        # Where a name is all that an entry needs, one word is an entry.
        return text if is_title and (" " in text or len(self.layout.schema.required) > 1) else ""

    def _doubt_titles(self) -> None:
        """One that is written as a name may be an entry that lacks its figures."""
        if not self._titles or SECTIONS in self.layout.chosen.uses:
            return
        names_have_spaces = any(" " in plain_text(str(row.raw("name"))) for row in self.rows)
        for number, title in self._titles:
            is_like_a_name = not title.endswith(":") and (names_have_spaces or " " not in title)
            if is_like_a_name or _LIKE_A_ROW.search(title):
                problem = "stands alone in its row, so it is the title of a section or lacks its figures"
                fix = "Fill in the row, remove it, or start it with # and a space"
                self._add_row_fault(
                    number, title, problem, SECTIONS, fix, "If it is a title, choose what to do with those"
                )

    def _is_entry(self, row: "Row", number: int, cells: Sequence[object]) -> bool:
        if _TOTALS.fullmatch(name := plain_text(str(row.raw("name") or cells[0]))):
            self._totals.append((number, name))
            self._sample(TOTALS, name)
            if TOTALS not in self.layout.chosen.uses:
                ask = "If it is, choose to ignore such rows"
                self._add_row_fault(number, name, "looks like a row of totals", TOTALS, "Remove the row", ask)
            return False
        if (first := self.layout.first_field) and _COMMENTED_OUT.match(str(cells[0])):
            self.faults.add(row.fault(first, 'may be commented out. Remove the "#", or put a space after it'))
            return False
        return True

    def _add_row_fault(self, number: int, text: str, problem: str, kind: str, fix: str, ask: str) -> None:
        start = f"{self.layout.header.place(number)}: {quote(text)}"
        self.faults.add(
            Fault(start, problem, headings=[kind], place=f"row {number}", value=quote(text), fix=fix, ask=ask)
        )

    def _has_right_width(self, number: int, cells: Sequence[object], first_width: int) -> bool:
        """In text, one separator too many or too few moves every later value under the wrong heading."""
        width, separator = len(self.layout.headings), self.layout.header.sheet.separator
        # A separator at the end of every row is harmless.
        if len(cells) > width and (len(cells) != first_width or not is_blank_or_comment(cells[width:])):
            amount, fix = "more", f"Put quotes around a value that holds {quote(separator)}"
        elif len(cells) < self.layout.named_width:
            amount, fix = "fewer", f"Write a {quote(separator)} for each empty value too, or remove the row"
        else:
            return True
        start = f"Row {number} ({quote(separator.join(map(str, cells)))})"
        problem = f"has {amount} values than the header's {width} columns"
        self.faults.add(Fault(start, problem, place=f"row {number}", fix=fix))
        return False


def _rows_with_text(rows: Sequence[tuple[int, str]]) -> list[str]:
    return [f"row {number} ({quote(text)})" for number, text in rows]


class Row(Record):
    __slots__ = ("_number", "_table")

    def __init__(self, cells: list[object], table: Table, number: int) -> None:
        super().__init__(cells, table.columns)
        self._table = table
        self._number = number

    def place(self, heading: str = "") -> str:
        place = self._table.layout.header.place(self._number)
        return f"{place}, column {quote(heading)}" if heading else place

    def short_place(self) -> str:
        return f"row {self._number}"

    def label_columns(self) -> Mapping[str, str]:
        return self._table.layout.labels

    def overruled(self, doubt: Fault) -> None:
        self._table.overruled.setdefault(doubt.headings[0], doubt)

    def decimal_mark(self) -> str | None:
        return self._table.decimal_mark
