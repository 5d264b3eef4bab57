from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from dashboard.base.commands import NodeyardCommand
from dashboard.inventory.importing import ImportOptions, examine_file, import_report, import_summary
from scheduler_core.formats.tabular.choices import parse_uses
from scheduler_core.formats.tabular.records import quote
from scheduler_core.formats.tabular.reports import FileReport
from scheduler_core.model.errors import InvalidInput

_COLUMN_HELP = (
    "what a column is, such as RAM=memory_mib. USE is a column's own name, label, ignore, or auto to go by the "
    "heading again. May be repeated, and is remembered for the source"
)


class Command(NodeyardCommand):
    help = "Make or replace a source from a node file (CSV, TSV, xlsx, JSON, kubectl or Slurm) or a price table."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--source", required=True, metavar="NAME", help="the source to make or replace")
        parser.add_argument("--simulate", action="store_true", help="let its nodes take simulated machines")
        parser.add_argument("--prices", action="store_true", help="the file is a table of cloud prices")
        parser.add_argument("--column", action="append", default=[], metavar="HEADING=USE", help=_COLUMN_HELP)
        parser.add_argument("--sheet", default="", metavar="TITLE", help="the workbook's sheet to read")

    def handle(self, *args: Any, file: Path, column: list[str], **given: Any) -> None:
        options = ImportOptions(given["source"], given["simulate"], given["prices"], parse_uses(column), given["sheet"])
        report = examine_file(file, options, options.replaced_source())
        try:
            imported = import_report(report, options)
        except InvalidInput as faults:
            raise InvalidInput("\n".join([str(faults), *_ways_to_answer(report)])) from None
        self.stdout.write(import_summary(imported))
        if taken := _taken_for(report):
            self.stdout.write(f"Columns: {', '.join(taken)}.")
        for warning in imported.warnings:
            self.stderr.write(warning)


def _taken_for(report: FileReport) -> list[str]:
    """Each column that does not have our own heading."""
    columns = report.table.columns if report.table else ()
    return [f"{quote(it.heading)} as {it.use.name}" for it in columns if it.use and it.use.name not in ("", it.heading)]


def _ways_to_answer(report: FileReport) -> list[str]:
    asked = [group.first for group in report.faults.groups if group.first.is_question]
    if not (report.table and asked) or report.table.unusable_choices:
        return []
    offered = {it.heading: it.offered for it in report.table.columns}
    headings = [heading for fault in asked for heading in fault.headings or offered if heading in offered]
    lines = [f"The sheets, for --sheet: {', '.join(map(quote, report.table.sheets))}."] * (len(report.table.sheets) > 1)
    if headings:
        uses = dict.fromkeys(use.name for heading in headings for use in offered[heading])
        lines.append(f'Or say what a column is: --column "{headings[0]}=USE", where USE is one of {", ".join(uses)}.')
    return lines
