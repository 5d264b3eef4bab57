"""Which field a column's heading or a JSON key stands for."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import NamedTuple

from scheduler_core.model.numbers import NO_UNITS, Units

_MAX_HEADING_LENGTH = 60
_SAME_WORDS = {"$": "usd", "/": "per", "h": "hour", "hr": "hour", "of": "", "in": ""}
CONFIRMED, REMEMBERED, _OWN_NAME, _ALIAS, _VAGUE = range(5)  # why a column is taken for a field, best first


class Usual(NamedTuple):
    """The largest figure that is believed without a unit: `per_cpu` for each CPU, from `floor` up to `ceiling`."""

    floor: float
    per_cpu: float
    ceiling: float
    other_unit: str = "megabytes"  # what a larger one is likely to be in
    example: str = "{} (MB)"  # of a heading that says so
    least_per_cpu: float = 0  # a figure no larger than this is likely to be in terabytes


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    aliases: Sequence[str] = ()  # weaker than the name. Two of them side by side are refused
    units: Units | None = None  # None for a field that is not a number
    required: bool = False
    # Weaker still, and best first. One that this field has no use for goes to the next field that lists it: beside
    # "GPU count", "GPU" is the model. Beside "name", "SN" is a serial number and is not read.
    vague: Sequence[str] = ()
    usual: Usual | None = None
    adds_up: bool = False  # so "2x 32" is 64. Disks do not, since they may be mirrored
    is_aside: bool = False  # its name is no heading, so it is not suggested, and does not make a row the header
    title: str = ""  # for people who choose what a column is

    @property
    def stem(self) -> str:
        return self.name.removesuffix("_gib")


class Column(NamedTuple):
    key: int | str  # its place in a row, or its key in an object
    heading: str
    field: Field
    per_unit: float  # 1024 under "Memory (MiB)"
    states_unit: bool
    rank: int

    @property
    def is_vague(self) -> bool:
        return self.rank >= _VAGUE

    @property
    def is_chosen(self) -> bool:
        return self.rank <= REMEMBERED


class HeadingProblem(NamedTuple):
    problem: str
    headings: Sequence[str] = ()  # none if required fields are missing
    fix: str = ""  # in the file
    ask: str = ""  # in its place, where a column's use can be chosen


class Schema:
    """The fields of one kind of row or object."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields  # a heading that fits two goes to the first
        self.required = [field.name for field in fields if field.required]

    @cached_property
    def _spellings(self) -> dict[str, dict[str, tuple[Field, float, bool, int]]]:
        """For each heading, what it may be of each field."""
        spellings: dict[str, dict[str, tuple[Field, float, bool, int]]] = {}
        for field in self.fields:
            ranks = {name: rank for rank, name in enumerate(field.vague, _VAGUE)} | dict.fromkeys(field.aliases, _ALIAS)
            units = [(_squash(unit), per_unit) for unit, per_unit in {"": 1, **(field.units or NO_UNITS)}.items()]
            for name, rank in sorted((ranks | {field.stem: _OWN_NAME}).items(), key=itemgetter(1)):
                start = _squash(name)
                for unit, per_unit in units:
                    reading = field, per_unit, bool(unit) or name == field.name, rank
                    spellings.setdefault(start + unit, {}).setdefault(field.name, reading)
        return spellings

    def readings(self, key: int | str, heading: str) -> list[Column]:
        # "# GPUs" is their number, and "# name" starts a header that is written as a comment.
        found = self._spellings.get(_squash(heading.replace("#", " num "))) or self._spellings.get(_squash(heading), {})
        return [Column(key, heading, *reading) for reading in found.values()]

    def known(self, headings: Iterable[object]) -> set[str]:
        """The names of the fields among these headings."""
        found = (self.readings(0, heading) for heading in headings if isinstance(heading, str))
        return {columns[0].field.name for columns in found if columns and not columns[0].field.is_aside}

    def match(self, known: Sequence[Column], unknown: Iterable[str]) -> tuple[dict[str, Column], list[HeadingProblem]]:
        """The column of each field, from all that the `known` headings may be. The `unknown` ones may be slips."""
        found, problems = self._one_for_each_field(known)
        missing = [field for field in self.fields if field.name not in found and not field.is_aside]
        absent = [field for field in missing if field.required]
        for heading in unknown:
            if meant := next((field for field in missing if _resembles(heading, field)), None):
                problem = f'"{heading}" is not known: did you mean "{meant.name}"?'
                problems.append(
                    HeadingProblem(problem, [heading], "Rename or remove it", "Say what it is, or ignore it")
                )
                absent = [field for field in absent if field is not meant]
        if absent:
            names, titles = (" and ".join(f'"{getattr(it, part)}"' for it in absent) for part in ("name", "title"))
            problem = f"{names} {'are' if absent[1:] else 'is'} missing"
            problems.append(HeadingProblem(problem, ask=f"Choose a column to read as {titles}"))
        return found, problems

    def _one_for_each_field(self, candidates: Sequence[Column]) -> tuple[dict[str, Column], list[HeadingProblem]]:
        found: dict[str, Column] = {}
        problems = []
        for field in self.fields:
            taken = {column.key for column in found.values()}
            own = sorted((it for it in candidates if it.field is field and it.key not in taken), key=attrgetter("rank"))
            if len(own) > 1 and (own[0].rank == own[1].rank or own[1].is_chosen) and not field.is_aside:
                both = own[0].heading, own[1].heading
                problem = f'"{both[0]}" and "{both[1]}" both give {field.name}'
                problems.append(HeadingProblem(problem, both, "Keep one", "Ignore one, or say what else it is"))
            if own:
                found[field.name] = own[0]
        return found, problems


def _squash(heading: str) -> str:
    """Makes "Memory (GiB)", "memoryGiB", "memory in GiB" and "memory_gib" the same."""
    if len(heading) > _MAX_HEADING_LENGTH:
        return ""
    words = re.findall(r"[^\W_]+|[$/%]", heading.casefold())
    return "".join(_SAME_WORDS.get(word, word) for word in words)


def _resembles(heading: str, field: Field) -> bool:
    """A slip of the fingers, or the field's name with a remark or unit in brackets that we do not understand."""
    if field.name.startswith("gpu_") and _squash(heading).startswith("cpu"):  # "CPU model" is no slip
        return False
    written = {_squash(heading), _squash(re.split(r"[(\[]", heading)[0])}
    return any(
        sorted(text) == sorted(name) or difflib.get_close_matches(text, [name], cutoff=0.82)
        for text in written
        for name in {_squash(field.name), _squash(field.stem)}
    )
