"""All that the probe and the driver ask of a computer, whether it is this one or one reached over ssh."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from scheduler_core.model.node import Gpu
from scheduler_core.model.source import Traits
from scheduler_core.providers.host.agent.pulse import Pulse
from scheduler_core.providers.host.commands import RunCommand
from scheduler_core.providers.host.containers.engine import Engine
from scheduler_core.providers.host.containers.facts import EngineFacts
from scheduler_core.providers.host.containers.trial import NO_LIMITS, EnforcedLimits
from scheduler_core.providers.host.folder import Folder, MachineRecord
from scheduler_core.providers.host.gpus.cards import ProbedCard
from scheduler_core.providers.host.probe import ProcessStart
from scheduler_core.providers.host.runtime import Runtime
from scheduler_core.providers.protocol import Meter, ProviderError

Turn = Literal["ports", "trial"]


@dataclass(frozen=True, slots=True)
class Choice:
    """The runtime that new machines get."""

    runtime: str = ""  # empty when none works
    traits: Traits = field(default_factory=Traits)
    limits: EnforcedLimits = NO_LIMITS
    facts: EngineFacts = field(default_factory=EngineFacts)
    obstacle: str = ""  # why its machines would die or never start, with the fix, in the words of `Node.obstacle`
    problems: tuple[str, ...] = ()  # why there is no engine, in sentences


@dataclass(frozen=True, slots=True)
class Glance:
    """What can be seen of a computer's machines without asking an engine."""

    folders: Mapping[str, str]  # by attempt, a text that changes with what is in its folder
    processes: Mapping[int, ProcessStart]  # of those asked for, the ones that live
    plain_pulses: Mapping[str, Pulse] = field(default_factory=dict)  # by attempt, of running plain processes


class Computer(ABC):
    """Made for one call, whose commands share one allowance of time."""

    key: Hashable  # under which what was learned of it is kept between calls
    installation_id: str
    run: RunCommand
    engines: Sequence[str]  # that may be used, the preferred one first
    listen_address: str
    private_folders: Sequence[str]  # which give whoever can open them Nodeyard's own rights
    trial_seconds: float  # for each of a trial's commands

    @abstractmethod
    def afresh(self, seconds: float) -> "Computer":
        """The same computer with a new allowance, for work that is done aside."""

    @abstractmethod
    def choose(self, wait_seconds: float) -> Choice:
        """Raises StillTrying while that is not known."""

    @abstractmethod
    def folder(self, attempt_id: str) -> Folder: ...

    @abstractmethod
    def folders(self) -> Sequence[Folder]: ...

    @abstractmethod
    def glance(self, pids: Sequence[int]) -> Glance:
        """In one command at most."""

    @abstractmethod
    def runtime(self, folder: Folder, record: MachineRecord) -> Runtime: ...

    @abstractmethod
    def turn(self, purpose: Turn, seconds: float) -> AbstractContextManager[bool]:
        """Whether we got the turn, among all processes of this installation."""

    @abstractmethod
    def port_is_free(self, address: str, port: int) -> bool: ...

    @abstractmethod
    def ssh_answers(self, folder: Folder, record: MachineRecord) -> bool:
        """An engine's port forwarder accepts connections before anything listens behind it, so await the greeting."""

    @abstractmethod
    def shown_host(self, record: MachineRecord) -> str:
        """What people connect to."""

    @cached_property
    def cards_read(self) -> dict[tuple[Gpu, ...], dict[str, ProbedCard]]:
        return {}

    def measure_plain_processes(self) -> dict[str, Meter]:
        """By attempt, their CPU time and memory."""
        return {}

    def engine(self, program: str) -> Engine:
        return Engine(program, self.run, self.installation_id)

    def records(self) -> list[tuple[Folder, MachineRecord]]:
        found = []
        for folder in self.folders():
            with contextlib.suppress(ProviderError):  # one damaged record must not fail every reading and launch
                if record := folder.record():
                    found.append((folder, record))
        return found
