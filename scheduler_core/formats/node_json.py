"""Our own JSON: nodes, with their workloads, and server groups."""

import uuid
from dataclasses import replace
from functools import partial
from typing import get_args

from scheduler_core.formats.node_fields import CPUS, DISK, GPUS, MEMORY, NODE_CHECKS, NODE_FIELDS
from scheduler_core.formats.node_records import MAX_NODES, read_nodes
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.headings import Field, Schema
from scheduler_core.formats.tabular.json_records import JsonRecord
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import GroupPolicy, ServerGroup, Workload
from scheduler_core.model.numbers import NO_UNITS
from scheduler_core.model.source import Inventory

MAX_WORKLOADS_PER_NODE = 10_000
MAX_SERVER_GROUPS = 10_000

_DOCUMENT = Schema(Field("nodes", required=True), Field("server_groups"))
_NODE = Schema(*NODE_FIELDS, *NODE_CHECKS, Field("workloads"))
_WORKLOAD = Schema(Field("id", ["uuid"]), Field("owner"), Field("name"), CPUS, MEMORY, DISK, GPUS)
_GROUP = Schema(
    Field("id", ["uuid"]),
    Field("name"),
    Field("policy", required=True),
    Field("max_server_per_host", units=NO_UNITS),
    Field("members"),
)
_POLICIES: dict[GroupPolicy, tuple[()]] = dict.fromkeys(get_args(GroupPolicy), ())
# Ids that a file leaves out are made from this, so that they stay the same from one import to the next.
_ID_NAMESPACE = uuid.UUID("6b0c1d0e-5a52-4f0b-9a57-0d3f6c1e8a44")


def read_node_json(document: object, faults: Faults) -> Inventory:
    top = JsonRecord({"nodes": document} if isinstance(document, list) else document, _DOCUMENT)
    inventory = read_nodes(top.records("nodes", _NODE, MAX_NODES, faults), faults, partial(_workloads, set(), faults))
    if not inventory.nodes and not faults.count:
        raise InvalidInput("The file has no nodes.")
    groups: dict[str, ServerGroup] = {}
    for record in top.records("server_groups", _GROUP, MAX_SERVER_GROUPS, faults):
        try:
            group = _server_group(record)
            if groups.setdefault(group.id, group) is not group:
                raise record.fault("id" if record.text("id") else "name", "also belongs to an earlier group")
        except InvalidInput as fault:
            faults.add(fault)
    return replace(inventory, server_groups=tuple(groups.values()), warnings=(*inventory.warnings, *top.unread_keys()))


def _workloads(seen_ids: set[str], faults: Faults, node: JsonRecord, node_name: str) -> tuple[Workload, ...]:
    workloads = []
    for index, record in enumerate(node.records("workloads", _WORKLOAD, MAX_WORKLOADS_PER_NODE, faults)):
        try:
            workload = _workload(record, f"workload/{node_name}/{index}")
            if workload.id in seen_ids:
                raise record.fault("id", "is also the id of an earlier workload")
        except InvalidInput as fault:
            faults.add(fault)
        else:
            seen_ids.add(workload.id)
            workloads.append(workload)
    return tuple(workloads)


def _workload(record: JsonRecord, place: str) -> Workload:
    return Workload(
        id=(record.text("id") or str(uuid.uuid5(_ID_NAMESPACE, place))).lower(),
        owner=record.text("owner") or "",
        name=record.text("name") or "",
        cpus=record.number("cpus") or 0,
        memory_gib=record.number("memory_gib") or 0,
        disk_gib=record.number("disk_gib") or 0,
        gpus=record.cards_or_share("gpus") or 0,
    )


def _server_group(record: JsonRecord) -> ServerGroup:
    if (policy := record.choice("policy", _POLICIES)) is None:
        raise record.fault("policy", "cannot be used: every group needs its policy")
    if (per_host := record.count("max_server_per_host")) == 0:
        raise record.fault("max_server_per_host", "must be at least 1")
    group_id = _group_id(record)
    members = (record.checked_text("members", member).lower() for member in record.items("members", MAX_NODES))
    return ServerGroup(group_id, record.text("name") or group_id, policy, per_host, tuple(dict.fromkeys(members)))


def _group_id(record: JsonRecord) -> str:
    if (text := record.text("id")) is None:
        return str(uuid.uuid5(_ID_NAMESPACE, f"group/{record.required_text('name')}"))
    try:
        return str(uuid.UUID(text))
    except ValueError as error:
        raise record.fault("id", "is not a UUID. Leave it out to have one made") from error
