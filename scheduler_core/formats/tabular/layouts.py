"""What each column of a table is read as: what was chosen for it, or else what its heading says."""

import re
from collections.abc import Collection, Mapping, Sequence

from scheduler_core.formats.tabular.choices import (
    KEPT_AS_LABEL,
    SECTIONS,
    SHEET,
    TOTALS,
    Choices,
    Use,
    heading_key,
    use_for,
)
from scheduler_core.formats.tabular.chosen_uses import ChosenUses
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.header_rows import BY_PLACE, Heading, headings_of, row_of_units
from scheduler_core.formats.tabular.headings import CONFIRMED, Column, Field, HeadingProblem, Schema
from scheduler_core.formats.tabular.records import Fault, header_fault, quote, some
from scheduler_core.formats.tabular.reports import ColumnReport, TableReport
from scheduler_core.formats.tabular.sheets import Header, Sheet, find_headers, header_rule
from scheduler_core.model.errors import InvalidInput

_SECTION_PLACE = -1  # the title above a row counts as one more of its cells


class Layout:
    def __init__(self, sheets: list[Sheet], schema: Schema, choices: Choices, faults: Faults) -> None:
        self.schema, self._faults = schema, faults
        self.warnings: list[str] = []
        self._sheets, self._given_sheet = [sheet.title for sheet in sheets if sheet.title], choices.sheet
        self.header = self._find_header(sheets, choices.sheet or choices.remembered.sheet)
        units_row = row_of_units(self.header, schema)
        self.header_rows = [self.header.cells, units_row]
        self.first_row = self.header.number + 1 + bool(units_row)
        self._headings = headings_of(self.header, units_row)
        self.headings = [heading.title for heading in self._headings]
        self.chosen = ChosenUses(self._headings, schema, choices)
        self.labels: dict[str, str] = {}  # for each label's key, its column's name in `columns`
        self.columns = self._match() | self._label_columns()
        self._ask_about_lost_columns()
        named = [place for place, heading in enumerate(self._headings) if heading.written]
        self.named_width = max([*named, *(int(column.key) for column in self.columns.values())], default=0) + 1
        self.title_places = self._title_places(named[0] if named else 0)
        # Of columns that are not read. Until the required ones are known, any may hold an entry's figures.
        taken = self.title_places | {column.key for column in self.columns.values()}
        self.remark_places = set() if faults.missing_fields else set(named) - taken
        self.first_field = next((name for name, it in self.columns.items() if it.key == 0 and it.field.required), None)

    def unread_headings(self) -> list[str]:
        return [heading.title for heading in self._unread() if heading.written]

    def _unread(self) -> list[Heading]:
        """The columns that nothing reads, and that nobody chose to ignore."""
        settled = {column.heading for column in self.columns.values()} | self.chosen.uses.keys()
        return [heading for heading in self._headings if heading.title not in settled]

    def add_fault(self, problem: HeadingProblem) -> None:
        if any(heading.written for heading in self._headings) or problem.headings:
            place = f"{self.header.place(self.header.number)}, the header" if self.header.number else "The table"
            self._faults.add(header_fault(place, problem, (it.written for it in self._headings), "columns"))
        else:
            self._faults.add(Fault("", "No header was found", fix=header_rule(self.schema), ask=problem.ask))

    def report(self, samples: Mapping[str, Sequence[str]], unusual: Collection[str]) -> TableReport:
        """`unusual` are the headings of the columns whose doubts were overruled."""
        taken = {
            it.heading: use_for(self.schema, it.field, it.per_unit) or Use("", it.field.title)
            for it in self.columns.values()
        } | self.chosen.uses
        matter = {*samples, *taken, *(it for group in self._faults.groups for it in group.first.headings)}
        shown = [it.title for it in self._headings if it.written or it.title in matter]
        columns = [
            ColumnReport(
                heading,
                samples.get(heading, ()),
                taken.get(heading),
                self.chosen.given[heading].name if heading in self.chosen.given else "",
                heading in self.chosen.remembered,
                self.chosen.offered(heading),
            )
            for heading in (*shown, *(kind for kind in (SECTIONS, TOTALS) if kind in samples))
        ]
        given_sheet, unusable = self._given_sheet, self.chosen.unusable
        if given_sheet and given_sheet not in self._sheets:
            given_sheet, unusable = "", [f"The file has no sheet {quote(given_sheet)}.", *unusable]
        to_remember = self.chosen.to_remember(given_sheet, unusual)
        return TableReport(columns, self.header.sheet.title, given_sheet, self._sheets, to_remember, unusable)

    def _find_header(self, sheets: list[Sheet], title: str) -> Header:
        wanted = [sheet for sheet in sheets if title and sheet.title == title]
        if wanted and sheets[1:]:
            try:
                header = find_headers(wanted, self.schema)[0]
            except InvalidInput:
                problem = f"The sheet {quote(wanted[0].title)} holds no table"
                self._faults.add(Fault("", problem, headings=[SHEET], ask="Choose another"))
            else:
                self.warnings.append(f"Only the sheet {quote(wanted[0].title)} is read.")
                return header
        first, *others = find_headers(sheets, self.schema)
        if others:
            problem = f"The sheets {quote(first.sheet.title)} and {quote(others[0].sheet.title)} both hold a table"
            self._faults.add(
                Fault("", problem, headings=[SHEET], fix="Hide or remove one", ask="Choose the sheet to read")
            )
        return first

    def _match(self) -> dict[str, Column]:
        known, unknown = [], []
        for place, heading in enumerate(self._headings):
            if use := self.chosen.uses.get(heading.title):
                rank = self.chosen.rank(heading.title)
                known += [Column(place, heading.title, use.field, use.per_unit, True, rank)] if use.field else []
            elif readings := heading.readings(place, self.schema):
                known += readings
            elif bare := self.schema.readings(place, heading.written):
                self._add_unit_fault(heading.title, heading.unit)
                known.append(bare[0]._replace(heading=heading.title, states_unit=True))
            elif heading.written:
                unknown.append(heading.title)
        found, problems = self.schema.match(known, unknown)
        for problem in problems:
            self.add_fault(problem)
        self._faults.missing_fields = set(self.schema.required) - found.keys()
        return found

    def _add_unit_fault(self, heading: str, unit: str) -> None:
        place = f"{self.header.place(self.header.number + 1)}, column {quote(heading)}:"
        problem = f"the row seems to hold units, and {quote(unit)} is none that fits here"
        self._faults.add(Fault(place, problem, headings=[heading], ask="Choose the column's unit, or ignore it"))

    def _label_columns(self) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for place, heading in (*enumerate(self.headings), (_SECTION_PLACE, SECTIONS)):
            if self.chosen.uses.get(heading) is not KEPT_AS_LABEL:
                continue
            key = "section" if place == _SECTION_PLACE else re.sub(r"[^\w./-]+", "_", heading.lower()).strip("_./-")
            key = key or f"column_{place + 1}"
            name = self.labels[key] = f"label {key}"
            if name in columns:
                both = columns[name].heading, heading
                problem = f"{quote(both[0])} and {quote(both[1])} both give the label {key}"
                self.add_fault(HeadingProblem(problem, both, "Keep one", "Ignore one"))
            columns[name] = Column(place, heading, Field(name), 1, False, CONFIRMED)
        return columns

    def _ask_about_lost_columns(self) -> None:
        """A chosen column that is gone may have been renamed, and every entry would then lose that figure."""
        settled = {*self.columns, *self.schema.required}  # a required one has a fault of its own
        for key, use in self.chosen.lost():
            if use.field and use.field.name in settled:
                continue
            gone = f"The last file's column {quote(key)} ({use.title}) is not in this one"
            if use.field and (new := self._new_headings(was_by_place=bool(BY_PLACE.search(key)))):
                problem = f"{gone}, and may now be {some(list(map(quote, new)))}"
                self._faults.add(Fault("", problem, headings=new, ask="Say what is new here, or ignore it"))
            else:
                self.warnings.append(f"{gone}.")

    def _new_headings(self, *, was_by_place: bool) -> list[str]:
        return [
            heading.title
            for heading in self._unread()
            if (was_by_place and heading.is_by_place)
            or (heading.written and heading_key(heading.title) not in self.chosen.last.headings)
        ]

    def _title_places(self, first: int) -> set[int]:
        """Where a section's title may stand: at the start of its row or under the names, but not among figures."""
        if self.named_width - first < 3:
            return set()
        names = {int(it.key) for it in self.columns.values() if it.field.required and it.field.units is None}
        figures = {it.key for name, it in self.columns.items() if it.field.units is not None or name == "gpu_model"}
        return {*range(first + 1), *names} - figures
