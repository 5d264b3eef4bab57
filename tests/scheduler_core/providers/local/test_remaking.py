"""A container that is made anew for other cards or limits loses nothing, wherever that is cut off."""

import json
import shutil
from dataclasses import replace

import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.containers.kit import own_kit
from scheduler_core.providers.local.folder import MachineFolder, machines_root
from scheduler_core.providers.protocol import Refused
from tests.scheduler_core.providers.gpu_tools import ROCM_REPORT, printing
from tests.scheduler_core.providers.local.bench import reach


class Crash(BaseException):
    pass


@pytest.fixture
def stopped(containers):
    machine = containers.launch()
    machine.run("echo 0 > /log; echo volume > /data/file")
    reach(containers.provider.stop, machine.attempt, "stopped")
    return replace(machine.attempt, has_run=True)


@pytest.mark.parametrize(("method", "name"), [("unlink", "saving"), ("unlink", "installed"), ("write", "installed")])
def test_a_crash_loses_nothing_even_if_it_runs_as_it_was_in_between(containers, stopped, podman, method, name):
    real, larger = getattr(MachineFolder, method), replace(stopped, memory_gib=2)

    def crashing(folder, file, *text):
        if file == name:
            raise Crash
        real(folder, file, *text)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MachineFolder, method, crashing)
        with pytest.raises(Crash):
            containers.launch(larger)
    assert containers.provider.observe(stopped).presence == "stopped"
    containers.launch(stopped).run("echo 1 >> /log")
    reach(containers.provider.stop, stopped, "stopped")
    assert containers.launch(larger).run("cat /log /data/file") == "0\n1\nvolume\n"
    containers.clear()
    assert podman.objects() == set()


def test_a_card_whose_device_has_another_number_after_a_boot_gets_a_new_container(containers, podman, program):
    as_null = """for word; do
        shift
        case $word in --device=*) word=--device=/dev/null:${word#*=} ;; --group-add=*) continue ;; esac
        set -- "$@" "$word"
    done"""
    program("podman", f'{as_null}\nexec {podman.bin}/podman "$@"')
    program("rocm-smi", printing(ROCM_REPORT))
    attempt, made = containers.attempt(cards=(Gpu(vendor="AMD", device_id="0000:03:00.0"),)), set()
    for number in (128, 128, 129):
        program("readlink", f"echo /dev/dri/renderD{number}")
        assert containers.launch(attempt).run("ls /dev/dri") == f"renderD{number}\n"
        made.add(podman("ps", "--quiet"))
        reach(containers.provider.stop, attempt := replace(attempt, has_run=True), "stopped")
    assert len(made) == 2


def test_a_save_that_fails_leaves_the_container_as_it_was(containers, stopped, podman, program):
    program("podman", f'[ "$1" != commit ] || {{ echo "no space left" >&2; exit 125; }}\nexec {podman.bin}/podman "$@"')
    with pytest.raises(Refused, match="no space left"):
        containers.launch(replace(stopped, memory_gib=2))
    assert containers.launch(stopped).run("cat /log") == "0\n"


def test_a_save_that_would_fill_the_disk_is_not_begun(containers, stopped, podman, program):
    program("df", "echo heading; echo disk 100 100 0 100% /")
    before = podman.objects()
    with pytest.raises(Refused, match="needs 1 MiB of disk, and 0 MiB are free"):
        containers.launch(replace(stopped, memory_gib=2))
    assert podman.objects() == before


def test_saved_files_whose_folder_was_lost_are_listed_and_deleted(containers, stopped, podman):
    with pytest.raises(Refused, match="GPU-a"):
        containers.launch(replace(stopped, cards=(Gpu(vendor="NVIDIA", device_id="GPU-a"),)))
    podman("rm", "--all")
    shutil.rmtree(containers.site.data_dir)
    assert containers.provider.list_machines().keys() == {stopped.id}
    assert containers.provider.observe(stopped).presence == "stopped"
    with pytest.raises(Refused, match="record is gone"):  # rather than an empty machine in its place
        containers.provider.create(stopped)
    containers.clear()
    assert podman.objects() == set()


def test_one_whose_record_has_no_size_is_not_copied_to_start_as_it_was(containers, stopped, podman):
    path = machines_root(containers.site) / stopped.id / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"cpus": 0, "memory_gib": 0}))
    before = podman.objects()
    containers.launch(stopped)
    assert podman.objects() == before


def test_another_agent_leaves_the_volume_of_a_stopped_container_complete(containers, stopped, podman, monkeypatch):
    def kits():
        return {name for name in podman("volume", "ls", "--quiet").split() if own_kit().digest in name}

    before, newer = kits(), replace(own_kit(), digest="newer")
    monkeypatch.setattr("scheduler_core.providers.host.containers.kit_volume.own_kit", lambda: newer)
    assert containers.launch().run("echo new") == "new\n"
    assert kits() == before
    assert containers.launch(stopped).run("cat /log") == "0\n"
