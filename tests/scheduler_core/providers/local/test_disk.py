"""Free disk. A "GiB" is a MiB here, and the disk's free space is set by the test, since others write to it too."""

import json
import shutil
import subprocess

import pytest

from scheduler_core.providers.host import disk
from scheduler_core.providers.host.folder import MachineRecord
from scheduler_core.providers.local.folder import MachineFolder
from tests.scheduler_core.providers.gpu_tools import printing
from tests.scheduler_core.providers.host.scripted_engine import docker_info
from tests.scheduler_core.providers.local.bench import reach

MIB = 2**20


class Space:
    """A df that gives the disk under `folder` 1000 MiB, of which `free_mib` are free, and leaves other disks alone."""

    def __init__(self, program, folder):
        df, self._file = shutil.which("df"), folder / "free-kib"
        device, kib = subprocess.check_output([df, "-Pk", folder], text=True).splitlines()[1].split()[:2]
        rule = f'$1 == "{device}" && $2 == {kib} {{ $2 = {1000 * 1024}; getline $4 < "{self._file}" }} 1'
        program("df", f"{df} \"$@\" | awk '{rule}'")
        self.leave(500)

    def leave(self, free_mib):
        self.free_mib = free_mib
        self._file.write_text(f"{free_mib * 1024}\n")


@pytest.fixture(autouse=True)
def space(program, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "GIB", MIB)
    monkeypatch.setattr(disk, "WAIT_SECONDS", 60)
    monkeypatch.setattr(disk, "MEASURE_EVERY_SECONDS", 0)
    monkeypatch.setattr(disk, "MEASURE_EVERY_SECONDS_WHEN_FULL", 0)
    return Space(program, tmp_path)


def reserved(bench):
    return bench.reader.read().nodes[0].reserved_disk_gib


def write(machine, space, path, mib):
    machine.run(f"dd if=/dev/urandom of={path} bs={MIB} count={mib}; sync {path}")
    space.leave(space.free_mib - mib)


def test_files_within_the_claim_are_not_reserved_too_running_or_stopped(plain, space):
    machine = plain.launch(disk_gib=300)
    write(machine, space, "file", 4)
    assert reserved(plain) == 500
    reach(plain.provider.stop, machine.attempt, "stopped")
    assert reserved(plain) == 500


def test_a_containers_layer_is_measured_and_frees_disk_only_where_it_can_be_looked_into(containers, podman, space):
    machine = containers.launch(disk_gib=300)
    before = containers.reader.read()
    write(machine, space, "file", 4)
    reach(containers.provider.stop, machine.attempt, "stopped")
    after = containers.reader.read()
    assert after.disk_uses[0].written_gib - before.disk_uses[0].written_gib == pytest.approx(4, abs=1)
    more = 4 if podman("info", "--format={{.Store.GraphDriverName}}") == "vfs" else 0
    assert after.nodes[0].reserved_disk_gib - before.nodes[0].reserved_disk_gib == pytest.approx(more, abs=1)


def test_the_holes_in_a_sparse_file_free_nothing(plain):
    plain.launch(disk_gib=300).run(f"dd if=/dev/null of=sparse bs={MIB} seek=50")
    assert reserved(plain) == 500


def test_a_containers_volumes_are_its_files_too(containers, space):
    machine = containers.launch(disk_gib=300)
    before = reserved(containers)
    write(machine, space, "/data/file", 4)
    assert reserved(containers) == pytest.approx(before, abs=1)


@pytest.mark.parametrize(("claim", "expected"), [(10, 500), (3, 501), (0, 504)])
def test_files_past_the_claim_stay_reserved(plain, space, claim, expected):
    write(plain.launch(disk_gib=claim), space, "file", 4)
    assert reserved(plain) == expected


def test_a_figure_is_kept_but_never_counts_files_that_may_be_gone(plain, space, monkeypatch):
    monkeypatch.setattr(disk, "MEASURE_EVERY_SECONDS", 600)
    machine = plain.launch(disk_gib=10)
    write(machine, space, "first", 4)
    assert reserved(plain) == 500
    write(machine, space, "second", 2)
    assert reserved(plain) == 502
    machine.run("rm first second")
    space.leave(500)
    assert reserved(plain) == 500


@pytest.mark.parametrize("script", ["sleep 600", "exit 1"])
def test_files_that_cannot_be_measured_stay_reserved(plain, space, program, monkeypatch, script):
    write(plain.launch(disk_gib=10), space, "file", 4)
    assert reserved(plain) == 500
    monkeypatch.setattr(disk, "MEASURE_SECONDS", 0.2)
    program("du", script)
    assert reserved(plain) == 504


def test_a_reading_does_not_wait_for_a_slow_measurement(plain, space, program, monkeypatch, tmp_path):
    write(plain.launch(disk_gib=10), space, "file", 4)
    monkeypatch.setattr(disk, "WAIT_SECONDS", 0)
    program("du", f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo 4096 total")
    assert reserved(plain) == 504
    (tmp_path / "go").touch()


@pytest.mark.parametrize(("store", "expected"), [("{here}", 4), ("/dev", 0), ("/no/such", 0)])
def test_dockers_figure_frees_nothing_and_counts_only_on_the_same_disk(plain, program, store, expected):
    info = printing(json.dumps(docker_info(DockerRootDir=store.format(here=plain.folder))))
    answers = f'info*) {info};; *--size*) echo {4 * MIB};; *) echo "[{{}}]"'
    program("docker", f'case "$*" in {answers};; esac')
    folder = MachineFolder(plain.site, "made-by-docker", run=None)
    folder.make()
    folder.save(MachineRecord("docker", "127.0.0.1", 0, "root", "", "", disk_gib=10))
    seen = plain.reader.read()
    shutil.rmtree(folder.path)
    assert (seen.nodes[0].reserved_disk_gib, seen.disk_uses[0].written_gib) == (500, expected)


def test_a_reading_says_how_far_a_machine_is_over_whether_the_disk_is_nearly_full_and_whether_it_writes(plain, space):
    def use():
        [use] = plain.reader.read().disk_uses
        return round(use.over_gib), use.disk_is_nearly_full, use.is_growing

    machine = plain.launch(disk_gib=1)
    write(machine, space, "first", 4)
    assert use() == (3, False, False)
    space.leave(40)
    assert use() == (3, True, False)
    write(machine, space, "second", 2)
    assert use() == (5, True, True)


def test_a_machine_that_holds_no_disk_may_write_a_hundredth_of_it(plain, space):
    machine = plain.launch()
    write(machine, space, "file", 12)
    assert [round(use.over_gib) for use in plain.reader.read().disk_uses] == [2]
