"""What keeps machines from a computer or from its cards although its engine runs, with the commands that mend it.

Everyone who sees the node reads these, so they quote no engine.
"""

import re
import shlex

from scheduler_core.providers.host.commands import RunCommand, shell
from scheduler_core.providers.host.containers.facts import EngineFacts
from scheduler_core.providers.host.gpus.cards import AMD

FIRST_SUBORDINATE_ID = 100_000
SUBORDINATE_IDS = 65_536
FIRST_PODMAN_WITH_CDI = (4, 1)
FIRST_PODMAN_WITH_CDI_GROUPS = (5, 1)
OLD_DRIVER_FIX = (
    "Upgrade the NVIDIA driver, or set the source's default image for GPUs to one whose CUDA is no newer than "
    "nvidia-smi shows."
)


def linger_obstacle(run: RunCommand) -> str:
    """loginctl fails where there is no systemd or no session, and then there is none that could end."""
    if shell(run, 'loginctl show-user "$(id -u)" --property=Linger').output.strip() != "Linger=no":
        return ""
    command = f"sudo loginctl enable-linger {shlex.quote(_login(run))}"
    return f"would lose its machines when Nodeyard's user logs out, until someone runs “{command}” there"


def subordinate_ids_obstacle(run: RunCommand) -> str:
    """usermod knows no login that comes from a directory, so the fix writes the files itself."""
    login, files = _login(run), run(["cat", "/etc/subuid", "/etc/subgid"]).output
    taken = re.findall(r"^(.+):(\d+):(\d+)$", files, re.MULTILINE)
    first = max([FIRST_SUBORDINATE_ID, *(int(start) + int(count) for _, start, count in taken)])
    line = shlex.quote(f"{login}:{first}:{SUBORDINATE_IDS}")
    step = f"runs “echo {line} | sudo tee -a /etc/subuid /etc/subgid” there, and then"
    if sum(owner == login for owner, _, _ in taken) > 1:  # Podman has not taken them up
        step = "sees that newuidmap is installed there, and then runs"
    return (
        f"can unpack no usual image for lack of subordinate ids, until someone {step} as {login} "
        "“podman system migrate”, which stops that user's containers"
    )


def _login(run: RunCommand) -> str:
    return run(["id", "-un"]).output.strip()


def gpu_fix(vendor: str, program: str, facts: EngineFacts) -> str:
    fix = _amd_fix(program) if vendor == AMD else _nvidia_fix(program, facts.version)
    if facts.has_selinux:
        fix += " SELinux keeps devices from containers until you run “sudo setsebool -P container_use_devices=true”."
    return fix


def _amd_fix(program: str) -> str:
    if program == "docker":
        return "Check that the amdgpu driver provides /dev/kfd and /dev/dri."
    return "Add Nodeyard's user to the groups render and video, and have Podman use crun."


def _nvidia_fix(program: str, version: tuple[int, ...]) -> str:
    install = "Install the NVIDIA Container Toolkit"
    if program == "docker":
        return f"{install}, run “sudo nvidia-ctk runtime configure --runtime=docker” and restart Docker."
    if version < FIRST_PODMAN_WITH_CDI:
        return "This Podman is too old for NVIDIA's GPUs. Install Podman 4.1 or later, or Docker."
    fix = f"{install} and run “sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml”."
    if version < FIRST_PODMAN_WITH_CDI_GROUPS:
        fix += " From toolkit 1.19.1 on, this Podman also needs “--feature-flag no-additional-gids-for-device-nodes”."
    return fix
