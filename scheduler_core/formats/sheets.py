"""The rows of delimited text or of a workbook, before anything is known of their meaning."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from scheduler_core.formats.raw_files import check_size, decode
from scheduler_core.model.errors import InvalidInput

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
        return _worksheets(data)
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


def _worksheets(data: bytes) -> list[Sheet]:
    import openpyxl  # takes a third of a second, which no other format should pay

    with _workbook_faults(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), "The workbook unpacks to")
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [Sheet(partial(_worksheet_rows, sheet), title=sheet.title) for sheet in visible]


def _worksheet_rows(sheet: Any) -> Iterator[Sequence[object]]:
    sheet.reset_dimensions()  # some programs record a size that leaves rows out
    with _workbook_faults():
        yield from sheet.iter_rows(values_only=True)


@contextmanager
def _workbook_faults() -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML layers raise
        raise InvalidInput(
            "The file is a damaged workbook or another kind of archive. Save it as xlsx or CSV."
        ) from error
