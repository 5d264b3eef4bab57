"""What a person says a table's columns are, and what is kept of that for the next file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from scheduler_core.formats.tabular.headings import Field, Schema
from scheduler_core.formats.tabular.records import quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import CPU_UNITS, SIZE_UNITS
from scheduler_core.model.text import plain_text

# Rows that are no entries are chosen for as columns are, under these headings.
SECTIONS, TOTALS = "Section titles", "Rows of totals"
SHEET = "(sheet)"  # among a fault's headings, if the choice of a sheet answers it
_SIZES = {"gib": "GB", "mib": "MB", "tib": "TB", "kib": "kB", "bytes": "bytes"}


class Use(NamedTuple):
    """One thing that a column can be read as. Its name is the heading that would say the same."""

    name: str
    title: str
    field: Field | None = None
    per_unit: float = 1


LEFT_OUT, KEPT_AS_LABEL = Use("ignore", "Ignore"), Use("label", "Keep as a label")
BY_HEADING = Use("auto", "Forget last time’s choice")


@dataclass(frozen=True)
class Remembered:
    """A stored format. Headings are written as `heading_key` gives them."""

    uses: Mapping[str, str] = field(default_factory=dict)  # also of columns that the last file lacked
    sheet: str = ""
    headings: list[str] = field(default_factory=list)  # all of the last file's, in order
    unusual: list[str] = field(default_factory=list)  # those whose figures were doubted, and confirmed


@dataclass(frozen=True)
class Choices:
    uses: Mapping[str, str] = field(default_factory=dict)  # by heading
    sheet: str = ""
    remembered: Remembered = field(default_factory=Remembered)


NO_CHOICES = Choices()


def heading_key(heading: str) -> str:
    return " ".join(plain_text(heading).casefold().split())


def parse_uses(pairs: Iterable[str]) -> dict[str, str]:
    """From texts such as `RAM=memory_mib`."""
    uses = {}
    for pair in filter(None, pairs):
        heading, _, use = pair.rpartition("=")
        if not heading.strip():
            raise InvalidInput(f'{quote(pair)} does not say what a column is. Write it like "RAM=memory_mib".')
        uses[heading.strip()] = use.strip()
    return uses


@cache
def uses_of(schema: Schema) -> dict[str, Use]:
    uses = [LEFT_OUT, *[KEPT_AS_LABEL] * any(it.name == "labels" for it in schema.fields)]
    for one in (it for it in schema.fields if not it.is_aside):
        if one.units is SIZE_UNITS:
            uses += (
                Use(f"{one.stem}_{unit}", f"{one.title}, in {word}", one, SIZE_UNITS[unit])
                for unit, word in _SIZES.items()
            )
        else:
            uses.append(Use(one.name, one.title, one))
        if one.units is CPU_UNITS:
            uses.append(Use("cpu_milli", f"{one.title}, in thousandths", one, CPU_UNITS["milli"]))
    return {use.name: use for use in uses}


def use_named(schema: Schema, name: str) -> Use | None:
    """Also by another heading for it, such as "memory (MB)", unless that leaves the unit of a size open."""
    if use := (uses_of(schema) | {BY_HEADING.name: BY_HEADING}).get(name.lower()):
        return use
    readings = [it for it in schema.readings(0, name) if not it.is_vague]
    if not readings or (readings[0].field.units is SIZE_UNITS and not readings[0].states_unit):
        return None
    return use_for(schema, readings[0].field, readings[0].per_unit)


def use_for(schema: Schema, wanted: Field, per_unit: float) -> Use | None:
    return next((it for it in uses_of(schema).values() if it.field is wanted and it.per_unit == per_unit), None)
