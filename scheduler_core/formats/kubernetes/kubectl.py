"""What `kubectl get nodes -o json` prints, with the cluster's pods in it or without."""

from collections import defaultdict
from typing import Any, TypeGuard

from scheduler_core.formats.kubernetes.nodes import gpu_warnings, read_kube_node
from scheduler_core.formats.kubernetes.objects import KubeNode, KubePod, parsed
from scheduler_core.formats.kubernetes.pods import BoundPod, holder_of
from scheduler_core.formats.node_records import MAX_NODES
from scheduler_core.formats.tabular.records import quote
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory, Traits

COMMAND = "kubectl get nodes,pods --all-namespaces -o json"
NO_PODS = (
    "The file does not list the pods of every namespace, so what is in use is not known: its GPUs show as blocked, "
    f"and its free CPUs and memory are upper limits. For exact figures, save the output of {COMMAND}."
)


def is_from_kubectl(document: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(document, dict) and "nodes" not in document and ("items" in document or "kind" in document)


def read_kubectl(document: dict[str, Any]) -> Inventory:
    nodes, pods = _nodes_and_pods(document)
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


def _nodes_and_pods(document: dict[str, Any]) -> tuple[list[KubeNode], list[KubePod]]:
    items = document.get("items", [document])
    if not isinstance(items, list):
        raise InvalidInput(f"items: {quote(items)} is not a list.")
    nodes: dict[str, KubeNode] = {}
    pods = []
    for index, item in enumerate(items):
        place = f"items[{index}]" if "items" in document else "node"
        # The API's own lists name the kind once, at the top.
        kind = (isinstance(item, dict) and item.get("kind")) or str(document.get("kind")).removesuffix("List")
        if kind == "Pod":
            pods.append(parsed(KubePod, item, place))
        elif kind in ("Node", "", "None"):
            node = parsed(KubeNode, item, place)
            if nodes.setdefault(node.metadata.name, node) is not node:
                raise InvalidInput(f"{place}: {quote(node.metadata.name)} is also the name of an earlier node.")
            if len(nodes) > MAX_NODES:
                raise InvalidInput(f"The file has more than the limit of {MAX_NODES:,} nodes.")
        else:
            raise InvalidInput(f"{place}.kind: {quote(kind)} is neither Node nor Pod. Save the output of {COMMAND}.")
    if not any("cpu" in node.status.capacity | node.status.allocatable for node in nodes.values()):
        raise InvalidInput(f"The file has no Kubernetes nodes with a status. Save the output of {COMMAND}.")
    return list(nodes.values()), pods
