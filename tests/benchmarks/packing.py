"""How full each policy packs the public openb trace: `python -m tests.benchmarks.packing TRACE_FOLDER`.

The folder holds openb_node_list_gpu_node.csv and any of the openb_pod_list_*.csv files, gzipped or not.
"""

import argparse
import random
import statistics
from dataclasses import replace
from pathlib import Path

from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.request_tables import read_request_table
from scheduler_core.planning.replay import Replay

DEMAND = 1.3  # times the GPUs installed
TARGETS = {"default": (95.6, 95.7), "gpuspec33": (94.8, 95.2), "multigpu50": (97.3, 97.4), "gpushare100": (87.3, 87.5)}
TRACES = [*TARGETS, "cpu250"]


def gpus_of(requests):
    return sum(request.gpus or 0 for request in requests)


def inflated(requests, capacity, dice):
    """Shuffled, then grown with random copies or cut until demand is just under DEMAND."""
    requests = dice.sample(requests, len(requests))
    asked = gpus_of(requests)
    while asked > DEMAND * capacity:
        asked -= requests.pop().gpus or 0
    originals = list(requests)
    while (asked := asked + ((copy := dice.choice(originals)).gpus or 0)) <= DEMAND * capacity:
        requests.append(copy)
    return requests


def renamed(inventory, requests, dice):
    """The same problem with other model names, and the nodes in another order."""
    models = sorted({gpu.model for node in inventory.nodes for gpu in node.gpus})
    names = dict(zip(models, (f"Card{number}" for number in dice.sample(range(100, 999), len(models))), strict=True))
    nodes = [
        replace(node, gpus=tuple(replace(gpu, model=names[gpu.model]) for gpu in node.gpus)) for node in inventory.nodes
    ]
    requests = [
        request.model_copy(update={"gpu_models": [names.get(model, model) for model in request.gpu_models or ()]})
        for request in requests
    ]
    return replace(inventory, nodes=dice.sample(nodes, len(nodes))), requests


def fill(inventory, requests, policy, _dice):
    """Percent of GPUs in use at 100% demand and at the end."""
    replay = Replay(inventory, policy)
    for request in requests:
        replay.offer(request)
    return replay.gpu_percent_at_full_demand, replay.gpu_percent


def churn(inventory, requests, policy, dice):
    """Demand is held at 100%: past that, each arrival makes random earlier requests leave, placed or refused.

    Gives the mean percent of GPUs in use once the fleet has turned over, and the percent of requests for several
    GPUs that were placed then.
    """
    replay, capacity = Replay(inventory, policy), sum(len(node.gpus) for node in inventory.nodes)
    present, asked, in_use, large = [], 0, [], []
    for number, request in enumerate([*requests, *dice.sample(requests, len(requests))]):
        asked += request.gpus or 0
        while asked > capacity:
            gpus, placed = present.pop(dice.randrange(len(present)))
            asked -= gpus
            if placed:
                replay.release(placed)
        present.append((request.gpus or 0, replay.offer(request)))
        if number >= 1.5 * len(requests):
            in_use.append(replay.gpu_percent)
            if (request.gpus or 0) > 1:
                large.append(100 * bool(present[-1][1]))
    return statistics.mean(in_use), statistics.mean(large or [float("nan")])


def report(name, run, inventory, requests, policy, seeds, rename=False, target=None):
    results = []
    for seed in range(1, seeds + 1):
        dice = random.Random(seed)
        problem = inventory, inflated(requests, sum(len(node.gpus) for node in inventory.nodes), dice)
        results.append(run(*(renamed(*problem, dice) if rename else problem), policy, dice))
    means = [statistics.mean(column) for column in zip(*results, strict=True)]
    lowest = [min(column) for column in zip(*results, strict=True)]
    line = f"{name:28} {policy:10} mean {means[0]:.2f} / {means[1]:.2f}   lowest {lowest[0]:.2f} / {lowest[1]:.2f}"
    if target:
        met = all(mean >= wanted for mean, wanted in zip(means, target, strict=True))
        line += f"   target {target[0]} / {target[1]} {'met' if met else 'MISSED'}"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--traces", nargs="+", default=TRACES)
    parser.add_argument("--parts", nargs="+", default=["orders", "renamed", "first_fit", "departures"])
    options = parser.parse_args()
    inventory = read_node_file(options.folder / "openb_node_list_gpu_node.csv")
    print("Percent of GPUs in use at 100% / 130% demand. With departures: in use / multi-GPU requests placed.")
    for trace in options.traces:
        if not (path := next(options.folder.glob(f"openb_pod_list_{trace}.csv*"), None)):
            print(f"{trace:28} skipped: no openb_pod_list_{trace}.csv in the folder")
            continue
        problem = inventory, [resources for _, resources in read_request_table(path).requests]
        if "orders" in options.parts:
            report(trace, fill, *problem, "headroom", options.seeds, target=TARGETS.get(trace))
        if "renamed" in options.parts:
            report(f"{trace}, renamed", fill, *problem, "headroom", options.seeds, True, TARGETS.get(trace))
        if "first_fit" in options.parts:
            report(trace, fill, *problem, "first_fit", 1)
        for policy in ("headroom", "first_fit") if "departures" in options.parts else ():
            report(f"{trace}, departures", churn, *problem, policy, 1)


if __name__ == "__main__":
    main()
