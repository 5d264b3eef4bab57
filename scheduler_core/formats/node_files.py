"""Reads a file of nodes. The format is chosen here, and from the content alone."""

import re
from dataclasses import replace
from pathlib import Path

from scheduler_core.formats.kubernetes.kubectl import is_from_kubectl, read_kubectl
from scheduler_core.formats.near_misses import refuse_other_listing
from scheduler_core.formats.node_export import READING_COLUMNS
from scheduler_core.formats.node_fields import NODE_CHECKS, NODE_FIELDS
from scheduler_core.formats.node_json import read_node_json
from scheduler_core.formats.node_records import MAX_NODES, read_nodes
from scheduler_core.formats.slurm.nodes import STARTS_AS_SLURM, read_slurm, refuse_slurm_json
from scheduler_core.formats.tabular.headings import Schema
from scheduler_core.formats.tabular.json_records import parse_json
from scheduler_core.formats.tabular.raw_files import decode, read_bytes
from scheduler_core.formats.tabular.records import quote
from scheduler_core.formats.tabular.tables import Table
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory

# A table's title may start with a bracket too, as in "[Draft] Our servers". JSON under a comment or a code fence
# is not valid, and the JSON reader is the one that can say so.
_STARTS_AS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\{|(?://|/\*|```)[^\n]*+\s*+[\[{]|\[\s*+[]\[{"])')
_HEAD_BYTES = 4096  # enough for a prompt or a login banner above what Slurm printed
_ABOUT_CARDS = re.compile("gpu|accelerator|nvidia|graphics|video card", re.IGNORECASE)
_NODE_TABLE = Schema(*NODE_FIELDS, *NODE_CHECKS)


def read_node_file(path: Path) -> Inventory:
    """All of a CSV, TSV, xlsx, JSON, kubectl or Slurm file, or InvalidInput with the place of its first fault."""
    data = read_bytes(path)
    if _STARTS_AS_JSON.match(data):
        document = parse_json(decode(data))
        refuse_slurm_json(document)
        if is_from_kubectl(document):
            return read_kubectl(document)
        if not (isinstance(document, list) or (isinstance(document, dict) and "nodes" in document)):
            refuse_other_listing(data)
        return read_node_json(document)
    if STARTS_AS_SLURM.search(data, 0, _HEAD_BYTES):
        return read_slurm(decode(data))
    try:
        table = Table(data, _NODE_TABLE, "nodes", MAX_NODES)
    except InvalidInput:
        refuse_other_listing(data)
        raise
    about_cards = [heading for heading in table.unread_headings() if _ABOUT_CARDS.search(heading)]
    if about_cards and not table.columns.keys() & {"gpus", "gpu_model"}:
        raise InvalidInput(
            f'No column gives the GPUs, and {quote(about_cards[0])} is not known. Name it "gpus" if it counts them, '
            "or remove it."
        )
    inventory = read_nodes(table.rows)
    return replace(inventory, warnings=[*inventory.warnings, *table.unread_columns(READING_COLUMNS)])
