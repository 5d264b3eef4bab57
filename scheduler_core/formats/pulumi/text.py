"""YAML and JSON text as plain values, within limits, and back. No message here repeats a value."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.text import UNSTORABLE

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 20_000
TOO_LARGE = f"This is larger than the limit of {MAX_BYTES // 2**20} MiB. Give only the resources that you need."
KEY_MARK = "private key removed"

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?>(?:[\w\s+/=\\:,]++|-(?!----))*)(?:-----END [A-Z ]*-----)?"
)
_FENCE = re.compile(r"\A\s*+```\w*\r?(\n.*\n)```\s*+\Z", re.DOTALL)  # as copied from a README or a chat
# A page keeps its indentation with no-break spaces, which YAML would take for part of a key.
_LAYOUT = re.compile(r"""^[- \xa0]*+(?:["']?[\w.-]++["']?:[ \xa0]++)?""", re.MULTILINE)
_MERGE = object()  # the key `<<`


class Budget:
    """Counts what aliases and variables expand to, so that a short text cannot stand for a huge one."""

    def __init__(self) -> None:
        self.values = self.characters = 0

    def spend(self, value: Any, depth: int) -> None:
        self.values += 1
        self.characters += len(value) if isinstance(value, str) else 0
        if depth > MAX_DEPTH:
            raise InvalidInput(f"This is nested more than {MAX_DEPTH} deep, or refers to itself.")
        if self.values > MAX_VALUES or self.characters > 2 * MAX_BYTES:
            most = f"{MAX_VALUES:,} values or {2 * MAX_BYTES // 2**20} MiB"
            raise InvalidInput(f"With its aliases and variables written out, this holds more than {most}.")

    def spend_all(self, value: Any, depth: int = 0) -> None:
        self.spend(value, depth)
        if isinstance(value, str) and UNSTORABLE.search(value):
            raise InvalidInput("This holds an escape, such as \\u0000, that stands for no character of text.")
        parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
        for part in parts:
            self.spend_all(part, depth + 1)


def load(text: str) -> Any:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise InvalidInput(TOO_LARGE)
    text = _LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text.lstrip("\ufeff"))
    document = _parse(_FENCE.sub(r"\1", text))
    Budget().spend_all(document)
    return document


def without_private_keys(text: str) -> str:
    return _KEY_BLOCK.sub(KEY_MARK, text)


def shown(name: Any) -> str:
    """A name from the text, short enough for a message."""
    text = without_private_keys(str(name))
    return "".join(filter(str.isprintable, text[:60])) + ("…" if len(text) > 60 else "")


def _parse(text: str) -> Any:
    # PyYAML reads YAML 1.1, which takes neither JSON's tabs nor its escapes for emoji.
    with suppress(json.JSONDecodeError, RecursionError):
        return json.loads(text, object_pairs_hook=_mapping, parse_int=_plain, parse_constant=str)
    try:
        documents = _Reader(yaml.parse(text, yaml.SafeLoader)).documents()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        advice = "Check its quotes, and indent with spaces, not tabs."
        if "\xa0" in text and not (mark and text.startswith("\t", mark.index)):
            advice = "Retype its no-break spaces."
        raise InvalidInput(f"This is not YAML or JSON{where}. {advice}") from None
    if len(documents) > 1:
        raise InvalidInput("This holds several YAML documents, parted by ---. Give one at a time.")
    return documents[0] if documents else None


def _plain(text: str) -> Any:
    """A number only if it is spelt as one is printed: the device 1e04 and the version 1.10 stay as they are."""
    if _NUMBER.fullmatch(text) and str(number := json.loads(re.sub(r"^(-?)0+(?=\d)", r"\1", text))) == text:
        return number
    return _WORDS.get(text.lower(), text)


def _mapping(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in pairs:
        if key is _MERGE:
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise InvalidInput("After << there must be a map, or a list of maps.")
                merged = other | merged
        elif not isinstance(key, str):
            raise InvalidInput("A key must be text, not a list or a map.")
        elif key in own:
            raise InvalidInput(f"The key {shown(key)} is given twice in one map. Keep one.")
        else:
            own[key] = value
    return merged | own


class _Reader:
    """Builds values from the parser's events, so that a limit stops the parsing too."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events, self.budget = events, Budget()
        self.anchors: dict[str, Any] = {}

    def documents(self) -> list[Any]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        return [value for _ in starts if (value := self._value(next(self.events), 0)) is not None]

    def _value(self, event: Any, depth: int, *, is_key: bool = False) -> Any:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InvalidInput(f"The alias at line {line} names no anchor that is complete before it.")
            self.budget.spend_all(self.anchors[event.anchor], depth)
            return self.anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InvalidInput(f"Line {line} has a YAML tag, such as !Ref. Write the plain value.")
        self.budget.spend(None, depth)
        value: Any
        if isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_end()]
        elif isinstance(event, yaml.MappingStartEvent):
            value = _mapping(
                (self._value(key, depth + 1, is_key=True), self._value(next(self.events), depth + 1))
                for key in self._until_end()
            )
        elif event.style or event.tag:
            value = event.value
        elif is_key:
            value = _MERGE if event.value == "<<" else event.value
        else:
            value = _plain(event.value)
        if event.anchor and value is not _MERGE:
            self.anchors[event.anchor] = value
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event


class _Writer(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Other readers take more spellings for numbers and truth than PyYAML quotes by itself.
        is_doubtful = re.match(r"[-+.0-9]|[yn]$", text, re.IGNORECASE) or text.lower() in _WORDS
        style = "|" if "\n" in text else '"' if is_doubtful else None
        if not text.replace("\n", "").isprintable():
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Writer.add_representer(str, _Writer.represent_text)


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=2**30)
