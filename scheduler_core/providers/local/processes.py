"""A machine's processes on this computer: starting them detached, finding them all and ending them."""

import contextlib
import fcntl
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from scheduler_core.providers.protocol import Meter

TAG_VARIABLE = "NODEYARD_MACHINE"
GRACE_SECONDS = 3
KILL_SECONDS = 3


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def start_detached(folder: Path, tag: str, argv: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
    """Start the machine's one detached program, unless it is running. It holds a lock for as long as it lives."""
    with (folder / "alive").open("a") as lock, log.open("ab") as output:
        if try_lock(lock.fileno(), fcntl.LOCK_EX):
            # The shell leaves at once, so the program is neither our child nor in our session.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *argv],
                env={**environment, TAG_VARIABLE: tag},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=False,
            )


def detached_is_alive(folder: Path) -> bool:
    """Unlike a process id, a lock cannot be mistaken for another's after a reboot."""
    try:
        with (folder / "alive").open() as lock:
            return not try_lock(lock.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def tagged_processes(tag: str) -> set[psutil.Process]:
    return processes_by_tag().get(tag, set())


def processes_by_tag() -> dict[str, set[psutil.Process]]:
    """Those that carry a machine's tag, and their descendants, which may have dropped it."""
    # On macOS this misses a process that has both detached itself and cleared its environment.
    # Not process_iter: it shares its objects between threads.
    parents, tagged = {}, dict[str, set[psutil.Process]]()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                parents[process] = process.ppid()
                if tag := process.environ().get(TAG_VARIABLE):
                    tagged.setdefault(tag, set()).add(process)
    for found in tagged.values():
        while True:
            pids = {process.pid for process in found}
            if not (children := {process for process, parent in parents.items() if parent in pids} - found):
                break
            found |= children
    return tagged


def meter_of(processes: set[psutil.Process]) -> Meter:
    """Those that have ended count towards whichever waited for them.

    They have no network of their own, so their traffic is what they write. What they read would make `top` look busy.
    """
    seconds, resident_bytes, written_bytes = 0.0, 0, 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
            resident_bytes += process.memory_info().rss
            written_bytes += process.io_counters().write_chars if sys.platform == "linux" else 0
    return Meter(seconds, resident_bytes / 2**30, traffic_bytes=written_bytes)


def end_processes(tag: str) -> bool:
    """Ask them to end, then make them. Says whether all are gone."""
    known = tagged_processes(tag)
    _send(known, signal.SIGTERM)
    known = _survivors(known, GRACE_SECONDS)
    # Frozen, they cannot start others that would be orphaned out of sight.
    frozen: set[psutil.Process] = set()
    deadline = time.monotonic() + KILL_SECONDS
    while (moving := (known | tagged_processes(tag)) - frozen) and time.monotonic() < deadline:
        _send(moving, signal.SIGSTOP)
        frozen |= moving
    _send(frozen | moving, signal.SIGKILL)
    return not _survivors(frozen | moving, KILL_SECONDS)


def _send(processes: set[psutil.Process], number: signal.Signals) -> None:
    # By id, so that a shell hears before its command does, and does not go on to the next one.
    for process in sorted(processes, key=lambda process: process.pid):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _survivors(processes: set[psutil.Process], seconds: float) -> set[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (processes := set(filter(_lives, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
