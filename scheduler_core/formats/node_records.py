"""The fields of a node, which a table's row and a JSON object have in common."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from operator import methodcaller
from typing import TypeVar

from scheduler_core.formats.gpu_cells import card_models, card_sizes_gib
from scheduler_core.formats.host_ranges import doubtful_names, host_names
from scheduler_core.formats.tabular.cell_text import parse_labels
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.records import UNKNOWN_TEXTS, Record, chosen, quote, some
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import nominal_gib
from scheduler_core.model.node import Gpu, Node, NodeStatus, Workload
from scheduler_core.model.numbers import as_number
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.model.text import plain_text

MAX_NODES = 250_000
MAX_GPUS_PER_NODE = 64
MAX_LABELS_PER_NODE = 200

# With the words of NetBox, OpenStack, VMware, Kubernetes and Slurm, from best to worst. "In use" and "allocated"
# are left out: they may mean that it works, or that nothing of it is free.
_STATUS_WORDS: dict[NodeStatus, str] = {
    "up": "active online ready running ok available idle healthy enabled inservice on poweredon deployed production "
    "inproduction operational live",
    "standby": "spare sleeping suspended paused off poweredoff shutoff shutdown planned staged inventory instock",
    "draining": "drain drained maintenance inmaintenance undermaintenance maint cordoned decommissioning "
    "readyschedulingdisabled",
    "down": "offline inactive failed faulty broken dead error repair inrepair outofservice unreachable stopped "
    "disabled notready notreadyschedulingdisabled retired decommissioned",
}
_STATUSES = {status: words.split() for status, words in _STATUS_WORDS.items()}
_ONE_NODE_EACH = "These names are each read as one node: {}. For several, write a range such as node[01-12]."
_UNKNOWN_STATUSES = "These values in a second column of status are not known, and are not read: {}."

_SEVERAL_CANNOT_SHARE = "is several nodes, which cannot share an address or workloads. List each by itself"

AnyRecord = TypeVar("AnyRecord", bound=Record)


@dataclass
class _Listed:
    """The names so far, also of records with a fault."""

    names: set[str]
    count: int = 0  # with repeated ones, so that a file cannot have a large range written out again and again


def read_nodes(
    records: Iterable[AnyRecord],
    faults: Faults,
    workloads_of: Callable[[AnyRecord, str], tuple[Workload, ...]] = lambda *_: (),
) -> Inventory:
    nodes: dict[str, Node] = {}
    listed = _Listed(set())
    other_statuses: set[str] = set()
    for record in faults.up_to_limit(records):
        try:
            names = _names(record, listed)
            node = _node(record, names[0], workloads_of(record, names[0]))
            if len(names) > 1 and (node.ip or node.workloads):
                raise record.fault("name", _SEVERAL_CANNOT_SHARE)
        except InvalidInput as fault:
            faults.add_all(fault, record, _PARTS)
            continue
        nodes[node.name] = node
        for name in names[1:]:
            nodes[name] = replace(node, name=name)
        other_statuses.add(_other_status(record))
    doubts = {
        _ONE_NODE_EACH: doubtful_names(nodes),
        _UNKNOWN_STATUSES: sorted(text for text in other_statuses if text and not chosen(text, _STATUSES)),
    }
    warnings = [warning.format(some(list(map(quote, values)))) for warning, values in doubts.items() if values]
    traits = Traits(reports_holders=any(node.workloads for node in nodes.values()))
    return Inventory(list(nodes.values()), traits=traits, warnings=warnings)


def _names(record: Record, listed: _Listed) -> list[str]:
    written = record.required_text("name")
    if listed.count == MAX_NODES:
        raise record.fault("name", f"goes past the limit of {MAX_NODES:,} nodes")
    try:
        names = host_names(written, MAX_NODES - listed.count)
    except ValueError as error:
        raise record.fault("name", str(error)) from error
    listed.count += len(names)
    for name in names:
        if name in listed.names:
            holds = "is" if name == written else f"holds {quote(name)}, which is"
            raise record.fault("name", f"{holds} also the name of an earlier node")
        listed.names.add(name)
    if (count := _aside(record, "node_count")) > 1 and count != len(names):
        problem = (
            f"is not the number of nodes that {quote(written)} names. If it counts nodes, name them like node[01-12]"
        )
        fix, ask = 'If it counts cards, name the column "gpus"', "If it counts something else, say what"
        raise record.fault("node_count", problem, fix, ask)
    return names


def _aside(record: Record, field: str) -> float:
    return (as_number(str(value)[:20]) or 0) if (value := record.raw(field)) else 0


def _cpus(record: Record) -> float:
    if (cpus := record.number("cpus")) is None:
        raise record.fault("cpus", "cannot be used: every node needs its number of CPUs")
    if _aside(record, "other_cpus") > cpus:
        problem = f"is less than in {quote(record.columns['other_cpus'].heading)}, so one of them counts sockets"
        raise record.fault("cpus", problem, "Keep the node's total", "Ignore that one", beside="other_cpus")
    return cpus


def _node(record: Record, name: str, workloads: tuple[Workload, ...]) -> Node:
    return Node(
        name=name,
        cpus=_cpus(record),
        memory_gib=record.number("memory_gib"),
        disk_gib=record.number("disk_gib"),
        gpus=_gpus(record),
        status=_status(record),
        ip=_ip(record),
        region=record.text("region"),
        country=record.text("country"),
        city=record.text("city"),
        cell=record.text("cell"),
        usd_per_hour=record.number("usd_per_hour"),
        labels=_labels(record),
        workloads=workloads,
    )


def _status(record: Record) -> NodeStatus:
    """The worse of two columns: OpenStack lists a dead host with the status "enabled" and the state "down"."""
    given = (record.choice("status", _STATUSES), chosen(_other_status(record), _STATUSES))
    return max(filter(None, given), key=list(_STATUSES).index, default="up")


def _other_status(record: Record) -> str:
    """Never a fault, since a "State" beside a "Status" may as well be part of an address."""
    text = plain_text(str(record.raw("other_status") or ""))[:40]
    return "" if text.lower() in UNKNOWN_TEXTS else text


def out_of_reach(cards: Iterable[Gpu]) -> tuple[Gpu, ...]:
    """For a node that takes no work, or whose cards are not known to be free."""
    return tuple(replace(card, condition="blocked") if card.condition == "ok" else card for card in cards)


def ip_or_none(address: str | None) -> str | None:
    """For an address that may be a host name."""
    try:
        return str(ipaddress.ip_address(address or ""))
    except ValueError:
        return None


def _gpus(record: Record) -> tuple[Gpu, ...]:
    models = card_models(record, MAX_GPUS_PER_NODE)
    return _shared_cards(models, card_sizes_gib(record, models))


@lru_cache(maxsize=1024)
def _shared_cards(models: tuple[str, ...], sizes_gib: tuple[float | None, ...]) -> tuple[Gpu, ...]:
    """A fleet has few kinds of node, and those of a kind share one tuple."""
    return tuple(Gpu(model, memory_gib=size_as_sold(size)) for model, size in zip(models, sizes_gib, strict=True))


def size_as_sold(size_gib: float | None) -> float | None:
    """A size that is not whole was copied from a driver, as 81,559 MiB is for a card sold as 80."""
    if not size_gib:
        return None
    return nominal_gib(size_gib * 1024) if size_gib % 1 else size_gib


def _ip(record: Record) -> str | None:
    if (text := record.text("ip")) is None:
        return None
    if (address := ip_or_none(re.sub(r"/[0-9]{1,3}$", "", text))) is None:
        raise record.fault("ip", "is not an IP address, such as 192.0.2.7")
    return address


def _labels(record: Record) -> dict[str, str]:
    labels: dict[str, str] = {}
    for written_key, value in _label_pairs(record):
        if value is None:
            continue
        key = record.checked_text("labels", written_key)
        if not key:
            raise record.fault("labels", "has a label with no name")
        if key in labels:
            raise record.fault("labels", f"has the label {quote(key)} twice")
        if len(labels) == MAX_LABELS_PER_NODE:
            raise record.fault("labels", f"has more than the limit of {MAX_LABELS_PER_NODE} labels")
        labels[key] = record.checked_text("labels", str(value).lower() if isinstance(value, bool) else value)
    for key, field in record.label_columns().items():
        if (text := _label_in(record, field)) is not None and labels.setdefault(key, text) != text:
            raise record.fault(field, f"differs from the label {quote(key)} in this node's labels", beside="labels")
    if len(labels) > MAX_LABELS_PER_NODE:
        raise record.fault("name", f"has more than the limit of {MAX_LABELS_PER_NODE} labels")
    return labels


def _label_in(record: Record, field: str) -> str | None:
    """On one line, and with a workbook's dates and ticks as people write them."""
    if (value := record.raw(field)) is None:
        return None
    if isinstance(value, bool | datetime):
        value = str(value).lower().removesuffix(" 00:00:00")
    text = record.checked_text(field, " ".join(str(value).split()))
    return None if text.lower() in UNKNOWN_TEXTS else text


def _label_pairs(record: Record) -> Iterable[tuple[str, object]]:
    value = record.raw("labels")
    if isinstance(value, dict):
        return value.items()
    if value is None or value == [] or (text := plain_text(str(value))).lower() in UNKNOWN_TEXTS:
        return ()
    try:
        if isinstance(value, str):
            return parse_labels(text)
    except ValueError:
        pass
    raise record.fault("labels", 'does not read as labels. Write them like team=vision, note="a, b"')


_PARTS: Sequence[Callable[[Record], object]] = (
    _cpus,
    *(methodcaller("number", field) for field in ("memory_gib", "disk_gib", "usd_per_hour")),
    _gpus,
    _status,
    _ip,
    *(methodcaller("text", field) for field in ("region", "country", "city", "cell")),
    _labels,
)
