"""Runs a machine as a Job of one pod, with a Secret for its keys, a node port for ssh and perhaps a volume.

The handle remembers what the cluster forgets: `job` and `pod` are the ids of the run that we last saw running,
`ended_by` and `cause` tell how that run ended, `script` is set once its whole log was read, and `host` is its node.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import cast

from scheduler_core.formats.kubernetes.objects import KubeNode
from scheduler_core.model.observation import EndedBy, Observation, Presence, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.providers.host.launch import notice_line
from scheduler_core.providers.kubernetes.api import Api, ClusterRejected, unless
from scheduler_core.providers.kubernetes.config import KubernetesConfig
from scheduler_core.providers.kubernetes.manifests import (
    CONTAINER,
    DISK,
    HOST_KEY_NOTE,
    Manifests,
    boot_data,
    deadline_seconds,
    encoded,
    keys_data,
)
from scheduler_core.providers.kubernetes.parts import DELETED_THERE, KINDS, Parts, PodEnding, condition, is_leaving
from scheduler_core.providers.kubernetes.port_forward import port_forward
from scheduler_core.providers.kubernetes.reader import READ_SECONDS
from scheduler_core.providers.kubernetes.script_log import read_script_log
from scheduler_core.providers.protocol import (
    LAUNCHER_SECONDS,
    AttemptSpec,
    Denied,
    Dialer,
    Json,
    Launcher,
    Listed,
    Meter,
    ProviderError,
    Refused,
    Sighting,
    Site,
)
from scheduler_core.providers.quoting import Quoting
from scheduler_core.providers.tags import ATTEMPT_TAG, INSTALLATION_TAG, TAG_PREFIX, native_name, tags_of
from scheduler_core.providers.web import patiently

LOGIN = "root"
NO_RUN = {"job": ""}  # an empty handle would leave the stored one as it is
_WATCHED = [kind for kind in KINDS if kind != "Secret"]  # those are large, and only we change them
NO_SERVICE = "Its Service was deleted in the cluster, so ssh cannot reach it."
NOT_READY = "The cluster reports its pod as not ready. Its node may be out of reach."


class KubernetesLauncher(Launcher):
    def __init__(self, config: KubernetesConfig, site: Site) -> None:
        self._config = config
        self._site = site

    def observe(self, attempt: AttemptSpec) -> Observation:
        with self._parts(attempt) as parts:
            return self._observation(parts, attempt)[0]

    def create(self, attempt: AttemptSpec) -> Observation:
        with self._parts(attempt) as parts:
            seen, refusal = self._observation(parts, attempt)
            if refusal:
                raise refusal
            is_over = seen.presence in ("stopping", "stopped")
            if seen.presence == "deleting" or (seen.presence == "absent" and attempt.has_run):
                return seen
            if parts.one("Job") and not is_over:
                return seen
            if _remove(parts, "Job", "Pod"):
                return Observation("starting", "Waiting for its earlier pod to end", handle=NO_RUN)
            try:
                self._make(parts, attempt)
            except ClusterRejected as rejected:
                raise Denied(*rejected.args) from None
            return Observation("starting", "Creating the pod", handle=NO_RUN)

    def stop(self, attempt: AttemptSpec) -> Observation:
        with self._parts(attempt) as parts:
            if not parts.keeps_files:  # then nothing of it is worth keeping
                return Observation("stopping" if _remove(parts, *KINDS) else "absent", handle=NO_RUN)
            return Observation("stopping" if _remove(parts, "Job", "Pod") else "stopped", handle=NO_RUN)

    def delete(self, attempt: AttemptSpec) -> Observation:
        with self._parts(attempt) as parts:
            return Observation("deleting" if _remove(parts, *KINDS) else "absent")

    def list_machines(self) -> dict[str, Listed]:
        kinds: dict[str, list[str]] = {}
        labels = {INSTALLATION_TAG: self._site.installation_id, ATTEMPT_TAG: None}
        with Api(self._config, READ_SECONDS) as api:
            found = patiently(lambda: [(kind, item) for kind in KINDS for item in api.each(kind, labels=labels)])
        for kind, item in found:
            kinds.setdefault(item["metadata"]["labels"][ATTEMPT_TAG], []).append(kind)
        return {
            attempt_id: Listed(description=f"{native_name(attempt_id)} in {api.namespace}: {', '.join(names)}")
            for attempt_id, names in kinds.items()
        }

    def watch(self, node_name: str) -> dict[str, Sighting]:
        versions: dict[str, list[str]] = {}
        labels = {INSTALLATION_TAG: self._site.installation_id, ATTEMPT_TAG: None}
        with Api(self._config, LAUNCHER_SECONDS) as api:
            for about in (item["metadata"] for kind in _WATCHED for item in api.each(kind, labels=labels)):
                versions.setdefault(about["labels"][ATTEMPT_TAG], []).append(about["resourceVersion"])
        return {attempt_id: Sighting(" ".join(found)) for attempt_id, found in versions.items()}

    def measure(self, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
        from scheduler_core.providers.dialing.measuring import measure_by_login

        return measure_by_login(self, attempts, in_pods=True)

    def dialer(self, attempt: AttemptSpec, address: SshAddress) -> Dialer:
        with Api(self._config, LAUNCHER_SECONDS) as api:
            pods = list(api.each("Pod", labels=tags_of(self._site.installation_id, attempt.id)))
        for pod in pods:
            if pod["metadata"]["uid"] == attempt.handle.get("pod"):
                return port_forward(self._config.access, api.namespace, pod["metadata"]["name"])
        raise ProviderError("The machine's pod is gone.")

    def follow(self, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool) -> Output | None:
        if not attempt.starts_by_login:
            return None
        from scheduler_core.providers.dialing.programs import follow_by_login

        return follow_by_login(self, attempt, program, offset, may_start=may_start, logins_read="sshd_environment")

    def authorize(self, attempt: AttemptSpec) -> None:
        self._hand_over(attempt, keys_data(attempt))

    def warn(self, attempt: AttemptSpec, text: str) -> None:
        self._hand_over(attempt, {"notice": encoded(notice_line(text)) if text else None})

    def set_deadline(self, attempt: AttemptSpec) -> None:
        with self._parts(attempt) as parts:
            for job in parts.found["Job"]:
                started_at = datetime.fromisoformat(
                    job["status"].get("startTime") or job["metadata"]["creationTimestamp"]
                )
                seconds = deadline_seconds(attempt, started_at) if attempt.expires_at else None
                parts.api.patch("Job", job["metadata"]["name"], {"spec": {"activeDeadlineSeconds": seconds}})

    @contextlib.contextmanager
    def _parts(self, attempt: AttemptSpec) -> Iterator[Parts]:
        with Api(self._config, LAUNCHER_SECONDS) as api:
            yield Parts.of(api, tags_of(self._site.installation_id, attempt.id))

    def _hand_over(self, attempt: AttemptSpec, data: Json) -> None:
        with self._parts(attempt) as parts:
            for secret in parts.found["Secret"]:
                parts.api.patch("Secret", secret["metadata"]["name"], {"data": data})
            # A node refreshes a pod's files about once a minute, and at once when the pod changes.
            touch = {"metadata": {"annotations": {f"{TAG_PREFIX}refreshed": datetime.now(UTC).isoformat()}}}
            for pod in parts.found["Pod"]:
                parts.api.patch("Pod", pod["metadata"]["name"], touch)

    def _make(self, parts: Parts, attempt: AttemptSpec) -> None:
        """The Job comes last, so that a machine which has one has everything."""
        api, manifests = parts.api, Manifests(self._config, attempt, tags_of(self._site.installation_id, attempt.id))
        if parts.one("Secret"):
            api.patch("Secret", native_name(attempt.id), {"data": boot_data() | keys_data(attempt) | {"notice": None}})
        else:
            _create_once(api, manifests.secret())
        if not parts.one("Service"):
            self._make_service(api, manifests)
        if self._config.storage_class and not parts.one("PersistentVolumeClaim"):
            _create_once(api, manifests.volume_claim())
        _create_once(api, manifests.job(datetime.now(UTC)))

    def _make_service(self, api: Api, manifests: Manifests) -> None:
        first, last = self._config.first_port, self._config.last_port
        services = api.each("Service") if first else ()
        taken = {port.get("nodePort") for service in services for port in service["spec"].get("ports", ())}
        for port in (port for port in range(first, last + 1) if port not in taken):
            try:
                return _create_once(api, manifests.service(port))
            except ClusterRejected as rejected:
                if "already allocated" not in str(rejected):  # in another namespace, or a moment ago
                    raise
        raise Denied(f"Every ssh port from {first} to {last} is taken. Delete a machine, or widen the source's range.")

    def _observation(self, parts: Parts, attempt: AttemptSpec) -> tuple[Observation, Refused | None]:
        """With it, the refusal that a create must raise."""
        if not parts:
            return Observation("absent"), None
        handle, pod = attempt.handle, parts.pod
        was_running = bool(handle.get("job")) and parts.job_id in (handle["job"], "")
        if not parts.job_id:
            return _after_run(parts, attempt, PodEnding("user", DELETED_THERE) if was_running else None), None
        if ending := parts.ending(handle.get("pod", "") if was_running else ""):
            if was_running or (attempt.has_run and not parts.keeps_files):
                return _after_run(parts, attempt, ending), None
            return Observation("starting"), (Denied if ending.is_own_fault else Refused)(ending.cause)
        if pod and (was_running or (condition(pod, "Ready") and pod["status"].get("phase") == "Running")):
            return self._running(parts, pod, attempt, dict(handle) if was_running else {}), None
        step, refusal = parts.progress()
        return Observation("starting", step), refusal

    def _running(self, parts: Parts, pod: Json, attempt: AttemptSpec, handle: dict[str, str]) -> Observation:
        handle |= {"job": parts.job_id, "pod": pod["metadata"]["uid"]}
        service, secret, ssh = parts.one("Service"), parts.one("Secret"), None
        if not self._config.ssh_host and "host" not in handle:
            handle["host"] = _address_of(parts.api, pod["spec"]["nodeName"])
        if service:
            host_key = secret["metadata"].get("annotations", {}).get(HOST_KEY_NOTE, "") if secret else ""
            host, port = self._config.ssh_host or handle["host"], service["spec"]["ports"][0]["nodePort"]
            ssh = SshAddress(host, port, LOGIN, host_key, self._config.jump_host)
        started = pod["status"].get("startTime")
        seen = Observation(
            "running",
            ssh=ssh,
            launched_at=datetime.fromisoformat(started) if started else None,
            alert=NO_SERVICE if not service else _disk_alert(pod) if condition(pod, "Ready") else NOT_READY,
            handle=handle,
        )
        return _with_log(seen, parts.api, pod) if attempt.boot_script and "script" not in handle else seen


def _after_run(parts: Parts, attempt: AttemptSpec, ending: PodEnding | None) -> Observation:
    """Of a machine with no Job, or one that is over. `ending` is None unless it ended without our asking."""
    presence: Presence = "deleting" if attempt.has_run or ending else "starting"
    if parts.keeps_files:
        presence = "stopping" if parts.holds_capacity else "stopped"
    if ending is None:
        return Observation(presence)
    # What was seen first stands: the pod that told it is soon gone.
    cause, handle = ending.cause, dict(attempt.handle)
    if "cause" not in handle:
        told = {"cause": cause.ours, "quote": cause.theirs} if isinstance(cause, Quoting) else {"cause": cause}
        handle |= {"ended_by": ending.by, **told}
    cause = Quoting(handle["cause"], handle["quote"]) if "quote" in handle else handle["cause"]
    return Observation(presence, ended_by=cast(EndedBy, handle["ended_by"]), cause=cause, handle=handle)


def _disk_alert(pod: Json) -> str:
    """Of a limit that the namespace's LimitRange has added, or an earlier version."""
    [container] = (it for it in pod["spec"]["containers"] if it["name"] == CONTAINER)
    limit = container["resources"].get("limits", {}).get(DISK)
    return f"The cluster ends its pod once that has written over {limit} outside its volumes." if limit else ""


def _with_log(seen: Observation, api: Api, pod: Json) -> Observation:
    try:
        log = read_script_log(api.log(pod["metadata"]["name"], CONTAINER))
    except ProviderError:  # it comes from the node, and a machine runs without it
        return replace(seen, is_partial=True)
    handle = {**seen.handle, "script": "ended"} if log.has_ended else seen.handle
    return replace(
        seen,
        log=log.text,
        script_running=not log.has_ended,
        script_exit_code=log.exit_code,
        script_interrupted=log.has_ended and log.exit_code is None,
        handle=handle,
    )


def _address_of(api: Api, node_name: str) -> str:
    nodes = map(KubeNode.model_validate, list(api.each("Node", fields={"metadata.name": node_name})))
    return next((node.address for node in nodes if node.address), node_name)


def _create_once(api: Api, body: Json) -> None:
    with unless(HTTPStatus.CONFLICT):
        api.create(body)


def _remove(parts: Parts, *kinds: str) -> bool:
    """Whether anything of these kinds was still there."""
    found = [(kind, item) for kind in kinds for item in parts.found[kind]]
    for kind, item in found:
        if not is_leaving(item):
            parts.api.delete(kind, item["metadata"]["name"])
    return bool(found)
