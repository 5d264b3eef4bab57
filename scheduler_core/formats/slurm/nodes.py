"""Nodes, from `scontrol show nodes`. That listing alone says what is in use; jobs only say by whom."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from scheduler_core.formats.node_records import MAX_NODES, ip_or_none, out_of_reach
from scheduler_core.formats.slurm.cards import Cards
from scheduler_core.formats.slurm.jobs import Allocation
from scheduler_core.formats.slurm.records import Record, node_records
from scheduler_core.formats.slurm.use import workloads_on
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.records import MAX_TEXT_LENGTH, Fault, quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import gpu_name
from scheduler_core.model.node import Gpu, Node, NodeStatus
from scheduler_core.model.source import Inventory

STARTS_AS_SLURM = re.compile(rb"(?:\A\xef\xbb\xbf|^|\r)(?>(?:[ \t]|\xc2\xa0)*)NodeName=", re.MULTILINE | re.IGNORECASE)
# The starts of labels.
PARTITION = "partition/"
SHARDS_OF = "shards/"  # then a card's GRES, as in shards/gpu:a100=4
# The first row that has a word of the node's state decides. The signs are older versions' short forms.
_STATES: tuple[tuple[str, NodeStatus, str], ...] = (
    (r"\*|NOT_RESPONDING|NO_RESPOND", "down", "does not answer Slurm"),
    (r"DOWN|FAIL(ING)?|ERROR|FUTURE|UNKNOWN|INVAL(ID(_REG)?)?", "down", "is down in Slurm"),
    (r"DRAIN(ED|ING)?", "draining", "is drained in Slurm"),
    (r"MAINT(ENANCE)?|REBOOT\w*|[$@^]", "draining", "is under maintenance in Slurm"),
    (r"POWER\w*|[~#%!]", "standby", "is powered down by Slurm"),
    (r"RESERVED|PLANNED|BLOCKED|PERFCTRS|NPC|-", "up", "is reserved in Slurm"),
    (r"IDLE|MIXED|ALLOC(ATED)?|COMPLETING", "up", ""),
)


class SlurmNode(NamedTuple):
    node: Node
    is_counted: bool  # the use of its cards is known


def refuse_slurm_json(document: object) -> None:
    """It looks enough like our own to be read as that, with no GPUs and nothing in use."""
    match document:
        case {"nodes": [{"real_memory": _, "gres": _}, *_]}:
            raise InvalidInput("This is Slurm's JSON. Save the output of scontrol show nodes instead, without --json.")


def read_slurm(text: str, faults: Faults) -> Inventory:
    nodes: dict[str, Node] = {}
    uncounted = 0
    for record in faults.up_to_limit(node_records(text)):
        try:
            node, is_counted = read_node(record)
        except Fault as fault:
            faults.add(fault)
            continue
        uncounted += not is_counted
        if nodes.setdefault(node.name, node) is not node:
            faults.add(record.fault("an earlier node has the same name"))
        if len(nodes) > MAX_NODES:
            raise InvalidInput(f"The file has more than the limit of {MAX_NODES:,} nodes.")
    warning = (
        f"On {uncounted:,} of the nodes the file does not say which GPUs are in use, so none there is offered. "
        "The output of scontrol --details show nodes may say."
    )
    return Inventory(list(nodes.values()), warnings=[warning] if uncounted else [])


def read_node(record: Record, jobs: Sequence[Allocation] = (), partitions: Collection[str] | None = None) -> SlurmNode:
    """`partitions` are those that are open, where that is known."""
    name, cpus = record.needed("NodeName"), record.whole("CPUTot", record.needed("CPUTot"))
    if len(name) > MAX_TEXT_LENGTH:
        raise record.fault(f"the name is longer than the limit of {MAX_TEXT_LENGTH} characters")
    record.needed("CPUAlloc")
    status, obstacle = _status(record)
    its_partitions = [word for word in record.words("Partitions") if partitions is None or word in partitions]
    if status == "up" and partitions is not None and not its_partitions:
        status, obstacle = "draining", "is in no Slurm partition that starts jobs"
    elif not obstacle and (record.text("Owner") or record.text("MCS_label")):
        obstacle = "is kept by Slurm for those whose jobs run there"
    cards = Cards(record)
    models = {kind: _model(kind.lower(), record) for kind in set(cards.kinds)}
    gpus = tuple(Gpu(models[kind], device_id=f"{_gres(kind)}#{index}") for index, kind in enumerate(cards.kinds))
    memory_mib = record.whole("RealMemory")
    labels = {f"{PARTITION}{word}": "true" for word in its_partitions}
    labels |= {f"feature/{word}": "true" for word in _features(record)}
    labels |= {f"{SHARDS_OF}{_gres(kind)}": str(count) for kind, count in cards.shards_each.items()}
    node = Node(
        name=name,
        cpus=cpus,
        memory_gib=memory_mib / 1024 if memory_mib > 1 else None,  # 1 is Slurm's default when it was not told
        disk_gib=record.whole("TmpDisk") / 1024 or None,
        gpus=out_of_reach(gpus) if obstacle or not cards.use.is_known else gpus,
        status=status,
        ip=ip_or_none(record.text("NodeAddr")),
        labels=labels,
        workloads=workloads_on(record, cards, jobs),
        reserved_cpus=max(cpus - record.whole("CPUEfctv"), 0) if record.text("CPUEfctv") else 0,
        reserved_memory_gib=record.whole("MemSpecLimit") / 1024,
        obstacle=obstacle,
    )
    return SlurmNode(node, cards.use.is_known)


def gres_of(card: Gpu) -> str:
    """As a job asks for such a card: gpu, or gpu:TYPE."""
    return card.device_id.partition("#")[0]


def _gres(kind: str) -> str:
    return f"gpu:{kind}" if kind else "gpu"


def _status(record: Record) -> tuple[NodeStatus, str]:
    words = re.findall(r"\w+|[^\w+]", record.needed("State").upper())
    for pattern, status, obstacle in _STATES:
        if any(re.fullmatch(pattern, word) for word in words):
            return status, obstacle
    raise record.fault(f"{quote(record.text('State'))} is not a state that Slurm gives a node")


def _features(record: Record) -> list[str]:
    return record.words("ActiveFeatures") or record.words("AvailableFeatures") or record.words("Features")


def _model(kind: str, record: Record) -> str:
    if kind:
        return re.sub(r"_?(?:mig_?)?((?<![0-9])[0-9]g\.[0-9]+gb)$", r" MIG \1", kind).strip()
    # Sites that give their cards no type often name them in a feature.
    named = [word for word in _features(record) if gpu_name(word).vendor and re.search("[0-9]", word)]
    named = [word for word in named if gpu_name(word).vendor == "NVIDIA" or gpu_name(word).family.startswith("MI")]
    return max(named, key=len) if len({gpu_name(word).family for word in named}) == 1 else ""
