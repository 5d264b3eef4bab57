"""Claims name cards by index, so a card keeps its index for as long as its node has machines."""

from dataclasses import replace

from scheduler_core.model.node import Gpu, Node


def in_known_order(node: Node, known: tuple[Gpu, ...]) -> Node:
    """Put a new reading's cards where they were. One that vanished stays, offline, rather than shift the others."""
    if node.gpus == known or not all(gpu.device_id for gpu in (*node.gpus, *known)):
        return node
    reported = {gpu.device_id: gpu for gpu in node.gpus}
    gpus = [reported.pop(gpu.device_id, replace(gpu, condition="offline")) for gpu in known]
    gpus += reported.values()
    index_of = {gpu.device_id: index for index, gpu in enumerate(gpus)}
    workloads = tuple(
        replace(workload, cards=tuple(index_of[node.gpus[card].device_id] for card in workload.cards))
        for workload in node.workloads
    )
    return replace(node, gpus=tuple(gpus), workloads=workloads)
