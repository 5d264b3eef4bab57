"""What a launch and its delete cost a server: python -m tests.benchmarks.pairs [PAIRS]

20 clients use the API of one `nodeyard serve`, on a simulated source of 1,000 nodes. They launch 200 machines, one to
a request, wait until all run, delete them, and wait until all are gone.
TEST_DATABASE=postgres uses a private PostgreSQL.
"""

import contextlib
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg

from dashboard.base.bulk import batches
from dashboard.base.postgres.base import FLEET_LOCK
from tests.benchmarks.server import ONE_GPU, Server
from tests.rigs.installation import Installation
from tests.rigs.postgres import Postgres

CLIENTS = 20
WAVE = 200
POLL_SECONDS = 1
IS_LOCKED = """SELECT count(*) FROM pg_locks
    WHERE granted AND locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = %s"""


def run_pairs(server, count, clients=CLIENTS):
    def until_none(**which):
        while server.api.get("/machines", params=which | {"limit": 0}).json()["count"]:
            time.sleep(POLL_SECONDS)

    with ThreadPoolExecutor(clients) as pool:
        for wave in batches(range(count), WAVE):
            machines = list(pool.map(lambda _: server.post("/machines", ONE_GPU).json()["items"][0], wave))
            until_none(state="starting")
            list(pool.map(lambda machine: server.api.delete(f"/machines/{machine['id']}").raise_for_status(), machines))
            until_none(alive=True)


def cpu_seconds(process):
    """With its children, living or not."""
    root = psutil.Process(process.pid)
    return sum(sum(one.cpu_times()[:4]) for one in (root, *root.children(recursive=True)))


def locked_seconds(url, work):
    """For how long the fleet's lock is held during the work, by looking every millisecond or so."""
    looks, began = [], time.monotonic()
    with psycopg.connect(url, autocommit=True) as database, ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not done.done():
            looks.append(database.execute(IS_LOCKED, [FLEET_LOCK]).fetchone()[0])
            time.sleep(0.001)
        done.result()
    return (time.monotonic() - began) * sum(looks) / len(looks)


def main(count=600):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if os.environ.get("TEST_DATABASE") == "postgres" else None
        settings = {"API_REQUESTS_PER_MINUTE": 10**6} | ({"DATABASE_URL": postgres.url()} if postgres else {})
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = Server(stack.enter_context(Installation(folder, **settings)))
        server.load(1000)
        run_pairs(server, CLIENTS)
        measured = {"the server": server.process} | ({"PostgreSQL": postgres.process} if postgres else {})
        before = {name: cpu_seconds(process) for name, process in measured.items()}
        run_pairs(server, count)
        spent = {name: cpu_seconds(process) - before[name] for name, process in measured.items()}
        print(f"Pairs for each CPU second of the server: {count / spent['the server']:.1f}")
        for name, seconds in spent.items():
            print(f"CPU for each pair, in {name}: {1000 * seconds / count:.1f} ms")
        if postgres:  # with one client, so that no holder of the lock waits for its turn on a core
            seconds = locked_seconds(postgres.url(), lambda: run_pairs(server, 50, clients=1))
            print(f"A pair holds the fleet's lock for {1000 * seconds / 50:.1f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
