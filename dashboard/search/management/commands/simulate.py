"""`nodeyard simulate`: replay a table of requests on a node file."""

import csv
import json
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any, TextIO, get_args

from tqdm import tqdm

from dashboard.base.commands import NodeyardCommand
from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.request_tables import RequestTable, read_request_table
from scheduler_core.formats.tabular.cell_text import defuse
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Policy
from scheduler_core.planning.replay import Placed, Replay


class Command(NodeyardCommand):
    help = "Replay requests on a node file with the real placement code. Nothing is launched or stored."
    uses_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("nodes", type=Path, metavar="NODES", help="a node table or JSON file")
        parser.add_argument("requests", type=Path, metavar="REQUESTS", help="a table of requests, gzipped or not")
        parser.add_argument("--policy", type=str.lower, choices=get_args(Policy), default="headroom")
        parser.add_argument("--json", action="store_true", help="print the figures as JSON")
        parser.add_argument("--placements", type=Path, metavar="OUT", help="write where each request went, as CSV")

    def handle(self, *args: Any, **options: Any) -> None:
        inventory, wanted = read_node_file(options["nodes"]), read_request_table(options["requests"])
        for name, warnings in (("nodes", inventory.warnings), ("requests", wanted.warnings)):
            for warning in warnings:
                self.stderr.write(f"{options[name].name}: {warning}")
        replay, out = Replay(inventory, options["policy"]), options["placements"]
        if out and out.exists() and any(out.samefile(options[name]) for name in ("nodes", "requests")):
            raise InvalidInput(f"--placements would overwrite {out}, which is being read. Choose another file.")
        with ExitStack() as stack:
            # Opened first, so that a path that cannot be written fails before the work and not after it.
            file = stack.enter_context(out.open("w", newline="", encoding="utf-8")) if out else None
            began = time.perf_counter()
            placements = _replayed(replay, wanted)
            seconds = time.perf_counter() - began
            if file:
                _write_placements(file, wanted, placements)
        waits_s = [it.claim.since - at.arrives_s for it, at in zip(placements, wanted.timings, strict=False) if it]
        self.stdout.write((_as_json if options["json"] else _as_text)(replay, waits_s, seconds))


def _replayed(replay: Replay, wanted: RequestTable) -> list[Placed | None]:
    resources = [resources for _, resources in wanted.requests]
    if wanted.timings:
        starts: Iterable[tuple[int, Placed | None]] = replay.over_time(
            list(zip(resources, wanted.timings, strict=True))
        )
    else:
        starts = enumerate(map(replay.offer, resources))
    by_number = dict(tqdm(starts, total=len(resources), unit=" requests", file=sys.stderr, disable=None, leave=False))
    return [by_number.get(number) for number in range(len(resources))]


def _write_placements(file: TextIO, wanted: RequestTable, placements: list[Placed | None]) -> None:
    table, width = csv.writer(file), 4 if wanted.timings else 3
    table.writerow(["request", "node", "cards", "starts_s"][:width])
    for (name, _), placed in zip(wanted.requests, placements, strict=True):
        where = (
            [defuse(placed.node), "|".join(map(str, placed.claim.cards)), f"{placed.claim.since:.15g}"]
            if placed
            else [""] * 3
        )
        table.writerow([defuse(name), *where][:width])


def _as_json(replay: Replay, waits_s: list[float], seconds: float) -> str:
    return json.dumps(
        {
            "policy": replay.policy,
            "requests": replay.requests,
            "placed": replay.placed,
            "gpu_percent_at_full_demand": replay.gpu_percent_at_full_demand,
            "gpu_percent_at_end": replay.gpu_percent,
            **({"mean_wait_s": fmean(waits_s), "longest_wait_s": max(waits_s)} if waits_s else {}),
            "seconds": seconds,
        }
    )


def _as_text(replay: Replay, waits_s: list[float], seconds: float) -> str:
    lines = [f"Placed {replay.placed:,} of {replay.requests:,} requests with {replay.policy} in {seconds:.1f} s."]
    if replay.gpu_percent_at_full_demand is not None:
        lines.append(f"GPUs in use when demand reached capacity: {replay.gpu_percent_at_full_demand:.2f}%")
    if waits_s:
        lines.append(f"Minutes of waiting: {fmean(waits_s) / 60:,.1f} on average, and {max(waits_s) / 60:,.1f} at most")
    elif replay.gpu_percent is not None:
        lines.append(f"GPUs in use at the end: {replay.gpu_percent:.2f}%")
    return "\n".join(lines)
