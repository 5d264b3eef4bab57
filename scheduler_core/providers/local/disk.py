"""The data folder's disk. What a machine has written within its claim is held by that claim, so it is not reserved too.

Adding up files is slow, so it is done aside and seldom. A figure that is missing or in doubt counts as nothing written.
"""

import contextlib
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scheduler_core.providers.host.commands import Run
from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.local.folder import MachineFolder, Record
from scheduler_core.providers.local.runtime import Runtime
from scheduler_core.providers.protocol import ProviderError

GIB = 2**30
MEASURE_EVERY_SECONDS = 120
MEASURE_SECONDS = 30  # for each machine
WAIT_SECONDS = 1

Machines = Sequence[tuple[MachineFolder, Record]]
RuntimeOf = Callable[[MachineFolder, Record, Run], Runtime]


@dataclass(frozen=True, slots=True)
class _Figure:
    written_bytes: int
    free_bytes: int  # of the whole disk, when the measuring began

    def at_least(self, free_bytes: int) -> int:
        """Whatever has come free since may have been this machine's files."""
        return max(0, self.written_bytes - max(0, free_bytes - self.free_bytes))


class DiskMeter:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir.absolute()
        self._figures: dict[str, _Figure] = {}
        self._lock = threading.Lock()
        self._measuring: threading.Thread | None = None
        self._ended_at = 0.0

    def total_and_reserved_gib(self, machines: Machines, runtime_of: RuntimeOf) -> tuple[int, int]:
        """Whole GiB, so that a reading does not differ from the last one with every file that is written."""
        claiming = [(folder, record) for folder, record in machines if record.disk_gib and not folder.has("deleting")]
        if claiming:
            self._refresh(claiming, runtime_of)
        disk = shutil.disk_usage(next(path for path in (self._data_dir, *self._data_dir.parents) if path.exists()))
        claimed_bytes = sum(
            min(figure.at_least(disk.free), int(record.disk_gib * GIB))
            for folder, record in claiming
            if (figure := self._figures.get(folder.id))
        )
        return disk.total // GIB, max(0, disk.total // GIB - (disk.free + claimed_bytes) // GIB)

    def _refresh(self, machines: Machines, runtime_of: RuntimeOf) -> None:
        with self._lock:
            last = self._measuring
            if last and (last.is_alive() or time.monotonic() - self._ended_at < MEASURE_EVERY_SECONDS):
                return
            # A daemon, so that the server's exit does not wait for it.
            thread = self._measuring = threading.Thread(target=self._measure, args=(machines, runtime_of), daemon=True)
            thread.start()
        thread.join(WAIT_SECONDS)

    def _measure(self, machines: Machines, runtime_of: RuntimeOf) -> None:
        figures = {}
        try:
            for folder, record in machines:
                with contextlib.suppress(ProviderError, OSError):
                    free_bytes = shutil.disk_usage(self._data_dir).free
                    runtime = runtime_of(folder, record, LocalRun(MEASURE_SECONDS))
                    figures[folder.id] = _Figure(runtime.written_bytes(self._data_dir), free_bytes)
        finally:
            self._figures, self._ended_at = figures, time.monotonic()


_meters: dict[Path, DiskMeter] = {}


def meter_of(data_dir: Path) -> DiskMeter:
    """Its figures outlast a provider, which may be made anew for every call."""
    return _meters.setdefault(data_dir, DiskMeter(data_dir))
