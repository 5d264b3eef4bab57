"""A computer takes launches only if they would work. Its engine, loginctl and GPU tools are scripts."""

import json
import os
import re
import uuid
from types import SimpleNamespace

import pytest

from scheduler_core.providers.host.containers import choice
from scheduler_core.providers.local import LocalConfig, LocalProvider
from scheduler_core.providers.protocol import AttemptSpec, Refused, Site
from scheduler_core.providers.ssh import KIND, SshConfig
from scheduler_core.providers.ssh.launcher import handle_for
from tests.rigs.sshd import lab
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing
from tests.scheduler_core.providers.host.scripted_engine import (
    NO_SUBORDINATE_IDS,
    OLD_DRIVER,
    docker_info,
    engine_script,
    failing,
    podman_info,
)
from tests.scheduler_core.providers.host.settled import Settled

__all__ = ["lab"]

NO_SESSION = failing("Failed to get user: User ID 999 is not logged in or lingering")
# In a tar file the owner's number is the only place for these digits.
REFUSES_OTHERS_FILES = f"""
[ "$1" != import ] || case $(tr -d '\\0') in *00000520000052*) {failing(NO_SUBORDINATE_IDS)} ;; esac"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    site = Site(uuid.uuid4().hex, tmp_path / "data")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    for name in ("docker", "podman", "loginctl", "nvidia-modprobe"):
        install(name, "exit 1")
    provider = LocalProvider(LocalConfig(), site)
    return SimpleNamespace(install=install, reader=provider, launcher=provider, site=site, name="here")


@pytest.fixture
def there(lab, tmp_path):
    host = lab.host()
    config, site = SshConfig(**lab.settings(host)), Site(uuid.uuid4().hex, tmp_path / "data")
    reader, launcher = KIND.reader(config, site), KIND.launcher(config, site)
    return SimpleNamespace(install=host.install, reader=reader, launcher=launcher, name=host.name)


@pytest.fixture(params=["here", "there"])
def computer(request):
    return request.getfixturevalue(request.param)


def node_of(computer):
    return Settled(computer.reader).read().nodes[0]


def assert_takes_no_launches(computer, fix):
    node = node_of(computer)
    assert (node.status, bool(re.search(fix, node.obstacle))) == ("up", True), node.obstacle
    first = Settled(computer.reader).check()[0]
    assert (first.tone, node.obstacle in first.fix) == ("bad", True)
    with pytest.raises(Refused, match=fix):
        computer.launcher.create(AttemptSpec("a", "", computer.name, handle=handle_for(computer.name)))
    assert computer.launcher.list_machines() == {}


def test_without_linger_it_takes_no_launches_until_the_next_reading_finds_it_on(computer):
    computer.install("podman", engine_script(podman_info()))
    computer.install("loginctl", "echo Linger=no")
    assert_takes_no_launches(computer, r"“sudo loginctl enable-linger \S+”")
    computer.install("loginctl", "echo Linger=yes")
    assert node_of(computer).obstacle == ""


@pytest.mark.parametrize(
    ("program", "info", "loginctl", "is_refused"),
    [
        ("docker", docker_info(SecurityOptions=["name=rootless"]), "echo Linger=no", True),
        ("docker", docker_info(), "echo Linger=no", False),
        ("podman", podman_info(rootless=False), "echo Linger=no", False),
        ("podman", podman_info(session=False), "echo Linger=no", False),
        ("podman", podman_info(), NO_SESSION, False),
    ],
    ids=["rootless Docker", "a daemon", "root", "a system service", "no session"],
)
def test_linger_is_needed_only_where_containers_hang_on_a_session(here, program, info, loginctl, is_refused):
    here.install(program, engine_script(info))
    here.install("loginctl", loginctl)
    reading = here.reader.read()
    assert (reading.traits.runtime, bool(reading.nodes[0].obstacle)) == (f"{program.title()} container", is_refused)


def test_without_subordinate_ids_it_takes_no_launches_and_is_tried_again(computer, monkeypatch):
    alone = podman_info(session=False, subordinate_ids=False)
    computer.install("podman", engine_script(alone, REFUSES_OTHERS_FILES))
    taken = printing("ada:100000:65536\nbob:165536:65536\n")
    computer.install("cat", f'[ "$1" = /etc/subuid ] || exec /bin/cat "$@"\n{taken}')
    assert_takes_no_launches(computer, r":231072:65536 \| sudo tee -a /etc/subuid /etc/subgid.*podman system migrate")
    computer.install("podman", engine_script(alone))  # as with ignore_chown_errors
    monkeypatch.setattr(choice, "RETRY_SECONDS", 0)
    assert node_of(computer).obstacle == ""


def test_a_user_who_has_been_given_subordinate_ids_is_not_given_more(here):
    here.install("podman", engine_script(podman_info(subordinate_ids=False), REFUSES_OTHERS_FILES))
    here.install("id", "echo ada")
    here.install("cat", '[ "$1" = /etc/subuid ] || exec /bin/cat "$@"\necho ada:100000:65536; echo ada:100000:65536')
    assert "newuidmap is installed there, and then runs as ada “podman system migrate”" in node_of(here).obstacle


def test_a_docker_daemon_that_has_stopped_since_its_trial_is_an_obstacle(here):
    here.install("docker", engine_script(docker_info()))
    assert node_of(here).obstacle == ""
    here.install("docker", failing("Cannot connect to the Docker daemon"))
    assert node_of(here).obstacle == "has no container runtime that works"
    assert [(found.tone, "Cannot connect" in found.text) for found in here.reader.check()] == [("bad", True)]


def test_the_last_answer_stands_while_a_failed_trial_is_slowly_repeated(there, monkeypatch):
    there.install("podman", engine_script(podman_info(session=False)))
    there.install("docker", failing("Cannot connect to the Docker daemon"))
    assert node_of(there).obstacle == ""
    there.install("docker", '[ "$1" != --version ] || exec sleep 60')
    monkeypatch.setattr(choice, "RETRY_SECONDS", 0)
    monkeypatch.setattr("scheduler_core.providers.ssh.reader.TRIAL_WAIT_SECONDS", 0)
    assert there.reader.read().nodes[0].obstacle == ""


@pytest.mark.parametrize(
    ("program", "info", "is_refused"),
    [
        ("podman", podman_info(session=False), True),
        ("docker", docker_info(DockerRootDir="/tmp"), True),
        ("docker", docker_info(DockerRootDir="/out/of/sight"), False),
    ],
    ids=["Podman", "a daemon", "a daemon that sees other folders than we do"],
)
def test_without_a_mounts_folder_it_takes_no_launches_until_that_is_back(here, tmp_path, program, info, is_refused):
    here.install(program, engine_script(info))
    mounts = [f"{tmp_path}/homes/{{user}}:/work", f"{tmp_path}/nfs/sets:/sets:ro"]
    reader = LocalProvider(LocalConfig(mounts=mounts), here.site)
    assert (f"lacks the folder {tmp_path}/nfs/sets" in reader.read().nodes[0].obstacle) == is_refused
    (tmp_path / "nfs/sets").mkdir(parents=True)
    assert reader.read().nodes[0].obstacle == ""


@pytest.mark.parametrize(
    ("program", "info"), [("podman", podman_info(session=False)), ("docker", docker_info(DockerRootDir="/tmp"))]
)
def test_a_folder_that_is_closed_to_the_login_is_no_obstacle_to_a_daemon(lab, tmp_path, program, info):
    host = lab.host()
    host.install(program, engine_script(info))
    (lab.folder / "closed/sets").mkdir(parents=True)
    (lab.folder / "closed").chmod(0o600)
    config = SshConfig(**lab.settings(host, mounts=[f"{lab.folder}/closed/sets:/sets:ro"]))
    (node,) = KIND.reader(config, Site(uuid.uuid4().hex, tmp_path)).read().nodes
    assert node.obstacle.startswith("lacks the folder") if program == "podman" else node.obstacle == ""


def test_a_slow_engine_passes_its_trial_and_one_that_hangs_does_not(here, monkeypatch):
    monkeypatch.setattr("scheduler_core.providers.local.computer.ThisComputer.trial_seconds", 4)
    here.install("docker", "exec sleep 600")
    here.install("podman", engine_script(podman_info(session=False), "sleep 0.4"))
    assert Settled(here.reader).read().traits.runtime == "Podman container"


def with_an_old_driver(computer):
    hook = f'[ "$1" != start ] || case $made in *"REQUIRE_CUDA=cuda>=12.8"*) {failing(OLD_DRIVER)} ;; esac'
    image = json.dumps([{"Id": "a", "Config": {"Env": ["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla"]}}])
    pulled = f'case "$*" in "image inspect"*/lab/new) {printing(image)}; exit ;; esac'
    computer.install("docker", engine_script(docker_info(), f"{hook}\n{pulled}"))
    computer.install("nvidia-smi", printing(nvidia_report(card("GPU-a", name="NVIDIA GeForce RTX 4090"))))


def test_a_driver_too_old_for_the_default_image_blocks_the_cards_with_the_fix(computer):
    with_an_old_driver(computer)
    node = node_of(computer)
    assert (node.obstacle, node.gpus[0].condition) == ("", "blocked")
    assert re.match(r"The NVIDIA driver is too old for nvidia/cuda:12\.8.* Upgrade the", node.gpus[0].reason)
    (finding,) = (found for found in Settled(computer.reader).check() if found.tone == "bad")
    assert ("cuda>=12.8" in finding.text, "default image" in finding.fix) == (True, True)


def with_file(computer, path, text):
    computer.install("cat", f'[ "$1" = {path} ] || exec /bin/cat "$@"\n{printing(text)}')


def test_cards_that_passed_are_tried_again_once_the_driver_has_changed(computer):
    computer.install("docker", engine_script(docker_info()))
    computer.install("nvidia-smi", printing(nvidia_report(card("GPU-a", name="NVIDIA GeForce RTX 4090"))))
    module = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}\nGCC version:  gcc version 12.2.0 (Debian 12.2.0-14)"
    with_file(computer, "/proc/driver/nvidia/version", module.format("570.86.15  Thu Jan 23 23:23:10 UTC 2025"))
    assert node_of(computer).gpus[0].condition == "ok"
    with_an_old_driver(computer)
    with_file(computer, "/proc/driver/nvidia/version", module.format("535.216.01  Tue Sep 17 16:54:04 UTC 2024"))
    assert "driver is too old" in node_of(computer).gpus[0].reason


def test_an_engine_that_passed_is_tried_again_once_the_subordinate_ids_have_changed(computer):
    computer.install("podman", engine_script(podman_info(session=False)))
    with_file(computer, "/etc/subuid", "ada:100000:65536\nlab:165536:65536")
    assert node_of(computer).obstacle == ""
    computer.install("podman", engine_script(podman_info(session=False, subordinate_ids=False), REFUSES_OTHERS_FILES))
    with_file(computer, "/etc/subuid", "ada:100000:65536")
    assert "for lack of subordinate ids" in node_of(computer).obstacle


def test_another_default_image_counts_at_once_and_by_its_own_needs(here):
    with_an_old_driver(here)
    providers = [LocalProvider(LocalConfig(default_cuda_image=name), here.site) for name in ("lab/new", "lab/old")]
    assert [one.read().nodes[0].gpus[0].condition for one in (here.reader, *providers)] == ["blocked", "blocked", "ok"]


@pytest.mark.parametrize(
    ("info", "said", "unsaid"),
    [
        (podman_info("3.4.4"), "Install Podman 4.1", "cdi generate"),
        (podman_info("4.9.3"), "--feature-flag no-additional-gids-for-device-nodes", "SELinux"),
        (podman_info("5.10.0-dev", selinux=True), "container_use_devices", "--feature-flag"),
    ],
)
def test_the_fix_for_cards_suits_the_podman_and_is_on_the_node(here, info, said, unsaid):
    no_cdi = failing("Error: setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=GPU-a")
    here.install("podman", engine_script(info, f'[ "$1" != start ] || case $made in *nvidia.com*) {no_cdi} ;; esac'))
    here.install("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    reason = node_of(here).gpus[0].reason
    assert (said in reason, unsaid in reason, "unresolvable" in reason) == (True, False, False)


def test_an_amd_cards_further_partitions_are_blocked_and_its_first_is_not(here):
    sizes = {"VRAM Total Memory (B)": str(24 * 2**30), "Card Series": "AMD Instinct MI300X"}
    report = {f"card{index}": {"PCI Bus": f"0000:FE:00.{index}", **sizes} for index in range(2)}
    here.install("rocm-smi", printing(json.dumps(report)))
    here.install("readlink", 'case "$*" in *:00.1-render*) exit 1 ;; esac; echo /dev/dri/renderD128')
    here.install("docker", engine_script(docker_info()))
    first, second = node_of(here).gpus
    assert (first.condition, second.condition, "partition" in second.reason) == ("ok", "blocked", True)


def test_this_computers_disk_is_the_one_that_containers_write_to(here):
    here.install("docker", engine_script(docker_info(DockerRootDir="/dev")))
    here.install("df", f'[ "$2" = /dev ] && printf "Filesystem\\n/dev/sdb {7 * 2**20} 0 {7 * 2**20} 0%% /dev\\n"')
    assert node_of(here).disk_gib == 7
