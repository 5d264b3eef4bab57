"""Reads a cluster's nodes, and what the pods of every namespace hold of them."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from lightkube.operators import not_in

from scheduler_core.formats.kubernetes.nodes import gpu_warnings, read_kube_node, read_toleration
from scheduler_core.formats.kubernetes.objects import KubeNode, KubePod, Object, parsed
from scheduler_core.formats.kubernetes.pods import BoundPod, holder_of
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.model.durations import moment_text
from scheduler_core.model.node import Node
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.kubernetes.api import EVERY_NAMESPACE, PAGE_SIZE, Api, ClusterRejected
from scheduler_core.providers.kubernetes.config import HOME, KubernetesConfig
from scheduler_core.providers.kubernetes.kubeconfig import TOKEN_HINT
from scheduler_core.providers.kubernetes.manifests import CARDS_NOTE
from scheduler_core.providers.kubernetes.rights import TO_DIAL, TO_LAUNCH, TO_READ, missing_rights
from scheduler_core.providers.protocol import Finding, Json, ProviderError, Site
from scheduler_core.providers.tags import ATTEMPT_TAG, INSTALLATION_TAG
from scheduler_core.providers.web import patiently

READ_SECONDS = 300
CHECK_SECONDS = 20
TOKEN_NOTICE = timedelta(days=30)
UNKNOWN_USE = "may be full: the cluster does not show its pods"
NO_POD_LIST = "The kubeconfig may not list the pods of every namespace, so nothing is known to be free."
READ_FIX = "Bind its user to a ClusterRole with list on nodes and pods."
UNFINISHED = {"status.phase": not_in(["Succeeded", "Failed"])}


class KubernetesReader:
    def __init__(self, config: KubernetesConfig, site: Site) -> None:
        self._config = config
        self._site = site

    def read(self) -> Inventory:
        with Api(self._config, READ_SECONDS) as api:
            found = patiently(lambda: [_parsed(KubeNode, node) for node in api.each("Node")])
            holders = patiently(lambda: self._holders(api, len(found)))
            missing = missing_rights(api, TO_LAUNCH, api.namespace)
            no_way_in = "" if missing else _why_no_way_in(api)
        warnings = [f"{NO_POD_LIST} {READ_FIX}"] if holders is None else []
        warnings += gpu_warnings(found)
        if missing:
            warnings.append(self._cannot_launch(missing))
        if no_way_in:
            warnings.append(no_way_in)
        warnings += [f"{finding.text} {finding.fix}" for finding in self._token_findings() if finding.fix]
        nodes = [self._node(node, None if holders is None else holders[node.metadata.name]) for node in found]
        traits = self._traits(launches=not missing, reports_holders=holders is not None)
        return Inventory(nodes, traits=traits, warnings=warnings)

    def check(self) -> list[Finding]:
        with Api(self._config, CHECK_SECONDS) as api:
            findings = [Finding("good", f"The cluster at {self._config.access.server} accepts the kubeconfig.")]
            if missing := missing_rights(api, TO_READ):
                findings.append(
                    Finding("bad", f"What is free cannot be read. The kubeconfig lacks {missing}.", READ_FIX)
                )
            else:
                findings.append(Finding("good", "Its nodes and the pods of every namespace can be listed."))
            findings.append(self._launch_finding(api))
        if self._config.access.insecure:
            fix = "Replace insecure-skip-tls-verify with certificate-authority-data."
            findings.append(Finding("warn", "The cluster's certificate is not checked.", fix))
        return findings + self._token_findings()

    def _token_findings(self) -> list[Finding]:
        if not (expires_at := self._config.access.token_expires_at):
            return []
        text = f"The kubeconfig's token expires at {moment_text(expires_at)}."
        if expires_at - datetime.now(UTC) > TOKEN_NOTICE:
            return [Finding("good", text)]
        return [Finding("warn", f"{text} From then on, no machine can be stopped or deleted from here.", TOKEN_HINT)]

    def _launch_finding(self, api: Api) -> Finding:
        if missing := missing_rights(api, TO_LAUNCH, api.namespace):
            return Finding("warn", self._cannot_launch(missing), "To launch, bind its user to a Role with these there.")
        try:
            api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "trial-"}}, dry_run=True)
        except ClusterRejected as rejected:
            if rejected.code != HTTPStatus.NOT_FOUND:
                return Finding("warn", f"A machine's keys could not be stored. {rejected}")
            fix = f"Run kubectl create namespace {api.namespace}."
            return Finding("bad", f"The namespace {api.namespace} does not exist.", fix)
        if no_way_in := _why_no_way_in(api):
            return Finding("warn", no_way_in, "Bind its user to a Role with these there.")
        return Finding("good", f"It has every right that launching in the namespace {api.namespace} needs.")

    def _cannot_launch(self, missing: str) -> str:
        namespace = self._config.machines_namespace
        return f"Machines cannot be launched. In the namespace {namespace} the kubeconfig lacks {missing}."

    def _holders(self, api: Api, node_count: int) -> dict[str, list[BoundPod]] | None:
        """By node, or None without the right to list them."""
        holders: dict[str, list[BoundPod]] = defaultdict(list)
        try:
            for count, item in enumerate(api.each("Pod", namespace=EVERY_NAMESPACE, fields=UNFINISHED), 1):
                if holder := self._holder(_parsed(KubePod, item)):
                    holders[holder.node_name].append(holder)
                if not count % PAGE_SIZE:
                    self._site.report_progress(f"{node_count:,} nodes and {count:,} pods so far")
        except ClusterRejected as rejected:
            if rejected.code != HTTPStatus.FORBIDDEN:
                raise
            return None
        return holders

    def _holder(self, pod: KubePod) -> BoundPod | None:
        holder, about = holder_of(pod), pod.metadata
        # A copy of our labels in another namespace is somebody else's pod, and holds capacity of its own.
        is_ours = about.labels.get(INSTALLATION_TAG) == self._site.installation_id and ATTEMPT_TAG in about.labels
        if holder is None or not is_ours or about.namespace != self._config.machines_namespace:
            return holder
        return replace(
            holder, id=about.labels[ATTEMPT_TAG], device_ids=tuple(about.annotations.get(CARDS_NOTE, "").split())
        )

    def _node(self, found: KubeNode, holders: list[BoundPod] | None) -> Node:
        config = self._config
        node = read_kube_node(found, holders, list(map(read_toleration, config.tolerations)), config.gpu_model_label)
        if config.storage_class:  # a machine's disk is then a volume, which the node's own disk does not limit
            node = replace(node, disk_gib=None, reserved_disk_gib=0)
        if holders is not None:
            return node
        return replace(
            node,
            reserved_cpus=node.cpus,
            reserved_memory_gib=node.memory_gib or 0,
            reserved_disk_gib=node.disk_gib or 0,
            obstacle=node.obstacle or UNKNOWN_USE,
        )

    def _traits(self, *, launches: bool, reports_holders: bool) -> Traits:
        config = self._config
        kept = f"Only {HOME} and the mounts survive a stop." if config.storage_class else "Its files end with its pod."
        return Traits(
            launches=launches,
            reports_holders=reports_holders,
            runtime="Kubernetes pod",
            caveats=(kept, "An image without an ssh server installs one at each start, which needs the network."),
            can_stop=bool(config.storage_class),
            default_cpus=config.default_cpus,
            default_memory_gib=config.default_memory_gib,
            default_disk_gib=config.default_disk_gib if config.storage_class else 0,
            default_image=config.default_image,
            default_gpu_image=config.default_gpu_image,
        )


def _parsed(model: type[Object], item: Json) -> Object:
    faults = Faults()
    if found := parsed(model, item, str(item.get("metadata", {}).get("name")), faults):
        return found
    raise ProviderError(f"The cluster's answer cannot be read. {faults.groups[0].first}")


def _why_no_way_in(api: Api) -> str:
    if not (missing := missing_rights(api, TO_DIAL, api.namespace)):
        return ""
    return f"Machines have no terminal, apps or tunnel: in {api.namespace}, the kubeconfig lacks {missing}."
