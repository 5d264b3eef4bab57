"""What the cluster holds of one machine, and what that says of why it is not running."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scheduler_core.model.observation import EndedBy
from scheduler_core.providers.kubernetes.api import Api, sentence
from scheduler_core.providers.kubernetes.manifests import CONTAINER
from scheduler_core.providers.protocol import Denied, Json, Refused
from scheduler_core.providers.quoting import Quoting

# In the order of deleting. A Job comes before its pods, or it would replace them.
KINDS = ("Job", "Pod", "PersistentVolumeClaim", "Service", "Secret")
# Capacity that a departing pod still holds comes free within its grace period.
SCHEDULING_PATIENCE = timedelta(seconds=45)
# With the kubelet's pauses between them, these take about 5 minutes.
MOST_FAILED_PULLS = 6
_BAD_IMAGE = ("InvalidImageName", "ErrImageNeverPull")
_PULL_FAILED = ("ErrImagePull", "ImagePullBackOff")
# What registries and runtimes say when another try would end alike, unlike after a rate limit or a broken connection.
_FINAL_PULL_FAULT = re.compile(
    r"not ?found|manifest unknown|does not exist|denied|unauthorized|forbidden|no basic auth|no such host"
    r"|no match(ing manifest)? for|no image found",
    re.IGNORECASE,
)
_BAD_CONTAINER = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_DISRUPTIONS: dict[str, tuple[EndedBy, str]] = {
    "PreemptionByScheduler": ("preempted", "The cluster gave its capacity to a pod of higher priority"),
    "EvictionByEvictionAPI": ("maintenance", "The cluster evicted it, as it does when a node is drained"),
    "DeletionByTaintManager": ("maintenance", "The cluster evicted it from a node that failed or was tainted"),
    "DeletionByPodGC": ("", "Its node left the cluster"),
    "TerminationByKubelet": ("", "Its node evicted it"),
}
_EVENT_DISRUPTIONS = {"Preempted": "PreemptionByScheduler", "TaintManagerEviction": "DeletionByTaintManager"}
TOLD_TO_END = 143  # the exit code of boot.sh
DELETED_THERE = "It was deleted in the cluster, and not from here."


class PodEnding(NamedTuple):
    by: EndedBy
    cause: str
    is_own_fault: bool = False  # so it would end the same way on any node


def is_leaving(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def condition(item: Json | None, kind: str, status: str = "True") -> Json | None:
    conditions = (item or {}).get("status", {}).get("conditions") or ()
    return next((found for found in conditions if (found["type"], found["status"]) == (kind, status)), None)


def _container_state(pod: Json | None, state: str) -> Json:
    statuses = (pod or {}).get("status", {}).get("containerStatuses") or ()
    return next((status.get("state", {}).get(state, {}) for status in statuses if status["name"] == CONTAINER), {})


def _has_ended(pod: Json) -> bool:
    """A container that the cluster added, such as a service mesh's, keeps the pod running after ours has ended."""
    is_outlived = len(pod["spec"]["containers"]) > 1 and bool(_container_state(pod, "terminated"))
    return is_outlived or pod["status"].get("phase") in ("Succeeded", "Failed")


