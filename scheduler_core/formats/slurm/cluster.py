"""A live cluster, from its listings of nodes, jobs and partitions. Unlike in a file, a node's fault is its own."""

import re
from collections.abc import Collection

from scheduler_core.formats.slurm.jobs import read_allocations
from scheduler_core.formats.slurm.nodes import SHARDS_OF, read_node
from scheduler_core.formats.slurm.records import node_records
from scheduler_core.formats.tabular.records import Fault
from scheduler_core.model.node import Node
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.placement.fleet.units import counted


def open_partitions(text: str) -> set[str] | None:
    """From `scontrol --oneliner show partitions`, those that start a user's job. None if it lists none at all."""
    lines = re.findall(r"^PartitionName=(\S+)(.*)", text, re.MULTILINE)
    closed = re.compile(r" (State=(?!UP\b)|RootOnly=YES|ReqResv=YES)")
    return {name for name, settings in lines if not closed.search(settings)} if lines else None


def read_cluster(nodes_text: str, jobs_text: str, partitions: Collection[str] | None) -> Inventory:
    allocations, nodes, unreadable, uncounted = read_allocations(jobs_text), dict[str, Node](), {}, 0
    for record in node_records(nodes_text):
        name = record.values["nodename"]
        try:
            nodes[name], is_counted = read_node(record, allocations.get(name, ()), partitions)
            uncounted += not is_counted
        except Fault as fault:
            unreadable[name] = f"cannot be read: {fault.problem}"
    warnings = []
    if unreadable:
        name, cause = next(iter(unreadable.items()))
        warnings.append(f"Counted as down: {counted(len(unreadable), 'node')}. {name} {cause}.")
    if uncounted:
        where = counted(uncounted, "node")
        warnings.append(f"On {where} Slurm does not say which GPUs are in use, so none there is offered.")
    traits = Traits(shares_gpus=any(key.startswith(SHARDS_OF) for node in nodes.values() for key in node.labels))
    return Inventory(list(nodes.values()), traits=traits, unreachable=unreadable, warnings=warnings)
