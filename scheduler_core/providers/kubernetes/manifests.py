"""The objects that make up one machine. All of them have its name and its tags.

A Job wraps the pod because a pod's own deadline can only be shortened, while a Job's can be extended.
"""

import base64
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from importlib.resources import files
from math import ceil, floor

from scheduler_core.formats.kubernetes.gpu_resources import NVIDIA_GPU, family_of
from scheduler_core.formats.kubernetes.gpus import resource_of
from scheduler_core.formats.kubernetes.nodes import Toleration, read_toleration
from scheduler_core.lifecycle.progress import DEFAULT_TIMEOUT
from scheduler_core.model.observation import SSH_PORT
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.guest import with_interpreter
from scheduler_core.providers.host.containers.binds import check_apart
from scheduler_core.providers.host.containers.images import must_be_public
from scheduler_core.providers.kubernetes.config import HOME, LABEL_VALUE, OUR_FILES, KubernetesConfig
from scheduler_core.providers.mounts import read_mount
from scheduler_core.providers.protocol import AttemptSpec, Denied, Json
from scheduler_core.providers.tags import TAG_PREFIX, native_name

CONTAINER = "machine"
DISK = "ephemeral-storage"
CARDS_NOTE = f"{TAG_PREFIX}cards"
HOST_KEY_NOTE = f"{TAG_PREFIX}host-key"
# We end a machine on time ourselves. The cluster's deadline is for when we cannot, and allows for its clock.
DEADLINE_MARGIN = timedelta(minutes=5)
MAX_BOOT_SECONDS = 3600


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def keys_data(attempt: AttemptSpec) -> Json:
    return {"authorized_keys": encoded("".join(f"{key.strip()}\n" for key in attempt.public_keys))}


def boot_data() -> Json:
    return {"boot.sh": encoded(files(__package__).joinpath("boot.sh").read_text())}


def deadline_seconds(attempt: AttemptSpec, started_at: datetime) -> int | None:
    if attempt.expires_at:
        left = attempt.expires_at - started_at
    elif run_seconds := attempt.scheduling.max_run_duration:  # which count from when it runs
        timeouts = attempt.request.machine.timeouts
        left = timedelta(seconds=run_seconds + ((timeouts and timeouts.create) or DEFAULT_TIMEOUT.total_seconds()))
    else:
        return None
    return max(ceil((left + DEADLINE_MARGIN).total_seconds()), 1)


def _mebibytes(gib: float) -> str:
    """Rounded down, so that what fits by our count also fits by the scheduler's."""
    return f"{max(floor(gib * 1024), 1)}Mi"


def _toleration(toleration: Toleration) -> Json:
    matching = {"operator": "Exists"} if toleration.value is None else {"operator": "Equal", "value": toleration.value}
    return {"key": toleration.key, "effect": toleration.effect, **matching}


