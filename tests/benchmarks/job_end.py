"""From a job's last line until its capacity is free: python -m tests.benchmarks.job_end

The jobs are plain processes on `local`, of different lengths so that they end at different points between two looks.
"""

import statistics
import tempfile
import time

from tests.rigs.installation import Installation, api_client
from tests.rigs.waiting import until

RUN_SECONDS = (2, 3.3, 4.6, 12, 33)


def seconds_to_end(api, run_seconds):
    request = {"machine": {"command": f"sleep {run_seconds}; date +%s.%N"}}
    [job] = until(lambda: api.post("/machines", json=request).json().get("items"), "this computer takes it")
    until(lambda: api.get(f"/machines/{job['id']}").json()["state"] == "stopped", "it is stopped")
    seconds = time.time() - float(api.get(f"/machines/{job['id']}/log").text)
    api.delete(f"/machines/{job['id']}")
    until(lambda: api.get(f"/machines/{job['id']}").json()["state"] == "deleted", "it is deleted")
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as nodeyard:
        port, _ = nodeyard.serve()
        nodeyard.await_health(port)
        api = api_client(port, nodeyard.token())
        seconds = [seconds_to_end(api, run_seconds) for run_seconds in RUN_SECONDS]
    print(f"A job's end, in seconds: median {statistics.median(seconds):.1f}, worst {max(seconds):.1f}")


if __name__ == "__main__":
    main()
