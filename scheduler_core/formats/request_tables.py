"""Reads the requests that `simulate` replays."""

import re
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from scheduler_core.formats.node_fields import CPUS, DISK, GPU_MEMORY, GPUS, MEMORY
from scheduler_core.formats.tabular.headings import Field, Schema
from scheduler_core.formats.tabular.raw_files import read_bytes
from scheduler_core.formats.tabular.records import Record
from scheduler_core.formats.tabular.tables import Table
from scheduler_core.model.durations import DAY, HOUR, MINUTE
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import NO_UNITS
from scheduler_core.model.requests.request import Resources
from scheduler_core.planning.replay import Timing

MAX_REQUESTS = 1_000_000
_TIMES = ("arrives_s", "runs_s", "limit_s")
_SECONDS = {"s": 1, "min": 1 / MINUTE, "h": 1 / HOUR, "d": 1 / DAY}

_REQUEST_TABLE = Schema(
    Field("name", ["request"], required=True),
    CPUS,
    MEMORY,
    DISK,
    GPUS,
    Field("gpu_milli", units=NO_UNITS),
    Field("gpu_models", ["gpu_spec", "gpu_model", "gpu type", "gpu types", "gpu name"], vague=["gpu"]),
    GPU_MEMORY,
    *(Field(name, units=_SECONDS) for name in _TIMES),
    Field("owner", ["user", "username"]),
)


class RequestTable(NamedTuple):
    requests: list[tuple[str, Resources]]  # by name, in row order; names may repeat
    warnings: list[str]
    timings: list[Timing]  # one for each request, or none if the table gives no times


def read_request_table(path: Path) -> RequestTable:
    table = Table(read_bytes(path), _REQUEST_TABLE, "requests", MAX_REQUESTS)
    if not table.faults.count and not table.columns.keys() - {"name", "owner", *_TIMES}:
        raise InvalidInput('The table has no column of resources, such as "cpus", "memory_gib" or "gpus".')
    requests, timings, is_timed = [], [], bool(table.columns.keys() & _TIMES)
    for row in table.faults.up_to_limit(table.rows):
        try:
            requests.append((row.required_text("name"), _resources(row)))
            if is_timed:
                timings.append(_timing(row))
        except InvalidInput as fault:
            table.faults.add_all(fault, row, (_resources, _timing))
    table.faults.raise_any()
    return RequestTable(requests, table.warnings(), timings)


def _timing(row: Record) -> Timing:
    arrives_s, runs_s, limit_s = map(row.number, _TIMES)
    if limit_s == 0:
        raise row.fault("limit_s", "leaves no time to run. Leave it empty for no limit")
    return Timing(arrives_s or 0, runs_s, limit_s, (row.text("owner") or "").casefold())


def _resources(row: Record) -> Resources:
    gpus = _gpus(row)
    wants_cards = gpus != 0
    models = [model.strip() for model in re.split("[|,;]", row.text("gpu_models") or "") if model.strip()]
    try:
        return Resources(
            cpus=row.number("cpus"),
            memory_gib=row.number("memory_gib"),
            disk_gib=row.number("disk_gib"),
            gpus=gpus or None,
            gpu_models=list(dict.fromkeys(models)) if models and wants_cards else None,
            gpu_memory_gib=row.number("gpu_memory_gib") if wants_cards else None,
        )
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        if first["loc"]:
            raise row.fault(str(first["loc"][0]), f"cannot be requested: {reason}") from error
        raise InvalidInput(f"{row.place()}: {reason}.") from error


def _gpus(row: Record) -> float | None:
    """The openb trace gives a number of cards, and in `gpu_milli` the thousandths that it takes of each."""
    cards, thousandths = row.cards_or_share("gpus"), row.count("gpu_milli")
    if cards == 0 or thousandths is None:
        return cards
    if cards is None and thousandths <= 1000:
        return thousandths / 1000
    if not 0 < thousandths <= 1000:
        raise row.fault("gpu_milli", "must be from 1 to 1000, the thousandths of each card")
    if thousandths == 1000:
        return cards
    if cards != 1:
        raise row.fault("gpu_milli", "is a share, which can be asked of exactly one card")
    return thousandths / 1000
