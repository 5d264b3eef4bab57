"""Launching on Compute Engine. No call waits for an operation: the next one looks at how it went."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from scheduler_core.model.observation import SSH_PORT, Observation, SshAddress
from scheduler_core.providers.dialing.emulators import is_emulator
from scheduler_core.providers.dialing.key_file import bare
from scheduler_core.providers.dialing.vm import VmLauncher, host_key_on
from scheduler_core.providers.gcp import firewall
from scheduler_core.providers.gcp.api import Compute, is_done
from scheduler_core.providers.gcp.config import GcpConfig
from scheduler_core.providers.gcp.errors import Missing, Taken, only_looking
from scheduler_core.providers.gcp.history import DELETES, STARTS, History, is_within
from scheduler_core.providers.gcp.instance_body import instance_body
from scheduler_core.providers.gcp.metadata_keys import LOGIN, our_keys, with_our_keys
from scheduler_core.providers.gcp.spelling import last_part
from scheduler_core.providers.gcp.startup import script_state
from scheduler_core.providers.protocol import (
    LAUNCHER_SECONDS,
    AttemptSpec,
    Denied,
    Json,
    Listed,
    ProviderError,
    Refused,
    Sighting,
    Site,
)
from scheduler_core.providers.tags import ATTEMPT_TAG, INSTALLATION_TAG, native_name

_LOG_BYTES = 64_000
_LOG_WATCH = timedelta(minutes=15)  # after each start, and for as long as the script runs
_LAG = timedelta(minutes=2)  # by which an instance and its operations may trail each other
_AT_REST = ("TERMINATED", "STOPPED", "SUSPENDED")
_GOING_DOWN = ("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING")
_CREATING, _STARTING = "Creating the instance", "Starting the instance"


class GcpLauncher(VmLauncher):
    """The handle holds `operation`, the latest that we began, `script`, and the two notes of `_aging`."""

    def __init__(self, config: GcpConfig, site: Site) -> None:
        self._config, self._installation_id = config, site.installation_id
        self._api = Compute(config, within_seconds=LAUNCHER_SECONDS)

    @property
    def is_emulated(self) -> bool:
        return is_emulator(self._config.endpoint_url, "googleapis.com")

    def observe(self, attempt: AttemptSpec) -> Observation:
        with only_looking():
            instance = self._instance(attempt)
            if instance and instance["status"] == "RUNNING":
                return self._running(attempt, instance)
            history = History(self._api, attempt)
            return replace(self._not_running(attempt, instance, history), handle=_aging(attempt, history))

    def create(self, attempt: AttemptSpec) -> Observation:
        instance = self._instance(attempt)
        if instance and instance["status"] == "RUNNING":
            return self._running(attempt, instance)
        history = History(self._api, attempt)
        seen = self._not_running(attempt, instance, history)
        if not attempt.has_run:
            if history.insert:
                is_done(history.insert)
            if seen.ended_by == "preempted" and history.insert:
                raise Refused("Google Cloud preempted it before it was running.")
            if seen.presence == "absent" and history.insert:
                raise Denied(seen.cause or "It was created, and has vanished at Google Cloud.")
            if seen.presence == "absent":
                return self._insert(attempt)
        if instance and seen.presence == "stopped":
            if (failure := history.last_failure(*STARTS)) and attempt.handle.get("told") != history.last_name:
                raise failure
            verb = "resume" if instance["status"] == "SUSPENDED" else "start"
            return Observation("starting", _STARTING, handle=self._begin(attempt, history, verb))
        return seen

    def stop(self, attempt: AttemptSpec) -> Observation:
        instance, history = self._instance(attempt), History(self._api, attempt)
        if not instance or instance["status"] in (*_AT_REST, *_GOING_DOWN) or history.under_way("stop", *STARTS):
            seen = self._not_running(attempt, instance, history)
            return seen if seen.presence in ("absent", "stopped") else Observation("stopping")
        # Google wants to be told, and keeping what is on local SSDs costs money.
        has_ssd = any(disk.get("type") == "SCRATCH" for disk in instance.get("disks", ()))
        handle = self._begin(attempt, history, "stop", **({"discardLocalSsd": True} if has_ssd else {}))
        if failure := history.last_failure("stop"):
            raise ProviderError(str(failure))
        return Observation("stopping", handle=handle)

    def delete(self, attempt: AttemptSpec) -> Observation:
        instance, history = self._instance(attempt), History(self._api, attempt)
        if not instance and self._not_running(attempt, None, history).presence == "absent":
            return Observation("absent")
        if history.under_way("delete", "insert"):
            return Observation("deleting")
        handle = {}
        with suppress(Missing):
            handle = self._begin(attempt, history, "delete")
        if failure := history.last_failure("delete"):
            raise ProviderError(str(failure))
        return Observation("deleting", handle=handle)

    def authorize(self, attempt: AttemptSpec) -> str | None:
        """The metadata must follow, or the guest agent would bring removed keys back at the next boot."""
        if not (instance := self._instance(attempt)):
            raise ProviderError("Google Cloud does not show the instance.")
        listed, wanted = our_keys(instance), list(map(bare, attempt.public_keys))
        if wanted[-1] not in listed:
            # The others stay listed until we have been in: only this list tells their copies on the disk for ours.
            wanted = [*listed, wanted[-1]]
        else:
            host_key = self._change_keys(attempt, listed)
            if set(listed) == set(wanted):
                return host_key
        is_done(self._api.call("POST", f"{_path(attempt)}/setMetadata", with_our_keys(instance, wanted)))
        raise ProviderError("Google Cloud has not changed the keys in the instance's metadata yet.")

    def list_machines(self) -> dict[str, Listed]:
        listed = {}
        for attempt_id, instance in self._our_instances(Compute(self._config)).items():
            zone, status = last_part(instance["zone"]), instance["status"].lower().replace("terminated", "stopped")
            text = f"{last_part(instance['machineType'])} {instance['name']} in {zone}, {status}"
            listed[attempt_id] = Listed(region=zone, description=text)
        return listed

    def watch(self, node_name: str) -> dict[str, Sighting]:
        return {attempt_id: _sighting(instance) for attempt_id, instance in self._our_instances(self._api).items()}

    def _our_instances(self, api: Compute) -> dict[str, Json]:
        """By attempt. A copy made in Google's console has our labels too, under another name."""
        labelled = api.everywhere("instances", filter=f'labels.{INSTALLATION_TAG} = "{self._installation_id}"')
        pairs = ((instance["labels"].get(ATTEMPT_TAG, ""), instance) for instance in labelled)
        return {attempt_id: instance for attempt_id, instance in pairs if instance["name"] == native_name(attempt_id)}

    def _instance(self, attempt: AttemptSpec) -> Json | None:
        """One whose labels were taken off is still ours: its name has the attempt's id."""
        instance = self._api.find(_path(attempt))
        owner = (instance or {}).get("labels", {}).get(INSTALLATION_TAG, self._installation_id)
        if owner != self._installation_id:
            raise Denied(
                f"The instance {native_name(attempt.id)} is labelled as another Nodeyard's, and is left alone."
            )
        return instance

    def _insert(self, attempt: AttemptSpec) -> Observation:
        body = instance_body(self._api, self._config, attempt, self._installation_id)
        if self._config.manage_firewall and not firewall.rules_are_ready(self._api, self._config, attempt):
            return Observation("starting", "Making the firewall rules")
        try:
            operation = self._api.call("POST", f"zones/{attempt.region}/instances", body, requestId=attempt.token())
        except Taken:  # by a racing call; the next look checks whose it is
            return Observation("starting", _CREATING)
        is_done(operation)
        return Observation("starting", _CREATING, handle={"operation": operation["name"]})

    def _begin(self, attempt: AttemptSpec, history: History, verb: str, **query: Any) -> dict[str, str]:
        method, path = ("DELETE", _path(attempt)) if verb == "delete" else ("POST", f"{_path(attempt)}/{verb}")
        operation = self._api.call(method, path, requestId=history.next_token(verb), **query)
        return {**attempt.handle, "operation": operation["name"]}

    def _not_running(self, attempt: AttemptSpec, instance: Json | None, history: History) -> Observation:
        ending = history.ending()
        ended_by, cause = ending or ("", "")
        if history.under_way(*DELETES):
            return Observation("deleting", ended_by=ended_by, cause=cause)
        if history.under_way(*STARTS):
            return Observation("starting", _CREATING if history.under_way("insert") else _STARTING)
        if not instance:
            made = history.insert
            if made and not (ending or made.get("error")) and is_within(made.get("endTime"), _LAG):
                return Observation("starting", _CREATING)  # and not to be seen yet
            return Observation("absent", ended_by=ended_by, cause=cause)
        if instance["status"] not in _AT_REST:
            return Observation("stopping" if instance["status"] in _GOING_DOWN else "starting")
        if not ending and is_within(instance.get("lastStopTimestamp"), _LAG):
            return Observation("stopping")  # until the cause shows, since a restart could undo its owner's shutdown
        if ended_by in ("preempted", "expired") and attempt.scheduling.instance_termination_action == "DELETE":
            return Observation("deleting", ended_by=ended_by, cause=cause)
        restarts = ended_by == "maintenance" and attempt.scheduling.automatic_restart
        return Observation("stopped", ended_by="" if restarts else ended_by, cause=cause)

    def _running(self, attempt: AttemptSpec, instance: Json) -> Observation:
        interface = instance["networkInterfaces"][0]
        host = (interface.get("accessConfigs") or [{}])[0].get("natIP") or interface["networkIP"]
        started = _started(instance)
        script, log = attempt.handle.get("script", ""), None
        if script == "running" or is_within(started, _LOG_WATCH):
            with suppress(ProviderError):  # it runs whether or not its console can be read
                log = self._api.call("GET", f"{_path(attempt)}/serialPort", start=-_LOG_BYTES).get("contents", "")
        if attempt.boot_script and script in ("", "running"):
            found = script_state(log or "")
            script = "interrupted" if (script, found) == ("running", "over") else found or script
        return Observation(
            "running",
            ssh=SshAddress(host, SSH_PORT, LOGIN, host_key_on(log), self._config.jump_host),
            log=log,
            script_running=None if attempt.starts_by_login else script == "running",
            script_exit_code=int(script) if script.isdecimal() else None,
            script_interrupted=script == "interrupted",
            launched_at=datetime.fromisoformat(started),
            handle={**attempt.handle, "script": script},
        )


def _started(instance: Json) -> str:
    return str(instance.get("lastStartTimestamp") or instance["creationTimestamp"])


def _sighting(instance: Json) -> Sighting:
    status, started = instance["status"], _started(instance)
    mark = f"{status} {started} {instance.get('networkInterfaces')}"
    return Sighting(mark, is_booting=status == "RUNNING" and is_within(started, _LOG_WATCH))


def _path(attempt: AttemptSpec) -> str:
    return f"zones/{attempt.region}/instances/{native_name(attempt.id)}"


def _aging(attempt: AttemptSpec, history: History) -> dict[str, str]:
    """A failed start is raised by the create after the first look that finds it. A later create tries again."""
    if not history.last_failure("start", "resume"):
        return {}
    return {
        **attempt.handle,
        "told" if attempt.handle.get("found") == history.last_name else "found": history.last_name,
    }
