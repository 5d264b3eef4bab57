"""A listing of nodes as pairs of keys and values, also with --details or --oneliner."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from scheduler_core.formats.node_records import MAX_LABELS_PER_NODE
from scheduler_core.formats.slurm.gres import Gres, read_gres
from scheduler_core.formats.tabular.records import MAX_TEXT_LENGTH, Fault, quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.text import plain_text

_PAIR = re.compile(r"(?<!\S)(\w++)=(\S*)")
_FREE_TEXT = re.compile(r"(?<!\S)(?:Reason|Comment|Extra)=", re.IGNORECASE)
_SAVE_ALL = "Save the whole output of scontrol show nodes"
_UNSET = ("", "(null)", "n/a")


@dataclass
class Record:
    line: int
    values: dict[str, str] = field(default_factory=dict)  # by key in lower case

    def fault(self, problem: str, fix: str = "") -> Fault:
        start = f"Line {self.line} (node {quote(self.values['nodename'])}):"
        return Fault(start, problem, place=f"line {self.line}", fix=fix)

    def text(self, key: str) -> str:
        value = self.values.get(key.lower(), "")
        if not value.isprintable():
            raise self.fault(f"{key} holds a control character")
        return "" if value.lower() in _UNSET else value

    def needed(self, key: str) -> str:
        if not (value := self.text(key)):
            raise self.fault(f"{key} is missing", _SAVE_ALL)
        return value

    def whole(self, key: str, written: str | None = None) -> int:
        written = (self.text(key) or "0") if written is None else written
        if not re.fullmatch(r"[0-9]{1,12}", written):
            raise self.fault(f"{quote(written)} in {key} is not a whole number")
        return int(written)

    def gres(self, key: str) -> tuple[Gres, ...]:
        return read_gres(self.text(key)) if self.words(key) else ()

    def words(self, key: str) -> list[str]:
        """Without what is in brackets, such as (S:0-1) or (IDX:0,2)."""
        words = [word for word in re.sub(r"\([^()]*\)", "", self.text(key)).split(",") if word]
        if len(words) > MAX_LABELS_PER_NODE or any(len(word) > MAX_TEXT_LENGTH for word in words):
            raise self.fault(f"{key} is too long")
        return words


def node_records(text: str) -> Iterator[Record]:
    record, last_key = None, ""
    for number, line in enumerate(text.splitlines(), 1):
        for at, (key, value) in enumerate(_PAIR.findall(_FREE_TEXT.split(plain_text(line), maxsplit=1)[0])):
            last_key = key.lower()
            if last_key == "nodename" and not at:
                yield from [record] if record else []
                record = Record(number)
            if record:
                record.values.setdefault(last_key, value)
    if record is None:
        raise InvalidInput("The file has no nodes.")
    if last_key in ("alloctres", "gresused") and not text[-1].isspace():  # Slurm always prints more after these
        raise record.fault("the file is cut short", _SAVE_ALL)
    yield record
