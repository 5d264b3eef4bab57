"""What `kubectl get nodes -o json` prints, with the cluster's pods in it or without."""

from collections import defaultdict
from typing import Any, TypeGuard

from scheduler_core.formats.kubernetes.nodes import gpu_warnings, read_kube_node
from scheduler_core.formats.kubernetes.objects import KubeNode, KubePod, parsed
from scheduler_core.formats.kubernetes.pods import BoundPod, holder_of
from scheduler_core.formats.node_records import MAX_NODES
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.formats.tabular.records import Fault, quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory, Traits

COMMAND = "kubectl get nodes,pods --all-namespaces -o json"
NO_PODS = (
    "The file does not list the pods of every namespace, so what is in use is not known: its GPUs show as blocked, "
    f"and its free CPUs and memory are upper limits. For exact figures, save the output of {COMMAND}."
)


def is_from_kubectl(document: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(document, dict) and "nodes" not in document and ("items" in document or "kind" in document)


def read_kubectl(document: dict[str, Any], faults: Faults) -> Inventory:
    nodes, pods = _nodes_and_pods(document, faults)
    # Without --all-namespaces the file has one namespace's pods, which must not pass for all of them.
    has_all_pods = len({pod.metadata.namespace for pod in pods}) > 1
    holders: dict[str, list[BoundPod]] = defaultdict(list)
    for holder in filter(None, map(holder_of, pods)):
        holders[holder.node_name].append(holder)
    return Inventory(
        [read_kube_node(node, holders[node.metadata.name] if has_all_pods else None) for node in nodes],
        traits=Traits(reports_holders=has_all_pods),
        warnings=gpu_warnings(nodes) if has_all_pods else [NO_PODS],
    )


def _nodes_and_pods(document: dict[str, Any], faults: Faults) -> tuple[list[KubeNode], list[KubePod]]:
    items = document.get("items", [document])
    if not isinstance(items, list):
        raise InvalidInput(f"items: {quote(items)} is not a list.")
    nodes: dict[str, KubeNode] = {}
    pods = []
    for index, item in faults.up_to_limit(enumerate(items)):
        place = f"items[{index}]" if "items" in document else "node"
        # The API's own lists name the kind once, at the top.
        kind = (isinstance(item, dict) and item.get("kind")) or str(document.get("kind")).removesuffix("List")
        if kind == "Pod":
            if pod := parsed(KubePod, item, place, faults):
                pods.append(pod)
        elif kind not in ("Node", "", "None"):
            value, fix = quote(kind), f"Save the output of {COMMAND}"
            faults.add(Fault(f"{place}.kind: {value}", "is neither Node nor Pod", place=place, value=value, fix=fix))
        elif node := parsed(KubeNode, item, place, faults):
            if nodes.setdefault(node.metadata.name, node) is not node:
                value = quote(node.metadata.name)
                faults.add(Fault(f"{place}: {value}", "is also the name of an earlier node", place=place, value=value))
            if len(nodes) > MAX_NODES:
                raise InvalidInput(f"The file has more than the limit of {MAX_NODES:,} nodes.")
    if not faults.count and not any("cpu" in it.status.capacity | it.status.allocatable for it in nodes.values()):
        raise InvalidInput(f"The file has no Kubernetes nodes with a status. Save the output of {COMMAND}.")
    return list(nodes.values()), pods
