"""One row of a table or one JSON object, read field by field, with faults that say where they are."""

import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar
from unicodedata import normalize

from scheduler_core.formats.tabular.headings import CONFIRMED, Column, HeadingProblem, Usual
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import NO_UNITS, BadNumber, parse_number
from scheduler_core.model.text import plain_text

MAX_TEXT_LENGTH = 200
MAX_NUMBER = 10**9
_MOST_NAMED = 8
_SAY_UNIT = "Choose the column's unit"
_USUAL_CPUS = 16  # for a request that names none

# "NA" and "None" can be a region or a cell, so they mean unknown only in place of a number.
UNKNOWN_TEXTS = frozenset({"", "-", "--", "–", "—", "?", "n/a", "#n/a", "null"})
_UNKNOWN_NUMBERS = UNKNOWN_TEXTS | {"na", "n.a.", "none", "unknown"}
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_KIND_OF_MEMORY = re.compile(
    r"(?<=[bgt])(?: (?:ssd|hdd|nvme|sata|sas|v?ram|ecc|(?:g?ddr|hbm)\d?[ex]?))+$", re.IGNORECASE
)
_SEVERAL = re.compile(r"([1-9][0-9]?) ?[x×*] ?([0-9]{1,3}(?![0-9]).*)", re.IGNORECASE)  # not 2x 6338, a model

Choice = TypeVar("Choice", bound=str)


class Fault(InvalidInput):
    """Its message ends with `fix`, a change to the file. Where a column's use can be chosen, `ask` replaces that."""

    def __init__(
        self,
        start: str,
        problem: str,
        *fields: str,
        headings: Sequence[str] = (),
        place: str = "",
        value: str = "",
        fix: str = "",
        ask: str = "",
    ) -> None:
        self.finding = f"{start} {problem}{'' if problem.endswith('?') else '.'}".lstrip()
        super().__init__(f"{self.finding} {fix}." if fix else self.finding, *fields)
        self.question = f"{self.finding} {ask}." if ask else str(self)
        self.is_question = bool(ask)
        self.problem = problem
        self.headings = headings  # of the columns at fault
        self.place, self.value = place, value  # in short, for a list of faults like it


