"""What each column of a table is read as: what a person says now, or said of the last file, or else its heading."""

import re
from collections.abc import Collection, Mapping, Sequence

from scheduler_core.formats.tabular.choices import (
    AUTOMATIC,
    KEPT_AS_LABEL,
    LABEL,
    LEFT_OUT,
    SECTIONS,
    SHEET,
    TOTALS,
    Choices,
    Remembered,
    Use,
    heading_key,
    use_for,
    use_named,
    uses_of,
)
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.header_rows import BY_PLACE, Heading, headings_of, row_of_units
from scheduler_core.formats.tabular.headings import CONFIRMED, REMEMBERED, Column, Field, HeadingProblem, Schema
from scheduler_core.formats.tabular.records import Fault, header_fault, quote, some
from scheduler_core.formats.tabular.reports import ColumnReport, TableReport
from scheduler_core.formats.tabular.sheets import Header, Sheet, find_headers, header_rule
from scheduler_core.model.errors import InvalidInput

_SECTION_PLACE = -1  # the title above a row counts as one more of its cells


class Layout:
    def __init__(self, sheets: list[Sheet], schema: Schema, choices: Choices, faults: Faults) -> None:
        self.schema, self._choices, self._faults = schema, choices, faults
        self.warnings: list[str] = []
        self._unusable: list[str] = []
        self._sheets = [sheet.title for sheet in sheets if sheet.title]
        self._given_sheet = choices.sheet if choices.sheet in self._sheets else ""
        self.header = self._find_header(sheets)
        units_row = row_of_units(self.header, schema)
        self.header_rows = [self.header.cells, units_row]
        self.first_row = self.header.number + 1 + bool(units_row)
        self._headings = headings_of(self.header, units_row)
        self.headings = [heading.title for heading in self._headings]
        self._keys = list(map(heading_key, self.headings))
        self._given = self._usable_choices()
        self._remembered = self._still_true(choices.remembered)
        self._chosen = {heading: use for heading, use in (self._remembered | self._given).items() if use}
        self.labels: dict[str, str] = {}  # for each label's key, its column's name in `columns`
        self.columns = self._match() | self._label_columns()
        self._ask_about_lost_columns(choices.remembered)
        named = [place for place, heading in enumerate(self._headings) if heading.written]
        self.named_width = max([*named, *(int(column.key) for column in self.columns.values())], default=0) + 1
        self.title_places = self._title_places(named[0] if named else 0)
        self.first_field = next((name for name, it in self.columns.items() if it.key == 0 and it.field.required), None)

    def is_chosen(self, heading: str) -> bool:
        return heading in self._chosen

    def unread_headings(self) -> list[str]:
        return [heading.title for heading in self._unread() if heading.written]

    def _unread(self) -> list[Heading]:
        """The columns that nothing reads, and that nobody chose to ignore."""
        settled = {column.heading for column in self.columns.values()} | self._chosen.keys()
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
        } | self._chosen
        matter = {*samples, *taken, *(it for group in self._faults.groups for it in group.first.headings)}
        shown = [it.title for it in self._headings if it.written or it.title in matter]
        columns = [
            ColumnReport(
                heading,
                samples.get(heading, ()),
                taken.get(heading),
                getattr(self._given[heading], "name", AUTOMATIC) if heading in self._given else "",
                heading in self._remembered,
                self._offered(heading),
            )
            for heading in (*shown, *(kind for kind in (SECTIONS, TOTALS) if kind in samples))
        ]
        sheet = self.header.sheet.title
        return TableReport(columns, sheet, self._given_sheet, self._sheets, self._to_remember(unusual), self._unusable)

    def _to_remember(self, unusual: Collection[str]) -> Remembered:
        last, present = self._choices.remembered, {*self._keys, heading_key(SECTIONS), heading_key(TOTALS)}
        uses = {key: use for key, use in last.uses.items() if key not in present}
        uses |= {heading_key(heading): use.name for heading, use in self._chosen.items()}
        # A confirmation lasts as long as its choice, even through a file that gave no cause for doubt.
        confirmed = {key for key in last.unusual if key in uses and uses[key] == last.uses.get(key)}
        confirmed.update(map(heading_key, unusual))
        return Remembered(uses, self._given_sheet or last.sheet, self._keys, sorted(confirmed))

    def _find_header(self, sheets: list[Sheet]) -> Header:
        given = self._choices.sheet
        wanted = [it for it in sheets if it.title and it.title == (given or self._choices.remembered.sheet)]
        if given and not wanted:
            self._unusable.append(f"The file has no sheet {quote(given)}.")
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

    def _offered(self, heading: str) -> list[Use]:
        uses = uses_of(self.schema)
        if heading == SECTIONS and LABEL in uses:
            return [LEFT_OUT, KEPT_AS_LABEL]
        return [LEFT_OUT] if heading in (SECTIONS, TOTALS) else list(uses.values())

    def _usable_choices(self) -> dict[str, Use | None]:
        """By heading. None goes by the heading again, whatever was remembered."""
        titles = {heading_key(title): title for title in (*self.headings, SECTIONS, TOTALS)}
        given: dict[str, Use | None] = {}
        for written, name in self._choices.uses.items():
            title, use = titles.get(heading_key(written)), use_named(self.schema, name)
            if title is None:
                found = some(list(map(quote, self.headings)), 24)
                self._unusable.append(f"The table has no column {quote(written)}. Its columns: {found}.")
            elif name.lower() == AUTOMATIC or use in self._offered(title):
                given[title] = use
            else:
                names = ", ".join([*(it.name for it in self._offered(title)), AUTOMATIC])
                self._unusable.append(f"{quote(title)} cannot be read as {quote(name)}. Choose one of {names}.")
        return given

    def _still_true(self, last: Remembered) -> dict[str, Use | None]:
        """The remembered uses of this file's columns, but for a field that another column is given now."""
        is_same = self._keys == last.headings
        titles = [*(it.title for it in self._headings if is_same or not it.is_by_place), SECTIONS, TOTALS]
        uses = {title: uses_of(self.schema).get(last.uses.get(heading_key(title), "")) for title in titles}
        given_to = {use.field.name: title for title, use in self._given.items() if use and use.field}
        return {
            title: use
            for title, use in uses.items()
            if use and (not use.field or given_to.get(use.field.name, title) == title)
        }

    def _match(self) -> dict[str, Column]:
        known, unknown = [], []
        for place, heading in enumerate(self._headings):
            if use := self._chosen.get(heading.title):
                is_sure = heading.title in self._given or self._keys[place] in self._choices.remembered.unusual
                if use.field:
                    known.append(
                        Column(
                            place, heading.title, use.field, use.per_unit, True, CONFIRMED if is_sure else REMEMBERED
                        )
                    )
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
            if self._chosen.get(heading) is not KEPT_AS_LABEL:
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

    def _ask_about_lost_columns(self, last: Remembered) -> None:
        """A chosen column that is gone may have been renamed, and every entry would then lose that figure."""
        still_there = set(map(heading_key, [*self._remembered, *self._given]))
        settled = {*self.columns, *self.schema.required}  # a required one has a fault of its own
        for key in last.headings:
            use = uses_of(self.schema).get(last.uses.get(key, ""), LEFT_OUT)
            if use is LEFT_OUT or key in still_there or (use.field and use.field.name in settled):
                continue
            gone = f"The last file's column {quote(key)} ({use.title}) is not in this one"
            if use.field and (new := self._new_headings(last, was_by_place=bool(BY_PLACE.search(key)))):
                problem = f"{gone}, and may now be {some(list(map(quote, new)))}"
                self._faults.add(Fault("", problem, headings=new, ask="Say what is new here, or ignore it"))
            else:
                self.warnings.append(f"{gone}.")

    def _new_headings(self, last: Remembered, *, was_by_place: bool) -> list[str]:
        return [
            heading.title
            for heading in self._unread()
            if (was_by_place and heading.is_by_place)
            or (heading.written and heading_key(heading.title) not in last.headings)
        ]

    def _title_places(self, first: int) -> set[int]:
        """Where a section's title may stand: at the start of its row or under the names, but not among figures."""
        if self.named_width - first < 3:
            return set()
        names = {int(it.key) for it in self.columns.values() if it.field.required and it.field.units is None}
        figures = {it.key for name, it in self.columns.items() if it.field.units is not None or name == "gpu_model"}
        return {*range(first + 1), *names} - figures
