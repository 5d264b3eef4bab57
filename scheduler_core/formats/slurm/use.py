"""Divides what a node reports as in use among its jobs. What no job explains is one more workload.

Only the node says what is free: jobs may be hidden, are listed at another moment, and are printed with their users'
text unescaped.
"""

import uuid
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from scheduler_core.formats.slurm.cards import Cards
from scheduler_core.formats.slurm.jobs import Allocation
from scheduler_core.formats.slurm.records import Record
from scheduler_core.model.node import Workload

NO_USER = "Slurm"  # the owner of what no job explains
_SHARE_STEPS = 1000  # of a card, as placement counts. Shares are rounded up, so that three thirds leave nothing


def workloads_on(record: Record, cards: Cards, jobs: Sequence[Allocation]) -> tuple[Workload, ...]:
    """No job gets more than the node has left to explain: it may have ended between the two listings."""
    name, cpus, memory_mib = record.text("NodeName"), record.whole("CPUAlloc"), record.whole("AllocMem")
    unexplained, unnamed = set(cards.use.cards), cards.use.gpus - len(cards.use.cards)
    shares, workloads = Counter[int](), []
    threads_per_cpu = _threads_per_cpu(record) if jobs else 1
    for job, threads, its_mib, gres in jobs:
        its_cpus, its_mib = min(threads // threads_per_cpu, cpus), min(its_mib, memory_mib)
        cpus, memory_mib = cpus - its_cpus, memory_mib - its_mib
        whole = [at for it in gres if it.name != "shard" for at in cards.places(it) if at in unexplained]
        shards = [(it, at) for it in gres if it.name == "shard" for at in cards.places(it) if at in cards.use.cards]
        held, gpus = tuple(dict.fromkeys([*whole, *(at for _, at in shards)])), 0.0
        if len(held) == len(shards) == 1 and (each := cards.shards_each.get(cards.kinds[held[0]])):
            steps = min(ceil(Fraction(shards[0][0].amount, each) * _SHARE_STEPS), _SHARE_STEPS)
            shares[held[0]] += steps
            gpus = steps / _SHARE_STEPS
        else:
            shares.update(dict.fromkeys(held, _SHARE_STEPS))
        unexplained -= set(held)
        if not cards.use.cards:  # the node gives only a count
            gpus = min(sum(it.amount for it in gres if it.name == "gpu"), unnamed)
            unnamed -= int(gpus)
        if its_cpus or its_mib or held or gpus:
            title = f"{job.name} (job {job.id})" if job.name else f"Job {job.id}"
            amounts = its_cpus, its_mib / 1024, 0, gpus or len(held), held
            workloads.append(Workload(_id(name, job.id), job.user, title, *amounts, ends_at=job.ends_at))
    if cpus or memory_mib or unexplained or unnamed:
        title, rest = "Other jobs" if workloads else "Running jobs", tuple(sorted(unexplained))
        workloads.append(Workload(_id(name), NO_USER, title, cpus, memory_mib / 1024, 0, len(rest) + unnamed, rest))
        # The node does not count a card's shards, so a job that is not listed may have all the rest.
        for at, steps in shares.items():
            if steps < _SHARE_STEPS:
                gpus = (_SHARE_STEPS - steps) / _SHARE_STEPS
                workloads.append(
                    Workload(_id(name, f"card {at}"), NO_USER, "Perhaps other jobs", gpus=gpus, cards=(at,))
                )
    return tuple(workloads)


def _id(*names: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"slurm/{'/'.join(names)}"))


def _threads_per_cpu(record: Record) -> int:
    """A job's CPU_IDs are threads, also on a node that counts each core as one CPU."""
    threads = record.whole("Sockets") * record.whole("CoresPerSocket") * record.whole("ThreadsPerCore")
    return max(threads // max(record.whole("CPUTot"), 1), 1)
