"""What `local` and `ssh` do alike. A kind gives `containers` (a bench), `program`, `data_folder` and `own_folder`."""

import contextlib
import os
import socket
import threading
from dataclasses import replace

import psutil
import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.rigs.ports import free_port
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process
from tests.scheduler_core.providers.local.bench import reach

CARD = Gpu("NVIDIA L4", "NVIDIA", device_id="GPU-a")


def configure(bench, **settings):
    bench.config = type(bench.config)(**bench.config.model_dump() | settings)


def nothing_runs_on():
    return all(thread.name != "host-change" for thread in threading.enumerate())


class OnAnyHost:
    @pytest.fixture
    def slow_at(self, containers, program, podman, data_folder, monkeypatch):
        """Makes one of Podman's commands outlast every call, until the block ends. Gives a count of its runs."""
        runs, gate = data_folder / "runs", data_folder / "gate"

        @contextlib.contextmanager
        def slow_at(command, then="true"):
            waiting = f"echo >> {runs}; until [ -e {gate} ]; do sleep 0.1; done; {then}"
            program("podman", f'if [ "$1" = {command} ]; then {waiting}; fi\n{self.podman(podman)}')
            with monkeypatch.context() as patch:
                patch.setattr("scheduler_core.providers.host.machines.CALL_SECONDS", 0.1)
                try:
                    yield lambda: len(runs.read_text()) if runs.exists() else 0
                finally:
                    gate.touch()

        program("podman", self.podman(podman))
        containers.launch()  # so that the trial is over
        containers.clear()
        return slow_at

    def test_a_step_that_outlasts_its_call_runs_on_and_is_not_begun_again(self, containers, slow_at):
        attempt = containers.attempt()
        with slow_at("cp") as runs:
            until(lambda: containers.provider.create(attempt) and runs())
            assert [containers.provider.create(attempt).presence for _ in range(3)] == ["starting"] * 3
            assert containers.provider.delete(attempt).presence == "deleting"
        until(lambda: containers.provider.observe(attempt).presence == "running")
        assert runs() == 1

    def test_a_machine_is_never_called_stopped_while_its_start_runs_on(self, containers, slow_at):
        attempt = replace(containers.launch().attempt, has_run=True)
        reach(containers.provider.stop, attempt, "stopped")
        with slow_at("start") as runs:
            until(lambda: containers.provider.create(attempt) and runs())
            assert containers.provider.observe(attempt).presence == "starting"
            assert containers.provider.stop(attempt).presence == "stopping"
        reach(containers.provider.stop, attempt, "stopped")
        assert containers.provider.observe(attempt).presence == "stopped"

    def test_keys_that_outlast_their_call_are_passed_on_once(self, containers, slow_at):
        attempt = containers.launch().attempt
        with slow_at("exec") as runs:
            for _ in range(3):
                with pytest.raises(ProviderError, match="slow to take its keys"):
                    containers.provider.authorize(attempt)
                until(runs)
            with pytest.raises(ProviderError, match="busy with another change"):
                containers.provider.authorize(replace(attempt, public_keys=()))
            assert runs() == 1
        until(nothing_runs_on)
        containers.provider.authorize(attempt)
        assert runs() == 1
        for keys in ((), attempt.public_keys):
            containers.provider.authorize(replace(attempt, public_keys=keys))
        assert runs() == 3

    def test_a_notice_that_outlasts_its_call_is_shown_once_in_each_run(self, containers, slow_at):
        attempt = replace(containers.launch().attempt, notice_id="expired at noon")
        with slow_at("exec") as runs:
            for seconds in (30, 15):
                with pytest.raises(ProviderError, match="slow to take its notice"):
                    containers.provider.warn(attempt, f"In {seconds} s it is stopped.")
        until(nothing_runs_on)
        containers.provider.warn(attempt, "In 5 s it is stopped.")
        assert runs() == 1
        reach(containers.provider.stop, attempt, "stopped")
        machine = containers.launch(attempt)
        containers.provider.warn(attempt, "In 1 s it is stopped.")
        assert machine.run('cat "$NODEYARD_NOTICE"') == "In 1 s it is stopped.\n"

    def test_a_refusal_that_comes_after_its_call_reaches_the_next(self, containers, slow_at):
        attempt = containers.attempt()
        with slow_at("create", then="echo no room >&2; exit 125") as runs:
            until(lambda: containers.provider.create(attempt) and runs())
        until(lambda: containers.provider.observe(attempt).presence == "absent")
        with pytest.raises(Refused, match="cannot make the container"):
            containers.launch(attempt)
        assert runs() == 1

    def test_a_late_refusal_is_not_given_to_a_start_with_other_resources(self, containers, slow_at):
        attempt = replace(containers.launch().attempt, has_run=True)
        reach(containers.provider.stop, attempt, "stopped")
        with slow_at("start", then="echo no room >&2; exit 125") as runs:
            until(lambda: containers.provider.create(attempt) and runs())
        until(nothing_runs_on)
        assert containers.provider.create(replace(attempt, memory_gib=2)).presence == "starting"

    def test_mounts_are_each_users_own_keep_their_mode_and_outlive_the_machine(self, containers, data_folder):
        (data_folder / "sets").mkdir(mode=0o777)
        (data_folder / "sets/digits").write_text("0123\n")
        configure(containers, mounts=f"{data_folder}/homes/{{user}}:/work\n{data_folder}/sets : /sets : RO")
        machine = containers.launch(owner="../Vision 1", isolated_only=True)
        assert machine.run("cp /sets/digits /work/copy; touch /sets/new 2>&1 | grep -c Read-only") == "1\n"
        containers.clear()
        (kept,) = (data_folder / "homes").glob("vision-1--*/copy")
        assert kept.read_text() == "0123\n"

    @pytest.mark.parametrize(
        ("mount", "cause"), [("/no/such:/sets:ro", "/no/such"), ("/proc/{user}:/work", "/proc/ci cannot be made")]
    )
    def test_a_mount_that_cannot_be_is_refused_and_leaves_nothing(self, containers, mount, cause):
        configure(containers, mounts=[mount])
        with pytest.raises(Refused, match=cause):
            containers.launch(owner="ci")
        assert containers.provider.list_machines() == {}

    def test_a_member_gets_no_mount_that_holds_our_own_folder_or_the_engines_store(
        self, containers, data_folder, podman, own_folder
    ):
        (data_folder / "lab").symlink_to(own_folder.parent)
        for mount in (f"{data_folder}/{{user}}:/work:ro", f"{podman.folder}/home:/all:ro"):
            configure(containers, mounts=[mount])
            with pytest.raises(Refused, match="Only admins' machines may mount"):
                containers.launch(owner="lab", isolated_only=True)
        assert [found.tone for found in containers.reader.check() if "may mount" in found.text] == ["warn"]
        assert containers.launch(owner="lab").run("ls /all").strip()

    def test_a_port_of_the_range_goes_to_one_machine_even_a_stopped_one(self, containers):
        port = free_port()
        configure(containers, first_port=port, last_port=port, jump_host="lab@gate.example:2222")
        with socket.create_server(("127.0.0.1", port)), pytest.raises(Refused, match=f"No port from {port} to"):
            containers.launch()
        machine = containers.launch()
        assert (machine.address.port, machine.address.jump) == (port, "lab@gate.example:2222")
        reach(containers.provider.stop, machine.attempt, "stopped")
        with pytest.raises(Refused, match="No port"):
            containers.launch()

    def test_a_strangers_process_on_its_card_is_an_alert_that_holds_still(self, containers, program, podman):
        machine = containers.launch()
        attempt = replace(machine.attempt, cards=(CARD,))
        first_pid = int(podman("inspect", "--format={{.State.Pid}}", podman("ps", "--quiet")))
        own = process(psutil.Process(first_pid).children()[0].pid, memory="500 MiB")

        def alert_with(*processes):
            report = nvidia_report(
                card("GPU-a", own, *processes, used="9000 MiB"), card("GPU-b", process(os.getpid()), bus=2)
            )
            program("nvidia-smi", printing(report))
            return containers.provider.observe(attempt).alert

        program("nvidia-smi", printing(nvidia_report(card("GPU-a"), card("GPU-b", bus=2))))
        (meter,) = containers.provider.measure([attempt]).values()
        assert (meter.idle_cards, [one.device_id for one in meter.cards]) == (1, ["GPU-a"])
        assert alert_with() == ""
        alert = alert_with(process(os.getpid()))
        user = psutil.Process().username()
        assert alert == f"Work that {user} started outside Nodeyard is computing on this machine's NVIDIA L4 (GPU-a)."
        assert alert_with(process(os.getppid(), name="other"), process(os.getpid())) == alert
        program("nvidia-smi", "exit 9")
        assert containers.provider.measure([attempt])[attempt.id].idle_cards is None
        assert containers.provider.observe(attempt).alert == alert
        assert alert_with() == ""

    def test_with_another_size_it_has_all_its_files_and_a_delete_leaves_nothing(self, containers, data_folder, podman):
        configure(containers, mounts=f"{data_folder}:/work")
        machine = containers.launch(startup_script="echo once >> marker")
        machine.after_script()
        machine.run("echo top > /tool; echo volume > /data/file; echo mount > /work/file; rm /bin/yes")
        configure(containers, mounts=[])
        for memory_gib in (2, 0.5):
            reach(containers.provider.stop, machine.attempt, "stopped")
            again = containers.launch(replace(machine.attempt, memory_gib=memory_gib, has_run=True))
            assert again.address == machine.address
            assert again.run("df -k /dev/shm").split()[-5] == f"{memory_gib * 512 * 1024:.0f}"
            found = again.run("cat marker /tool /data/file /work/file; ls /bin | grep -x yes; echo $FROM_IMAGE")
            assert found == "once\ntop\nvolume\nmount\ntwo words\n"
        containers.clear()
        assert podman.objects() == set()

    def test_a_container_that_someone_removed_is_over_and_is_not_made_anew(self, containers, podman):
        attempt = replace(containers.launch().attempt, has_run=True)
        podman("rm", "--force", "--volumes", podman("ps", "--quiet"))
        assert containers.provider.create(attempt).presence == "deleting"
        assert containers.provider.observe(attempt).cause == "Its container was removed outside Nodeyard."
        assert podman.objects() == set()

    def test_a_disk_that_turns_out_full_is_named_and_nothing_stays(self, containers, program, podman):
        containers.launch()  # so that the engine has passed its trial
        containers.clear()
        program(
            "podman", f'[ "$1" != cp ] || {{ echo "no space left on device" >&2; exit 125; }}\n{self.podman(podman)}'
        )
        with pytest.raises(Refused, match="no space left on device"):
            containers.launch()
        assert (podman.objects(), containers.provider.list_machines()) == (set(), {})