class Record(ABC):
    __slots__ = ("cells", "columns")

    def __init__(self, cells: Any, columns: Mapping[str, Column]) -> None:
        self.cells = cells
        self.columns = columns

    @abstractmethod
    def place(self, heading: str = "") -> str:
        """Where a person finds this record, or one of its fields, in the file."""

    def short_place(self) -> str:
        return self.place()

    def label_columns(self) -> Mapping[str, str]:
        """For each column that is kept as a label, the label's key and the column's name in `columns`."""
        return {}

    def overruled(self, doubt: Fault) -> None:
        """Takes note of a doubt about a column whose use a person has confirmed."""
        raise doubt

    def decimal_mark(self) -> str | None:
        return None

    def raw(self, field: str) -> object:
        column = self.columns.get(field)
        return None if column is None else self.cells[column.key]

    def fault(self, field: str, problem: str, fix: str = "", ask: str = "", *, beside: str = "") -> Fault:
        """`problem` continues a sentence that starts with the field's value. The field `beside` may be at fault too."""
        headings = [self.columns[name].heading for name in (field, beside) if name in self.columns]
        value = quote(self.raw(field))
        start = f"{self.place(headings[0] if field in self.columns else field)}: {value}"
        return Fault(start, problem, field, headings=headings, place=self.short_place(), value=value, fix=fix, ask=ask)

    def doubt(self, field: str, problem: str, fix: str, ask: str) -> None:
        """A fault, unless a person has said that the column is what it is read as."""
        fault = self.fault(field, problem, fix, ask)
        if self.columns[field].rank != CONFIRMED:
            raise fault
        self.overruled(fault)

    def text(self, field: str) -> str | None:
        value = self.raw(field)
        if value is None:
            return None
        text = self.checked_text(field, value)
        return None if text.lower() in UNKNOWN_TEXTS else text

    def required_text(self, field: str) -> str:
        if (text := self.text(field)) is None:
            raise self.fault(field, f"cannot be used: every entry needs its {field}")
        return text

    def checked_text(self, field: str, value: object) -> str:
        """`value`, which is the field's or a part of it, as one short line. Equal texts share their memory."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.fault(field, "is not text")
        text = plain_text(str(value))
        if len(text) > MAX_TEXT_LENGTH:
            raise self.fault(field, f"is longer than the limit of {MAX_TEXT_LENGTH} characters")
        if not text.isprintable() and _UNSHOWABLE.search(text):
            raise self.fault(field, "holds a line break or another control character")
        return sys.intern(text)

    def choice(self, field: str, choices: Mapping[Choice, Sequence[str]]) -> Choice | None:
        if (text := self.text(field)) is None:
            return None
        if (choice := chosen(text, choices)) is None:
            raise self.fault(field, f"is not one of {', '.join(choices)}")
        return choice

    def number(self, field: str) -> float | None:
        value = self.raw(field)
        return None if value is None else self.checked_number(field, value)

    def checked_number(self, field: str, value: object) -> float | None:
        """`value`, which is the field's or a part of it, in our unit."""
        column, per_unit, times = self.columns[field], None, 1
        if isinstance(value, str):
            if (text := plain_text(value)).lower() in _UNKNOWN_NUMBERS:
                return None
            try:
                text = self.checked_text(field, text)
                text = _KIND_OF_MEMORY.sub("", text) if " " in text else text
                if several := _SEVERAL.fullmatch(text):
                    if not column.field.adds_up:
                        raise BadNumber("has several parts, which may not add up. Write one figure")
                    times, text = int(several[1]), several[2]
                value, per_unit = parse_number(text, column.field.units or NO_UNITS, self.decimal_mark)
            except BadNumber as error:
                raise self.fault(field, str(error)) from error
        elif isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            raise self.fault(field, "is not a number")
        is_bare, per_unit = not per_unit and (column.is_chosen or not column.states_unit), per_unit or column.per_unit
        if value < 0:
            raise self.fault(field, "is negative")
        if (value := value * times) > MAX_NUMBER * per_unit:
            if is_bare and "bytes" in (column.field.units or ()):
                fix = f"If it is in bytes, name the column {quote(f'{column.heading} (bytes)')}"
                raise self.fault(field, "is too large", fix, _SAY_UNIT)
            raise self.fault(field, "is too large")
        if is_bare and value and (usual := column.field.usual):
            self._doubt_unit(column, usual, value / per_unit)
        return value / per_unit

    def _doubt_unit(self, column: Column, usual: Usual, value: float) -> None:
        cpus = self.number("cpus") if usual.per_cpu else None
        if value > max(usual.floor, min(usual.per_cpu * (cpus or _USUAL_CPUS), usual.ceiling)):
            size, unit, example = "large", usual.other_unit, usual.example
        elif value <= usual.least_per_cpu * (cpus or 0):
            size, unit, example = "small", "terabytes", "{} (TB)"
        else:
            return
        if column.is_chosen:
            problem = f"is unusually {size} in the unit that was chosen for this column"
            self.doubt(column.field.name, problem, "Say its unit again", "Choose its unit again")
        else:
            named = quote(example.format(column.heading))
            fix = f"Name the column {named} if it is, and {quote(column.field.name)} if not"
            raise self.fault(
                column.field.name, f"has no unit, and is so {size} that it may be in {unit}", fix, _SAY_UNIT
            )

    def count(self, field: str) -> int | None:
        number = self.number(field)
        if number is not None and not number.is_integer():
            raise self.fault(field, "is not a whole number")
        return None if number is None else int(number)

    def cards_or_share(self, field: str) -> float | None:
        number = self.number(field)
        if number is not None and number > 1 and not number.is_integer():
            raise self.fault(field, "is neither a whole number of cards nor a share of one card")
        return number


def chosen(text: str, choices: Mapping[Choice, Sequence[str]]) -> Choice | None:
    """`choices` has the other words for each, as letters alone: "poweredoff" also stands for "Powered off"."""
    written = _letters(text)
    return next((it for it, words in choices.items() if written in words or written == _letters(it)), None)


@lru_cache(maxsize=256)
def _letters(text: str) -> str:
    return re.sub(r"[\s_.,-]", "", normalize("NFKC", text).lower())


def quote(value: object) -> str:
    """A value for a message: short, and harmless in a terminal."""
    if value is None or value == "":
        return "an empty value"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return f'"{shortened(json.dumps(value) if isinstance(value, bool) else str(value))}"'


def shortened(text: str, most: int = 60) -> str:
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text[:most]) + ("…" if len(text) > most else "")


def some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """The first few, for a message."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def header_fault(place: str, found: HeadingProblem, headings: Iterable[str], noun: str) -> Fault:
    listed = some([quote(heading) for heading in headings if heading], 3 * _MOST_NAMED) or "none"
    fix = found.fix if found.headings else f"The {noun} found: {listed}"
    return Fault(f"{place}:", found.problem, headings=found.headings, place=place, fix=fix, ask=found.ask)
