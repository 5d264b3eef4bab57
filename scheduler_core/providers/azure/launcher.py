"""Machines as Azure VMs. Each call looks at what exists, asks for the next change and never waits for it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.observation import SSH_PORT, Observation, SshAddress
from scheduler_core.providers.azure import bodies
from scheduler_core.providers.azure.arm import Arm
from scheduler_core.providers.azure.config import LOGIN, AzureConfig
from scheduler_core.providers.azure.images import check_image, image_for
from scheduler_core.providers.azure.names import ADDRESSES, DISKS, INTERFACES, VMS, Names, state_of
from scheduler_core.providers.azure.network import NotReady, prepare_network, require_usable
from scheduler_core.providers.azure.states import CREATING, STARTING, describe, failure_of, power_of, without_vm
from scheduler_core.providers.azure.work import Work
from scheduler_core.providers.dialing.emulators import is_emulator
from scheduler_core.providers.dialing.vm import VmLauncher
from scheduler_core.providers.protocol import (
    LAUNCHER_SECONDS,
    AttemptSpec,
    Denied,
    Json,
    Listed,
    ProviderError,
    Sighting,
    Site,
)

PREPARING = "Preparing its network"
# In the order in which they can be deleted.
_SIDE_PARTS = {INTERFACES: "interface", ADDRESSES: "address", DISKS: "disk"}


class AzureLauncher(VmLauncher):
    console_wait = timedelta(0)  # its console is not read

    def __init__(self, config: AzureConfig, site: Site) -> None:
        self._config, self._names = config, Names(config.group_path, site.installation_id)
        self._arm = Arm(config, LAUNCHER_SECONDS)

    @property
    def is_emulated(self) -> bool:
        return is_emulator(self._config.endpoint_url)

    def observe(self, attempt: AttemptSpec) -> Observation:
        # A failure stays in the handle for the one call that follows, so that it cannot also fail a later start.
        work = replace(Work.of(attempt.handle), fault=None).followed(self._arm)
        return self._report(attempt, work, self._own_vm(attempt))

    def create(self, attempt: AttemptSpec) -> Observation:
        work, vm = Work.of(attempt.handle).followed(self._arm), self._vm(attempt)
        if vm:
            require_usable(vm, self._names)
        work.raise_if_failed("create", "start")
        if vm is None:
            return self._report(attempt, work, vm) if attempt.has_run or work.operation else self._make(attempt)
        if not attempt.has_run and (failure := failure_of(vm)):
            raise failure.as_error()
        at_rest = state_of(vm) in ("succeeded", "failed") and not work.operation
        if at_rest and power_of(vm) in ("deallocated", "stopped"):
            work = Work.begun("start", self._arm.act(self._names.part(VMS, attempt.id), "start"))
            return Observation("starting", STARTING, handle=work.handle)
        return self._report(attempt, work, vm)

    def stop(self, attempt: AttemptSpec) -> Observation:
        work, vm = Work.of(attempt.handle).followed(self._arm), self._own_vm(attempt)
        if vm is None or (failure_of(vm) and not attempt.has_run):
            return self._remove(attempt, work, vm)  # it has no files to keep
        work.raise_if_failed("deallocate")
        under_way = work.is_doing("deallocate") or state_of(vm) in ("creating", "deleting")
        if under_way or (power_of(vm) in ("deallocating", "deallocated") and not work.is_doing("start")):
            return self._report(attempt, work, vm)
        work = Work.begun("deallocate", self._arm.act(self._names.part(VMS, attempt.id), "deallocate"))
        return Observation("stopping", handle=work.handle)

    def delete(self, attempt: AttemptSpec) -> Observation:
        return self._remove(attempt, Work.of(attempt.handle).followed(self._arm), self._own_vm(attempt))

    def list_machines(self) -> dict[str, Listed]:
        arm, found = Arm(self._config), dict[str, Listed]()
        for kind in (VMS, *_SIDE_PARTS):
            for resource in arm.every(self._names.all_of(kind)):
                if attempt_id := self._names.attempt_id_of(resource):
                    what = _SIDE_PARTS.get(kind) or resource["properties"]["hardwareProfile"]["vmSize"]
                    text = f"{what} {resource['name']} in {resource['location']}"
                    found.setdefault(attempt_id, Listed(region=resource["location"], description=text))
        return found

    def watch(self, node_name: str) -> dict[str, Sighting]:
        """Only the whole subscription's list tells whether VMs are on, and it may leave their tags out."""
        prefix, found = self._names.part(VMS, "").lower(), {}
        for vm in self._arm.statuses(f"{self._config.subscription_path}/providers/{VMS}"):
            if (path := vm["id"].lower()).startswith(prefix):
                statuses = vm.get("properties", {}).get("instanceView", {}).get("statuses", ())
                found[path.removeprefix(prefix)] = Sighting(str([(one["code"], one.get("time")) for one in statuses]))
        return found

    def _make(self, attempt: AttemptSpec) -> Observation:
        try:
            self._config.check_request(attempt.request, attempt.public_keys)
            body = bodies.virtual_machine(attempt, self._names, image_for(attempt, self._config).name)
        except InvalidInput as error:
            raise Denied(str(error)) from None
        check_image(self._arm, self._config, attempt)
        try:
            prepare_network(self._arm, self._config, self._names, attempt)
        except NotReady as part:
            return Observation("starting", PREPARING, handle=Work.begun("create", part.accepted).handle)
        work = Work.begun("create", self._arm.put(self._names.part(VMS, attempt.id), body))
        return Observation("starting", CREATING, handle=work.handle)

    def _remove(self, attempt: AttemptSpec, work: Work, vm: Json | None) -> Observation:
        """The interface outlives every VM that uses it, so "absent" is safe even while a new VM is not yet visible."""
        work.raise_if_failed("delete")
        if (part := vm or next(self._side_parts(attempt), None)) is None:
            return self._report(attempt, work, None)
        if not work.is_doing("delete") and state_of(part) != "deleting":
            work = Work.begun("delete", self._arm.delete(part["id"]))
        return Observation("deleting", handle=work.handle)

    def _report(self, attempt: AttemptSpec, work: Work, vm: Json | None) -> Observation:
        if vm:
            seen = describe(vm, attempt, work)
        elif not work.is_doing("create") and next(self._side_parts(attempt), None) is None:
            seen, work = without_vm("absent", attempt, work), replace(work, operation="")
        elif attempt.has_run or work.asked == "delete":
            seen = without_vm("deleting", attempt, work)
        else:
            seen = Observation("starting")
        if vm and seen.presence == "running":
            seen = replace(seen, ssh=self._ssh_address(vm))
            work = work if work.fault else Work()
        return replace(seen, handle=work.handle)

    def _vm(self, attempt: AttemptSpec) -> Json | None:
        vm: Json | None = self._arm.get(self._names.part(VMS, attempt.id), expand="instanceView")
        return vm

    def _own_vm(self, attempt: AttemptSpec) -> Json | None:
        if (vm := self._vm(attempt)) is None or self._names.owns(vm):
            return vm
        if attempt.has_run:  # it is not gone, and still billed
            raise ProviderError(f"The VM {vm['name']} has lost Nodeyard's tags. Put them back, or delete it in Azure.")
        return None

    def _side_parts(self, attempt: AttemptSpec) -> Iterator[Json]:
        parts = (self._arm.get(self._names.part(kind, attempt.id)) for kind in _SIDE_PARTS)
        return (part for part in parts if part and self._names.owns(part))

    def _ssh_address(self, vm: Json) -> SshAddress:
        interface = self._referenced(vm["properties"]["networkProfile"]["networkInterfaces"][0])
        settings = interface["ipConfigurations"][0]["properties"]
        public = settings.get("publicIPAddress")
        host = self._referenced(public)["ipAddress"] if public else settings["privateIPAddress"]
        return SshAddress(host, SSH_PORT, LOGIN, jump=self._config.jump_host)

    def _referenced(self, reference: Json) -> Json:
        if (found := self._arm.get(reference["id"])) is None:
            raise ProviderError("Azure does not show the VM's address yet.")
        return dict(found["properties"])
