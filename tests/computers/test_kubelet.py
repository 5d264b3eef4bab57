"""The guest as a Kubernetes node, used with the account that the manual's commands make."""

import os
import subprocess

import pytest

from tests.computers.guest.images import IMAGE
from tests.computers.guest.kubelet import ControlPlane
from tests.computers.manual import commands_in
from tests.computers.team import SCRIPT, slowly
from tests.rigs.sshd import new_key

RAN = "ran in bash at /root with /root, à la 東京"
SIZE = {"cpus": 0.5, "memory_gib": 0.5, "disk_gib": 1}


@pytest.fixture(scope="module")
def cluster(offline):
    cluster = ControlPlane()
    yield cluster
    cluster.end()


@pytest.fixture(scope="module")
def node(cluster, team, tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    (folder / "admin").write_text(cluster.kubeconfig("admin"))
    environment = {"PATH": f"{os.environ['TOOLS']}:/usr/bin", "KUBECONFIG": "admin", "HOME": folder}
    enforcing = "kubectl label namespace nodeyard pod-security.kubernetes.io/enforce=baseline"
    clearing = "kubectl delete clusterrole,clusterrolebinding nodeyard\n"  # the control plane comes with its own
    [commands] = commands_in("sources/kubernetes.md")
    subprocess.run(["sh", "-ec", clearing + commands + enforcing], cwd=folder, env=environment, check=True)
    for name in ("one", "two", "three"):
        cluster.add_volume(name, "local")
    with cluster.guest(folder) as guest:
        cluster.join(guest)
        settings = {"default_image": IMAGE, "storage_class": "local", "ssh_host": "127.0.0.1"}
        team.add_source("cluster", "kubernetes", kubeconfig=(folder / "nodeyard.yaml").read_text(), **settings)
        yield guest


@pytest.fixture(scope="module")
def key(team, tmp_path_factory):
    key = new_key(tmp_path_factory.mktemp("laptop") / "key")
    team.api.post("/me/keys", json={"public_key": key.with_suffix(".pub").read_text()}).raise_for_status()
    return key


@pytest.fixture(scope="module")
def machine(cluster, node, team, key):
    machine = team.reach(team.launch("cluster", resources=SIZE, machine={"startup_script": SCRIPT}), "running")
    yield machine
    print(team.story(machine))
    team.act(machine, "delete", "deleted")
    kinds = ("pods", "services", "persistentvolumeclaims", "secrets")
    left = [it["metadata"]["name"] for kind in kinds for it in cluster.items(f"/api/v1/namespaces/nodeyard/{kind}")]
    assert left == ["token"]


def test_the_documented_rights_are_enough(team, node):
    assert team.api.post("/sources/cluster/test").json()["ok"]


def test_a_job_ends_with_its_exit_code_and_log(team, node):
    """First, since the other tests' machine holds the guest's one CPU."""
    work = {"command": 'echo "trained with $TOKEN"; exit 4', "env": {"TOKEN": "s3cret"}}
    job = team.launch("cluster", resources=SIZE, machine=work, scheduling={"instance_termination_action": "DELETE"})
    assert team.reach(job, "deleted")["exit_code"] == 4, team.story(job)
    assert "trained with s3cret" in team.log(job)


def test_its_script_runs_in_its_home_with_its_own_interpreter(team, machine):
    slowly(lambda: team.get(f"/machines/{machine['id']}")["script_exit_code"] == 3, "the script ends")
    assert RAN in team.log(machine)


def test_its_limits_hold_and_it_answers_at_its_node_port(node, machine, key):
    limits = node.run("cd /sys/fs/cgroup; cat cpu.max memory.max", key=key, port=machine["ssh_port"])
    assert limits.splitlines() == ["50000 100000", str(2**29)]


def test_its_terminal_has_a_shell(team, machine):
    with team.terminal(machine) as terminal:
        assert terminal.run("tty").startswith("/dev/pts/")


def test_it_keeps_its_files_through_a_stop_and_takes_a_new_key_through_the_tunnel(team, machine):
    team.ssh(machine, "echo kept > /root/work")
    team.act(machine, "stop", "stopped")
    team.act(machine, "start", "running")
    assert team.ssh(machine, "cat /root/work /root/runs").splitlines() == ["kept", RAN]
