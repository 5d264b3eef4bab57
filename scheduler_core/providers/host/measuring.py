"""What all machines of a computer are doing, in one command for their processes and one for their cards."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scheduler_core.providers.host.commands import RunCommand, shell
from scheduler_core.providers.host.computer import Computer
from scheduler_core.providers.host.containers.engine import ListedContainer
from scheduler_core.providers.host.gpus.cards import ProbedCard, idle_count
from scheduler_core.providers.host.gpus.holders import read_cards
from scheduler_core.providers.host.probe import traffic_bytes
from scheduler_core.providers.host.watching import containers_on, pulse_of
from scheduler_core.providers.protocol import AttemptSpec, Meter, ProviderError

GIB = 2**30
TICKS_A_SECOND = 100  # in /proc, whatever the kernel's own rate
# The stat file of each process named and of all their descendants, the memory of their cgroups, and their network
# devices. A rootless engine may give a container no cgroup, so CPU time is taken from its processes. No process's name
# can hold tail's headings.
TREES = r"""
exec 2> /dev/null
[ -e "/proc/$$/task/$$/children" ] || exit 0
while read -r name kib _; do [ "$name" = KernelPageSize: ] && echo "page $kib" && break; done < "/proc/$$/smaps"
for pid; do
    echo "/proc/$pid/net/dev"
    while IFS=: read -r _ controller path; do
        case $controller in '' | memory) echo "/sys/fs/cgroup/$controller$path/memory.stat" ;; esac
    done < "/proc/$pid/cgroup"
done | { set --; while read -r file; do set -- "$@" "$file"; done; tail -v -n 200 /dev/null "$@"; }
while [ $# -gt 0 ]; do
    tail -v -n 20 $(printf '/proc/%s/stat ' "$@")
    set -- $(cat $(printf '/proc/%s/task/*/children ' "$@"))
done
"""
_HEADING = re.compile(r"^==> (/.*) <==$", re.MULTILINE)
_PAGE = re.compile(r"page (\d+)")
_OWN_MEMORY = re.compile(r"^(?:anon|shmem|total_rss|total_shmem) (\d+)$", re.MULTILINE)  # in cgroup v2, and in v1


def measure_computer(computer: Computer, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
    containers, glance = containers_on(computer)
    pulses = {one.id: pulse_of(one.id, containers.get(one.id), glance) for one in attempts}
    running = {key: found for key in pulses if (found := containers.get(key)) and found.pid}
    meters = _of_containers(computer.run, running, {key for key, pulse in pulses.items() if pulse}) if running else {}
    if glance.plain_pulses:
        meters |= computer.measure_plain_processes()
    cards: dict[str, ProbedCard] = {}
    if held := [gpu for one in attempts for gpu in one.cards]:
        with contextlib.suppress(ProviderError):  # their use is then unknown
            cards = {card.gpu.device_id: card for card in read_cards(computer, held)}
    return {
        one.id: replace(
            _with_cards(meters.get(one.id, Meter()), [cards.get(gpu.device_id) for gpu in one.cards]),
            untouched_seconds=pulse.untouched_seconds if (pulse := pulses[one.id]) else None,
        )
        for one in attempts
    }


def _of_containers(run: RunCommand, containers: Mapping[str, ListedContainer], pulsing: set[str]) -> dict[str, Meter]:
    first, *rest = _HEADING.split(shell(run, TREES, *(str(one.pid) for one in containers.values())).output)
    files = dict(zip(rest[::2], rest[1::2], strict=True))
    trees, page = _trees(files, {one.pid for one in containers.values()}), _PAGE.match(first)
    cgroups = {path: text for path, text in files.items() if path.startswith("/sys/")}
    meters = {}
    for attempt_id, container in containers.items():
        own = [
            int(size) for path, text in cgroups.items() if container.id in path for size in _OWN_MEMORY.findall(text)
        ]
        # With neither sign, the engine numbers its processes otherwise than this /proc does.
        if page and container.pid in trees and (own or attempt_id in pulsing):
            ticks, pages = trees[container.pid]  # a page that they share counts once for each
            meters[attempt_id] = Meter(
                cpu_seconds=ticks / TICKS_A_SECOND,
                memory_used_gib=(sum(own) if own else pages * int(page[1]) * 1024) / GIB,
                traffic_bytes=traffic_bytes(files.get(f"/proc/{container.pid}/net/dev", "")),
            )
    return meters


def _trees(files: Mapping[str, str], roots: set[int]) -> dict[int, tuple[int, int]]:
    """By root, its processes' CPU ticks, with those of the ones that have ended, and their resident pages."""
    root_of, sums = {root: root for root in roots}, dict[int, tuple[int, int]]()
    for path, text in files.items():  # parents come first
        if path.endswith("/stat") and len(fields := text.rpartition(") ")[2].split()) > 21:
            pid = int(path.split("/")[2])
            if root := root_of.get(pid) or root_of.get(int(fields[1])):
                root_of[pid], (ticks, pages) = root, sums.get(root, (0, 0))
                sums[root] = ticks + sum(map(int, fields[11:15])), pages + int(fields[21])
    return sums


def _with_cards(meter: Meter, listed: Sequence[ProbedCard | None]) -> Meter:
    cards = [card for card in listed if card]
    return replace(
        meter,
        cards=tuple(card.use for card in cards),
        idle_cards=idle_count(cards) if len(cards) == len(listed) else None,
        card_processes=frozenset(process.pid for card in cards for process in card.processes),
    )
