"""Reads a file of nodes. The format is chosen here, and from the content alone."""

import re
from dataclasses import replace
from pathlib import Path

from scheduler_core.formats.kubernetes.kubectl import is_from_kubectl, read_kubectl
from scheduler_core.formats.near_misses import refuse_other_listing
from scheduler_core.formats.node_export import READING_COLUMNS
from scheduler_core.formats.node_fields import ALL_CARDS_MEMORY, GPU_MEMORY, NODE_CHECKS, NODE_FIELDS
from scheduler_core.formats.node_json import read_node_json
from scheduler_core.formats.node_records import MAX_NODES, read_nodes
from scheduler_core.formats.slurm.nodes import STARTS_AS_SLURM, read_slurm, refuse_slurm_json
from scheduler_core.formats.tabular.choices import NO_CHOICES, Choices
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.headings import Schema
from scheduler_core.formats.tabular.json_records import parse_json
from scheduler_core.formats.tabular.raw_files import decode, read_bytes
from scheduler_core.formats.tabular.records import Fault, quote
from scheduler_core.formats.tabular.reports import FileReport
from scheduler_core.formats.tabular.tables import Table
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory

# A table's title may start with a bracket too, as in "[Draft] Our servers". JSON under a comment or a code fence
# is not valid, and the JSON reader is the one that can say so.
_STARTS_AS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\{|(?://|/\*|```)[^\n]*+\s*+[\[{]|\[\s*+[]\[{"])')
_HEAD_BYTES = 4096  # enough for a prompt or a login banner above what Slurm printed
_ABOUT_CARDS = re.compile("gpu|accelerator|nvidia|graphics|video card", re.IGNORECASE)
_AFTER_CARDS = NODE_FIELDS.index(GPU_MEMORY) + 1
_NODE_TABLE = Schema(*NODE_FIELDS[:_AFTER_CARDS], ALL_CARDS_MEMORY, *NODE_FIELDS[_AFTER_CARDS:], *NODE_CHECKS)


def read_node_file(path: Path) -> Inventory:
    """All of a CSV, TSV, xlsx, JSON, kubectl or Slurm file, or InvalidInput with the places of its faults."""
    return examine_node_file(path).inventory()


def examine_node_file(path: Path, choices: Choices = NO_CHOICES) -> FileReport:
    """Raises InvalidInput only for a file in which nothing can be read."""
    data, faults = read_bytes(path), Faults()
    if _STARTS_AS_JSON.match(data):
        return FileReport(_read_json(data, faults), faults)
    if STARTS_AS_SLURM.search(data, 0, _HEAD_BYTES):
        return FileReport(read_slurm(decode(data), faults), faults)
    try:
        table = Table(data, _NODE_TABLE, "nodes", MAX_NODES, choices)
    except InvalidInput:
        refuse_other_listing(data)
        raise
    if table.faults.count:
        refuse_other_listing(data)
    about_cards = [heading for heading in table.layout.unread_headings() if _ABOUT_CARDS.search(heading)]
    if about_cards and not table.columns.keys() & {"gpus", "gpu_model"}:
        problem = f"No column gives the GPUs, and {quote(about_cards[0])} is not known"
        fix, ask = 'Name it "gpus" if it counts them, or remove it', "Say what it is, or ignore it"
        table.faults.add(Fault("", problem, headings=about_cards, fix=fix, ask=ask))
    inventory = read_nodes(table.rows, table.faults)
    warnings = [*inventory.warnings, *table.warnings(READING_COLUMNS)]
    return FileReport(replace(inventory, warnings=warnings), table.faults, table.report())


def _read_json(data: bytes, faults: Faults) -> Inventory:
    document = parse_json(decode(data))
    refuse_slurm_json(document)
    if is_from_kubectl(document):
        return read_kubectl(document, faults)
    if not (isinstance(document, list) or (isinstance(document, dict) and "nodes" in document)):
        refuse_other_listing(data)
    return read_node_json(document, faults)
