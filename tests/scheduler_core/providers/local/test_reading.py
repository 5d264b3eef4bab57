import os
import socket

import psutil
import pytest
from pydantic import ValidationError

from scheduler_core.providers.host.commands import CommandTimeout
from scheduler_core.providers.host.gpus import nvidia
from scheduler_core.providers.local import LocalConfig
from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.scheduler_core.providers.gpu_tools import ROCM_REPORT, card, nvidia_report, printing, process


def test_this_computer_is_one_node_that_fits_the_starter_whatever_the_reserve(plain):
    plain.config = LocalConfig(reserved_cpus=9999, reserved_memory_gib=9999, default_cpus=3)
    reading = plain.reader.read()
    (node,), traits = reading.nodes, reading.traits
    assert (node.name, node.cpus - node.reserved_cpus) == (socket.gethostname(), 1)
    assert 1 <= node.memory_gib - node.reserved_memory_gib < 2
    assert node.disk_gib - node.reserved_disk_gib == pytest.approx(psutil.disk_usage(plain.folder).free / 2**30, abs=2)
    assert (traits.launches, traits.isolated, traits.runs_images, traits.default_cpus) == (True, False, False, 3)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_only_the_cpus_that_we_may_use_are_counted(plain):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        (node,) = plain.reader.read().nodes
    finally:
        os.sched_setaffinity(0, allowed)
    assert (node.cpus, node.reserved_cpus) == (1, 0)


def test_a_busy_card_names_its_user_and_program(plain, program):
    mine, hidden = process(os.getpid(), name="/opt/bin/train"), process(2**22 + 1, name="serve")
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", mine), card("GPU-b", hidden, bus=2))))
    workloads = plain.reader.read().nodes[0].workloads
    assert {(work.owner, work.name, work.cards) for work in workloads} == {
        (psutil.Process().username(), "train", (0,)),
        ("", "serve", (1,)),
    }


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo 'no driver'; exit 9", "no driver"), ("echo 'no libc' >&2; exit 127", "no libc"), ("sleep 600", "in time")],
)
def test_a_gpu_tool_that_fails_or_hangs_takes_away_only_its_cards(plain, program, monkeypatch, script, cause):
    if cause == "in time":
        monkeypatch.setattr(nvidia, "ANSWER_SECONDS", 1)
    program("nvidia-smi", script)
    program("rocm-smi", printing(ROCM_REPORT))
    reading = plain.reader.read()
    (node,), (warning,) = reading.nodes, reading.warnings
    assert (node.status, [(gpu.vendor, gpu.condition) for gpu in node.gpus]) == ("up", [("AMD", "ok")] * 2)
    assert cause in node.gpu_faults["NVIDIA"]
    assert cause in warning


@pytest.mark.parametrize(("name", "is_unified"), [("NVIDIA GB10", True), ("NVIDIA L4", False)])
def test_only_a_card_on_the_cpus_chip_has_the_computers_memory(plain, program, name, is_unified):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", name=name, memory="N/A"))))
    (node,) = plain.reader.read().nodes
    assert node.gpus[0].memory_gib == (pytest.approx(node.memory_gib, rel=0.1) if is_unified else None)


def test_a_command_that_never_stops_printing_is_ended():
    with pytest.raises(CommandTimeout):
        LocalRun(600)(["yes"])


def test_an_unknown_runtime_names_the_choices(plain):
    with pytest.raises(ProviderError, match=r"“lxc”\. Use one of: auto, docker, podman, process"):
        plain.provider_with("lxc").read()


def test_without_a_working_engine_auto_is_a_plain_process_and_a_forced_one_launches_nothing(plain, program):
    for engine in ("docker", "podman"):
        program(engine, "echo 'out of order' >&2; exit 1")
    fallback, forced = (plain.provider_with(runtime).read().traits for runtime in ("auto", "docker"))
    assert (fallback.runtime, fallback.isolated, forced.launches) == ("Plain process", False, False)
    assert "out of order" in fallback.caveats[-1]
    with pytest.raises(Refused, match="out of order"):
        plain.provider_with("docker").create(plain.attempt())
    with pytest.raises(Refused, match="Only admins"):
        plain.provider_with("auto").create(plain.attempt(isolated_only=True))


@pytest.mark.parametrize(
    "setting",
    [{"default_image": "-x"}, {"listen_address": "all"}, {"ssh_host": "a; b"}, {"ssh_host": "a:22"}, {"other": 1}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        LocalConfig(**setting)
