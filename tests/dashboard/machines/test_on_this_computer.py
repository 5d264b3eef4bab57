"""The lifecycle on real machines, with the real background work and the real ssh client. Only the clock is hurried."""

import socket
import subprocess
import time
from pathlib import Path

import pytest
from django.utils import timezone

from dashboard.background.leases import wake
from dashboard.base.transactions import writing
from dashboard.inventory.sources import add_source
from dashboard.machines.models import Machine
from scheduler_core.model.ssh_keys import generate_key
from tests.programs import need


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture(autouse=True)
def _this_computer(site, api, admin, tmp_path):
    private, public = generate_key()
    (tmp_path / "key").touch(0o600)
    (tmp_path / "key").write_text(private)
    admin.ssh_keys.create(name="tests", public_key=public)
    add_source("local", "local", {})
    until(lambda: api.get("/nodes").json()["count"])
    yield
    for machine in Machine.objects.alive():
        api.delete(f"/machines/{machine.id}")
    until(lambda: not Machine.objects.alive().exists())


@pytest.fixture
def reach(read):
    return lambda machine, state: until(lambda: (now := read(machine))["state"] == state and now)


@pytest.fixture
def ssh(tmp_path):
    """Strict about the host key from the second login on."""

    def ssh(machine, command):
        options = ["BatchMode=yes", "StrictHostKeyChecking=accept-new", f"UserKnownHostsFile={tmp_path}/known_hosts"]
        target = ["-p", str(machine["ssh_port"]), f"{machine['ssh_name']}@{machine['instance_ip']}"]
        words = [need("ssh"), "-F/dev/null", "-i", tmp_path / "key", *(f"-o{one}" for one in options), *target, command]
        return subprocess.run(words, capture_output=True, text=True, timeout=60).stdout

    return ssh


def hurry(machine, deadline):
    with writing():
        (row := Machine.objects.filter(pk=machine["id"])).update(**{deadline: timezone.now()})
        wake(row)


def answers(machine):
    with socket.socket() as probe:
        return probe.connect_ex((machine["instance_ip"], machine["ssh_port"])) == 0


def test_a_stopped_machine_keeps_its_files_port_and_host_key(launch, reach, act, ssh, api):
    def free_cpus():
        return api.get("/nodes").json()["items"][0]["free"]["cpus"]

    idle = free_cpus()
    machine = reach(launch(machine={"startup_script": "echo once >> ~/runs"}), "running")
    until(lambda: ssh(machine, "cat ~/runs"))
    act(machine, "stop"), reach(machine, "stopped")
    assert (answers(machine), free_cpus()) == (False, idle)
    act(machine, "start")
    assert reach(machine, "running")["ssh_port"] == machine["ssh_port"]
    assert (ssh(machine, "cat ~/runs"), free_cpus()) == ("once\n", idle - 1)


@pytest.mark.parametrize(("action", "state"), [("STOP", "stopped"), ("DELETE", "deleted")])
def test_expiry_ends_a_real_machine(launch, reach, ssh, action, state):
    machine = reach(launch(scheduling={"max_run_duration": "1h", "instance_termination_action": action}), "running")
    home = Path(ssh(machine, "echo ~").strip())
    hurry(machine, "expires_at")
    assert reach(machine, state)["reason"] == "expired"
    assert (answers(machine), home.exists()) == (False, action == "STOP")


def test_a_spot_machine_is_warned_and_then_gives_way(launch, reach, read, ssh, api):
    everything = {"cpus": api.get("/nodes").json()["items"][0]["free"]["cpus"]}
    spot = reach(launch(resources=everything, scheduling={"provisioning_model": "SPOT"}), "running")
    standard = launch(resources=everything)
    assert "it is stopped" in until(lambda: ssh(spot, 'cat "$NODEYARD_NOTICE"'))
    assert read(standard)["state"] == "waiting"
    hurry(spot, "reclaim_at")
    assert ssh(reach(standard, "running"), "echo here") == "here\n"
    assert (read(spot)["state"], read(spot)["reason"], answers(spot)) == ("stopped", "preempted", False)
