"""The commands for what cannot be run here: Docker, GPUs and enforced limits."""

import json

import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.guest import read_output
from scheduler_core.providers.host.commands import CommandResult
from scheduler_core.providers.host.containers.container import thread_limit
from scheduler_core.providers.host.containers.engine import Blueprint, Engine
from scheduler_core.providers.host.containers.facts import read_facts
from scheduler_core.providers.host.containers.images import checked_image
from scheduler_core.providers.host.containers.trial import EnforcedLimits, try_engine
from scheduler_core.providers.host.gpus.nvidia import read_nvidia
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.scheduler_core.providers.gpu_tools import MIG_LISTING, card, nvidia_report
from tests.scheduler_core.providers.host.scripted_engine import SEEN, docker_info

NVIDIA_CARDS = [Gpu(vendor="NVIDIA", device_id="GPU-other"), Gpu(vendor="NVIDIA", device_id="MIG-small")]


REPORT = nvidia_report(
    card("GPU-other", more="<minor_number>5</minor_number>"),
    card("GPU-a", bus=2, mig=[2, 9], more="<minor_number>3</minor_number>"),
)
MIG_MINORS = "config 1\ngpu3/gi2/access 426\ngpu3/gi2/ci0/access 427\ngpu3/gi9/access 489\ngpu3/gi9/ci0/access 490\n"


def create_command(program, cards=(), **plan):
    commands = []

    def run(argv, stdin=b"", seconds=None):
        commands.append(argv)
        if argv[0] == "readlink":
            found = ["/dev/dri/renderD129" if "by-path" in path else path for path in argv[2:] if "tools" not in path]
            return CommandResult(int(len(found) < len(argv[2:])), "\n".join(found))
        return CommandResult(0, MIG_MINORS if argv[0] == "cat" else MIG_LISTING if "-L" in argv else REPORT)

    engine, ids = Engine(program, run, "site"), [gpu.device_id for gpu in cards]
    files = engine.device_files(cards, lambda: [one for one in read_nvidia(run).cards if one.gpu.device_id in ids])
    engine.create("name", Blueprint("image", [], cards=cards, device_files=files, **plan))
    return commands[-1]


def gpu_options(command):
    return [word for word in command if word.startswith(("--gpus", "--device", "--env=NVIDIA"))]


def test_a_container_gets_exactly_its_cards():
    visible = "--env=NVIDIA_VISIBLE_DEVICES="
    assert gpu_options(create_command("docker")) == [f"{visible}void"]
    assert gpu_options(create_command("docker", cards=NVIDIA_CARDS)) == [
        f"{visible}GPU-other,MIG-small",
        '--gpus="device=GPU-other,MIG-small"',
        *(f"--device=/dev/nvidia{end}" for end in ("ctl", "-uvm", "5", "3")),
        *(f"--device=/dev/nvidia-caps/nvidia-cap{minor}" for minor in (489, 490)),
    ]
    assert gpu_options(create_command("podman", cards=NVIDIA_CARDS))[1:] == [
        "--device=nvidia.com/gpu=GPU-other",
        "--device=nvidia.com/gpu=MIG-small",
    ]
    assert gpu_options(create_command("docker", cards=[Gpu(vendor="AMD", device_id="0000:03:00.0")])) == [
        f"{visible}void",
        "--device=/dev/kfd",
        "--device=/dev/dri/renderD129",
    ]


def test_limits_leave_no_swap_and_the_port_stays_on_its_address():
    command = create_command("docker", cpus=1.5, memory_bytes=2048, listen=("::1", 20000))
    assert {"--cpus=1.5", "--memory=2048", "--memory-swap=2048", "--publish=[::1]:20000:22"} <= set(command)


@pytest.mark.parametrize(("refused", "limits"), [("--none", (True, True)), ("--cpus", (False, True)), ("--m", (0, 0))])
def test_a_trial_drops_the_limits_that_an_engine_refuses(refused, limits):
    made = []

    def run(argv, stdin=b"", seconds=None):
        if argv[1] == "create":
            made[:] = argv
            return CommandResult(int(any(word.startswith(refused) for word in argv)))
        if argv[1] == "container":
            return CommandResult(1, errors="Error: No such container: trial")
        seen = {
            "cpu_microseconds": "90000" if "--cpus=0.9" in made else "max",
            "memory_bytes": "536870912" if "--memory=536870912" in made else "max",
        }
        return CommandResult(0, json.dumps(seen))

    assert try_engine(Engine("docker", run, "site")) == EnforcedLimits(*limits)


