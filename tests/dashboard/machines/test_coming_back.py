"""A stopped container whose card was taken, through the API, on real Podman with made-up cards."""

import os

import pytest

from dashboard.inventory.models import Node
from dashboard.inventory.sources import add_source
from dashboard.machines.models import Machine
from tests.rigs.podman import IMAGE, podman
from tests.rigs.ports import machine_ports
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing
from tests.scheduler_core.providers.local import bench

__all__ = ["podman"]

REQUEST = {"resources": {"gpus": 1, "cpus": 0.5, "memory_gib": 0.25}, "machine": {"image": IMAGE}}
# Podman knows no card here, so each becomes a device that any computer has.
AS_DEVICES = """for word; do
    shift
    case $word in --device=nvidia.com/gpu=*) word=--device=/dev/null:/dev/${word##*=}; card=yes ;; esac
    set -- "$@" "$word"
done
[ -z "$card" ] || { shift; set -- create --device=/dev/null:/dev/nvidiactl "$@"; }"""
WRITE = "echo home > ~/f; echo etc > /etc/f; echo tmp > /tmp/f; echo volume > /data/f; chown 7:8 /etc/f; rm /bin/vi"
READ = "cat f /etc/f /tmp/f /data/f; stat -c %u:%g /etc/f; ls /bin/vi; ls /dev|grep GPU; echo $NVIDIA_VISIBLE_DEVICES"
FILES = ["home", "etc", "tmp", "volume", "7:8"]


@pytest.fixture
def two_cards(podman, tmp_path, monkeypatch, settings):
    report = nvidia_report(card("GPU-a"), card("GPU-b", bus=2))
    programs = {"nvidia-smi": printing(report), "podman": f'{AS_DEVICES}\nexec {podman.bin}/podman "$@"'}
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    settings.LOCAL_RUNTIME = "podman"


def test_it_starts_on_another_card_or_none_with_all_its_files(two_cards, site, admin, api_as, podman, tmp_path):
    api, laptop = api_as(admin), bench.Bench(None, tmp_path, None)
    admin.ssh_keys.create(name="laptop", public_key=laptop.key.with_suffix(".pub").read_text().strip())
    add_source("local", "local", machine_ports())
    until(Node.objects.exists, "the computer is read")

    def reach(reply, state):
        assert reply.status_code == 202, reply.text
        found = Machine.objects.filter(pk=reply.json().get("items", [reply.json()])[0]["id"])
        machine = until(found.filter(state__in=(state, "failed")).first, f"it is {state}")
        assert machine.state == state, machine.message
        return machine

    def act(machine, action, state, **body):
        return reach(api.post(f"/machines/{machine.id}/{action}", json=body), state)

    def run(machine, command):
        return bench.Machine(laptop, machine.attempt, machine.ssh).run(command).split()

    mine = reach(api.post("/machines", json=REQUEST), "running")
    assert run(mine, f"{WRITE}; {READ}") == [*FILES, "GPU-a", "GPU-a"]
    act(mine, "stop", "stopped")
    other = reach(api.post("/machines", json=REQUEST), "running")
    assert other.card_indexes == [0]

    act(mine, "start", "running")
    assert run(mine, f"{READ}; echo more >> /etc/f") == [*FILES, "GPU-b", "GPU-b"]
    act(mine, "stop", "stopped")
    act(mine, "start", "running", resources={"gpus": 0})
    assert run(mine, READ) == [*FILES[:2], "more", *FILES[2:], "void"]

    for machine in (mine, other):
        reach(api.delete(f"/machines/{machine.id}"), "deleted")
    assert podman.objects() == set()
