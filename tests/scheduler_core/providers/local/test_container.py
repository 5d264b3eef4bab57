"""What is particular to containers, on rootless Podman."""

import json
import shutil
import socket
from dataclasses import replace

import psutil
import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.containers.engine import UNUSED_SECONDS
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process
from tests.scheduler_core.providers.local.bench import reach


def test_auto_passes_over_a_docker_that_does_not_work_and_the_trial_leaves_nothing(containers, program, podman):
    program("docker", "echo 'Cannot connect to the Docker daemon' >&2; exit 1")
    traits = containers.provider_with("auto").read().traits
    assert (traits.launches, traits.runtime, traits.isolated) == (True, "Podman container", True)
    assert "trial" not in podman("images") + podman("ps", "--all")


def test_it_has_the_images_environment_and_the_limits_that_the_traits_promise(containers):
    show = 'echo "$PATH|$FROM_IMAGE|$(id -u)"'
    machine = containers.launch(startup_script=show, isolated_only=True)
    expected = "/opt/tools:/bin|two words|0"
    assert machine.after_script().data.decode() == machine.run(show) == f"{expected}\n"
    typed = machine.client("ssh", "-tt", machine.target, stdin=f"{show}; exit\n".encode())
    assert b"/opt/tools:/bin:/bin|two words|0" in typed.stdout
    assert machine.run(f"$SHELL -l -c '{show}'").startswith("/opt/tools:/bin")
    assert machine.run("df -k /dev/shm").split()[-5] == str(512 * 1024)
    limit = machine.run("cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes; true")
    admitted = any("memory limits" in caveat for caveat in containers.reader.read().traits.caveats)
    assert (limit == f"{2**30}\n") != admitted


def test_its_files_and_its_loopback_are_its_own(containers, tmp_path):
    (tmp_path / "host-file").write_text("of the host")
    machine = containers.launch(startup_script="true")
    assert machine.client("scp", f"{machine.target}:{tmp_path}/host-file", tmp_path / "copy").returncode == 1
    machine.run(f"ln -sf {tmp_path}/host-file /.nodeyard/state/log")
    assert machine.script().data == b""
    with socket.create_server(("127.0.0.1", 0)) as service:
        forward = machine.client("ssh", "-W", f"127.0.0.1:{service.getsockname()[1]}", machine.target)
    assert b"open failed" in forward.stderr


def test_it_is_still_running_and_deletable_when_its_user_removes_the_agent(containers, podman):
    machine = containers.launch()
    machine.run("rm -rf /.nodeyard; mv /.nodeyard /gone; touch /data/file")
    assert (machine.observe().presence, machine.observe().log) == ("running", None)
    containers.delete(machine.attempt.id)
    assert podman.objects() == set()


def test_names_and_metadata_stay_text(containers, podman):
    metadata = {"--privileged": 'a,b="c" $(id)\n--volume=/:/host'}
    machine = containers.launch(replace(containers.attempt(metadata=metadata), name="--Net=host é"))
    (found,) = json.loads(podman("inspect", podman("ps", "--quiet")))
    assert json.loads(found["Config"]["Labels"]["nodeyard.metadata"]) == metadata
    assert (found["HostConfig"]["Privileged"], machine.run("hostname")) == (False, "net-host\n")


def test_a_machine_keeps_its_runtime_when_the_choice_changes(containers, podman):
    machine, later = containers.launch(), containers.provider_with("process")
    assert later.observe(machine.attempt).presence == "running"
    reach(later.delete, machine.attempt, "absent")
    assert podman("ps", "--all", "--quiet") == ""


def test_a_container_whose_folder_was_lost_is_still_listed_stopped_and_deleted(containers, podman):
    machine = containers.launch()
    shutil.rmtree(containers.site.data_dir)
    assert containers.provider.list_machines().keys() == {machine.attempt.id}
    seen = machine.observe()
    assert (seen.presence, "its record is gone" in seen.alert) == ("running", True)
    assert (containers.provider.stop(machine.attempt).presence, podman("ps", "--quiet")) == ("stopped", "")
    containers.delete(machine.attempt.id)
    assert podman("ps", "--all", "--quiet") == ""


