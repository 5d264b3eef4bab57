"""What jobs hold on each node, from `scontrol --details show jobs` with times in Unix seconds.

Slurm prints users' own text unescaped, line breaks included. So nothing here is refused or decides what is free.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scheduler_core.formats.host_ranges import host_names
from scheduler_core.formats.slurm.gres import Gres, read_gres, spans

MAX_NAME_LENGTH = 80
MAX_ALLOCATIONS = 1_000_000
_HEAD = re.compile(r"([0-9]+) (?:ArrayJobId=([0-9]+) ArrayTaskId=([0-9]+) )?.*?JobName=(.*)")
_USER = re.compile(r"^   UserId=([^\s(]+)\([0-9]+\) GroupId=", re.MULTILINE)
_STATE = re.compile(r"^   JobState=(\w+) Reason=", re.MULTILINE)
_END = re.compile(r"^   StartTime=\S+ EndTime=([0-9]{1,11}) ", re.MULTILINE)
_NO_LIMIT = re.compile(r"^   RunTime=\S+ TimeLimit=UNLIMITED ", re.MULTILINE)
_HELD = re.compile(r"^     Nodes=(\S+) CPU_IDs=(\S*) Mem=([0-9]{1,12}) GRES(?:_IDX)?=(\S*)$", re.MULTILINE)
_HOLDING = ("RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED")  # a job that has ended is listed for some minutes more


class Job(NamedTuple):
    id: str  # as squeue shows it
    name: str
    user: str
    ends_at: float | None


class Allocation(NamedTuple):
    job: Job
    threads: int
    memory_mib: int
    gres: tuple[Gres, ...]


def read_allocations(text: str) -> dict[str, list[Allocation]]:
    """By node name."""
    found, left = defaultdict(list), MAX_ALLOCATIONS
    for listing in re.split(r"^JobId=", text, flags=re.MULTILINE)[1:]:
        for nodes, allocation in _allocations(listing):
            for name in _node_names(nodes, left):
                found[name].append(allocation)
                left -= 1
    return found


def _allocations(listing: str) -> Iterator[tuple[str, Allocation]]:
    head, state = _HEAD.match(listing), _STATE.search(listing)
    if not head or not state or state[1] not in _HOLDING or not (users := _USER.findall(listing, 0, state.start())):
        return
    is_suspended = state[1] == "SUSPENDED"  # which gives up its CPUs, and moves its end for as long as it lasts
    end = None if is_suspended or _NO_LIMIT.search(listing) else _END.search(listing)
    name = "".join(filter(str.isprintable, head[4][:MAX_NAME_LENGTH])).strip()
    job = Job(f"{head[2]}_{head[3]}" if head[2] else head[1], name, users[-1], float(end[1]) if end else None)
    for nodes, cpu_ids, memory_mib, gres in _HELD.findall(listing, state.end()):
        threads = 0 if is_suspended else sum(map(len, spans(cpu_ids)))
        yield nodes, Allocation(job, threads, int(memory_mib), read_gres(gres))


def _node_names(text: str, most: int) -> Iterator[str]:
    """Of a list such as gpu-[1-2,7],cpu-3. What cannot be read is left to show as the node's other use."""
    for part in re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", text):
        try:
            names = host_names(part, most) if "[" in part else [part]
        except ValueError:
            continue
        most -= len(names)
        yield from names
