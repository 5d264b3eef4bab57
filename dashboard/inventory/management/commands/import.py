from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from dashboard.base.commands import NodeyardCommand
from dashboard.inventory.sources import file_source_to_replace, import_nodes, import_summary
from scheduler_core.formats.node_files import read_node_file


class Command(NodeyardCommand):
    help = "Make or replace a source from a node file (CSV, TSV, xlsx or JSON)."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--source", required=True, metavar="NAME", help="the source to make or replace")
        parser.add_argument("--simulate", action="store_true", help="let its nodes take simulated machines")

    def handle(self, *args: Any, file: Path, source: str, simulate: bool, **options: Any) -> None:
        file_source_to_replace(source)  # a bad name should not wait for a large file
        self.stdout.write(import_summary(import_nodes(source, read_node_file(file), simulate=simulate)))
