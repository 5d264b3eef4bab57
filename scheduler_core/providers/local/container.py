"""A machine as a container on this computer."""

import contextlib
import os
from pathlib import Path

import psutil

from scheduler_core.providers.host.agent import state
from scheduler_core.providers.host.commands import last_line
from scheduler_core.providers.host.containers import SSH_PORT, Blueprint, Engine, Image, gpu_environment
from scheduler_core.providers.host.kit import STATE, own_kit, pack
from scheduler_core.providers.host.launch import keys_text, login_environment, script_text
from scheduler_core.providers.local import processes
from scheduler_core.providers.local.commands import is_on_disk, taken_bytes, tool_environment
from scheduler_core.providers.local.folder import MachineFolder, Record
from scheduler_core.providers.local.runtime import Status
from scheduler_core.providers.protocol import Order, Refused

LOGIN = "root"
HOME = "/root"
MIN_MEMORY_GIB = 0.125
# Only a pull gets these: a proxy's address may hold a password.
PULL_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REGISTRY_AUTH_FILE", "SSL_CERT_DIR", "SSL_CERT_FILE")


class Container:
    starting_step = "Starting the container"

    def __init__(self, folder: MachineFolder, record: Record, engine: Engine) -> None:
        self._folder = folder
        self._record = record
        self._engine = engine
        self._name = engine.container_name(folder.id)
        self._pull_log = folder.path / "pull.log"
        self._pull_exit = folder.path / "pull.exit"

    def status(self) -> Status:
        if processes.detached_is_alive(self._folder):
            return Status(preparing=f"Pulling the image {self._record.image}")
        found = self._engine.state(self._name)
        return Status(alive=bool(found and found.running))

    def prepare(self, order: Order) -> bool:
        exists = self._engine.state(self._name) is not None
        if sorted(card.device_id for card in order.cards) != self._record.device_ids:
            raise Refused("A container can start only with the GPUs that it was made with.")
        keys = {f"{STATE}/{state.KEYS}": keys_text(order)}
        if exists and self._folder.has("installed"):
            self._engine.unpack(self._name, pack(keys))
            return True
        if self._record.limits_memory and 0 < order.memory_gib < MIN_MEMORY_GIB:
            raise Refused(f"A container needs at least {MIN_MEMORY_GIB} GiB of memory to run its ssh server.")
        if not (image := self._engine.image(self._record.image)):
            self._pull()
            return False
        self._pull_exit.unlink(missing_ok=True)
        self._folder.unmark("installed")
        if not exists:
            self._engine.create(self._name, self._blueprint(order, image))
        self._engine.unpack(self._name, own_kit().archive({f"{STATE}/{state.SPEC}": self._spec(order, image), **keys}))
        self._folder.mark("installed")
        return True

    def _pull(self) -> None:
        if state.tail(self._pull_exit):
            cause = last_line(state.tail(self._pull_log)) or "the pull gave no reason"
            self._pull_exit.unlink()
            raise Refused(f"The image {self._record.image} cannot be pulled: {cause}.")
        environment = tool_environment() | {
            name: value for name, value in os.environ.items() if name.upper() in PULL_VARIABLES
        }
        environment["TMPDIR"] = str(self._folder.path)  # so that half a download goes with the machine
        noting_the_end = ["/bin/sh", "-c", '"$@"; echo $? > "$0"', str(self._pull_exit)]
        argv = [*noting_the_end, *self._engine.pull_command(self._record.image)]
        processes.start_detached(self._folder, argv, environment, self._pull_log)

    def _blueprint(self, order: Order, image: Image) -> Blueprint:
        memory_bytes = int(order.memory_gib * 2**30)
        return Blueprint(
            image=image.id,
            agent_arguments=["run", STATE],
            cpus=order.cpus if self._record.limits_cpus else 0,
            memory_bytes=memory_bytes if self._record.limits_memory else 0,
            shm_bytes=memory_bytes // 2,
            cards=order.cards,
            hostname=order.name,
            listen=(self._record.address, self._record.port),
            metadata=order.metadata,
        )

    def _spec(self, order: Order, image: Image) -> str:
        return state.Spec(
            address="0.0.0.0",
            port=SSH_PORT,
            login=LOGIN,
            home=HOME,
            host_key=self._record.host_key,
            startup_script=script_text(order),
            environment=login_environment({**image.environment, **gpu_environment(order.cards)}, LOGIN, HOME, STATE),
            login_shell=False,  # /etc/profile would replace the image's PATH
        ).to_json()

    def start(self) -> None:
        self._engine.start(self._name)

    def report(self, alive: bool) -> str | None:
        pulled = state.tail(self._pull_log)
        if not self._folder.has("installed"):
            return f"\n{pulled}"
        inside = self._engine.report(self._name) if alive else None
        return None if inside is None else inside.replace("\n", f"\n{pulled}", 1)

    def last_words(self) -> str:
        return self._engine.last_words(self._name)

    def pids(self) -> set[int]:
        found = self._engine.state(self._name)
        with contextlib.suppress(psutil.NoSuchProcess):
            if found and found.running:
                return {found.pid, *(child.pid for child in psutil.Process(found.pid).children(recursive=True))}
        return set()

    def written_bytes(self, disk: Path) -> int:
        engine = self._engine
        layer, volumes = engine.own_folders(self._name)
        if layer and is_on_disk(Path(layer), disk):
            return taken_bytes(engine.run, [layer, *volumes], disk)
        # The engine's own figure is second best, since it can count the holes in sparse files.
        layer_bytes = engine.layer_bytes(self._name) if is_on_disk(Path(engine.store_folder()), disk) else 0
        return layer_bytes + taken_bytes(engine.run, volumes, disk)

    def warn(self, line: str) -> None:
        self._engine.warn(self._name, line)

    def authorize(self, order: Order) -> None:
        self._engine.authorize(self._name, keys_text(order))

    def stop(self) -> bool:
        ended = processes.end_processes(self._folder)
        self._pull_exit.unlink(missing_ok=True)  # a pull that we ended has not failed
        return ended and self._engine.stop(self._name)

    def remove(self) -> bool:
        ended = processes.end_processes(self._folder)
        self._engine.remove(self._name)
        return ended
