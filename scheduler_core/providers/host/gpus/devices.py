"""The files in /dev that an engine is told to give a container with cards."""

import re
from collections.abc import Sequence

from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.commands import RunCommand, output_of
from scheduler_core.providers.host.gpus.cards import ProbedCard

NVIDIA_CONTROLS = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
MIG_MINORS = "/proc/driver/nvidia-caps/mig-minors"
PARTITION = "It is a further partition of a card, and containers get only the first. Set the compute partition to SPX"


def nvidia_files(run: RunCommand, cards: Sequence[ProbedCard]) -> list[str]:
    """Those that exist: under WSL, none does."""
    run(["nvidia-modprobe", "-u", "-c=0"])  # after a boot, nvidia-uvm is missing until something computes
    files = [*NVIDIA_CONTROLS, *(f"/dev/nvidia{card.minor}" for card in cards if card.minor)]
    if wanted := [name for card in cards for name in card.capabilities]:
        minors = dict(re.findall(r"(\S+) (\d+)", run(["cat", MIG_MINORS]).output))
        files += [f"/dev/nvidia-caps/nvidia-cap{minors[name]}" for name in wanted if name in minors]
    return run(["readlink", "-e", *dict.fromkeys(files)]).output.split()


def amd_files(run: RunCommand, gpus: Sequence[Gpu]) -> list[str]:
    found = run(["readlink", "-e", *map(_render_link, gpus)])
    return ["/dev/kfd", *output_of(found, "Finding the AMD cards' devices").split()]


def further_partitions(run: RunCommand, amd_gpus: Sequence[Gpu]) -> set[str]:
    """Their ids. rocm-smi gives a partition's number as the PCI function, and no device has that address."""
    if not (suspects := [gpu for gpu in amd_gpus if not gpu.device_id.endswith(".0")]):
        return set()
    links = run(["stat", "-c", "%n", *map(_render_link, suspects)]).output.split()  # a virtual function has one
    return {gpu.device_id for gpu in suspects if _render_link(gpu) not in links}


def _render_link(gpu: Gpu) -> str:
    return f"/dev/dri/by-path/pci-{gpu.device_id}-render"
