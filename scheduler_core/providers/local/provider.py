"""Reads this computer, and runs machines on it."""

import contextlib
import os
import pwd
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.source import Inventory
from scheduler_core.providers.host.cards import card_workloads
from scheduler_core.providers.host.commands import CommandTimeout, Run
from scheduler_core.providers.host.launch import new_host_key, observation
from scheduler_core.providers.host.nvidia import read_nvidia
from scheduler_core.providers.host.rocm import read_rocm
from scheduler_core.providers.local import ports
from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.local.folder import MachineFolder, Record, all_folders, locked
from scheduler_core.providers.local.node import holder_of, this_node
from scheduler_core.providers.local.plain import PLAIN_TRAITS, PROCESS, PlainProcess, check_plain
from scheduler_core.providers.local.runtime import Runtime
from scheduler_core.providers.protocol import Order, ProviderError, Refused, Site

READ_SECONDS = 30
COMMAND_SECONDS = 15  # with the wait for ssh's greeting, a call stays within its 20 seconds
MAX_STARTS_A_MINUTE = 3


@contextlib.contextmanager
def _system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProviderError(f"This computer reported an error: {error}.") from error


class LocalProvider:
    def __init__(self, config: LocalConfig, site: Site) -> None:
        self._config = config
        self._site = site

    @_system_errors()
    def read(self) -> Inventory:
        run = LocalRun(READ_SECONDS)
        cards = [*read_nvidia(run), *read_rocm(run)]
        machine_by_pid = self._machine_by_pid(run) if any(card.processes for card in cards) else {}
        workloads = card_workloads(cards, partial(holder_of, machine_by_pid))
        node = this_node(self._config, self._site.data_dir, tuple(card.gpu for card in cards), workloads)
        traits = replace(
            PLAIN_TRAITS, default_cpus=self._config.default_cpus, default_memory_gib=self._config.default_memory_gib
        )
        return Inventory([node], traits=traits)

    @_system_errors()
    def create(self, order: Order) -> Observation:
        folder, run = MachineFolder(self._site, order.id), LocalRun(COMMAND_SECONDS)
        check_plain(order)
        folder.make()
        with locked(folder.path) as ours:
            if not ours:
                return Observation("starting")
            if folder.has("deleting"):
                return Observation("deleting")
            record = folder.record() or self._register(folder)
            self._advance(order, folder, record, self._runtime(folder, record, run))
        seen = self._observe(folder, run)
        if seen.presence == "running":
            folder.forget_starts()
        return replace(seen, presence="starting") if seen.presence == "stopped" else seen

    @_system_errors()
    def observe(self, order: Order) -> Observation:
        return self._observe(MachineFolder(self._site, order.id), LocalRun(COMMAND_SECONDS))

    @_system_errors()
    def stop(self, order: Order) -> Observation:
        folder, run = MachineFolder(self._site, order.id), LocalRun(COMMAND_SECONDS)
        if folder.path.exists():
            with locked(folder.path) as ours:
                record = folder.record()
                if not ours or (record and not self._runtime(folder, record, run).stop()):
                    return Observation("stopping")
                folder.unmark("unstarted")
                folder.forget_starts()
        return self._observe(folder, run)

    @_system_errors()
    def delete(self, order: Order) -> Observation:
        folder, run = MachineFolder(self._site, order.id), LocalRun(COMMAND_SECONDS)
        folder.make()
        with locked(folder.path) as ours, contextlib.suppress(CommandTimeout):
            if ours:
                folder.mark("deleting")
                record = folder.record()
                if not record or self._runtime(folder, record, run).remove():
                    folder.remove(run)
        return Observation("deleting" if folder.path.exists() else "absent")

    @_system_errors()
    def list_machines(self) -> set[str]:
        return {folder.id for folder in all_folders(self._site)}

    def _runtime(self, folder: MachineFolder, record: Record, run: Run) -> Runtime:
        return PlainProcess(folder, record, run)

    def _records(self) -> list[tuple[MachineFolder, Record]]:
        return [(folder, record) for folder in all_folders(self._site) if (record := folder.record())]

    def _machine_by_pid(self, run: Run) -> dict[int, str]:
        return {
            pid: folder.id for folder, record in self._records() for pid in self._runtime(folder, record, run).pids()
        }

    def _register(self, folder: MachineFolder) -> Record:
        address = self._config.listen_address
        with locked(folder.path.parent) as ours:
            if not ours:
                raise ProviderError("Another launch is choosing its port.")
            port = ports.choose_port(address, {record.port for _, record in self._records()})
            record = Record(PROCESS, address, port, pwd.getpwuid(os.getuid()).pw_name, *new_host_key())
            folder.mark("unstarted")
            folder.save(record)
        return record

    def _advance(self, order: Order, folder: MachineFolder, record: Record, runtime: Runtime) -> None:
        status = runtime.status()
        if not status.alive:
            if status.preparing or not runtime.prepare(order):
                return
            if not ports.is_free(record.address, record.port):
                raise ProviderError(f"Another program is using this machine's port, {record.port}.")
            if folder.count_start(within_seconds=60) >= MAX_STARTS_A_MINUTE:
                raise Refused(f"The machine ends as soon as it starts: {runtime.last_words() or 'it gave no reason'}.")
            runtime.start()
        folder.unmark("unstarted")

    def _observe(self, folder: MachineFolder, run: Run) -> Observation:
        if folder.has("deleting"):
            return Observation("deleting")
        if not (record := folder.record()):
            return Observation("stopped" if folder.path.exists() else "absent")
        runtime = self._runtime(folder, record, run)
        host = self._config.ssh_host or ports.shown_host(record.address)
        ssh = SshAddress(host, record.port, record.login, record.public_host_key)
        unstarted, status = folder.has("unstarted"), runtime.status()
        if status.alive and ports.ssh_answers(record.address, record.port):
            return observation("running", "", ssh, runtime.report(alive=True))
        if status.alive or status.preparing or unstarted:
            return observation("starting", status.preparing or runtime.starting_step, ssh, runtime.report(status.alive))
        return observation("stopped", "", ssh, runtime.report(alive=False))
