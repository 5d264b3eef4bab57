"""This computer, as the probe and the driver see it."""

import contextlib
import errno
import ipaddress
import os
import socket
from collections.abc import Sequence
from pathlib import Path

from scheduler_core.model.source import Traits
from scheduler_core.providers.host.agent.pulse import WORKED, take_pulse
from scheduler_core.providers.host.agent.supervisor import address_family
from scheduler_core.providers.host.computer import Choice, Computer, Glance, Turn
from scheduler_core.providers.host.containers.choice import choose_engine
from scheduler_core.providers.host.containers.container import Container
from scheduler_core.providers.host.containers.engine import ENGINES
from scheduler_core.providers.host.folder import ATTEMPT_ID, Folder, MachineRecord
from scheduler_core.providers.host.launch import ANSWER_SECONDS, GREETING, own_address
from scheduler_core.providers.host.probe import process_starts
from scheduler_core.providers.host.runtime import Runtime
from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.local.folder import MachineFolder, locked, machines_root
from scheduler_core.providers.local.plain import PROCESS, PlainProcess, plain_traits
from scheduler_core.providers.local.processes import detached_is_alive, meter_of, processes_by_tag
from scheduler_core.providers.protocol import Meter, Refused, Site

RUNTIMES = ("auto", *ENGINES, PROCESS)


class ThisComputer(Computer):
    trial_seconds = 120

    def __init__(self, config: LocalConfig, site: Site, seconds: float) -> None:
        self._config = config
        self._site = site
        self.key = self.installation_id = site.installation_id
        self.run = LocalRun(seconds)
        self.engines = [program for program in ENGINES if site.local_runtime in ("auto", program)]
        self.listen_address = config.listen_address
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a user who has none)
        self.private_folders = (str(site.data_dir.absolute()), home)

    def afresh(self, seconds: float) -> "ThisComputer":
        return ThisComputer(self._config, self._site, seconds)

    def choose(self, wait_seconds: float) -> Choice:
        asked = self._site.local_runtime
        if asked not in RUNTIMES:
            raise Refused(f"NODEYARD_LOCAL_RUNTIME is “{asked}”. Use one of: {', '.join(RUNTIMES)}.")
        choice = choose_engine(self, wait_seconds)
        if choice.runtime:
            return choice
        if asked in ENGINES:
            why = (f"Nothing can be launched, because NODEYARD_LOCAL_RUNTIME asks for {asked}. {choice.problems[0]}",)
            return Choice(traits=Traits(caveats=why), problems=why)
        return Choice(PROCESS, plain_traits(choice.problems, bool(self._config.mounts)), problems=choice.problems)

    def folder(self, attempt_id: str) -> MachineFolder:
        return MachineFolder(self._site, attempt_id, self.run)

    def folders(self) -> list[MachineFolder]:
        paths = machines_root(self._site).glob("*")
        return [self.folder(path.name) for path in paths if path.is_dir() and ATTEMPT_ID.fullmatch(path.name)]

    def glance(self, pids: Sequence[int]) -> Glance:
        folders, pulses, stat_lines = {}, {}, []
        for folder in self.folders():
            with contextlib.suppress(FileNotFoundError):
                is_alive = detached_is_alive(folder.path)  # all that shows the end of one that has no pulse
                folders[folder.id] = f"{folder.path.stat().st_mtime_ns} {is_alive}"
                if is_alive and (folder.path / WORKED).exists():
                    pulses[folder.id] = take_pulse(folder.path, folder.home)
        for pid in pids:
            with contextlib.suppress(OSError):
                stat_lines.append(Path(f"/proc/{pid}/stat").read_text(errors="replace"))
        return Glance(folders, process_starts(stat_lines), pulses)

    def measure_plain_processes(self) -> dict[str, Meter]:
        tagged = processes_by_tag()
        return {folder.id: meter_of(tagged[folder.tag]) for folder in self.folders() if folder.tag in tagged}

    def runtime(self, folder: Folder, record: MachineRecord) -> Runtime:
        if record.runtime == PROCESS:
            return PlainProcess(self.folder(folder.id), record, self.run)
        return Container(self, folder, record, self._config.mounts)

    def turn(self, purpose: Turn, seconds: float) -> contextlib.AbstractContextManager[bool]:
        root = machines_root(self._site)
        root.parent.mkdir(parents=True, exist_ok=True)
        return locked(root if purpose == "ports" else root.parent, seconds)

    def port_is_free(self, address: str, port: int) -> bool:
        try:
            socket.create_server((address, port), family=address_family(address)).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise Refused(f"Machines cannot listen on {address}. Check the source's listen address.") from error
            return False
        return True

    def ssh_answers(self, folder: Folder, record: MachineRecord) -> bool:
        try:
            with socket.create_connection((own_address(record.address), record.port), ANSWER_SECONDS) as connection:
                return connection.recv(64).startswith(GREETING)
        except OSError:
            return False

    def shown_host(self, record: MachineRecord) -> str:
        everywhere = ipaddress.ip_address(record.address).is_unspecified
        return self._config.ssh_host or (socket.gethostname() if everywhere else record.address)
