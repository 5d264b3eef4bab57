"""Runs machines on a source's hosts.

A launch makes nothing on a host until the machine's handle names that host. So a machine without such a handle is known
to be absent, and a launch on a host that has just died moves on, rather than wait for it to confirm a delete.
"""

from collections.abc import Callable, Sequence

from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.providers.host.commands import CommandTimeout, Unreachable
from scheduler_core.providers.host.launch import own_address
from scheduler_core.providers.host.machines import CALL_SECONDS, LOOK_SECONDS, Machines
from scheduler_core.providers.host.measuring import measure_computer
from scheduler_core.providers.host.watching import watch_computer
from scheduler_core.providers.protocol import (
    AttemptSpec,
    Dialer,
    Launcher,
    Listed,
    Meter,
    ProviderError,
    Refused,
    Sighting,
    Site,
)
from scheduler_core.providers.ssh.config import SshConfig
from scheduler_core.providers.ssh.fleet import answered, on_every_host, one_host
from scheduler_core.providers.ssh.forwarding import through_host


def handle_for(node_name: str) -> dict[str, str]:
    return {"host": node_name}


def _host_of(attempt: AttemptSpec) -> str:
    return attempt.node_name or attempt.handle.get("host", "")


def _has_begun(attempt: AttemptSpec) -> bool:
    return attempt.has_run or attempt.handle == handle_for(_host_of(attempt))


class SshLauncher(Launcher):
    def __init__(self, config: SshConfig, site: Site) -> None:
        self._config = config
        self._site = site

    def create(self, attempt: AttemptSpec) -> Observation:
        if _has_begun(attempt):
            return self._machines(attempt).create(attempt)
        try:
            one_host(self._config, self._site, attempt.node_name, CALL_SECONDS).run(["true"])
        except ProviderError as error:
            raise Refused(str(error)) from error
        return Observation("starting", handle=handle_for(attempt.node_name))

    def observe(self, attempt: AttemptSpec) -> Observation:
        return self._ask(attempt, Machines.observe)

    def stop(self, attempt: AttemptSpec) -> Observation:
        return self._ask(attempt, Machines.stop)

    def delete(self, attempt: AttemptSpec) -> Observation:
        return self._ask(attempt, Machines.delete)

    def dialer(self, attempt: AttemptSpec, address: SshAddress) -> Dialer:
        computer = one_host(self._config, self._site, _host_of(attempt), CALL_SECONDS)
        if (record := computer.folder(attempt.id).record()) is None:
            raise ProviderError("This machine's record is gone from its host.")
        return through_host(computer.route, own_address(record.address), record.port)

    def follow(self, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool) -> Output:
        return self._machines(attempt).follow(self, attempt, program, offset, may_start=may_start)

    def authorize(self, attempt: AttemptSpec) -> None:
        self._machines(attempt).authorize(attempt)

    def warn(self, attempt: AttemptSpec, text: str) -> None:
        self._machines(attempt).warn(attempt, text)

    def list_machines(self) -> dict[str, Listed]:
        """A host that does not answer is left out, which is safe: only what is listed is ever deleted."""
        found = on_every_host(self._config, self._site, lambda computer: Machines(computer, self._config).ids())
        places = [(has_record, name, key) for name, ids in answered(found).items() for key, has_record in ids.items()]
        # Two names may lead to one engine. The one with the record comes last, since its delete leaves nothing.
        return {
            key: Listed(name, handle=handle_for(name), description=f"A container on {name}")
            for _, name, key in sorted(places)
        }

    def watch(self, node_name: str) -> dict[str, Sighting]:
        return watch_computer(one_host(self._config, self._site, node_name, LOOK_SECONDS))

    def measure(self, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
        return measure_computer(one_host(self._config, self._site, _host_of(attempts[0]), CALL_SECONDS), attempts)

    def _ask(self, attempt: AttemptSpec, call: Callable[[Machines, AttemptSpec], Observation]) -> Observation:
        try:
            return call(self._machines(attempt), attempt)
        except (Unreachable, CommandTimeout):
            if _has_begun(attempt):
                raise
            return Observation("absent")

    def _machines(self, attempt: AttemptSpec) -> Machines:
        return Machines(one_host(self._config, self._site, _host_of(attempt), CALL_SECONDS), self._config)
