"""How long a small lab waits, against conservative backfill: `python -m tests.benchmarks.waiting [FOLDER]`.

The folder holds nodes.csv and request tables named month-*.csv.gz. `--others N` adds months that are drawn from those
tables' requests in another order and with other arrivals. Without a folder the months are made up.
"""

import argparse
import heapq
import random
import time
from bisect import bisect_left
from math import inf
from pathlib import Path
from statistics import fmean

from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.request_tables import read_request_table
from scheduler_core.model.durations import DAY, HOUR
from scheduler_core.model.node import Gpu, Node
from scheduler_core.model.requests.request import Resources
from scheduler_core.model.source import Inventory
from scheduler_core.planning.replay import Replay, Timing

MONTH_S, LOAD = 30 * DAY, 0.8
LIMITS_S = (HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY)
MOST_PLANNED = 50  # by the baseline


def made_up_sizes(dice):
    while True:
        runs_s = min(round(dice.lognormvariate(6.7, 1.8)) + 1, LIMITS_S[-1])
        gpus = dice.choices([1, 2, 4, 8], [60, 18, 14, 8])[0]
        yield gpus, runs_s, LIMITS_S[bisect_left(LIMITS_S, runs_s)]


def month_of(sizes, inventory, dice):
    """Of these sizes, as many as make up the load, arriving evenly at random."""
    left, month = LOAD * MONTH_S * sum(len(node.gpus) for node in inventory.nodes), []
    while left > 0:
        gpus, runs_s, limit_s = next(sizes)
        month.append((Resources(gpus=gpus), Timing(dice.randrange(MONTH_S), runs_s, limit_s)))
        left -= gpus * runs_s
    return sorted(month, key=lambda request: request[1].arrives_s)


def by_planner(inventory, month):
    starts = {number: placed.claim.since for number, placed in Replay(inventory).over_time(month)}
    return [starts[number] for number in range(len(month))]


def first_slot(steps, gpus, length_s, latest):
    """The earliest start on a node's [time, free cards] steps, and the cards then left to spare."""
    for at, (start, _) in enumerate(steps):
        if start > latest:
            break
        least = inf
        for moment, free in steps[at:]:
            if moment >= start + length_s or least < gpus:
                break
            least = min(least, free)
        if least >= gpus:
            return start, least - gpus
    return inf, 0


def take(steps, start, end, gpus):
    for moment in (start, end):
        at = bisect_left(steps, [moment, -1])
        if at == len(steps) or steps[at][0] != moment:
            steps.insert(at, [moment, steps[at - 1][1]])
    for step in steps:
        step[1] -= gpus * (start <= step[0] < end)


def by_backfill(inventory, month):
    """Slurm's rule, counting only cards: at each arrival or end, each waiting request gets its earliest slot."""
    events = [(timing.arrives_s, 1, number) for number, (_, timing) in enumerate(month)]
    heapq.heapify(events)
    queue, running, starts = [], {}, [0] * len(month)
    while events:
        now, arrives, number = heapq.heappop(events)
        queue.append(number) if arrives else running.pop(number)
        nodes = [[[now, len(node.gpus)]] for node in inventory.nodes]
        for node, end, gpus in running.values():
            take(nodes[node], now, end, gpus)
        for place, number in enumerate(list(queue)):
            if not any(steps[0][1] for steps in nodes):
                break
            gpus, (_, runs_s, limit_s, _) = int(month[number][0].gpus), month[number][1]
            latest = inf if place < MOST_PLANNED else now
            start, _, node = min((*first_slot(steps, gpus, limit_s, latest), at) for at, steps in enumerate(nodes))
            if start < inf:
                take(nodes[node], start, start + limit_s, gpus)
            if start == now:
                queue.remove(number)
                running[number], starts[number] = (node, now + limit_s, gpus), now
                heapq.heappush(events, (now + runs_s, 0, number))
    return starts


def minutes_waited(month, starts):
    """The mean, the mean for 8 GPUs, and the longest."""
    waits = [
        (resources.gpus, (start - at.arrives_s) / 60) for (resources, at), start in zip(month, starts, strict=True)
    ]
    return fmean(it for _, it in waits), fmean(it for gpus, it in waits if gpus == 8), max(it for _, it in waits)


def report(title, inventory, months):
    figures = []
    for month in months:
        began = time.process_time()
        ours = minutes_waited(month, by_planner(inventory, month))
        seconds = time.process_time() - began
        theirs = minutes_waited(month, by_backfill(inventory, month))
        figures.append((*ours, *theirs))
        shown = [" / ".join(f"{it:,.0f}" for it in some) for some in (ours, theirs)]
        print(
            f"  {len(month):,} requests in {seconds:.0f} CPU s: {shown[0]}, and under backfill {shown[1]}", flush=True
        )
    if figures:
        means = list(map(fmean, zip(*figures, strict=True)))
        print(f"{title}: {means[0] / means[3]:.2f} times backfill's mean wait, {means[1] / means[4]:.2f} for 8 GPUs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--others", type=int, default=3)
    options = parser.parse_args()
    print("Minutes of waiting: mean / mean for 8 GPUs / longest")
    if options.folder:
        inventory = read_node_file(options.folder / "nodes.csv")
        tables = [read_request_table(path) for path in sorted(options.folder.glob("month-*.csv.gz"))]
        given = [list(zip((it for _, it in table.requests), table.timings, strict=True)) for table in tables]
        report("The folder's months", inventory, given)
        sizes = [(int(resources.gpus), at.runs_s, at.limit_s) for month in given for resources, at in month]
    else:
        inventory, sizes = Inventory([Node(f"n{at}", 128, 1024, gpus=(Gpu("A100"),) * 8) for at in range(4)]), []
    dices = map(random.Random, range(options.others))
    others = [
        month_of(iter(it.sample(sizes, len(sizes))) if sizes else made_up_sizes(it), inventory, it) for it in dices
    ]
    report("Other months", inventory, others)


if __name__ == "__main__":
    main()
