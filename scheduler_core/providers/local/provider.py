"""Reads this computer, and runs machines on it."""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.model.source import Inventory
from scheduler_core.providers.dialing.streams import direct
from scheduler_core.providers.host.containers.choice import forget_trials, if_it_still_works
from scheduler_core.providers.host.containers.engine import ENGINES
from scheduler_core.providers.host.launch import own_address
from scheduler_core.providers.host.machines import CALL_SECONDS, LOOK_SECONDS, Machines
from scheduler_core.providers.host.measuring import measure_computer
from scheduler_core.providers.host.reading import ENGINE_FIX, NO_ENGINE, HostReading, read_computer, with_defaults
from scheduler_core.providers.host.watching import watch_computer
from scheduler_core.providers.local.computer import ThisComputer
from scheduler_core.providers.local.config import LocalConfig
from scheduler_core.providers.protocol import (
    AttemptSpec,
    Dialer,
    Finding,
    Launcher,
    Listed,
    Meter,
    ProviderError,
    Sighting,
    Site,
)

READ_SECONDS = 30
CHECK_SECONDS = 14  # for each of a check's two halves


@contextlib.contextmanager
def _system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProviderError(f"This computer reported an error: {error}.") from error


class LocalProvider(Launcher):
    def __init__(self, config: LocalConfig, site: Site) -> None:
        self._config = config
        self._site = site

    @_system_errors()
    def read(self) -> Inventory:
        reading = self._read(READ_SECONDS)
        traits = replace(reading.choice.traits, caveats=reading.caveats)
        return Inventory(
            [reading.node],
            traits=with_defaults(traits, self._config),
            warnings=reading.warnings,
            disk_uses=reading.disk_uses,
            card_uses={reading.node.name: reading.card_uses},
        )

    @_system_errors()
    def check(self) -> list[Finding]:
        forget_trials(self._computer(CHECK_SECONDS))  # someone may just have mended or broken something
        reading = self._read(CHECK_SECONDS)
        if reading.node.obstacle == NO_ENGINE or not reading.choice.runtime:
            return [Finding("bad", reading.choice.problems[0], ENGINE_FIX)]
        if reading.choice.runtime in ENGINES:
            found = list(reading.findings(self._computer(CHECK_SECONDS), self._config))
        else:
            text = "Machines run as plain processes: not isolated, without mounts, and for admins only."
            why, fix = reading.choice.problems, "Set NODEYARD_LOCAL_RUNTIME to auto and restart the server."
            found = [Finding("warn", " ".join([text, *why]), ENGINE_FIX if why else fix)]
        found += [Finding("warn", text) for text in reading.warnings]
        if ipaddress.ip_address(self._config.listen_address).is_loopback and not self._config.jump_host:
            fix = "To let others in, set the listen address to 0.0.0.0, or name this computer as the jump host."
            found.append(Finding("warn", "Machines accept ssh only from this computer.", fix))
        return found

    @_system_errors()
    def create(self, attempt: AttemptSpec) -> Observation:
        return self._machines().create(attempt)

    @_system_errors()
    def observe(self, attempt: AttemptSpec) -> Observation:
        return self._machines().observe(attempt)

    @_system_errors()
    def stop(self, attempt: AttemptSpec) -> Observation:
        return self._machines().stop(attempt)

    def dialer(self, attempt: AttemptSpec, address: SshAddress) -> Dialer:
        with _system_errors():
            record = self._computer(CALL_SECONDS).folder(attempt.id).record()
        if record is None:
            raise ProviderError("This machine's record is gone from its computer.")
        return direct(own_address(record.address), record.port)

    @_system_errors()
    def warn(self, attempt: AttemptSpec, text: str) -> None:
        self._machines().warn(attempt, text)

    @_system_errors()
    def follow(self, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool) -> Output:
        return self._machines().follow(self, attempt, program, offset, may_start=may_start)

    @_system_errors()
    def authorize(self, attempt: AttemptSpec) -> None:
        self._machines().authorize(attempt)

    @_system_errors()
    def delete(self, attempt: AttemptSpec) -> Observation:
        return self._machines().delete(attempt)

    @_system_errors()
    def list_machines(self) -> dict[str, Listed]:
        return dict.fromkeys(self._machines().ids(), Listed(description="A machine on this computer"))

    @_system_errors()
    def watch(self, node_name: str) -> dict[str, Sighting]:
        return watch_computer(self._computer(LOOK_SECONDS))

    @_system_errors()
    def measure(self, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
        return measure_computer(self._computer(CALL_SECONDS), attempts)

    def _computer(self, seconds: float) -> ThisComputer:
        return ThisComputer(self._config, self._site, seconds)

    def _machines(self) -> Machines:
        return Machines(self._computer(CALL_SECONDS), self._config)

    def _read(self, seconds: float) -> HostReading:
        choice, data_dir = self._computer(2 * seconds).choose(seconds), self._site.data_dir.absolute()
        computer, name = self._computer(seconds), socket.gethostname()
        if choice.runtime == "docker" and (problems := if_it_still_works(computer, choice).problems):
            choice = replace(choice, obstacle=NO_ENGINE, problems=problems)
        # A daemon's store may be out of our sight, and the data folder is not made yet at the first start.
        folder = next(filter(os.path.exists, (choice.facts.store, *map(str, (data_dir, *data_dir.parents)))))
        return read_computer(computer, self._config, choice, name, folder, seconds, self._site.orphan_ids)
