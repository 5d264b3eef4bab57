"""How a running server's cost grows with the fleet: python -m tests.benchmarks.server

Starts `nodeyard serve` on a throwaway data folder and times it over HTTP on loopback.
"""

import contextlib
import itertools
import json
import random
import statistics
import tempfile
import threading
import time

import httpx
import psutil

from tests.rigs.installation import Installation, api_client

ONE_GPU = {"filters": {"sources": ["fleet"]}, "resources": {"cpus": 1, "memory_gib": 1, "gpus": 1}}


class Server:
    def __init__(self, nodeyard):
        self.nodeyard, (port, self.process) = nodeyard, nodeyard.serve()
        nodeyard.await_health(port)
        self.api = api_client(port, nodeyard.token())
        self.pages = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
        self.pages.get(nodeyard.run("login", "admin").stdout.strip(), follow_redirects=True)

    def post(self, path, body):
        return self.api.post(path, json=body).raise_for_status()

    def starting(self):
        return self.api.get("/machines", params={"state": "starting", "limit": 0}).json()["count"]

    def file_of(self, count):
        file = self.nodeyard.folder / "nodes.json"
        file.write_text(json.dumps({"nodes": list(made_up_nodes(count))}))
        return file

    def load(self, count):
        self.nodeyard.run("import", self.file_of(count), "--source", "fleet", "--simulate")
        self.post("/schedule", {})

    def settle(self):
        while self.starting():
            time.sleep(0.2)


@contextlib.contextmanager
def serving():
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as nodeyard:
        yield Server(nodeyard)


def made_up_nodes(count):
    dice = random.Random(count)
    for number in range(count):
        work = {"cpus": dice.randrange(120), "memory_gib": dice.randrange(1000), "gpus": dice.randrange(9)}
        yield {
            "name": f"n{number}",
            "cpus": 128,
            "memory_gib": 1024,
            "disk_gib": 4000,
            "gpus": 8,
            "gpu_model": dice.choice(["H100", "A100", "L40S", "T4"]),
            "country": dice.choice(["Belgium", "France", "Japan"]),
            "labels": {"rack": f"r{number % 200}"},
            "workloads": [work | {"id": f"w{number}"}],
        }


def elapsed_ms(call):
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def actions(server):
    fresh = itertools.count(8)  # never the same question twice, so that no answer comes from a cache

    def search():
        resources = {"cpus": 4, "memory_gib": next(fresh), "gpus": 2, "gpu_models": ["H100", "A100"]}
        query = ["and", [">=", "$free_ram_mb", 65536], ["<", "$num_instances", 30]]
        server.post(
            "/schedule", {"resources": resources, "filters": {"country": "Belgium"}, "hints": {"queries": query}}
        )

    def page():
        server.pages.get("/nodes/", params={"q": f"n{next(fresh) % 9 + 1}"}).raise_for_status()

    return {"search": search, "launch": lambda: server.post("/machines", ONE_GPU), "nodes page": page}


def measure(count):
    """Median milliseconds of each action, at rest and while a burst of machines is starting."""
    with serving() as server:
        server.load(count)
        figures = {}
        for name, action in actions(server).items():
            figures[name] = statistics.median([elapsed_ms(action) for _ in range(46)][5:])
        server.settle()
        for name, action in actions(server).items():
            burst_ms = elapsed_ms(lambda: server.post("/machines", ONE_GPU | {"count": 1000}))
            figures[f"{name}, while machines start"] = statistics.median(elapsed_ms(action) for _ in range(21))
            assert server.starting(), "the burst was over before the timing was"
            server.settle()
            figures["1,000 machines in one request"] = min(
                burst_ms, figures.get("1,000 machines in one request", burst_ms)
            )
        return figures, psutil.Process(server.process.pid).memory_info().rss / 1e6


def launches_during_an_import():
    with serving() as server:
        server.load(1000)
        words = ("import", server.file_of(200_000), "--source", "large")
        importing = threading.Thread(target=server.nodeyard.run, args=words)
        importing.start()
        waits = []
        while importing.is_alive():
            waits.append(elapsed_ms(lambda: server.post("/machines", ONE_GPU)))
            time.sleep(0.1)
        for _ in range(40):  # the server is now loading what was imported
            waits.append(elapsed_ms(lambda: server.post("/machines", ONE_GPU)))
            time.sleep(0.1)
        return statistics.median(waits), max(waits)


def main():
    (small, small_mb), (large, large_mb) = measure(1_000), measure(100_000)
    print(f"{'Milliseconds':36}{'1,000 nodes':>14}{'100,000 nodes':>16}{'Ratio':>8}")
    for name in sorted(small):
        print(f"{name:36}{small[name]:14.1f}{large[name]:16.1f}{large[name] / small[name]:8.1f}")
    print(f"{'Server memory, MB':36}{small_mb:14.0f}{large_mb:16.0f}")
    print(
        "A launch during an import of 200,000 nodes: median {:.0f} ms, longest {:.0f} ms".format(
            *launches_during_an_import()
        )
    )


if __name__ == "__main__":
    main()
