"""One driver for Docker and Podman, which needs only to run their commands.

A container gets nothing of the host but the mounts that an admin listed, and nothing that it writes is opened there.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scheduler_core.model.node import Gpu
from scheduler_core.model.observation import SSH_PORT
from scheduler_core.model.output import READ_BYTES
from scheduler_core.providers.guest import host_name
from scheduler_core.providers.host.agent import script_output
from scheduler_core.providers.host.agent.state import NOTICE
from scheduler_core.providers.host.commands import (
    NOT_INSTALLED,
    CommandResult,
    RunCommand,
    last_line,
    output_of,
)
from scheduler_core.providers.host.containers.images import with_registry
from scheduler_core.providers.host.containers.kit import AGENT, AGENT_ENVIRONMENT, PYTHON, STATE
from scheduler_core.providers.host.gpus.cards import AMD, ProbedCard
from scheduler_core.providers.host.gpus.devices import amd_files, nvidia_files
from scheduler_core.providers.mounts import Mount
from scheduler_core.providers.protocol import ProviderError, Refused
from scheduler_core.providers.quoting import Quoting

ENGINES = ("docker", "podman")
STOP_SECONDS = 5
UNUSED_SECONDS = 4  # for an engine that holds no machine of ours, so that one which hangs leaves time for the other
INSTALLATION_LABEL = "nodeyard.installation"
KIT_VOLUMES = "nodeyard.kit."  # how their names start
# Runs an engine's command with all its settings but its registry logins. Podman looks for those in three places, and
# Docker asks the desktop's password store unless its file has some entry.
WITHOUT_CREDENTIALS = """
if [ "$1" = docker ] && [ -z "$DOCKER_HOST" ]; then
    DOCKER_HOST=$(docker context inspect --format '{{.Endpoints.docker.Host}}') && export DOCKER_HOST || exit
fi
unset DOCKER_CONTEXT DOCKER_AUTH_CONFIG
bare=$(mktemp -d /tmp/nodeyard-pull.XXXXXX) && mkdir "$bare/containers" || exit
trap 'rm -rf "$bare"' EXIT
trap exit TERM
echo '{"auths": {"none.invalid": {}}}' > "$bare/config.json" && chmod -R a+rX "$bare" || exit
for file in "${XDG_CONFIG_HOME:-$HOME/.config}"/containers/*; do
    [ -e "$file" ] && [ "${file##*/}" != auth.json ] && ln -s "$file" "$bare/containers/"
done
DOCKER_CONFIG=$bare REGISTRY_AUTH_FILE=$bare/config.json XDG_CONFIG_HOME=$bare "$@"
"""


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    environment: Mapping[str, str]
    labels: Mapping[str, str]
    size_bytes: int


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    target: str
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Blueprint:
    """A container to be made. A limit of 0 is not set."""

    image: str
    agent_arguments: Sequence[str]
    cpus: float = 0
    memory_bytes: int = 0
    shm_bytes: int = 0
    threads: int = 0
    cards: Sequence[Gpu] = ()
    device_files: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    hostname: str = ""
    listen: tuple[str, int] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    volumes: Sequence[Volume] = ()


@dataclass(frozen=True, slots=True)
class ContainerState:
    running: bool
    pid: int
    out_of_memory: bool


@dataclass(frozen=True, slots=True)
class ListedContainer:
    id: str
    status: str
    pid: int  # of its first process, or 0


def gpu_environment(cards: Sequence[Gpu]) -> dict[str, str]:
    """CUDA images ask for every card this way, and NVIDIA's runtime would oblige."""
    return {"NVIDIA_VISIBLE_DEVICES": ",".join(card.device_id for card in cards if card.vendor != AMD) or "void"}


def own_volumes(inspected: Mapping[str, Any]) -> list[Volume]:
    return [Volume(mount["Name"], mount["Destination"]) for mount in _own_volume_mounts(inspected)]


