"""A computer's CPUs, memory, disks and processes, read with its shell and nothing that has to be installed."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from scheduler_core.providers.host.commands import RunCommand, output_of, shell
from scheduler_core.providers.protocol import ProviderError

HARDWARE = """
unset OMP_NUM_THREADS OMP_THREAD_LIMIT  # nproc would answer with these
nproc 2> /dev/null || getconf _NPROCESSORS_ONLN
{ read -r _ kib _ < /proc/meminfo && echo $((kib * 1024)); } 2> /dev/null || /usr/sbin/sysctl -n hw.memsize
uname -sm
"""
PROCESSES = r"""
exec 2> /dev/null
for pid; do
    owner=$(stat -c '%u:%U' "/proc/$pid") || continue
    lineage= at=$pid
    while [ "$at" -gt 0 ]; do
        lineage="$lineage $at" status=/proc/$at/status at=0
        while read -r key value; do [ "$key" = PPid: ] && at=$value && break; done < "$status"
    done
    printf '%s:%s:%s\n' "$lineage" "$owner" "$(tr -d '\n' < "/proc/$pid/comm")"
done
"""
DF_LINE = re.compile(r"\n(.*?) +(\d+) +-?\d+ +(-?\d+) +(?:\d+%|-) ")
# A line of /proc/PID/stat, up to its 22nd field, of a process that is no zombie.
STAT_LINE = re.compile(r"(\d+) \((.*)\) [^ZX] (?:\S+ ){18}(\d+) ", re.DOTALL)
# A line of /proc/net/dev: the device, the bytes that it has received, and those that it has sent.
DEVICE_LINE = re.compile(r"^ *([^\s:]+): *([0-9]{1,20})(?: +[0-9]+){7} +([0-9]{1,20}) ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ProcessStart:
    name: str
    started: str  # tells it from a later process with the same id


@dataclass(frozen=True, slots=True)
class ProbedHardware:
    cpus: int
    memory_bytes: int
    system: str  # as "Linux x86_64"


@dataclass(frozen=True, slots=True)
class Space:
    disk: str  # the same for any two folders on one disk
    total_bytes: int
    free_bytes: int


@dataclass(frozen=True, slots=True)
class Process:
    lineage: tuple[int, ...]  # its own id, its parent's, and so on
    user: str
    name: str


def read_hardware(run: RunCommand) -> ProbedHardware:
    result = shell(run, HARDWARE)
    if not (found := re.fullmatch(r"(\d+)\n(\d+)\n(.+)\n", result.output)):
        raise ProviderError(f"The CPUs and memory cannot be read: {result.cause}.")
    return ProbedHardware(int(found[1]), int(found[2]), found[3])


def space_of(run: RunCommand, folder: str) -> Space | None:
    """None when there is no such folder, or it is closed to us."""
    found = DF_LINE.search(run(["df", "-Pk", folder]).output)
    return found and Space(f"{found[1]} {found[2]}", int(found[2]) * 1024, max(0, int(found[3])) * 1024)


def is_on_disk(run: RunCommand, folder: str, disk: str) -> bool:
    return bool((space := space_of(run, folder)) and space.disk == disk)


def taken_bytes(run: RunCommand, folders: Sequence[str], disk: str) -> int:
    """du fails on what it may not read, but still prints the sum of the rest."""
    here = [folder for folder in folders if is_on_disk(run, folder, disk)]
    kib = run(["du", "-skxc", *here]).output.split()[-2:-1] if here else []
    return int(kib[0]) * 1024 if kib and kib[0].isdigit() else 0


def read_processes(run: RunCommand, pids: Collection[int]) -> dict[int, Process]:
    """Leaves out those that have ended or are hidden from us."""
    found = {}
    for line in output_of(shell(run, PROCESSES, *map(str, pids)), "Reading /proc").split("\n")[:-1]:
        ids, uid, user, name = line.split(":", 3)
        lineage = tuple(map(int, ids.split()))
        found[lineage[0]] = Process(lineage, uid if user == "UNKNOWN" else user, name)
    return found


def traffic_bytes(devices: str) -> int | None:
    """From the text of /proc/net/dev. What a machine's programs say to each other does not count."""
    found = DEVICE_LINE.findall(devices)
    return sum(int(received) + int(sent) for name, received, sent in found if name != "lo") if found else None


def process_starts(stat_lines: Iterable[str]) -> dict[int, ProcessStart]:
    return {int(found[1]): ProcessStart(found[2], found[3]) for found in map(STAT_LINE.match, stat_lines) if found}
