"""Finds the table in a file as people save them: its sheet or separator, and its header."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

from scheduler_core.formats.tabular.headings import Schema
from scheduler_core.formats.tabular.raw_files import decode
from scheduler_core.formats.tabular.records import quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.text import plain_text

MAX_COLUMNS = 1024
MAX_ROWS_ABOVE_HEADER = 50
_RULE = re.compile(r":?[-=+]{3,}:?|```\w*")  # under a header or around a table, in Markdown and in terminals
_FIGURE = re.compile(r"[0-9][0-9.,\s]*+\w{0,5}")
MAX_LINE_LENGTH = 100_000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_SEPARATOR_HINT = re.compile(r'"?sep=([^\r\n])"?[^\w\r\n]*(?:\r\n?|\n)', re.IGNORECASE)


class Sheet(NamedTuple):
    """One place where the table may be: a worksheet, or the text split at one separator."""

    rows: Callable[[], Iterator[Sequence[object]]]
    title: str = ""
    separator: str = ""


def read_sheets(data: bytes) -> list[Sheet]:
    if data.startswith(b"PK\x03\x04"):
        # Imported here because openpyxl is slow to load, which no other format should pay for.
        from scheduler_core.formats.tabular.workbooks import visible_worksheets

        return [Sheet(worksheet.rows, worksheet.title) for worksheet in visible_worksheets(data)]
    text, separators = decode(data), ",;\t|"
    if hint := _SEPARATOR_HINT.match(text):  # Excel hides this line, so it is no row
        text, separators = text[hint.end() :], hint[1]
    return [Sheet(partial(_text_rows, text, separator), separator=separator) for separator in separators]


def _text_rows(text: str, separator: str) -> Iterator[Sequence[object]]:
    # Strict, because a quote that is never closed would otherwise swallow the rows below it without a word.
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield row
            number += 1
    except csv.Error as error:
        raise InvalidInput(
            f'Row {number}: a quote (") is not closed at the end of its value. Close it, and double any quote inside.'
        ) from error


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > MAX_LINE_LENGTH:
            raise InvalidInput(f"Line {number} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        yield line[0]


class Header(NamedTuple):
    sheet: Sheet
    number: int  # of its row
    cells: Sequence[object]  # all empty for a table that starts without a header
    fields: set[str]

    def place(self, number: int) -> str:
        return f"Sheet {quote(self.sheet.title)}, row {number}" if self.sheet.title else f"Row {number}"


def find_headers(sheets: list[Sheet], schema: Schema) -> list[Header]:
    """The header of each worksheet that holds such a table, or else the likeliest one."""
    tops, faults = [], []
    for sheet in sheets:
        top: list[Header] = []
        tops.append(top)
        try:
            for number, cells in enumerate(islice(sheet.rows(), MAX_ROWS_ABOVE_HEADER + 1), 1):
                top.append(Header(sheet, number, cells[:MAX_COLUMNS], schema.known(cells[:MAX_COLUMNS])))
        except InvalidInput as fault:  # quotes look broken when the separator is not the file's
            faults.append(fault)
    rows = [row for top in tops for row in top]
    likely = sorted((row for row in rows if len(row.fields) > 1), key=lambda row: -len(row.fields))
    complete: dict[str, Header] = {}
    for row in likely:
        if row.fields.issuperset(schema.required):
            complete.setdefault(row.sheet.title, row)
    worded = [row for row in likely if not _has_figure(row)]
    if found := list(complete.values()) or worded[:1] or _by_shape(tops) or [row for row in rows if row.fields][:1]:
        return found
    if faults and len(faults) == len(sheets):
        raise faults[0]
    first = f" The first row is {quote(','.join(str(cell or '') for cell in rows[0].cells))}." if rows else ""
    raise InvalidInput(f"No header was found. {header_rule(schema)}.{first}")


def header_rule(schema: Schema) -> str:
    return f"One of the first {MAX_ROWS_ABOVE_HEADER} rows must name {' and '.join(map(quote, schema.required))}"


def _by_shape(tops: list[list[Header]]) -> list[Header]:
    """For headings that we do not know: the fullest row of words above the first row of figures."""
    tables = ([row for row in top if _width(row) > 1 and not is_blank_or_comment(row.cells)] for top in tops)
    rows = max(tables, key=lambda table: (len(table), sum(map(_width, table))), default=[])
    if not any(map(_has_figure, rows)):
        return []
    widest = max(map(_width, rows))
    above = takewhile(lambda row: not _has_figure(row) or 2 * _width(row) <= widest, rows)
    if worded := [row for row in above if not _has_figure(row) and 2 * _width(row) > widest]:
        return [max(worded, key=_width)]
    return [Header(rows[0].sheet, rows[0].number - 1, [""] * max(len(row.cells) for row in rows), set())]


def _width(row: Header) -> int:
    return len(filled_cells(row.cells))


def _has_figure(row: Header) -> bool:
    return any(map(_FIGURE.fullmatch, filled_cells(row.cells).values()))


def filled_cells(cells: Sequence[object]) -> dict[int, str]:
    return {place: text for place, cell in enumerate(cells) if cell is not None and (text := plain_text(str(cell)))}


def is_blank_or_comment(cells: Sequence[object]) -> bool:
    filled = (text for cell in cells if cell is not None and (text := plain_text(str(cell))))
    first = next(filled, "#")
    if _RULE.fullmatch(first):
        return all(map(_RULE.fullmatch, filled))
    return first.startswith("# ") or (first.startswith("#") and next(filled, None) is None)
