"""What a filter leaves out that its user may not expect it to."""

import re
from dataclasses import dataclass

import numpy as np

from scheduler_core.model.gpu_names import gpu_memory_gib, gpu_name
from scheduler_core.placement.fleet.categorical import natural_key
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.reports.node_filter import FIGURES, NodeFilter, Selection
from scheduler_core.reports.search_terms import Gpus, Room, terms_of


@dataclass(frozen=True, slots=True)
class Unreported:
    """Nodes that might match, if their source gave a figure that the filter asks about."""

    nodes: int
    figures: list[str]  # keys of FIGURES


def left_out_as_unreported(selection: Selection) -> Unreported | None:
    fleet, asked = selection.fleet, _figures_asked(selection.filter)
    card_groups = fleet.card_groups
    unsized = card_groups.kinds.table("unsized", lambda kind: gpu_memory_gib(kind.gpu) is None)[card_groups.kind]

    def lacking(table: FleetView) -> list[str]:
        lacks = {name: np.isnan(FIGURES[name](table)) for name in asked if name != "gpu_memory_gib"}
        lacks["gpu_memory_gib"] = table.spread("card_set", card_groups.card_sets_with(unsized))
        return [name for name in asked if lacks[name].any()]

    if selection.filter.with_unknown or not asked or not lacking(FleetView(fleet)):
        return None
    rows = np.setdiff1d(selection.rows_if(with_unknown=True), selection.rows, assume_unique=True)
    return Unreported(len(rows), lacking(FleetView(fleet, rows))) if len(rows) else None


def _figures_asked(node_filter: NodeFilter) -> list[str]:
    terms = terms_of(node_filter.clauses)
    asked = {*node_filter.ranges, *(f"free_{it.part}_gib" for it in terms if isinstance(it, Room))}
    if node_filter.gpu_models or any(isinstance(it, Gpus) and it.size_gib for it in terms):
        asked.add("gpu_memory_gib")
    return [name for name in FIGURES if name in asked - {"free_gpus", "free_cpus"}]


def similar_models(fleet: Fleet, node_filter: NodeFilter) -> list[str]:
    """The fleet's models whose names go on from one in the search, as A10G and A100 MIG 1g.10gb do."""
    wanted = {it.family for it in terms_of(node_filter.clauses) if isinstance(it, Gpus) and it.family}
    if not wanted:
        return []
    card_groups = fleet.card_groups
    nodes = np.bincount(FleetView(fleet).codes("card_set"), minlength=card_groups.size)
    kinds = np.unique(card_groups.kind[nodes[card_groups.card_set] > 0]).tolist()
    families = {gpu_name(card_groups.kinds.values[kind].gpu.model).family for kind in kinds} - wanted
    goes_on = re.compile(rf"(?:{'|'.join(map(re.escape, wanted))})\D")
    return sorted(filter(goes_on.match, families), key=natural_key)
