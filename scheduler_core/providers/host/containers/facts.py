"""How an engine is set up, from its `info`."""

import json
import re
import tomllib
from dataclasses import dataclass
from typing import Any

from scheduler_core.providers.host.commands import RunCommand, output_of
from scheduler_core.providers.host.containers.engine import Engine
from scheduler_core.providers.protocol import ProviderError

CONTAINERD_STORE = ["driver-type", "io.containerd.snapshotter.v1"]
CONTAINERD_SETTINGS = "/etc/containerd/config.toml"
CONTAINERD_ROOT = "/var/lib/containerd"


@dataclass(frozen=True, slots=True)
class EngineFacts:
    store: str = ""  # the folder that holds what containers write
    root: str = ""  # the one that holds volumes, which is mostly the same
    version: tuple[int, ...] = ()
    has_selinux: bool = False
    needs_session: bool = False  # its containers hang on what systemd keeps for a user who is logged in
    has_one_id: bool = False  # all users of a container are its own user

    @property
    def folders(self) -> tuple[str, str]:
        return self.store, self.root


def read_facts(engine: Engine) -> EngineFacts:
    report = output_of(engine("info", "--format={{json .}}"), engine.title)
    try:
        info = json.loads(report)
        return _of_podman(info) if engine.program == "podman" else _of_docker(info, engine.run)
    except (ValueError, KeyError, TypeError):
        raise ProviderError(f"{engine.title}'s report on its settings cannot be read.") from None


def _of_podman(info: Any) -> EngineFacts:
    host, store = info["host"], info["store"]
    security, id_maps = host["security"], (host.get("idMappings") or {}).values()
    # A system service whose user is not logged in gets a folder in /tmp, and stays in the service's cgroup.
    is_in_session = host.get("cgroupManager") == "systemd" or "/run/user/" in store["runRoot"]
    return EngineFacts(
        store=store["graphRoot"],
        root=store["graphRoot"],
        version=_version(info["version"]["Version"]),
        has_selinux=security["selinuxEnabled"],
        needs_session=security["rootless"] and is_in_session,
        has_one_id=security["rootless"] and any(len(ranges or ()) < 2 for ranges in id_maps),
    )


def _of_docker(info: Any, run: RunCommand) -> EngineFacts:
    if errors := info.get("ServerErrors"):  # some clients exit with 0 when their daemon is down
        raise ProviderError(f"Docker failed: {errors[0]}")
    root, options = info["DockerRootDir"], info.get("SecurityOptions") or ()
    is_rootless = "name=rootless" in options
    # A containerd that Docker has started itself keeps its files in Docker's folder.
    has_own_containerd = is_rootless or "docker/containerd/" in (info.get("Containerd") or {}).get("Address", "")
    is_elsewhere = CONTAINERD_STORE in (info.get("DriverStatus") or ()) and not has_own_containerd
    return EngineFacts(
        store=_containerd_root(run) if is_elsewhere else root,
        root=root,
        version=_version(info["ServerVersion"]),
        has_selinux="name=selinux" in options,
        needs_session=is_rootless,
    )


def _containerd_root(run: RunCommand) -> str:
    return str(tomllib.loads(run(["cat", CONTAINERD_SETTINGS]).output).get("root") or CONTAINERD_ROOT)


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
