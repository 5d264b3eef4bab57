"""What the background work costs at rest, and what more workers add: python -m tests.benchmarks.engine

With TEST_DATABASE=postgres, the idle servers are on PostgreSQL. The workers always are.
"""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.chaos.faults import Cluster
from tests.chaos.kind import ask
from tests.chaos.run import Provider
from tests.rigs.installation import Installation, api_client
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis
from tests.rigs.waiting import until

ENDED_MACHINES, IDLE_SECONDS = 100_000, 60
CALL_SECONDS, MACHINES, COUNTED_SECONDS = 1, 200, 15

ADD_HISTORY = f"""
import copy, uuid
from dashboard.base.bulk import insert_many
from dashboard.machines.models import Machine, Run

def like(row, **values):
    vars(new := copy.copy(row)).update(values)
    return new

machine, run = Machine.objects.get(), Run.objects.get()
for _ in range({ENDED_MACHINES} // 5000):
    insert_many(machines := [like(machine, id=uuid.uuid4(), attempt_id=None) for _ in range(5000)])
    insert_many([like(run, id=None, machine_id=one.id) for one in machines])
"""


def add_history(nodeyard, port):
    """Copies of one machine that has run and was deleted."""
    (nodes := nodeyard.folder / "nodes.csv").write_text("name,cpus\nn0,4\n")
    nodeyard.run("import", nodes, "--source", "lab", "--simulate")
    api = api_client(port, nodeyard.token())
    [machine] = api.post("/machines", json={"filters": {"sources": ["lab"]}}).json()["items"]
    path = f"/machines/{machine['id']}"
    until(lambda: api.get(path).json()["state"] == "running", "it runs")
    until(lambda: api.delete(path).json()["state"] == "deleted", "it is deleted")
    nodeyard.run("shell", "--no-imports", "--command", ADD_HISTORY)


def cpu_seconds(server):
    return sum(psutil.Process(server.pid).cpu_times()[:2])


def idle(folder):
    with ExitStack() as stack:
        servers = {}
        for name in ("empty", f"{ENDED_MACHINES:,} ended machines"):
            (own := folder / str(len(servers))).mkdir()
            is_postgres = os.environ.get("TEST_DATABASE") == "postgres"
            settings = {"DATABASE_URL": stack.enter_context(Postgres()).url()} if is_postgres else {}
            nodeyard = stack.enter_context(Installation(own, **settings))
            port, servers[name] = nodeyard.serve()
            nodeyard.await_health(port)
        add_history(nodeyard, port)
        time.sleep(15)
        before = {name: cpu_seconds(server) for name, server in servers.items()}
        time.sleep(IDLE_SECONDS)
        for name, server in servers.items():
            print(f"Idle, {name}: {(cpu_seconds(server) - before[name]) / IDLE_SECONDS:.1%} of a core")


def calls_a_second(folder):
    """The machines never finish starting, so each is asked about again and again."""
    with (
        Redis() as redis,
        Postgres() as postgres,
        Provider(1, CALL_SECONDS) as provider,
        Cluster(folder, postgres, redis, None) as cluster,
    ):
        cluster.start(workers=1, servers=1)
        api = api_client(*cluster.servers, cluster.token())
        source = {"name": "slow", "kind": "chaos", "config": {"port": provider.port}, "allow_launch": True}
        api.post("/sources", json=source).raise_for_status()
        until(lambda: api.get("/sources/slow").json()["status"] == "ok", "the provider is read")
        request = {"filters": {"sources": ["slow"]}, "resources": {"cpus": 1}, "count": MACHINES}
        api.post("/machines", json=request).raise_for_status()
        rates = []
        for workers in (1, 4):
            cluster.workers += [cluster.spawn("worker") for _ in range(workers - len(cluster.workers))]
            until(lambda count=workers: cluster.log.read_text().count("A worker is running") == count, "they run")
            time.sleep(COUNTED_SECONDS)
            before = ask(provider.port, "report")["counts"]["calls for machines"]
            began = time.monotonic()
            time.sleep(COUNTED_SECONDS)
            calls = ask(provider.port, "report")["counts"]["calls for machines"] - before
            rates.append(calls / (time.monotonic() - began))
        one, four = rates
        print(f"Calls a second: {one:.1f} with one worker, {four:.1f} with four, which is {four / one:.1f} times")


if __name__ == "__main__":
    for measure in (idle, calls_a_second):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
