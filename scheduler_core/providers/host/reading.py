"""A computer as a node, and what "Test connection" says of it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from scheduler_core.model.gpu_names import nominal_gib
from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.model.source import DiskUse, Traits
from scheduler_core.model.use import CardUse
from scheduler_core.providers.host.computer import Choice, Computer
from scheduler_core.providers.host.containers.binds import binds_for, exposure, missing_origins, mount_obstacle
from scheduler_core.providers.host.containers.choice import Blockage, blocked_vendors
from scheduler_core.providers.host.containers.engine import ENGINES
from scheduler_core.providers.host.containers.trial import LIMITS_FIX, loose_limits
from scheduler_core.providers.host.disk import GIB, read_disk
from scheduler_core.providers.host.gpus.cards import AMD, ProbedCard, card_workloads, use_with_processes
from scheduler_core.providers.host.gpus.devices import PARTITION, further_partitions
from scheduler_core.providers.host.gpus.holders import holders_of
from scheduler_core.providers.host.gpus.nvidia import read_nvidia
from scheduler_core.providers.host.gpus.rocm import read_rocm
from scheduler_core.providers.host.probe import read_hardware
from scheduler_core.providers.host.settings import HostConfig
from scheduler_core.providers.protocol import Finding

# The smallest starter template, which fits whatever the reserve is.
STARTER_CPUS = 1
STARTER_MEMORY_GIB = 1
NO_ENGINE = "has no container runtime that works"
ENGINE_FIX = "Install Podman, or install Docker and add the user that Nodeyard works as to the group docker."


@dataclass(frozen=True, slots=True)
class HostReading:
    node: Node
    choice: Choice
    blocked: Mapping[str, Blockage]  # by vendor
    advice: tuple[str, ...] = ()
    disk_uses: tuple[DiskUse, ...] = ()
    card_uses: tuple[CardUse, ...] = ()

    @property
    def warnings(self) -> list[str]:
        node = self.node
        unread = (f"No {vendor} GPU can be read. {fault}." for vendor, fault in node.gpu_faults.items())
        offline = Counter(gpu.reason for gpu in node.gpus if gpu.condition == "offline")
        faulty = (
            f"{'A GPU is' if count == 1 else f'{count} GPUs are'} offline. {why}." for why, count in offline.items()
        )
        return [f"{node.name}: {text}" for text in (*unread, *faulty, *self.advice)]

    @property
    def caveats(self) -> tuple[str, ...]:
        blocked = (f"{_blocked_text(why)} {why.fix}" for why in self.blocked.values())
        return (*self.choice.traits.caveats, *blocked)

    def findings(self, computer: Computer, config: HostConfig) -> Iterator[Finding]:
        """For a computer whose engine works."""
        name, program = self.node.name, self.choice.runtime
        if self.choice.obstacle:
            yield Finding("bad", f"{name} takes no launches.", f"It {self.choice.obstacle}.")
        else:
            yield Finding("good", f"{name}: machines run as {program.title()} containers.")
        if loose := loose_limits(program, self.choice.limits):
            yield Finding("warn", f"{name}: {loose}", LIMITS_FIX)
        for vendor in sorted({gpu.vendor for gpu in self.node.gpus if gpu.condition == "ok"} | self.blocked.keys()):
            if why := self.blocked.get(vendor):
                yield Finding("bad", f"{name}: {_blocked_text(why)}", why.fix)
            else:
                yield Finding("good", f"{name}: containers can use the {vendor} GPUs.")
        if not self.node.gpus and not self.node.gpu_faults:
            yield Finding("good", f"{name}: it has no GPU that nvidia-smi or rocm-smi lists.")
        for origin in () if self.choice.obstacle else missing_origins(computer.run, config.mounts):
            yield Finding("bad", f"{name}: {origin} is missing or closed.", "Make that folder, or remove its mount.")
        private = [*computer.private_folders, *self.choice.facts.folders]
        if config.mounts and (exposed := exposure(computer.run, binds_for(config.mounts, "user"), private)):
            yield Finding("warn", f"{name}: {exposed}", "For members to launch here, mount a narrower folder.")


def _blocked_text(why: Blockage) -> str:
    return f"{why.summary} Those GPUs are blocked. {why.cause}"


def read_computer(
    computer: Computer,
    config: HostConfig,
    choice: Choice,
    name: str,
    disk_folder: str,
    wait_seconds: float,
    orphan_ids: Set[str],
) -> HostReading:
    hardware = read_hardware(computer.run)
    disk = read_disk(computer, disk_folder)
    # Late, and the one with more time last, since a tool that hangs uses up what is left for the others.
    amd = read_rocm(computer.run)
    survey = read_nvidia(computer.run) + amd
    cards = survey.cards
    holder_of = holders_of(computer, cards)
    workloads = card_workloads(cards, holder_of)
    gpus = [_with_memory(card, hardware.memory_bytes) for card in cards]
    orphans = {work.id: work for work in _orphans(computer, gpus, orphan_ids)} if orphan_ids else {}
    blocked: dict[str, Blockage] = {}
    if choice.runtime in ENGINES:
        if not choice.obstacle:
            lacked = mount_obstacle(computer.run, config.mounts, choice.runtime, choice.facts.root)
            choice = replace(choice, obstacle=lacked)
        gpus, blocked = _for_containers(computer, choice, gpus, config.gpu_image, wait_seconds)
    memory_gib = round(hardware.memory_bytes / GIB, 1)
    node = Node(
        name=name,
        cpus=hardware.cpus,
        memory_gib=memory_gib,
        disk_gib=disk.total_gib,
        gpus=tuple(gpus),
        obstacle=choice.obstacle,
        gpu_faults=survey.faults,
        workloads=(*(work for work in workloads if work.id not in orphans), *orphans.values()),
        reserved_cpus=min(config.reserved_cpus, hardware.cpus - STARTER_CPUS),
        reserved_memory_gib=min(config.reserved_memory_gib, max(0, math.floor(memory_gib) - STARTER_MEMORY_GIB)),
        reserved_disk_gib=disk.reserved_gib,
    )
    card_uses = tuple(use_with_processes(card, holder_of) for card in cards)
    return HostReading(node, choice, blocked, survey.advice, disk.uses, card_uses)


def _for_containers(
    computer: Computer, choice: Choice, gpus: Sequence[Gpu], gpu_image: str, wait_seconds: float
) -> tuple[list[Gpu], dict[str, Blockage]]:
    working = [gpu for gpu in gpus if gpu.condition == "ok"]  # a faulty card would fail the trial for all
    reasons = dict.fromkeys(further_partitions(computer.run, [gpu for gpu in working if gpu.vendor == AMD]), PARTITION)
    working = [gpu for gpu in working if gpu.device_id not in reasons]
    blocked = blocked_vendors(computer, choice, working, gpu_image, wait_seconds)
    for gpu in working:
        if why := blocked.get(gpu.vendor):
            reasons[gpu.device_id] = f"{why.summary} {why.fix}".removesuffix(".")
    return [
        replace(gpu, condition="blocked", reason=reasons[gpu.device_id]) if gpu.device_id in reasons else gpu
        for gpu in gpus
    ], blocked


def _with_memory(card: ProbedCard, computer_bytes: int) -> Gpu:
    return replace(card.gpu, memory_gib=nominal_gib(computer_bytes / 2**20)) if card.has_unified_memory else card.gpu


def _orphans(computer: Computer, gpus: Sequence[Gpu], orphan_ids: Set[str]) -> Iterator[Workload]:
    """Each holds what it was given, also while it computes nothing."""
    for folder, record in computer.records():
        if folder.id not in orphan_ids:
            continue
        work = Workload(folder.id, name="An orphan", disk_gib=record.disk_gib)
        if not computer.runtime(folder, record).status().alive:
            yield work
        elif record.cpus or record.device_ids:  # an older record has neither for a plain process
            cards = tuple(index for index, gpu in enumerate(gpus) if gpu.device_id in record.device_ids)
            yield replace(work, cpus=record.cpus, memory_gib=record.memory_gib, gpus=len(cards), cards=cards)


def with_defaults(traits: Traits, config: HostConfig) -> Traits:
    traits = replace(traits, default_cpus=config.default_cpus, default_memory_gib=config.default_memory_gib)
    if not traits.runs_images:
        return traits
    return replace(traits, default_image=config.default_image, default_gpu_image=config.gpu_image)
