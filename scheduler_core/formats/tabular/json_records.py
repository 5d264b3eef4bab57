"""JSON documents, and their objects as records that know their own path."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.headings import Column, HeadingProblem, Schema
from scheduler_core.formats.tabular.records import Fault, Record, header_fault, quote, some
from scheduler_core.model.errors import InvalidInput

# A parsed value takes many times the memory of its text, so the file's size alone does not bound memory.
MAX_JSON_VALUES = 15_000_000
MAX_KEYS = 200


class _WrittenNumber(float):
    """Keeps its spelling for where it is read as text: the label 12.10 is not the label 12.1."""

    __slots__ = ("_written",)

    def __init__(self, written: str) -> None:
        self._written = written

    def __str__(self) -> str:
        return self._written


def _number(written: str) -> float:
    """A plain float where that loses nothing, since it takes a quarter of the memory."""
    return number if str(number := float(written)) == written else _WrittenNumber(written)


def parse_json(text: str) -> object:
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise InvalidInput(f"The file has more than the limit of {MAX_JSON_VALUES:,} values. Split it into several.")
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys, parse_float=_number)
    except json.JSONDecodeError as error:
        near = text[error.pos : error.pos + 20].partition("\n")[0]
        found = f"at {quote(near)}" if near else "at its end"
        place = f"Line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{place}: the JSON is not valid {found} ({error.msg.removesuffix(' at')}).") from error
    except InvalidInput:
        raise
    except RecursionError as error:
        raise InvalidInput("The JSON is nested too deeply.") from error
    except ValueError as error:
        raise InvalidInput("The JSON holds a number with thousands of digits.") from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        owner = f"The object named {quote(found['name'])}" if "name" in found else "An object"
        raise InvalidInput(f"{owner} has the key {quote(repeated)} twice. Keep one.")
    return found


class JsonRecord(Record):
    __slots__ = ("_owner", "_path", "_unread")

    def __init__(self, value: object, schema: Schema, path: str = "", parent: "JsonRecord | None" = None) -> None:
        self._path = path
        # The name of the outermost named object, which is easier to find than an index.
        self._owner: object = parent._owner if parent else None
        self._unread: dict[str, None] = parent._unread if parent else {}
        if not isinstance(value, dict):
            raise Fault(f"{self.place()}: {quote(value)}", "is not an object", place=self.place())
        self._owner = self._owner or (value.get("name") if path else None)
        if len(value) > MAX_KEYS:
            raise InvalidInput(f"{self.place()} has more than the limit of {MAX_KEYS} keys.")
        columns, problems = _columns(schema, tuple(value))
        if problems:  # keys are not chosen for, so there is nothing to ask
            raise header_fault(self.place(), problems[0]._replace(ask=""), value, "keys")
        super().__init__(value, columns)
        if len(self.columns) < len(value):
            read = {column.key for column in self.columns.values()}
            self._unread.update((key, None) for key in value if key not in read)

    def unread_keys(self) -> list[str]:
        """A warning, if there are any in the document so far: such a key is lost without another sign."""
        return [f"These keys are not read: {some(list(map(quote, self._unread)))}."] if self._unread else []

    def place(self, heading: str = "") -> str:
        path = self._path_to(heading) or "The file"
        return f"{path} (in {quote(self._owner)})" if self._owner else path

    def items(self, field: str, limit: int) -> list[object]:
        value = self.raw(field)
        if value is None:
            return []
        if not isinstance(value, list):
            raise self.fault(field, "is not a list")
        if len(value) > limit:
            raise self.fault(field, f"of {len(value):,} is more than the limit of {limit:,}")
        return value

    def records(self, field: str, schema: Schema, limit: int, faults: Faults) -> Iterator["JsonRecord"]:
        for index, item in faults.up_to_limit(enumerate(self.items(field, limit))):
            try:
                yield JsonRecord(item, schema, f"{self._path_to(field)}[{index}]", self)
            except InvalidInput as fault:
                faults.add(fault)

    def _path_to(self, key: str) -> str:
        return f"{self._path}.{key}" if self._path and key else self._path or key


@lru_cache(maxsize=1024)
def _columns(schema: Schema, keys: tuple[str, ...]) -> tuple[dict[str, Column], list[HeadingProblem]]:
    readings = {key: schema.readings(key, key) for key in keys}
    return schema.match([it for found in readings.values() for it in found], [key for key in keys if not readings[key]])
