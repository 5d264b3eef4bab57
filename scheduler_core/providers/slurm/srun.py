"""The line with which people start a request on a node themselves."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

from scheduler_core.formats.slurm.nodes import PARTITION, SHARDS_OF, gres_of
from scheduler_core.model.durations import MINUTE
from scheduler_core.model.node import Node
from scheduler_core.model.requests.request import Request


def srun_line(request: Request, node: Node, cards: Sequence[int]) -> str:
    """What the request leaves out is left to the cluster's defaults. Variables are secrets, and stay out."""
    resources, command, limit_s = request.resources, request.machine.command, request.scheduling.max_run_duration
    options = {
        "job-name": request.machine.name,
        "partition": ",".join(_partitions(request, node)),
        "nodelist": node.name,
        "ntasks": 1,  # or a core's second thread may run the command a second time
        "cpus-per-task": ceil(resources.cpus or 0),
        "mem": _size(resources.memory_gib),
        "tmp": _size(resources.disk_gib),
        "gres": ",".join(_gres(node, cards, resources.gpus or 0)),
        "time": _duration(limit_s) if limit_s else "",
    }
    program = ["bash", "-c", command] if command else ["--pty", "bash"]
    return shlex.join(["srun", *(f"--{name}={value}" for name, value in options.items() if value), *program])


def _partitions(request: Request, node: Node) -> list[str]:
    """Those that the request names by their labels, or else all the node's, of which Slurm takes one that fits."""
    wanted = (rule.key for rule in request.scheduling.node_affinities or () if rule.operator == "IN")
    labels = (*request.machine.node_selector, *(request.hints.additional_properties or ()))
    asked = {key.casefold() for key in (*wanted, *labels)}
    keys = [key for key in node.labels if key.startswith(PARTITION)]
    return [key.removeprefix(PARTITION) for key in [key for key in keys if key.casefold() in asked] or keys]


def _gres(node: Node, cards: Sequence[int], gpus: float) -> Iterator[str]:
    """A part of a card that has no shards takes all of it."""
    for gres, count in Counter(gres_of(node.gpus[index]) for index in cards).items():
        shards = node.labels.get(f"{SHARDS_OF}{gres}", "")
        if gpus < 1 and shards.isdecimal():
            # Slurm 22.05 starts no step on shards that name a type, so one is named only where there is a choice.
            kind = gres.removeprefix("gpu") if sum(key.startswith(SHARDS_OF) for key in node.labels) > 1 else ""
            yield f"shard{kind}:{ceil(round(gpus * int(shards), 6))}"
        else:
            yield f"{gres}:{count}"


def _size(gib: float | None) -> str:
    if not gib:
        return ""
    return f"{int(gib)}G" if gib == int(gib) else f"{ceil(gib * 1024)}M"


def _duration(seconds: float) -> str:
    hours, minutes = divmod(ceil(seconds / MINUTE), 60)
    days, hours = divmod(hours, 24)
    return f"{days}-{hours:02}:{minutes:02}:00" if days else f"{hours}:{minutes:02}:00"