@pytest.mark.parametrize(
    ("program", "unasked", "asked", "is_set"),
    [
        ("podman", "2048", "5000", True),
        ("podman", "4915", "4915", False),
        ("podman", "", "", False),
        ("docker", "4915", "5000", False),
    ],
)
def test_podmans_limit_on_threads_is_replaced_where_the_trial_sees_ours_hold(program, unasked, asked, is_set):
    made = []

    def run(argv, stdin=b"", seconds=None):
        if argv[1] == "create":
            made[:] = argv
        if argv[1] == "container":
            return CommandResult(1, errors="Error: No such container: trial")
        return CommandResult(0, json.dumps(SEEN | {"threads": asked if "--pids-limit=5000" in made else unasked}))

    assert try_engine(Engine(program, run, "site")).threads == is_set


def test_the_limit_on_threads_grows_with_the_machine():
    assert [thread_limit(cpus) for cpus in (0.5, 64, 5000)] == [16_384, 262_144, 4_194_304]


CONTAINERD = {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}


@pytest.mark.parametrize(
    ("info", "settings", "store"),
    [
        ({}, "", "/big/docker"),
        (CONTAINERD, 'disabled_plugins = ["cri"]\n#root = "/no"\n', "/var/lib/containerd"),
        (CONTAINERD, "root = '/fast/containerd'\n[plugins.x]\nroot = '/no'\n", "/fast/containerd"),
        (CONTAINERD | {"Containerd": {"Address": "/var/run/docker/containerd/containerd.sock"}}, "", "/big/docker"),
    ],
)
def test_dockers_store_is_containerds_where_that_holds_the_layers(info, settings, store):
    def run(argv, stdin=b"", seconds=None):
        return CommandResult(0, settings if argv[0] == "cat" else json.dumps(docker_info(**info)))

    assert read_facts(Engine("docker", run, "site")).folders == (store, "/big/docker")


def test_a_daemon_that_is_down_is_neither_an_absent_container_nor_a_refusal():
    engine = Engine(
        "docker", lambda *_: CommandResult(1, errors="dial unix: connect: no such file or directory"), "site"
    )
    for call in (engine.state, engine.start, engine.remove, lambda name: engine.create(name, Blueprint("image", []))):
        with pytest.raises(ProviderError, match="dial unix") as caught:
            call("name")
        assert not isinstance(caught.value, Refused)


@pytest.mark.parametrize("name", ["--privileged", "-v/:/host", "a b", "a;b", "a\nb", "dir:/etc", "Ubuntu", "a" * 501])
def test_what_is_not_an_image_name_is_refused(name):
    with pytest.raises(Refused, match="not an image name"):
        checked_image(name)


@pytest.mark.parametrize(
    ("name", "pulled"),
    [
        (" ubuntu:24.04 ", "docker.io/library/ubuntu:24.04"),
        ("oci-archive:file", "docker.io/library/oci-archive:file"),
        ("team/tool", "docker.io/team/tool"),
        ("dir:5000/tool", "dir:5000/tool"),
        (f"registry.example/tool@sha256:{'a' * 64}", f"registry.example/tool@sha256:{'a' * 64}"),
    ],
)
def test_an_image_always_comes_from_a_registry(name, pulled):
    assert Engine("podman", None, "site").pull_command(checked_image(name))[-1] == f"docker://{pulled}"


@pytest.mark.parametrize("head", ["9" * 5000 + " 0 0", "0 -1 0", "running 0"])
@pytest.mark.parametrize("body", ["", "A\n", "é\0\n"])
def test_a_report_that_was_written_over_is_none(head, body):
    assert read_output(f"nodeyard-output {head}\n{body}nodeyard-end\n") is None
    assert read_output(f"nodeyard-output 0 0 3\n{body}") is None
