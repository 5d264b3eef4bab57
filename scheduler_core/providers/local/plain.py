"""A machine as a plain process: the agent, run by the server's own user in a home folder of its own."""

import os
import pwd
import sys
from collections.abc import Sequence

from scheduler_core.model.output import READ_BYTES
from scheduler_core.model.source import PLAIN_PROCESS, Traits
from scheduler_core.providers.host.agent import script_output, state
from scheduler_core.providers.host.commands import RunCommand, last_line
from scheduler_core.providers.host.folder import MachineRecord
from scheduler_core.providers.host.gpus.cards import AMD
from scheduler_core.providers.host.gpus.rocm import read_rocm
from scheduler_core.providers.host.launch import (
    SYSTEM_PATH,
    agent_environment,
    keys_text,
    login_environment,
)
from scheduler_core.providers.host.probe import taken_bytes
from scheduler_core.providers.host.runtime import RuntimeStatus, Written
from scheduler_core.providers.local import processes
from scheduler_core.providers.local.folder import MachineFolder
from scheduler_core.providers.protocol import AttemptSpec, Refused

PROCESS = "process"
CAVEATS = (
    "A machine is not isolated: it runs as the same user as Nodeyard and can read and change that user's files, "
    "Nodeyard's own data included. Only admins may launch one.",
    "CPU and memory are only counted, disk is only measured, and GPUs are assigned only by an environment variable.",
    "Machines use this computer's programs and network, and cannot run an image.",
)


def plain_traits(container_problems: Sequence[str], has_mounts: bool) -> Traits:
    why = [" ".join(["No container starts here.", *container_problems])] if container_problems else []
    why += ["Nothing is mounted: a machine finds those folders where the computer has them."] if has_mounts else []
    caveats = (*CAVEATS, *why)
    return Traits(
        launches=True, runtime=PLAIN_PROCESS, caveats=caveats, isolated=False, runs_images=False, resizes=True
    )


def _own_login() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as when Nodeyard itself runs in a container under a bare number
        return "nodeyard"


class PlainProcess:
    starting_step = "Starting the ssh server"

    def __init__(self, folder: MachineFolder, record: MachineRecord, run: RunCommand) -> None:
        self._folder = folder
        self._record = record
        self._run = run
        self.login = record.login or _own_login()

    def check(self, attempt: AttemptSpec) -> None:
        if attempt.isolated_only:
            raise Refused("Only admins may launch outside a container, and this machine would be a plain process.")
        if image := attempt.image:
            raise Refused(f"A plain process cannot run the image {image}. Leave it out, or install Podman or Docker.")

    def status(self) -> RuntimeStatus:
        return RuntimeStatus(alive=processes.detached_is_alive(self._folder.path))

    def prepare(self, attempt: AttemptSpec) -> bool:
        record, home = self._record, str(self._folder.home)
        base = {processes.TAG_VARIABLE: self._folder.tag, **self._visible_cards(attempt)}
        if sys.platform == "darwin":
            base["PATH"] = f"/opt/homebrew/bin:{SYSTEM_PATH}"
        spec = state.Spec(
            address=record.address,
            port=record.port,
            login=record.login,
            home=home,
            host_key=record.host_key,
            startup_script=attempt.script_text,
            environment=login_environment({**base, **attempt.env}, record.login, home, str(self._folder.path)),
            in_container=False,
        )
        state.write_whole(self._folder.path / state.SPEC, spec.to_json())
        self.authorize(attempt)
        return True

    def _visible_cards(self, attempt: AttemptSpec) -> dict[str, str]:
        amd_ids = {card.device_id for card in attempt.cards if card.vendor == AMD}
        listed = read_rocm(self._run).cards if amd_ids else ()
        amd = [card.selector for card in listed if card.gpu.device_id in amd_ids]
        if len(amd) != len(amd_ids):
            raise Refused("A GPU of this machine is no longer in this computer.")
        nvidia = [card.device_id for card in attempt.cards if card.vendor != AMD]
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(nvidia), "ROCR_VISIBLE_DEVICES": ",".join(amd)}
        if amd:
            # AMD's runtime falls back on CUDA_VISIBLE_DEVICES. Its own variable counts among the cards left above.
            visible["HIP_VISIBLE_DEVICES"] = ",".join(map(str, range(len(amd))))
        return visible

    def start(self) -> None:
        argv = [sys.executable, "-P", "-m", "agent", "run", str(self._folder.path)]
        processes.start_detached(
            self._folder.path, self._folder.tag, argv, agent_environment(), self._folder.path / state.LOG
        )

    def script_report(self, offset: int) -> str:
        return script_output.report(self._folder.place, offset, READ_BYTES)

    def last_words(self) -> str:
        return last_line(state.tail(self._folder.path / state.LOG))

    def pids(self) -> set[int]:
        return {process.pid for process in processes.tagged_processes(self._folder.tag)}

    def written(self, disk: str) -> Written:
        return Written(taken_bytes(self._run, [str(self._folder.home)], disk))

    def warn(self, line: str) -> None:
        if not line:
            (self._folder.path / state.NOTICE).unlink(missing_ok=True)
        elif self.status().alive:
            state.write_whole(self._folder.path / state.NOTICE, line)

    def authorize(self, attempt: AttemptSpec) -> None:
        state.write_whole(self._folder.path / state.KEYS, keys_text(attempt))

    def stop(self) -> bool:
        return processes.end_processes(self._folder.tag)

    def remove(self) -> bool:
        return self.stop()