@dataclass(frozen=True, slots=True)
class Parts:
    api: Api
    found: Mapping[str, list[Json]]  # by kind

    @classmethod
    def of(cls, api: Api, tags: Mapping[str, str]) -> "Parts":
        return cls(api, {kind: list(api.each(kind, labels=dict(tags))) for kind in KINDS})

    def __bool__(self) -> bool:
        return any(self.found.values())

    def one(self, kind: str) -> Json | None:
        return next(iter(self.found[kind]), None)

    @property
    def job_id(self) -> str:
        return str(job["metadata"]["uid"]) if (job := self.one("Job")) else ""

    @property
    def pod(self) -> Json | None:
        """That of the present Job, and not one that is left of an earlier run."""
        owned = (
            pod
            for pod in self.found["Pod"]
            if any(owner["uid"] == self.job_id for owner in pod["metadata"].get("ownerReferences", ()))
        )
        return next(owned, None)

    @property
    def keeps_files(self) -> bool:
        claim = self.one("PersistentVolumeClaim")
        return bool(claim and not is_leaving(claim))

    @property
    def holds_capacity(self) -> bool:
        return not all(map(_has_ended, self.found["Pod"]))

    def events(self, item: Json | None) -> list[Json]:
        """The latest first."""
        found = self.api.each("Event", fields={"involvedObject.uid": item["metadata"]["uid"]}) if item else ()
        return sorted(found, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", reverse=True)

    def ending(self, known_pod_id: str) -> PodEnding | None:
        """Why the present Job is over, or None while it is not."""
        job, pod = self.one("Job"), self.pod
        if job is None:
            return None
        over = condition(job, "FailureTarget") or condition(job, "Failed") or condition(job, "Complete")
        if over and over.get("reason") == "DeadlineExceeded":
            return PodEnding("expired", "The cluster ended it at its time limit.")
        if pod and (is_leaving(pod) or _has_ended(pod)):
            return _ending_of(pod)
        if pod or not (over or known_pod_id or is_leaving(job)):
            return None
        for event in self.events({"metadata": {"uid": known_pod_id}} if known_pod_id else None):
            if reason := _EVENT_DISRUPTIONS.get(event.get("reason", "")):
                return _disruption(reason, event.get("message", ""))
        if over and over.get("reason") == "PodFailurePolicy":
            return _disruption("EvictionByEvictionAPI", "")
        return PodEnding("user", DELETED_THERE)

    def progress(self) -> tuple[str, Refused | None]:
        """What a Job that is not over is waiting for, and the refusal if waiting will not help."""
        if (pod := self.pod) is None:
            trouble = self._warning(self.one("Job"))
            is_final = any(words in trouble for words in ("is forbidden", "denied", "is invalid"))
            refusal = Denied(Quoting("The cluster refused its pod", trouble.removeprefix("Error creating: ")))
            return _step("Creating the pod", trouble), refusal if is_final else None
        if not pod["spec"].get("nodeName"):
            return self._unscheduled(pod)
        waiting = _container_state(pod, "waiting")
        reason, message = waiting.get("reason"), sentence(waiting.get("message") or waiting.get("reason", ""))
        if reason in (*_BAD_IMAGE, *_PULL_FAILED):
            return self._failed_pull(pod, message, is_final=reason in _BAD_IMAGE)
        if reason in _BAD_CONTAINER:
            return _step("Making the container", message), Denied(Quoting("Its container cannot be made", message))
        if pod["status"].get("phase") == "Running":
            return "Starting the ssh server", None
        return _step("Pulling the image", self._warning(pod)), None

    def _failed_pull(self, pod: Json, message: str, *, is_final: bool) -> tuple[str, Refused | None]:
        # A back-off may not repeat why the pull failed.
        failures = [event for event in self.events(pod) if "Failed to pull" in event.get("message", "")]
        why = sentence(failures[0]["message"]) if failures else message
        image = next(it["image"] for it in pod["spec"]["containers"] if it["name"] == CONTAINER)
        step, text = _step("Pulling the image", why), Quoting(f"The image {image} cannot be pulled", why)
        if is_final or _FINAL_PULL_FAULT.search(why.replace(image, "")):
            return step, Denied(text)
        return step, Refused(text) if sum(it.get("count") or 1 for it in failures) >= MOST_FAILED_PULLS else None

    def _unscheduled(self, pod: Json) -> tuple[str, Refused | None]:
        verdict, claim = condition(pod, "PodScheduled", "False"), self.one("PersistentVolumeClaim")
        message = sentence(verdict.get("message", "")) if verdict else ""
        if claim and claim["status"].get("phase") != "Bound" and (not verdict or "PersistentVolumeClaims" in message):
            trouble = self._warning(claim)
            is_final = trouble.startswith("storageclass") and "not found" in trouble
            refusal = Denied(Quoting("Its volume cannot be made", trouble))
            return _step("Making the volume", trouble), refusal if is_final else None
        if not verdict or verdict.get("reason") != "Unschedulable" or pod["status"].get("nominatedNodeName"):
            return "Waiting for the cluster's scheduler", None
        text = Quoting("The cluster's scheduler cannot place it", message)
        waited = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        return text, Refused(text) if waited > SCHEDULING_PATIENCE else None

    def _warning(self, item: Json | None) -> str:
        # What the scheduler said before it found capacity is no longer news.
        events = (
            it for it in self.events(item) if it.get("type") == "Warning" and it.get("reason") != "FailedScheduling"
        )
        return next((sentence(event.get("message", "")) for event in events), "")


def _step(title: str, trouble: str) -> str:
    return Quoting(f"{title} is held up", trouble) if trouble else title


def _disruption(reason: str, detail: str) -> PodEnding:
    by, text = _DISRUPTIONS.get(reason, _DISRUPTIONS["EvictionByEvictionAPI"])
    return PodEnding(by, Quoting(text, sentence(detail)) if detail else f"{text}.")


def _ending_of(pod: Json) -> PodEnding:
    status, exit_ = pod["status"], _container_state(pod, "terminated")
    if disruption := condition(pod, "DisruptionTarget"):
        return _disruption(disruption.get("reason", ""), status.get("message") or disruption.get("message", ""))
    # A container bears this reason for good once any process of it was killed, whatever ends it later.
    if exit_.get("reason") == "OOMKilled" and exit_.get("exitCode") != TOLD_TO_END:
        return PodEnding("", "It was killed for using more memory than it asked for.", is_own_fault=True)
    if status.get("reason"):  # the node's own verdict, such as Evicted or OutOfcpu
        verb = "evicted" if status["reason"] == "Evicted" else "ended"
        return PodEnding("", Quoting(f"Its node {verb} it", sentence(status.get("message") or status["reason"])))
    if is_leaving(pod):
        return PodEnding("user", DELETED_THERE)
    if exit_.get("exitCode") == TOLD_TO_END:
        return PodEnding("user", "It was shut down from inside.")
    detail = f": {sentence(exit_['message'])}" if exit_.get("message") else "."
    return PodEnding("", f"Its container ended with the code {exit_.get('exitCode', 'unknown')}{detail}", True)
