"""Launches and deletes under faults: python -m tests.chaos.run [--launches 1000] [--seed 1]

The seed fixes the requests and the order of the faults. What each fault interrupts is up to the operating system.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

from tests.chaos.faults import FAULTS, Cluster
from tests.chaos.kind import ask
from tests.chaos.restore import restore
from tests.chaos.users import Users
from tests.rigs.daemon import Daemon
from tests.rigs.installation import ROOT, api_client
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis
from tests.rigs.waiting import until

LAUNCHES_PER_FAULT, MOST_OF_A_FAULT = 50, 3
SETTLE_SECONDS = 180  # an orphan scan, which removes a late create, comes once a minute


class Provider(Daemon):
    def __init__(self, seed, slow_seconds=0):
        super().__init__()
        self.command = [sys.executable, "-m", "tests.chaos.provider", *map(str, (self.port, seed, slow_seconds))]
        self.options = {"cwd": ROOT}


def chaos(folder, launches, seed, workers=3, limit_seconds=2 * 3600):
    """The machines or nodes that break each promise, and figures on the run."""
    began = time.monotonic()
    with (
        Redis() as redis,
        Postgres() as postgres,
        Provider(seed) as provider,
        Cluster(folder, postgres, redis, random.Random(seed)) as cluster,
    ):
        cluster.start(workers)
        token = cluster.token()
        users = Users([api_client(port, token) for port in cluster.servers], random.Random(seed), began + limit_seconds)
        source = {"name": "chaos", "kind": "chaos", "config": {"port": provider.port}, "allow_launch": True}
        users.call("POST", "/sources", json=source)
        until(lambda: users.call("GET", "/sources/chaos")["status"] == "ok", "the provider is read")
        faults, wronged = _work_under_faults(cluster, users, provider.port, launches)
        broken, counts = _judge(users, provider.port, launches)
        broken["harmed by a restore"] = wronged
        figures = {"launches": launches, "jobs": len(users.exit_codes), "bookings": len(users.bookings)}
        figures |= {**faults, "requests repeated": users.repeats, **counts}
        return broken, figures | {"seconds": round(time.monotonic() - began)}


def _work_under_faults(cluster, users, provider_port, launches):
    rounds = min(max(1, launches // LAUNCHES_PER_FAULT // len(FAULTS)), MOST_OF_A_FAULT)
    plan = [fault for _ in range(rounds) for fault in cluster.dice.sample(FAULTS, len(FAULTS))]
    over, counts, wronged = threading.Event(), Counter(fault.replace("_", " ") for fault in plan), []

    def inflict():
        for place, fault in enumerate(plan, 1):
            while len(users.deleted) < launches * place / (len(plan) + 2) and not over.wait(0.1):
                cluster.restart_the_dead()
            if fault == "restore":
                attempts, orphans = restore(cluster, users, provider_port, launches)
                wronged.extend(attempts)
                counts["orphans after restores"] += orphans
            else:
                getattr(cluster, fault)()
            cluster.restart_the_dead()
        while not over.wait(0.1):
            cluster.restart_the_dead()

    with ThreadPoolExecutor(1) as pool:
        inflicting = pool.submit(inflict)
        try:
            users.work(launches)
        finally:
            over.set()
        inflicting.result()
    return counts, wronged


def _settle(users, port, alive):
    """Our records and the provider's machines, once both hold only these, or when that is overdue."""
    wanted = Counter(users.names[key] for key in alive)

    def has_settled():
        states = [
            users.call("GET", "/machines", params={"state": state, "limit": 1}) for state in ("running", "deleted")
        ]
        there = Counter(one["machine"] for one in ask(port, "listing"))
        return there == wanted and [one["count"] for one in states] == [
            len(alive),
            len(users.deleted - users.forgotten),
        ]

    with suppress(AssertionError):
        until(has_settled, "it settles", SETTLE_SECONDS)
    return {machine["id"]: machine for machine in users.machines()}, ask(port, "listing")


def _judge(users, port, launches):
    records, there = _settle(users, port, users.kept)
    places = {(one["id"], one["node"]) for one in there}
    lost = [
        key
        for key in users.kept
        if records[key]["state"] != "running"
        or (records[key]["attempt_id"], records[key]["node"]["name"]) not in places
    ]
    for key in users.kept:
        users.delete(key)
    records, there = _settle(users, port, [])
    books = ask(port, "report")
    for key in set(users.launched) - users.forgotten:
        lost += [] if _has_ended_as_asked(users, records[key]) else [records[key]]
    lost += {users.names[key] for key in users.seen_running} - books["made"].keys()
    broken = {
        "lost": lost,
        "doubled": [key for key, times in books["made"].items() if times > 1] + [*records.keys() - users.launched],
        "leaked": there + _nodes_still_held(users),
        "over capacity": books["over_capacity"],
    }
    assert len(set(users.launched)) == launches
    return broken, {"machines that the provider made": len(books["made"]), **books["counts"]}


def _has_ended_as_asked(users, machine):
    key, ending = machine["id"], (machine["state"], machine["reason"])
    if key in users.deleted_unrecorded:
        return ending == ("deleted", "lost")
    if key in users.exit_codes and not (key in users.cancelled and ending == ("deleted", "user")):
        return (*ending, machine["exit_code"]) == ("deleted", "finished", users.exit_codes[key])
    began = machine["instance_launch_time"] and datetime.fromisoformat(machine["instance_launch_time"])
    return ending == ("deleted", "user") and not (began and began < users.bookings.get(key, began))


def _nodes_still_held(users):
    """The last reading may still list machines that are gone."""

    def held():
        nodes = users.call("GET", "/nodes", params={"source": "chaos"})["items"]
        return [node["name"] for node in nodes if node["free"] != node["total"]]

    with suppress(AssertionError):
        until(lambda: not held(), "all capacity is free", SETTLE_SECONDS)
    return held()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="nodeyard-chaos-")
    print(f"Seed {options.seed}. The processes log to {folder}/output.log", flush=True)
    broken, figures = chaos(folder, options.launches, options.seed)
    for name, figure in (figures | {name: len(cases) for name, cases in broken.items()}).items():
        print(f"{name.capitalize():42}{figure:8,}")
    if any(broken.values()):
        sys.exit(f"Broken promises: {broken}")


if __name__ == "__main__":
    main()
