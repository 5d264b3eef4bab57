"""The choices that hold for one table: those given now, and those of the last file that still fit."""

from collections.abc import Collection, Iterator, Sequence

from scheduler_core.formats.tabular.choices import (
    BY_HEADING,
    KEPT_AS_LABEL,
    LEFT_OUT,
    SECTIONS,
    TOTALS,
    Choices,
    Remembered,
    Use,
    heading_key,
    use_named,
    uses_of,
)
from scheduler_core.formats.tabular.header_rows import Heading
from scheduler_core.formats.tabular.headings import CONFIRMED, REMEMBERED, Schema
from scheduler_core.formats.tabular.records import quote, some


class ChosenUses:
    """Each mapping is by heading."""

    def __init__(self, headings: Sequence[Heading], schema: Schema, choices: Choices) -> None:
        self._headings, self._schema, self.last = headings, schema, choices.remembered
        self._keys = [heading_key(heading.title) for heading in headings]
        self.unusable: list[str] = []  # a sentence for each
        self.given = dict(self._usable(choices))
        self.remembered = self._still_true()
        self.uses = {heading: use for heading, use in (self.remembered | self.given).items() if use is not BY_HEADING}

    def rank(self, heading: str) -> int:
        return CONFIRMED if heading in self.given or heading_key(heading) in self.last.unusual else REMEMBERED

    def offered(self, heading: str) -> list[Use]:
        uses = uses_of(self._schema)
        if heading == SECTIONS and KEPT_AS_LABEL.name in uses:
            return [LEFT_OUT, KEPT_AS_LABEL]
        return [LEFT_OUT] if heading in (SECTIONS, TOTALS) else list(uses.values())

    def lost(self) -> Iterator[tuple[str, Use]]:
        """The last file's columns that were chosen to be read and that this one lacks, each by its key."""
        still_there = set(map(heading_key, [*self.remembered, *self.given]))
        for key in self.last.headings:
            if key not in still_there and (use := self._last_use(key)) and use is not LEFT_OUT:
                yield key, use

    def to_remember(self, sheet: str, unusual: Collection[str]) -> Remembered:
        last, present = self.last, {*self._keys, heading_key(SECTIONS), heading_key(TOTALS)}
        uses = {key: use for key, use in last.uses.items() if key not in present}
        uses |= {heading_key(heading): use.name for heading, use in self.uses.items()}
        # A confirmation lasts as long as its choice, even through a file that gave no cause for doubt.
        confirmed = {key for key in last.unusual if key in uses and uses[key] == last.uses.get(key)}
        confirmed.update(map(heading_key, unusual))
        return Remembered(uses, sheet or last.sheet, self._keys, sorted(confirmed))

    def _last_use(self, key: str) -> Use | None:
        return uses_of(self._schema).get(self.last.uses.get(key, ""))

    def _usable(self, choices: Choices) -> Iterator[tuple[str, Use]]:
        headings = [heading.title for heading in self._headings]
        titles = {heading_key(title): title for title in (*headings, SECTIONS, TOTALS)}
        for written, name in choices.uses.items():
            if (title := titles.get(heading_key(written))) is None:
                found = some(list(map(quote, headings)), 24)
                self.unusable.append(f"The table has no column {quote(written)}. Its columns: {found}.")
                continue
            offered = [*self.offered(title), BY_HEADING]
            if (use := use_named(self._schema, name)) and use in offered:
                yield title, use
            else:
                names = ", ".join(it.name for it in offered)
                self.unusable.append(f"{quote(title)} cannot be read as {quote(name)}. Choose one of {names}.")

    def _still_true(self) -> dict[str, Use]:
        """The remembered uses of this file's columns, but for a field that another column is given now."""
        is_same = self._keys == self.last.headings
        titles = [*(it.title for it in self._headings if is_same or not it.is_by_place), SECTIONS, TOTALS]
        given_to = {use.field.name: title for title, use in self.given.items() if use.field}
        uses = {title: use for title in titles if (use := self._last_use(heading_key(title)))}
        return {
            title: use for title, use in uses.items() if not use.field or given_to.get(use.field.name, title) == title
        }
