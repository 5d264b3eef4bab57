"""Machines as Nova servers.

A stopped machine is a shelved server, because one that is only shut off keeps its CPUs, memory and GPUs.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from scheduler_core.model.observation import SSH_PORT, Observation, Presence, SshAddress
from scheduler_core.providers.dialing.emulators import is_emulator
from scheduler_core.providers.dialing.vm import VmLauncher, host_key_on
from scheduler_core.providers.guest import LOGIN_NAME
from scheduler_core.providers.openstack.cloud import Cloud, CloudRejected
from scheduler_core.providers.openstack.config import OpenStackConfig
from scheduler_core.providers.openstack.new_server import request_server
from scheduler_core.providers.openstack.servers import Server, act, our_servers, servers_of
from scheduler_core.providers.openstack.shelving import leftover_images, shelve
from scheduler_core.providers.protocol import AttemptSpec, Denied, Listed, ProviderError, Refused, Sighting, Site
from scheduler_core.providers.tags import LOGIN_TAG

STEP_SECONDS = 15  # with a login that may follow, under the 20 that a launcher has
LOG_LINES = 500
LOG_WINDOW = timedelta(hours=1)  # after a launch, in which its console is watched
UNSHELVE_TO_HOST = "2.91"

# The handle's "phase". Nova's state alone does not say whether an unshelve has failed or was never asked for, nor
# whether a server in ERROR had been running.
UP, WAKING = "up", "waking"

_HAS_GUEST = ("ACTIVE", "MIGRATING", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE", "REBOOT", "HARD_REBOOT", "PASSWORD")
_HELD_STILL = ("PAUSED", "SUSPENDED", "RESCUE", "REBUILD", "ERROR")
_START_ACTIONS = {"SHUTOFF": "os-start", "PAUSED": "unpause", "SUSPENDED": "resume", "SHELVED": "unshelve"}
_STOP_ACTIONS = {"SHELVED": "shelveOffload", "ERROR": "os-stop", "RESCUE": "unrescue", "VERIFY_RESIZE": "confirmResize"}
_BOOTED = re.compile(r"Cloud-init v\. \S+ finished at")
_SCRIPT_FAILED = re.compile(r"Failed to run module scripts[_-]per[_-]instance")
_NOT_THE_HOSTS_FAULT = re.compile(r"quota|\bimage\b|flavor's (disk|memory)|no more ip|no fixed ip", re.IGNORECASE)


class OpenStackLauncher(VmLauncher):
    def __init__(self, config: OpenStackConfig, site: Site) -> None:
        self.config, self.site = config, site
        self.cloud = Cloud(config, site, STEP_SECONDS)

    @property
    def is_emulated(self) -> bool:
        entry = self.config.entry
        return any(map(is_emulator, [entry.auth.get("auth_url", ""), *entry.endpoints.values()]))

    def observe(self, attempt: AttemptSpec) -> Observation:
        servers = self._servers(attempt)
        if not (staying := [server for server in servers if not server.is_leaving]):
            return self._ended(attempt, servers)
        seen = self._report(attempt, staying[0])
        if seen.presence != "running":
            return seen
        if len(staying) > 1 and not attempt.has_run:
            return replace(seen, presence="starting")  # so that a create comes, and removes the twin
        if len(staying) > 1:
            seen = replace(seen, alert=f"A second server, {staying[1].id}, was made for it. Delete that in OpenStack.")
        return self._with_console(seen, staying[0])

    def create(self, attempt: AttemptSpec) -> Observation:
        servers = self._servers(attempt)
        if not servers and not attempt.has_run:
            # Nova has no idempotency key. So every create looks again, and all agree on which server stays.
            attempt = replace(attempt, handle={"server": request_server(self.cloud, attempt)})
            servers = self._servers(attempt)
        if not (server := self._only(servers)):
            return self._ended(attempt, servers) if attempt.has_run else Observation("starting")
        if server.status == "ERROR":
            raise _refusal(attempt, server)
        if not attempt.has_run and server.node not in ("", attempt.node_name):
            raise Refused(f"Nova put the machine on {server.node}, although {attempt.node_name} was asked for.")
        if server.status == "SHELVED_OFFLOADED" or server.status in _START_ACTIONS:
            return self._wake(attempt, server)
        return self._report(attempt, server)

    def stop(self, attempt: AttemptSpec) -> Observation:
        servers = self._servers(attempt)
        if not (server := self._only(servers)):
            return self._ended(attempt, servers)
        if server.status == "ERROR" and not attempt.has_run:
            return self.delete(attempt)  # it has no files to keep
        if server.is_off_its_host:
            return Observation("stopped", handle=_handle(attempt, server))
        if not server.task and server.status in _STOP_ACTIONS:
            act(self.cloud, server, {_STOP_ACTIONS[server.status]: None})
        elif not server.task:
            shelve(self.cloud, server)
        return Observation("stopping", handle=_handle(attempt, server))

    def delete(self, attempt: AttemptSpec) -> Observation:
        servers = self._servers(attempt)
        for server in servers:
            self._remove(server)
        if servers:
            return Observation("deleting", handle={"server": servers[0].id})
        for image_id in self._leftovers(attempt):
            self.cloud.remove("image", f"/images/{image_id}")
        return Observation("absent")

    def list_machines(self) -> dict[str, Listed]:
        return {
            server.attempt_id: Listed(
                handle={"server": server.id},
                description=f"Server {server.id} on {server.node or 'no host'}, {server.status}",
            )
            for server in our_servers(Cloud(self.config, self.site))
        }

    def watch(self, node_name: str) -> dict[str, Sighting]:
        found: dict[str, list[Server]] = {}
        for server in our_servers(self.cloud):
            found.setdefault(server.attempt_id, []).append(server)
        return {
            attempt_id: Sighting(str(list(map(_mark, servers))), is_booting=any(map(_is_booting, servers)))
            for attempt_id, servers in found.items()
        }

    def _servers(self, attempt: AttemptSpec) -> list[Server]:
        """The first that is not leaving is the machine: the one that has its user's files, or else the oldest."""
        known_id = attempt.handle.get("server", "")
        servers = servers_of(self.cloud, attempt.id, known_id)
        return sorted(servers, key=lambda server: server.id != known_id) if attempt.has_run else servers

    def _only(self, servers: list[Server]) -> Server | None:
        """The machine's server, after removing its twins."""
        staying = [server for server in servers if not server.is_leaving]
        for twin in staying[1:]:
            self._remove(twin)
        return staying[0] if staying else None

    def _remove(self, server: Server) -> None:
        if server.status == "SOFT_DELETED":  # a cloud that keeps deleted servers for a while keeps their capacity too
            act(self.cloud, server, {"forceDelete": None})
        elif not server.is_leaving or server.host_is_lost:  # asked again, Nova finishes a delete without the host
            self.cloud.remove("compute", f"/servers/{server.id}")

    def _leftovers(self, attempt: AttemptSpec) -> list[str]:
        return leftover_images(self.cloud, attempt.id) if attempt.has_run else []

    def _ended(self, attempt: AttemptSpec, servers: list[Server]) -> Observation:
        return Observation("deleting" if servers or self._leftovers(attempt) else "absent")

    def _wake(self, attempt: AttemptSpec, server: Server) -> Observation:
        offloaded = server.status == "SHELVED_OFFLOADED"
        if not server.task:
            if offloaded and attempt.handle.get("phase") == WAKING:
                raise Refused(
                    f"Nova did not start it again on {attempt.node_name}: the host is full, or no longer meets the "
                    "machine's hints. Its disk is kept."
                )
            try:
                if offloaded:
                    self._unshelve(attempt, server)
                else:
                    act(self.cloud, server, {_START_ACTIONS[server.status]: None})
            except CloudRejected as error:
                raise Denied(str(error)) from None
        asked = not server.task or not server.task.startswith("shelving")
        return Observation("starting", "Starting the server", handle=_handle(attempt, server, WAKING if asked else ""))

    def _unshelve(self, attempt: AttemptSpec, server: Server) -> None:
        # Nova answers 404 where no name has this in it.
        found = self.cloud.find("compute", "/os-hypervisors/detail", hypervisor_hostname_pattern=attempt.node_name)
        alike = found["hypervisors"] if found else ()
        hosts = [each["service"]["host"] for each in alike if each["hypervisor_hostname"] == attempt.node_name]
        if not hosts:
            raise Refused(f"The cloud has no host {attempt.node_name} any more.")
        try:
            act(self.cloud, server, {"unshelve": {"host": hosts[0]}}, UNSHELVE_TO_HOST)
        except CloudRejected as error:
            if error.status != HTTPStatus.NOT_ACCEPTABLE:
                raise
            # An older Nova picks the host, and the alert tells of another one.
            act(self.cloud, server, {"unshelve": None})

    def _report(self, attempt: AttemptSpec, server: Server) -> Observation:
        phase, status = attempt.handle.get("phase", ""), server.status
        if status == "UNKNOWN":
            raise ProviderError(f"Nova does not know the machine's state, since {attempt.node_name} does not answer.")
        shelving = server.task.startswith("shelving")
        is_up = status in _HAS_GUEST or (status in _HELD_STILL and phase == UP)
        misplaced = server.node not in ("", attempt.node_name)
        if is_up and not shelving and (attempt.has_run or (server.address and not misplaced)):
            return self._running(attempt, server)
        if status in ("BUILD", "ERROR") or phase == WAKING or (is_up and not shelving):
            step = "Building the server" if status == "BUILD" else ""
            return Observation("starting", step, handle=_handle(attempt, server, phase))
        # One that is only shut off still has its capacity, until a stop gives that back.
        presence: Presence = "stopped" if server.is_off_its_host else "stopping"
        return Observation(presence, ended_by="user", handle=_handle(attempt, server))

    def _running(self, attempt: AttemptSpec, server: Server) -> Observation:
        alert = ""
        if server.status == "ERROR":
            alert = f"Nova reports a fault: {server.fault}"
        elif server.host_is_lost:
            alert = f"Nova has lost contact with its host {server.node}."
        elif server.status in _HELD_STILL:
            alert = f"Its server is in the state {server.status} in OpenStack."
        elif server.resized_to:
            alert = f"It was resized to {server.resized_to} in OpenStack. Capacity stays held for both sizes."
        elif server.node not in ("", attempt.node_name):
            alert = f"Nova has moved it from {attempt.node_name} to {server.node}. Capacity stays held for it on both."
        login = server.raw["metadata"].get(LOGIN_TAG, "")
        login = login if LOGIN_NAME.fullmatch(login) else self.config.ssh_user
        ssh = SshAddress(server.address, SSH_PORT, login, attempt.handle.get("host_key", ""), self.config.jump_host)
        return Observation(
            "running",
            ssh=ssh if server.address else None,
            launched_at=_launched_at(server),
            alert=alert,
            handle=_handle(attempt, server, UP),
        )

    def _with_console(self, seen: Observation, server: Server) -> Observation:
        """Read until cloud-init has finished. It prints the host key there."""
        log = None
        if not seen.handle.get("booted"):
            with suppress(ProviderError):  # not every hypervisor has one
                log = act(self.cloud, server, {"os-getConsoleOutput": {"length": LOG_LINES}}).get("output")
        if not log:
            return seen
        learnt: dict[str, str] = {"booted": "yes"} if _BOOTED.search(log) else {}
        if (key := host_key_on(log)) and seen.ssh and not seen.ssh.host_key:
            learnt["host_key"] = key
            seen = replace(seen, ssh=replace(seen.ssh, host_key=key))
        failed = "The start-up script failed. The log has its output." if _SCRIPT_FAILED.search(log) else ""
        return replace(seen, log=log, alert=seen.alert or failed, handle={**seen.handle, **learnt})


def _launched_at(server: Server) -> datetime | None:
    launched = server.raw.get("OS-SRV-USG:launched_at")
    return datetime.fromisoformat(launched).replace(tzinfo=UTC) if launched else None


def _is_booting(server: Server) -> bool:
    launched_at = _launched_at(server)
    return server.status == "ACTIVE" and launched_at is not None and datetime.now(UTC) - launched_at < LOG_WINDOW


def _mark(server: Server) -> tuple[object, ...]:
    return server.id, server.status, server.task, server.node, server.address, server.host_is_lost, server.resized_to


def _handle(attempt: AttemptSpec, server: Server, phase: str = "") -> dict[str, str]:
    known = attempt.handle if attempt.handle.get("server") == server.id else {}
    return {**known, "server": server.id, "phase": phase}


def _refusal(attempt: AttemptSpec, server: Server) -> Refused:
    if server.fault.startswith("No valid host"):
        return Refused(f"Nova found no capacity on {attempt.node_name}, or the host fails a filter: {server.fault}")
    return (Denied if _NOT_THE_HOSTS_FAULT.search(server.fault) else Refused)(f"Nova failed: {server.fault}")