def test_an_engine_that_is_slow_to_list_keeps_no_container_whose_folder_was_lost(containers, podman, program):
    machine = containers.launch()
    shutil.rmtree(containers.site.data_dir)
    program("podman", f'[ "$1" != ps ] || sleep {UNUSED_SECONDS + 0.2}\nexec {podman.bin}/podman "$@"')
    assert containers.provider.list_machines().keys() == {machine.attempt.id}
    containers.delete(machine.attempt.id)
    assert podman("ps", "--all", "--quiet") == ""


def test_a_machine_without_a_folder_is_not_called_absent_while_an_engine_is_down(plain, program):
    program("docker", "echo 'Cannot connect to the Docker daemon' >&2; exit 1")
    provider, attempt = plain.provider_with("docker"), plain.attempt(has_run=True)
    for call in (provider.observe, provider.create, provider.stop):
        with pytest.raises(ProviderError, match="Cannot connect to the Docker daemon"):
            call(attempt)
    assert provider.observe(plain.attempt()).presence == provider.delete(attempt).presence == "absent"


def test_a_slow_pull_shows_its_progress_and_then_the_machine_starts(containers, podman):
    podman.registry.gate.clear()
    attempt = containers.attempt(image="served-slowly", startup_script="echo started")
    assert reach(containers.provider.create, attempt, "starting")
    until(lambda: containers.provider.create(attempt).step == "Pulling the image served-slowly")
    until(lambda: "Copying blob" in containers.provider.observe(attempt).log)
    podman.registry.gate.set()
    assert containers.launch(attempt).after_script().data == b"started\n"


def test_delete_ends_a_pull(containers, podman):
    def pulls():
        return [found for found in psutil.process_iter(["cmdline"]) if image in " ".join(found.info["cmdline"] or [])]

    podman.registry.gate.clear()
    image = f"{podman.registry.address}/served-never"
    attempt = containers.attempt(image=image)
    until(lambda: "Copying blob" in (containers.provider.create(attempt).log or ""))
    assert pulls()
    containers.delete(attempt.id)
    podman.registry.gate.set()
    assert pulls() == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"image": "unknown:1"}, "The image unknown:1 cannot be pulled: .*manifest unknown"),
        ({"image": "--privileged"}, "not an image name"),
        ({"cards": (Gpu(vendor="NVIDIA", device_id="GPU-a"),)}, "nvidia/cuda.* cannot be pulled"),
        ({"cards": (Gpu(vendor="NVIDIA", device_id="GPU-a"),), "image": "no-sshd:1"}, "Podman cannot .*GPU-a"),
    ],
)
def test_a_container_that_cannot_be_is_refused_and_leaves_nothing(containers, program, fields, cause):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    with pytest.raises(Refused, match=cause):
        containers.launch(**fields)
    assert containers.provider.list_machines() == {}


def test_cards_that_cannot_be_passed_through_are_blocked_with_the_fix(containers, program, podman):
    machine = containers.launch()
    first_pid = int(podman("inspect", "--format={{.State.Pid}}", podman("ps", "--quiet")))
    inside = psutil.Process(first_pid).children()[0].pid
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", process(inside)))))
    reading = containers.reader.read()
    assert [gpu.condition for gpu in reading.nodes[0].gpus] == ["blocked"]
    assert "nvidia-ctk cdi generate" in reading.traits.caveats[-1]
    assert [work.id for work in reading.nodes[0].workloads] == [machine.attempt.id]


def test_a_refused_restart_keeps_the_machines_files(containers, program):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    machine = containers.launch()
    machine.run("echo kept > work")
    reach(containers.provider.stop, machine.attempt, "stopped")
    with pytest.raises(Refused, match=r"Podman cannot .*GPU-a"):
        containers.launch(replace(machine.attempt, cards=(Gpu(vendor="NVIDIA", device_id="GPU-a"),)))
    assert containers.launch(machine.attempt).run("cat work") == "kept\n"


def test_the_agent_is_shared_read_only_and_comes_back_after_a_prune(containers, podman):
    containers.launch()
    containers.clear()
    podman("volume", "prune", "--force")
    assert containers.launch().run("touch /.nodeyard/lib/x /.nodeyard/bin/x 2>&1 | grep -c Read-only") == "2\n"


def test_no_padding_follows_an_archive_for_podman_to_break_its_pipe_on(containers, monkeypatch):
    """With tar's usual padding that is a rare race. With more than a pipe holds, it is certain."""
    monkeypatch.setattr("tarfile.RECORDSIZE", 2**26)
    assert containers.launch().observe().presence == "running"
