"""All of a file's faults. Those of one kind in one column are a group, so that a huge file gives a short list."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from scheduler_core.formats.tabular.records import Fault, Record
from scheduler_core.model.errors import InvalidInput

MAX_FAULTS = 100_000  # each takes time to word
MAX_GROUPS = 40
MAX_PLACES_IN_A_GROUP = 10
_PARTICULARS = re.compile(r'"[^"]*"|[0-9][0-9.,]*')

Item = TypeVar("Item")


@dataclass
class FaultGroup:
    first: Fault
    others: list[str] = field(
        default_factory=list
    )  # the first few, each as its place, and its value if that is another
    count: int = 1

    @property
    def also(self) -> str:
        more = self.count - 1 - len(self.others)
        return f"Also in {', '.join(self.others)}{f' and {more:,} more' if more else ''}." if self.others else ""


class Faults:
    def __init__(self) -> None:
        self._groups: dict[tuple[object, ...], FaultGroup] = {}
        self.count = 0
        self.is_cut_short = False
        self.missing_fields: Collection[str] = ()  # which the header's fault covers for every row

    @property
    def groups(self) -> list[FaultGroup]:
        return list(self._groups.values())

    @property
    def remainder(self) -> str:
        """What the groups leave out."""
        unlisted = self.count - sum(group.count for group in self._groups.values())
        more = [f"And {unlisted:,} more."] * bool(unlisted)
        return " ".join(
            more + [f"After {MAX_FAULTS:,} faults, the rest of the file was not checked."] * self.is_cut_short
        )

    def up_to_limit(self, records: Iterable[Item]) -> Iterator[Item]:
        for record in records:
            if self.count >= MAX_FAULTS:
                self.is_cut_short = True
                return
            yield record

    def add(self, error: InvalidInput) -> None:
        fault = error if isinstance(error, Fault) else Fault("", str(error).removesuffix("."))
        if fault.fields and fault.fields[0] in self.missing_fields:
            return
        self.count += 1
        kind = (*fault.headings, _PARTICULARS.sub("", fault.problem) if fault.value else fault.problem)
        if group := self._groups.get(kind):
            group.count += 1
            if fault.place and len(group.others) < MAX_PLACES_IN_A_GROUP - 1:
                group.others.append(
                    fault.place if fault.value == group.first.value else f"{fault.place} ({fault.value})"
                )
        elif len(self._groups) < MAX_GROUPS:
            # Without its traceback, which would keep the whole table in memory.
            self._groups[kind] = FaultGroup(fault.with_traceback(None))

    def put_first(self, cause: Fault) -> None:
        """For a fault from which the others may follow."""
        self.count += 1
        self._groups = {(str(cause),): FaultGroup(cause), **self._groups}

    def add_all(self, first: InvalidInput, record: Record, readers: Iterable[Callable[[Record], object]]) -> None:
        """Reading a record stops at its `first` fault. Each of the `readers` reads one part, and may find another."""
        found = {str(first): first}
        for read in readers:
            try:
                read(record)
            except InvalidInput as fault:
                found.setdefault(str(fault), fault)
        for one in found.values():
            self.add(one)

    def raise_any(self) -> None:
        """As one error, with a line for each group."""
        lines = [f"{group.first} {group.also}".strip() for group in self._groups.values()]
        if self.remainder:
            lines.append(self.remainder)
        if lines:
            fields = (name for group in self._groups.values() for name in group.first.fields)
            raise InvalidInput("\n".join(lines), *dict.fromkeys(fields))
