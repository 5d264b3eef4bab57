"""A real server reads a real Slurm cluster. They share a network namespace that has only its loopback."""

import time
from datetime import datetime

import pytest

from tests.computers.slurm_cluster import Cluster
from tests.rigs.installation import Installation, api_client
from tests.rigs.namespaces import Computer
from tests.rigs.waiting import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Computer() as computer, Cluster(computer, tmp_path_factory.mktemp("slurm")) as cluster:
        cluster.submit_a_days_work()
        yield cluster


@pytest.fixture(scope="module")
def api(cluster, tmp_path_factory):
    with cluster.computer.used(), Installation(tmp_path_factory.mktemp("server")) as nodeyard:
        port, _ = nodeyard.serve()
        nodeyard.await_health(port)
        with api_client(port, nodeyard.token()) as api:
            api.post("/sources", json={"name": "hpc", "kind": "slurm", "config": cluster.settings()}).raise_for_status()
            until(lambda: api.get("/sources/hpc").json()["synced_at"], "the first reading")
            yield api


def read_again(api):
    """The nodes by name, from a reading that began after this call."""
    asked_at = time.time()

    def is_read():
        api.post("/sources/hpc/sync")
        return datetime.fromisoformat(api.get("/sources/hpc").json()["synced_at"]).timestamp() > asked_at

    until(is_read, "another reading")
    return {node["name"]: node for node in api.get("/nodes", params={"source": "hpc"}).json()["items"]}


def holders(api):
    return {node["name"]: node["holders"] for node in api.get("/plan", params={"source": "hpc"}).json()["items"]}


def free_shares(node):
    return [card["free_share"] if card["state"] == "obtainable" else 0 for card in node["gpus"]]


def findings(api):
    return [(it["tone"], f"{it['text']} {it['fix']}") for it in api.post("/sources/hpc/test").json()["findings"]]


def keep_private(cluster, what):
    cluster.run(f"echo PrivateData={what} > /run/slurm/private.conf; scontrol reconfigure; sinfo")


def test_it_shows_what_is_free_and_who_holds_the_rest_until_when(api):
    nodes, held = read_again(api), holders(api)
    assert {name: (node["free"]["cpus"], free_shares(node)) for name, node in nodes.items()} == {
        "cpu-1": (4, []),
        "gpu-1": (10, [0, 0, 0, 1]),
        "gpu-2": (11, [0, 0, 0, 1]),
        "old-1": (0, [0]),
        "shared-1": (13, [0, 0, 1]),
    }
    ada, ben = held["gpu-1"]
    assert (ada["owner"], ada["cards"], ben["owner"], ben["cards"], ben["ends_at"]) == ("ada", [0], "ben", [1, 2], None)
    assert 50 * 60 < datetime.fromisoformat(ada["ends_at"]).timestamp() - time.time() <= 60 * 60
    assert [(it["owner"], it["gpus"]) for it in held["shared-1"]] == [("ada", 0.75), ("ada", 1), ("ben", 0.25)]
    assert [tone for tone, _ in findings(api)] == ["good", "good"]


@pytest.mark.parametrize(
    ("resources", "node", "granted"),
    [
        ({"gpus": 1, "gpu_models": ["A100"]}, "gpu-1", "gpu:A100:1(IDX:3)"),
        ({"gpus": 1, "gpu_models": ["T4"]}, "gpu-2", "gpu:t4:1(IDX:3)"),
        ({"gpus": 0.5, "gpu_models": ["L4"]}, "shared-1", "shard:2(IDX:2)"),
    ],
)
def test_the_srun_line_starts_at_once_on_the_card_that_was_free(api, cluster, resources, node, granted):
    """The time limit is too long for the default partition."""
    read_again(api)
    request = {"resources": resources | {"cpus": 2, "memory_gib": 1.5}, "scheduling": {"max_run_duration": "26h"}}
    request["machine"] = {"name": "mine", "command": "echo \"it's\" '$HOME'\nscontrol -d show job $SLURM_JOB_ID"}
    [match] = api.post("/schedule", json=request).json()["nodes"]
    printed = cluster.run(match["command_line"], "ben")
    until(lambda: not cluster.run("squeue -h -n mine"), "it has ended")
    assert printed.startswith("it's $HOME\nJobId=")
    for words in (f"Nodes={node} ", "Mem=1536 ", granted, "NumCPUs=2 ", "TimeLimit=1-02:00:00"):
        assert words in printed


def test_the_line_without_a_command_opens_a_shell(api, cluster):
    read_again(api)
    line = {it["name"]: it["command_line"] for it in api.post("/schedule", json={}).json()["nodes"]}["gpu-1"]
    printed = cluster.run(f"script -qec '{line}' /dev/null", "ada", typed="echo on $SLURMD_NODENAME; exit\n")
    until(lambda: not cluster.run("squeue -h -n bash"), "it has ended")
    assert "on gpu-1" in printed


def test_the_rest_of_a_shared_card_is_free_unless_jobs_are_hidden(api, cluster):
    job = cluster.submit("ben", "-p long -w shared-1 --gres=shard:1 -t 30")
    seen = read_again(api)
    assert free_shares(seen["shared-1"]) == [0, 0, 0.75]
    keep_private(cluster, "jobs")
    try:
        hidden = read_again(api)
        assert free_shares(hidden.pop("shared-1")) == [0, 0, 0]
        assert all(node["free"] == seen[name]["free"] for name, node in hidden.items())
        assert {it["owner"] for of_node in holders(api).values() for it in of_node} == {"Slurm"}
        assert "PrivateData=jobs" in findings(api)[-1][1]
    finally:
        keep_private(cluster, "usage")
        cluster.cancel(job)


def test_a_suspended_job_keeps_its_card(api, cluster):
    cluster.run("scontrol suspend 2,9")
    try:
        node = read_again(api)["gpu-2"]
        assert (node["free"]["cpus"], free_shares(node)) == (16, [0, 0, 0, 1])
        assert [(it["owner"], it["ends_at"]) for it in holders(api)["gpu-2"]] == [("ben", None), ("ada", None)]
    finally:
        cluster.run("scontrol resume 2,9")


@pytest.mark.parametrize("what", ["nodes", "partitions"])
def test_a_login_that_may_not_see_the_cluster_is_told_so(api, cluster, what):
    keep_private(cluster, what)
    try:
        [(tone, words)] = findings(api)
        assert (tone, "must be a Slurm operator" in words) == ("bad", True)
    finally:
        keep_private(cluster, "usage")


def test_a_controller_that_is_stuck_or_gone_is_named_and_the_last_reading_stays(api, cluster):
    before = read_again(api)
    cluster.run("kill -STOP $(cat /run/slurm/controller.pid)")
    assert "gets no answer from Slurm's controller" in findings(api)[0][1]
    cluster.run("kill -KILL $(cat /run/slurm/controller.pid)")
    assert "cannot reach Slurm's controller" in findings(api)[0][1]
    api.post("/sources/hpc/sync")
    until(lambda: api.get("/sources/hpc").json()["status"] == "error", "the reading fails")
    assert api.get(f"/nodes/{before['gpu-1']['id']}").json()["free"] == before["gpu-1"]["free"]
    cluster.run("/usr/sbin/slurmctld")
