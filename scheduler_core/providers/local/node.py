"""This computer as a node."""

import math
import os
import socket
import sys
from collections.abc import Mapping

import psutil

from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.providers.host.cards import GpuProcess, Holder
from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.local.disk import GIB

# The smallest starter template, which fits whatever the reserve is.
STARTER_CPUS = 1
STARTER_MEMORY_GIB = 1


def this_node(
    config: LocalConfig, disk_gib: int, reserved_disk_gib: int, gpus: tuple[Gpu, ...], workloads: tuple[Workload, ...]
) -> Node:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    memory_gib = round(psutil.virtual_memory().total / GIB, 1)
    return Node(
        name=socket.gethostname(),
        cpus=cpus,
        memory_gib=memory_gib,
        disk_gib=disk_gib,
        gpus=gpus,
        workloads=workloads,
        reserved_cpus=min(config.reserved_cpus, cpus - STARTER_CPUS),
        reserved_memory_gib=min(config.reserved_memory_gib, max(0, math.floor(memory_gib) - STARTER_MEMORY_GIB)),
        reserved_disk_gib=reserved_disk_gib,
    )


def holder_of(machine_by_pid: Mapping[int, str], process: GpuProcess) -> Holder:
    if process.pid in machine_by_pid:
        return Holder(machine_id=machine_by_pid[process.pid])
    try:
        found = psutil.Process(process.pid)
        return Holder(user=found.username(), program=process.program or found.name())
    except psutil.Error:  # it has just ended, or is hidden from us; its card was in use all the same
        return Holder(program=process.program)
