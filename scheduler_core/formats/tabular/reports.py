"""What came of reading a file: its inventory or its faults, and what each column was taken for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scheduler_core.formats.tabular.choices import Remembered, Use
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory


class ColumnReport(NamedTuple):
    heading: str
    samples: Sequence[str]
    use: Use | None  # None if it is not read, and nobody has said so
    given: str  # the use that was chosen for this file
    is_remembered: bool  # from an earlier one, even if another use is given now
    offered: Sequence[Use]


class TableReport(NamedTuple):
    columns: Sequence[ColumnReport]
    sheet: str
    given_sheet: str
    sheets: Sequence[str]
    to_remember: Remembered
    unusable_choices: Sequence[str]  # a sentence for each


@dataclass(frozen=True)
class FileReport:
    found: Inventory  # incomplete if there are faults
    faults: Faults
    table: TableReport | None = None

    def inventory(self) -> Inventory:
        if self.table and self.table.unusable_choices:
            raise InvalidInput("\n".join(self.table.unusable_choices))
        self.faults.raise_any()
        return self.found