class Manifests:
    def __init__(self, config: KubernetesConfig, attempt: AttemptSpec, tags: Mapping[str, str]) -> None:
        self._config, self._attempt, self._tags = config, attempt, dict(tags)
        self._name = native_name(attempt.id)
        self._memory_gib = attempt.memory_gib or config.default_memory_gib
        self._gpus = Counter(map(resource_of, attempt.cards))
        self._gpu_families = sorted(set(map(family_of, self._gpus)))

    def secret(self) -> Json:
        private, public = generate_key()
        texts = {"host_key": private}
        if script := self._attempt.boot_script:
            texts["startup-script"] = with_interpreter(script)
        data = {name: encoded(text) for name, text in texts.items()} | boot_data() | keys_data(self._attempt)
        return self._object("v1", "Secret", {}, {HOST_KEY_NOTE: public}) | {"data": data}

    def service(self, node_port: int) -> Json:
        """With 0 the cluster chooses the port."""
        port = {"name": "ssh", "port": SSH_PORT, "nodePort": node_port}
        return self._object("v1", "Service") | {"spec": {"type": "NodePort", "selector": self._tags, "ports": [port]}}

    def volume_claim(self) -> Json:
        spec = {
            "storageClassName": self._config.storage_class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": _mebibytes(self._attempt.disk_gib or self._config.default_disk_gib)}},
        }
        return self._object("v1", "PersistentVolumeClaim") | {"spec": spec}

    def job(self, now: datetime) -> Json:
        attempt = self._attempt
        notes = {
            CARDS_NOTE: " ".join(card.device_id for card in attempt.cards),
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        }
        disrupted = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
        spec = {
            "backoffLimit": 0,
            "activeDeadlineSeconds": deadline_seconds(attempt, now),
            "podFailurePolicy": {"rules": [disrupted]},  # so the Job tells of an eviction after its pod has gone
            "template": {"metadata": {"labels": self._tags, "annotations": notes}, "spec": self._pod()},
        }
        # Not on the pod, where a label can join a Service or a network policy and an annotation can grant a role.
        labels = {key: value for key, value in attempt.metadata.items() if LABEL_VALUE.fullmatch(value)}
        about = {**attempt.metadata, f"{TAG_PREFIX}name": attempt.name, f"{TAG_PREFIX}owner": attempt.owner}
        return self._object("batch/v1", "Job", labels, about) | {"spec": spec}

    def _object(self, version: str, kind: str, labels: Json | None = None, notes: Json | None = None) -> Json:
        metadata = {"name": self._name, "labels": (labels or {}) | self._tags, "annotations": notes or {}}
        return {"apiVersion": version, "kind": kind, "metadata": metadata}

    @property
    def _must_be_public(self) -> bool:
        config = self._config
        return must_be_public(self._attempt, [config.default_image, config.default_gpu_image, *config.allowed_images])

    def _pod(self) -> Json:
        config, options = self._config, self._attempt.request.machine
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [self._attempt.node_name]}]}
        tolerations = [*map(read_toleration, config.tolerations), *map(Toleration, self._gpu_families)]
        volumes = self._volumes()
        mounts = [{"name": f"v{at}", **mount} for at, (mount, _) in enumerate(volumes)]
        return {
            "restartPolicy": "Never",
            # Unlike nodeName, this leaves the last word on capacity, taints and volumes to the cluster's scheduler.
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
            },
            "nodeSelector": options.node_selector,
            "tolerations": list(map(_toleration, tolerations)),
            "runtimeClassName": config.gpu_runtime_class if self._gpus and config.gpu_runtime_class else None,
            "serviceAccountName": options.instance_permission_set,
            "automountServiceAccountToken": bool(options.instance_permission_set),
            "enableServiceLinks": False,
            # A pod that names none gets its service account's. The machine's own Secret holds no registry login.
            "imagePullSecrets": [{"name": self._name}] if self._must_be_public else None,
            "containers": [self._container() | {"volumeMounts": mounts}],
            "volumes": [{"name": f"v{at}", **volume} for at, (_, volume) in enumerate(volumes)],
        }

    def _container(self) -> Json:
        config, attempt = self._config, self._attempt
        has_nvidia = NVIDIA_GPU in self._gpu_families
        size = {
            "cpu": f"{max(round((attempt.cpus or config.default_cpus) * 1000), 1)}m",
            "memory": _mebibytes(self._memory_gib),
            **{resource: str(count) for resource, count in self._gpus.items()},
        }
        # Never a limit: no write would fail at it, and the kubelet would evict the pod with all its files.
        disk = {DISK: _mebibytes(attempt.disk_gib)} if attempt.disk_gib and not config.storage_class else {}
        environment = {"NODEYARD_MACHINE": attempt.id, "NODEYARD_NOTICE": f"{OUR_FILES}/notice"}
        if not has_nvidia:  # CUDA images ask for every card of the node
            environment["NVIDIA_VISIBLE_DEVICES"] = "void"
        return {
            "name": CONTAINER,
            "image": attempt.image or (config.default_gpu_image if has_nvidia else config.default_image),
            "imagePullPolicy": "Always" if self._must_be_public else None,  # or the node's copy would do
            "command": ["/bin/sh", f"{OUR_FILES}/boot.sh"],
            "env": [{"name": name, "value": value} for name, value in environment.items()],
            "resources": {"requests": size | disk, "limits": size},
            # sshd needs these two, which CRI-O does not give by itself. The baseline security standard allows them.
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "capabilities": {"add": ["SYS_CHROOT", "AUDIT_WRITE"]},
            },
            "startupProbe": {"tcpSocket": {"port": SSH_PORT}, "periodSeconds": 1, "failureThreshold": MAX_BOOT_SECONDS},
        }

    def _volumes(self) -> list[tuple[Json, Json]]:
        """Each as its mount and its source."""
        volumes: dict[str, tuple[bool, Json]] = {
            OUR_FILES: (True, {"secret": {"secretName": self._name, "defaultMode": 0o500}}),
            # The usual 64 MiB is too little for data loaders, and with no size a file there could use up the memory.
            "/dev/shm": (False, {"emptyDir": {"medium": "Memory", "sizeLimit": _mebibytes(self._memory_gib / 2)}}),
        }
        if self._config.storage_class:
            volumes[HOME] = False, {"persistentVolumeClaim": {"claimName": self._name}}
        mounts = [read_mount(line, self._attempt.owner) for line in self._config.mounts]
        try:
            check_apart(mounts)
        except ValueError as error:
            raise Denied(str(error)) from None
        for mount in mounts:
            if mount.origin.startswith("/"):
                source = {"hostPath": {"path": mount.origin, "type": "DirectoryOrCreate" if mount.personal else ""}}
            else:
                source = {"persistentVolumeClaim": {"claimName": mount.origin}}
            volumes[mount.target] = mount.read_only, source
        return [({"mountPath": path, "readOnly": read_only}, source) for path, (read_only, source) in volumes.items()]
