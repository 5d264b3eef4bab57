"""Reads every host of a source, and says what is wrong with each."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from scheduler_core.formats.node_records import ip_or_none
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.host.commands import Unreachable, shell
from scheduler_core.providers.host.computer import Choice
from scheduler_core.providers.host.containers.choice import StillTrying, forget_trials, if_it_still_works
from scheduler_core.providers.host.reading import ENGINE_FIX, NO_ENGINE, HostReading, read_computer, with_defaults
from scheduler_core.providers.protocol import Finding, Site
from scheduler_core.providers.ssh.computer import RemoteComputer
from scheduler_core.providers.ssh.config import SshConfig
from scheduler_core.providers.ssh.fleet import answered, on_every_host
from scheduler_core.providers.ssh.slow_hosts import latest

WAIT_SECONDS = 22  # after first contact, and within the 30 seconds of a check
TRIAL_WAIT_SECONDS = 14
ENGINE_SECONDS = 18  # so that a daemon that hangs shows in the same reading
STILL_READING = "is slow, and is still being read"
TRY_AGAIN = "Test the connection again in half a minute."
STILL_TRYING = "is still being tried with a first container"


@dataclass(frozen=True, slots=True)
class _Seen:
    reading: HostReading
    boot_id: str  # the same under any name of one computer


class SshReader:
    def __init__(self, config: SshConfig, site: Site) -> None:
        self._config = config
        self._site = site

    def read(self) -> Inventory:
        outcomes = on_every_host(self._config, self._site, self._last_seen)
        seen = list(answered(outcomes).values())
        readings = [host.reading for host in seen]
        return Inventory(
            [reading.node for reading in readings],
            traits=with_defaults(_traits(readings), self._config),
            unreachable={name: why.obstacle for name, why in outcomes.items() if isinstance(why, Unreachable)},
            warnings=_warnings(seen),
            disk_uses=[use for reading in readings for use in reading.disk_uses],
            card_uses={reading.node.name: reading.card_uses for reading in readings},
        )

    def check(self) -> list[Finding]:
        findings, seen = [], []
        for outcome in on_every_host(self._config, self._site, self._last_check).values():
            if isinstance(outcome, Unreachable) and outcome.obstacle == STILL_READING:
                findings.append(Finding("warn", str(outcome), TRY_AGAIN))
            elif isinstance(outcome, Unreachable):
                findings.append(Finding("bad", str(outcome)))
            else:
                seen.append(outcome[0])
                findings += outcome[1]
        return findings + [Finding("warn", text) for text in _warnings(seen)]

    def _last_seen(self, computer: RemoteComputer) -> _Seen:
        if not (answer := latest(("read", computer.key, self._config), partial(self._see, computer), WAIT_SECONDS)):
            raise Unreachable(computer.host.name, STILL_READING)
        seen = answer.value
        # What was measured counts once.
        return seen if answer.is_news else replace(seen, reading=replace(seen.reading, disk_uses=(), card_uses=()))

    def _last_check(self, computer: RemoteComputer) -> tuple[_Seen, list[Finding]]:
        answer = latest(("check", computer.key, self._config), partial(self._check, computer), WAIT_SECONDS)
        if not (answer and answer.is_news):
            raise Unreachable(computer.host.name, STILL_READING)
        return answer.value

    def _see(self, computer: RemoteComputer) -> _Seen:
        began = time.monotonic()
        ip, boot_id = _ip(computer), computer.run(["cat", "/proc/sys/kernel/random/boot_id"]).output
        # A host that is slow at these two commands needs more of its time for those that come after the wait.
        deadline = began + TRIAL_WAIT_SECONDS - 2 * (time.monotonic() - began)
        try:
            choice = if_it_still_works(computer, computer.choose(deadline - time.monotonic()), ENGINE_SECONDS)
            reading = self._read(computer, choice, deadline - time.monotonic())
            obstacle = reading.node.obstacle if choice.runtime else computer.misfit or NO_ENGINE
        except StillTrying:
            reading, obstacle = self._read(computer, Choice(), 0), STILL_TRYING
        node = replace(reading.node, obstacle=obstacle, ip=ip)
        return _Seen(replace(reading, node=node), boot_id)

    def _read(self, computer: RemoteComputer, choice: Choice, wait_seconds: float) -> HostReading:
        name, disk_folder = computer.host.name, choice.facts.store or "."
        return read_computer(computer, self._config, choice, name, disk_folder, wait_seconds, self._site.orphan_ids)

    def _check(self, computer: RemoteComputer) -> tuple[_Seen, list[Finding]]:
        forget_trials(computer)  # someone may just have mended or broken something
        seen = self._see(computer)
        reading, name, obstacle = seen.reading, computer.host.name, seen.reading.node.obstacle
        text = f"{name} lets {computer.host.login} log in. It {obstacle}."
        if obstacle == STILL_TRYING:
            return seen, [Finding("warn", text, TRY_AGAIN)]
        if computer.misfit:
            return seen, [Finding("warn", text, "It is listed, but launch on other hosts.")]
        if obstacle == NO_ENGINE:
            return seen, [Finding("warn", " ".join([text, *reading.choice.problems]), ENGINE_FIX)]
        return seen, list(reading.findings(computer, self._config))


def _ip(computer: RemoteComputer) -> str | None:
    """For a host that is listed by name, the address on which it took our connection."""
    told = shell(computer.run, 'set -- $SSH_CONNECTION; printf %s "$3"').output
    return ip_or_none(computer.host.address) or ip_or_none(told)


def _traits(readings: Sequence[HostReading]) -> Traits:
    usable = [reading for reading in readings if reading.choice.runtime]
    hosts_with = defaultdict(list)
    for reading in usable:
        for caveat in reading.caveats:
            hosts_with[caveat].append(reading.node.name)
    caveats = (text if len(on) == len(usable) else f"On {', '.join(on)}: {text}" for text, on in hosts_with.items())
    engines = " or ".join(sorted({reading.choice.runtime.title() for reading in usable}))
    runtime = f"{engines} container" if engines else "Container"
    return Traits(launches=True, runtime=runtime, caveats=tuple(caveats), resizes=True)


def _warnings(seen: Sequence[_Seen]) -> list[str]:
    return [*(text for host in seen for text in host.reading.warnings), *_counted_twice(seen)]


def _counted_twice(seen: Sequence[_Seen]) -> list[str]:
    """Only a warning: system containers on one kernel look the same, and may each have hardware of their own."""
    names = defaultdict(list)
    for host in seen:
        names[host.boot_id].append(host.reading.node.name)
    return [
        f"{' and '.join(same)} seem to be one computer. If so, list it once, or its hardware counts twice."
        for boot_id, same in names.items()
        if boot_id and len(same) > 1
    ]