def _own_volume_mounts(inspected: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    mounts = inspected.get("Mounts") or []
    return [mount for mount in mounts if mount["Type"] == "volume" and not mount["Name"].startswith(KIT_VOLUMES)]


class Engine:
    def __init__(self, program: str, run: RunCommand, installation_id: str) -> None:
        self.program = program
        self.title = program.title()
        self.installation_id = installation_id
        self.run = run
        self._prefix = f"nodeyard-{installation_id}-"

    def __call__(self, *arguments: str, stdin: bytes | memoryview = b"", seconds: float | None = None) -> CommandResult:
        return self.run([self.program, *arguments], stdin, seconds)

    def container_name(self, attempt_id: str) -> str:
        return self._prefix + attempt_id

    def attempt_ids(self, seconds: float | None) -> set[str]:
        label = f"label={INSTALLATION_LABEL}={self.installation_id}"
        listing = self("ps", "--all", f"--filter={label}", "--format={{.Names}}", seconds=seconds)
        names = "" if listing.code == NOT_INSTALLED else output_of(listing, self.title)
        return {name.removeprefix(self._prefix) for name in names.split() if name.startswith(self._prefix)}

    def listed_containers(self, seconds: float | None) -> dict[str, ListedContainer]:
        """By attempt, in two commands for any number."""
        if not (names := [self.container_name(attempt_id) for attempt_id in self.attempt_ids(seconds)]):
            return {}
        result = self("container", "inspect", "--format={{.Name}} {{.Id}} {{.State.Status}} {{.State.Pid}}", *names)
        has_lost_one = "no such container" in result.errors.lower()  # between the two
        rows = map(str.split, (result.output if has_lost_one else output_of(result, self.title)).strip().splitlines())
        return {
            name.lstrip("/").removeprefix(self._prefix): ListedContainer(container_id, status, int(pid))
            for name, container_id, status, pid in rows
        }

    def image(self, name: str) -> Image | None:
        """An image that is already here, under the name given or under the one that a pull gives it.

        Whatever else is wrong, with the name or the engine, the pull that follows will say so.
        """
        for candidate in dict.fromkeys([with_registry(name), name]):
            result = self("image", "inspect", "--", candidate)
            if not result.code:
                found = json.loads(result.output)[0]
                config = found.get("Config") or {}
                pairs = (entry.partition("=") for entry in config.get("Env") or [])
                environment = {key: value for key, equals, value in pairs if key and equals}
                return Image(found["Id"], environment, config.get("Labels") or {}, found.get("Size") or 0)
        return None

    def pull_command(self, name: str, *, anonymously: bool = False) -> list[str]:
        # Without the prefix Podman also takes names such as dir:5000/x for a folder on the host.
        pull = [self.program, "pull", "--", ("docker://" if self.program == "podman" else "") + with_registry(name)]
        return ["/bin/sh", "-c", WITHOUT_CREDENTIALS, "sh", *pull] if anonymously else pull

    def state(self, name: str) -> ContainerState | None:
        result = self("container", "inspect", "--format={{json .State}}", name)
        if result.code and "no such container" in result.errors.lower():
            return None
        state = json.loads(output_of(result, self.title))
        return ContainerState(state["Running"] or state["Paused"], state["Pid"], state["OOMKilled"])

    def inspect(self, name: str) -> dict[str, Any]:
        return dict(json.loads(output_of(self("container", "inspect", name), self.title))[0])

    def own_folders(self, name: str) -> tuple[str | None, list[str]]:
        """Where the engine keeps what the container has written: its top layer, if it says, and its volumes."""
        found = self.inspect(name)
        layer = ((found.get("GraphDriver") or {}).get("Data") or {}).get("UpperDir")
        return layer, [mount["Source"] for mount in _own_volume_mounts(found)]

    def layer_bytes(self, name: str) -> int:
        result = self("container", "inspect", "--size", "--format={{json .SizeRw}}", name)
        return int(json.loads(output_of(result, self.title)) or 0)

    def is_running(self, name: str) -> bool:
        return bool((state := self.state(name)) and state.running)

    def create(self, name: str, plan: Blueprint) -> None:
        environment = {**plan.environment, **AGENT_ENVIRONMENT, **gpu_environment(plan.cards)}
        result = self(
            "create",
            f"--name={name}",
            f"--label={INSTALLATION_LABEL}={self.installation_id}",
            f"--label=nodeyard.metadata={json.dumps(dict(plan.metadata))}",
            "--pull=never",
            "--user=0:0",
            "--workdir=/",
            "--no-healthcheck",
            "--stop-signal=SIGTERM",
            f"--stop-timeout={STOP_SECONDS}",
            *(["--network=private", "--http-proxy=false"] if self.program == "podman" else []),
            *(f"--env={key}={value}" for key, value in environment.items()),
            *_size_options(plan),
            *_network_options(plan),
            *map(_mount_option, plan.mounts),
            *(f"--volume={one.name}:{one.target}{':ro' if one.read_only else ''}" for one in plan.volumes),
            *self._gpu_options(plan.cards),
            *(f"--device={file}" for file in plan.device_files),
            f"--entrypoint={AGENT[0]}",
            plan.image,
            *AGENT[1:],
            *plan.agent_arguments,
        )
        # If the engine itself is in trouble, asking for the state raises an error that is worth a retry.
        if result.code and not self.state(name):
            raise Refused(Quoting(f"{self.title} cannot make the container", result.cause))

    def device_files(self, cards: Sequence[Gpu], probe: Callable[[], Iterable[ProbedCard]]) -> list[str]:
        """Docker's --gpus opens devices without telling systemd, whose next reload closes those that are not named."""
        amd = [card for card in cards if card.vendor == AMD]
        files = amd_files(self.run, amd) if amd else []
        if self.program == "docker" and len(amd) < len(cards):
            files += nvidia_files(self.run, list(probe()))
        return files

    def _gpu_options(self, cards: Sequence[Gpu]) -> list[str]:
        nvidia = [card.device_id for card in cards if card.vendor != AMD]
        if self.program == "docker":
            return [f'--gpus="device={",".join(nvidia)}"'] if nvidia else []  # it reads the value as one line of CSV
        groups = ["--group-add=keep-groups"] if len(nvidia) < len(cards) else []
        return [*(f"--device=nvidia.com/gpu={uuid}" for uuid in nvidia), *groups]

    def unpack(self, name: str, archive: bytes | memoryview, folder: str = "/") -> None:
        result = self("cp", "-", f"{name}:{folder}", stdin=archive)
        if result.code and self.state(name):
            raise Refused(Quoting(f"{self.title} cannot copy the ssh server into the container", result.cause))
        output_of(result, self.title)

    def start(self, name: str) -> None:
        result = self("start", name)
        if result.code and not self.is_running(name):
            raise Refused(Quoting(f"{self.title} cannot start the container", result.cause))

    def script_report(self, name: str, offset: int) -> str:
        program = ["-c", Path(script_output.__file__).read_text(), STATE, *map(str, (offset, READ_BYTES))]
        return output_of(self("exec", name, *PYTHON, *program), self.title)

    def greets(self, name: str) -> bool:
        """Whether its ssh server answers, asked from inside."""
        return not self("exec", name, *AGENT, "greet", STATE).code

    def warn(self, name: str, line: str) -> None:
        # Not a command of the agent's, since a container keeps the agent that it was started with.
        remove = (*PYTHON, "-c", f"import pathlib; pathlib.Path('{STATE}/{NOTICE}').unlink(missing_ok=True)")
        result = self("exec", name, *((*AGENT, "warn", STATE, line) if line else remove))
        if result.code and self.is_running(name):
            raise ProviderError(Quoting(f"{self.title} cannot pass the notice to the container", result.cause))

    def authorize(self, name: str, keys: str) -> None:
        result = self("exec", "--interactive", name, *AGENT, "authorize", STATE, stdin=keys.encode())
        if result.code and self.is_running(name):
            raise ProviderError(Quoting(f"{self.title} cannot pass the keys to the container", result.cause))

    def last_words(self, name: str) -> str:
        if (state := self.state(name)) and state.out_of_memory:
            return "it ran out of memory"
        result = self("logs", "--tail=5", name)
        return last_line(result.output + result.errors)

    def stop(self, name: str) -> bool:
        self("stop", name)
        return not self.is_running(name)

    def remove(self, name: str, *, keep_volumes: bool = False) -> None:
        self("stop", name)  # Docker's forced removal gives no time to save work
        result = self("rm", "--force", *([] if keep_volumes else ["--volumes"]), name)
        if self.state(name):
            raise ProviderError(Quoting(f"{self.title} cannot remove the container", result.cause))


def _size_options(plan: Blueprint) -> list[str]:
    sizes = {
        "cpus": round(plan.cpus, 3),
        "memory": plan.memory_bytes,
        "memory-swap": plan.memory_bytes,  # the two together, so no swap
        "shm-size": plan.shm_bytes,
        "pids-limit": plan.threads,
    }
    return [f"--{option}={size}" for option, size in sizes.items() if size]


def _mount_option(mount: Mount) -> str:
    """Unlike --volume, this never makes a missing folder."""
    return f"--mount=type=bind,source={mount.origin},target={mount.target}{',readonly' if mount.read_only else ''}"


def _network_options(plan: Blueprint) -> list[str]:
    hostname = host_name(plan.hostname)
    options = [f"--hostname={hostname}"] if hostname else []
    if plan.listen:
        address, port = plan.listen
        options.append(f"--publish={f'[{address}]' if ':' in address else address}:{port}:{SSH_PORT}")
    return options
