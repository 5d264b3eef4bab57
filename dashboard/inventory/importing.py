"""Filling a source from a file: a list of nodes, or a table of prices."""

import dataclasses
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from django.template.defaultfilters import pluralize
from django.utils import timezone

from dashboard.accounts.audit import record
from dashboard.base.refusals import Conflict, Invalid
from dashboard.base.transactions import writing
from dashboard.inventory.models import Source
from dashboard.inventory.readings import discard_staged, store_reading
from dashboard.inventory.sources import check_name, new_source, pass_prices_on, require_free_name
from dashboard.live.topics import publish
from scheduler_core.formats.node_files import examine_node_file
from scheduler_core.formats.price_tables import examine_price_table
from scheduler_core.formats.tabular.choices import Choices, Remembered
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.records import Fault
from scheduler_core.formats.tabular.reports import FileReport
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory
from scheduler_core.providers.registry import IMPORTED_FILE, PRICE_LIST, PRICE_TABLE_CONFIG
from scheduler_core.providers.simulated import SIMULATED_TRAITS

_READERS = {False: examine_node_file, True: examine_price_table}


@dataclasses.dataclass(frozen=True)
class ImportOptions:
    source: str
    simulate: bool = False
    prices: bool = False
    uses: Mapping[str, str] = dataclasses.field(default_factory=dict)  # by heading
    sheet: str = ""

    def replaced_source(self) -> Source | None:
        return source_to_replace(self.source, simulate=self.simulate, prices=self.prices)


def examine_file(path: Path, options: ImportOptions, replaces: Source | None) -> FileReport:
    """Changes nothing."""
    choices = Choices(options.uses, options.sheet, Remembered(**replaces.column_choices) if replaces else Remembered())
    try:
        report = _READERS[options.prices](path, choices)
    except InvalidInput as fault:
        faults = Faults()
        faults.add(_as_other_kind(path, options.prices) or fault)
        return FileReport(Inventory([]), faults)
    if report.faults.missing_fields and not options.uses and (other := _as_other_kind(path, options.prices)):
        report.faults.put_first(other)
    return report


def _as_other_kind(path: Path, prices: bool) -> Fault | None:
    try:
        _READERS[not prices](path).inventory()
    except InvalidInput:
        return None
    holds, how = ("nodes", "without") if prices else ("cloud prices", "with")
    return Fault("", f"The file lists {holds}. Import it {how} “This is a table of cloud prices” (--prices)")


def import_report(report: FileReport, options: ImportOptions) -> Source:
    """Raises InvalidInput with all of the file's faults."""
    remembered = report.table.to_remember if report.table else None
    return import_nodes(
        options.source, report.inventory(), simulate=options.simulate, prices=options.prices, remembered=remembered
    )


def import_nodes(
    name: str, inventory: Inventory, *, simulate: bool, prices: bool = False, remembered: Remembered | None = None
) -> Source:
    """Make or replace a source, whole or not at all."""
    source = source_to_replace(name, simulate=simulate, prices=prices) or _draft(name, prices)
    finish = partial(_finish, source, remembered)
    if simulate:
        inventory = dataclasses.replace(inventory, traits=SIMULATED_TRAITS)
    try:
        store_reading(source, inventory, timezone.now(), simulated=simulate, on_change=finish)
    except BaseException:
        with suppress(Conflict):  # it is no draft
            discard_staged(source, Source.with_drafts.filter(pk=source.pk, draft=True))
        raise
    source.refresh_from_db()
    if remembered and remembered != (last := Remembered(**source.column_choices)):  # and no node has changed
        with writing():
            _remember(source, remembered)
            if (remembered.uses, remembered.sheet) != (last.uses, last.sheet):
                record("changed how files are read for source", source.name)
    return source


def _draft(name: str, prices: bool) -> Source:
    """Stored under a name that nobody can ask for, so that it is in nobody's way if this process is killed."""
    source = new_source(name, PRICE_LIST, PRICE_TABLE_CONFIG) if prices else new_source(name, IMPORTED_FILE, {})
    source.name, source.draft, source.staged_at = f"_{uuid.uuid4().hex}", True, timezone.now()
    with writing():
        source.save()
    source.name = name
    return source


def _remember(source: Source, remembered: Remembered) -> None:
    source.column_choices = dataclasses.asdict(remembered)
    Source.with_drafts.filter(pk=source.pk).update(column_choices=source.column_choices)


def _finish(source: Source, remembered: Remembered | None) -> None:
    if remembered:
        _remember(source, remembered)
    if source.draft:
        require_free_name(source.name)
        Source.with_drafts.filter(pk=source.pk).update(name=source.name, draft=False, staged_at=None)
    pass_prices_on(source)
    record("imported a file into source", source.name)
    publish("sources")


def import_summary(source: Source) -> str:
    count = source.node_count - source.nodes.filter(made=True).count()
    noun = f"simulated {source.noun}" if source.simulated else source.noun
    return f"Imported {count:,} {noun}{pluralize(count)} into the source {source.name}."


def can_replace(source: Source, *, prices: bool) -> bool:
    return not source.reads_itself and source.provider.lists_prices == prices


def source_to_replace(name: str, *, simulate: bool, prices: bool) -> Source | None:
    check_name(name)
    if simulate and prices:
        raise Invalid("A price table is only searched, so it cannot take simulated machines.")
    source = Source.objects.filter(name__iexact=name).first()
    if source and not can_replace(source, prices=prices):
        what = "an imported price table" if prices else "an imported file"
        raise Conflict(f"The source {source.name} is not {what}, so this file cannot replace it. Use another name.")
    return source
