"""A short text that says whether the agent has news, and how long ago somebody last worked in the machine.

In a container it is the first process's name. Any user of the host may read that in /proc, so one command there learns
it of all containers, with no call to their engine and without opening a file that a machine has written.
"""

import contextlib
import functools
import os
import re
import signal
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

WORKED = "worked"  # an empty file, touched whenever somebody works in the machine through its ssh server
# IPython writes each cell there, by whichever way its notebook was reached.
NOTEBOOK_HISTORY = ".ipython/profile_default/history.sqlite"
JOB_ENDS = ".nodeyard/*/command/exit.*"  # as `dialing/programs.sh` names them
# VS Code over ssh has a folder there for each file, and adds a copy at each save.
EDITOR_HISTORY = ".vscode-server/data/User/History"
EDITOR_SECONDS = 5  # between two looks at those, which may be thousands
BEAT_SECONDS = 0.5
MOST_SECONDS = 99_999  # a process's name holds 15 bytes
_NAME = re.compile(r"ny-([0-9a-f]{6})-([0-9]{1,5})")


class Pulse(NamedTuple):
    digest: str  # of the agent's files, which hold all that it reports, and of a job's end
    untouched_seconds: int

    @property
    def name(self) -> str:
        return f"ny-{self.digest}-{self.untouched_seconds}"

    @classmethod
    def from_name(cls, name: str) -> "Pulse | None":
        return cls(found[1], int(found[2])) if (found := _NAME.fullmatch(name)) else None


class Work:
    """The one mark of this process's machine, which any session moves, at most once a second."""

    _file: Path | None = None
    _noted_at = float("-inf")

    @classmethod
    def begin(cls, folder: Path) -> None:
        cls._file = folder / WORKED
        cls.note()

    @classmethod
    def note(cls) -> None:
        if cls._file and time.monotonic() - cls._noted_at >= 1:
            cls._noted_at = time.monotonic()
            with contextlib.suppress(OSError):
                cls._file.touch()


def take_pulse(folder: Path, home: Path, terminals: Path | None = None) -> Pulse:
    files = [
        (name, found.st_size, found.st_mtime_ns) for name, found in _stats(folder) if name not in (WORKED, home.name)
    ]
    with contextlib.suppress(OSError):
        files += [(end.name, 0, 0) for end in home.glob(JOB_ENDS)]
    # A program that reads a key from a terminal moves its access time, also in tmux, JupyterLab or an editor.
    moments = [found.st_atime for name, found in _stats(terminals) if name.isdigit()] if terminals else []
    for path in (folder / WORKED, home / NOTEBOOK_HISTORY):
        with contextlib.suppress(OSError):
            moments.append(path.stat().st_mtime)
    moments.append(_last_save(home, time.monotonic() // EDITOR_SECONDS))
    now = time.time()
    untouched = min([MOST_SECONDS, *(abs(int(now - moment)) for moment in moments)])
    return Pulse(f"{zlib.crc32(repr(sorted(files)).encode()) & 0xFFFFFF:06x}", untouched)


def show_pulse(folder: Path, home: Path) -> None:
    """From now on. By a timer and not a thread, since this process forks."""

    def beat(*_: object) -> None:
        with contextlib.suppress(OSError):
            Path("/proc/self/comm").write_text(take_pulse(folder, home, Path("/dev/pts")).name)
        signal.setitimer(signal.ITIMER_REAL, BEAT_SECONDS)

    signal.signal(signal.SIGALRM, beat)
    beat()


@functools.lru_cache
def _last_save(home: Path, period: float) -> float:
    return max((found.st_mtime for _, found in _stats(home / EDITOR_HISTORY)), default=0)


def _stats(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                yield entry.name, entry.stat()
