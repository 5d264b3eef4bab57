"""A host, as the probe and the driver see it."""

import contextlib
import platform
import re
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import quote

from scheduler_core.providers.host.commands import output_of, shell
from scheduler_core.providers.host.computer import Choice, Computer, Glance, Turn
from scheduler_core.providers.host.containers.choice import choose_engine
from scheduler_core.providers.host.containers.container import Container
from scheduler_core.providers.host.containers.engine import ENGINES
from scheduler_core.providers.host.folder import Folder, MachineRecord
from scheduler_core.providers.host.launch import own_address
from scheduler_core.providers.host.probe import process_starts, read_hardware
from scheduler_core.providers.ssh.commands import RemoteRun
from scheduler_core.providers.ssh.config import SshConfig
from scheduler_core.providers.ssh.connections import Route
from scheduler_core.providers.ssh.folder import RemoteFolder, locked, make_folder, read_folders

STATE_FOLDER = ".local/state/nodeyard"
LISTENING = re.compile(r"^ *\d+: \w+:(\w{4}) \w+:\w{4} 0A ", re.MULTILINE)  # a line of /proc/net/tcp
# Each folder's name and time of change, an empty line, and then the files that were named.
GLANCE = """
exec 2> /dev/null
cd "$1" && stat -c '%n %y' -- *
shift; echo; cat /dev/null "$@"
exit 0
"""


class RemoteComputer(Computer):
    run: RemoteRun
    private_folders = (".", STATE_FOLDER)
    trial_seconds = 600  # the first one also sends the agent

    def __init__(self, route: Route, config: SshConfig, installation_id: str, seconds: float) -> None:
        self.route = route
        self._config = config
        self.host = route.host
        self.key = (installation_id, route.hosts, route.host_keys)
        self.installation_id = installation_id
        self.run = RemoteRun(route, seconds)
        self.engines = [program for program in ENGINES if config.runtime in ("auto", program)]
        is_ipv6 = ":" in self.host.address and config.listen_address == "0.0.0.0"
        self.listen_address = "::" if is_ipv6 else config.listen_address
        # Hosts often share their home folders.
        self._root = f"{STATE_FOLDER}/{installation_id}/{quote(self.host.name, safe='')}"

    def afresh(self, seconds: float) -> "RemoteComputer":
        return RemoteComputer(self.route, self._config, self.installation_id, seconds)

    @cached_property
    def misfit(self) -> str:
        """Why no container here could run the agent, which is this server's own Python. Empty if they can."""
        ours, theirs = f"{platform.system()} {platform.machine()}", read_hardware(self.run).system
        if ours == theirs and theirs.startswith("Linux "):
            return ""
        return f"is {theirs}, but machines need Linux on the same kind of processor as Nodeyard's server ({ours})"

    def choose(self, wait_seconds: float) -> Choice:
        if self.misfit:
            return Choice(problems=(f"{self.host.name} {self.misfit}.",))
        return choose_engine(self, wait_seconds)

    def folder(self, attempt_id: str) -> RemoteFolder:
        return RemoteFolder(self.run, self._root, attempt_id)

    def folders(self) -> list[RemoteFolder]:
        found = read_folders(self.run, self._root, "*")
        return [RemoteFolder(self.run, self._root, name, contents) for name, contents in found.items()]

    def glance(self, pids: Sequence[int]) -> Glance:
        result = shell(self.run, GLANCE, self._root, *(f"/proc/{pid}/stat" for pid in pids))
        lines = output_of(result, "Looking at the machines").split("\n")
        folders = dict(line.partition(" ")[::2] for line in lines[: lines.index("")])
        return Glance(folders, process_starts(lines[lines.index("") :]))

    def runtime(self, folder: Folder, record: MachineRecord) -> Container:
        return Container(self, folder, record, self._config.mounts)

    def turn(self, purpose: Turn, seconds: float) -> contextlib.AbstractContextManager[bool]:
        make_folder(self.run, self._root)
        return locked(self.run, f"{self._root}/.{purpose}", seconds)

    @cached_property
    def _listening_ports(self) -> set[int]:
        return {
            int(port, 16) for port in LISTENING.findall(self.run(["cat", "/proc/net/tcp", "/proc/net/tcp6"]).output)
        }

    def port_is_free(self, address: str, port: int) -> bool:
        return port not in self._listening_ports

    def ssh_answers(self, folder: Folder, record: MachineRecord) -> bool:
        if (answer := self.run.greets(own_address(record.address), record.port)) is not None:
            return answer
        engine = self.engine(record.runtime)
        return engine.greets(engine.container_name(folder.id))

    def shown_host(self, record: MachineRecord) -> str:
        return self._config.shown_host(self.host)
