"""Sees all machines of a computer at once. Its engines are asked only after a change, since that costs the most."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from scheduler_core.providers.host.agent.pulse import Pulse
from scheduler_core.providers.host.computer import Computer, Glance
from scheduler_core.providers.host.containers.engine import UNUSED_SECONDS, ListedContainer
from scheduler_core.providers.protocol import ProviderError, Sighting

LISTING_SECONDS = 60  # nothing else shows that a stopped container was removed or started behind our back
BLIND_LISTING_SECONDS = 5  # where /proc hides a running one, as on a Mac or with hidepid


@dataclass(frozen=True, slots=True)
class _Listing:
    containers: Mapping[str, ListedContainer]  # by attempt
    glance: Glance  # what the computer showed at that time
    good_until: float

    @property
    def pids(self) -> list[int]:
        return [container.pid for container in self.containers.values() if container.pid]


_listings: dict[Hashable, _Listing] = {}


def watch_computer(computer: Computer) -> dict[str, Sighting]:
    containers, glance = containers_on(computer)
    sightings = {}
    for attempt_id in glance.folders.keys() | containers.keys():
        container = containers.get(attempt_id)
        pulse = pulse_of(attempt_id, container, glance)
        mark = f"{glance.folders.get(attempt_id)} {container} {pulse and pulse.digest}"
        sightings[attempt_id] = Sighting(mark, sees_inside=pulse is not None)
    return sightings


def pulse_of(attempt_id: str, container: ListedContainer | None, glance: Glance) -> Pulse | None:
    """None too of an agent from the first release."""
    if container is None:
        return glance.plain_pulses.get(attempt_id)
    return Pulse.from_name(process.name) if (process := glance.processes.get(container.pid)) else None


def containers_on(computer: Computer) -> tuple[Mapping[str, ListedContainer], Glance]:
    last = _listings.get(computer.key)
    glance = computer.glance(last.pids if last else [])
    if last and time.monotonic() < last.good_until and _is_alike(last.glance, glance):
        return last.containers, glance
    listing = _Listing(_list_containers(computer), glance, 0)
    # With the folders as they were before the listing, so that a change during it brings another.
    glance = replace(computer.glance(listing.pids), folders=glance.folders)
    seconds = LISTING_SECONDS if glance.processes.keys() >= set(listing.pids) else BLIND_LISTING_SECONDS
    _listings[computer.key] = replace(listing, glance=glance, good_until=time.monotonic() + seconds)
    return listing.containers, glance


def _is_alike(before: Glance, now: Glance) -> bool:
    starts = [{pid: process.started for pid, process in one.processes.items()} for one in (before, now)]
    return before.folders == now.folders and starts[0] == starts[1]


def _list_containers(computer: Computer) -> dict[str, ListedContainer]:
    """An engine that is installed but not in use need not answer."""
    found: dict[str, ListedContainer] = {}
    in_use = {record.runtime for _, record in computer.records()}
    for program in computer.engines:
        try:
            found |= computer.engine(program).listed_containers(None if program in in_use else UNUSED_SECONDS)
        except ProviderError:
            if program in in_use:
                raise
    return found
