import sys
from dataclasses import replace

import pytest

from scheduler_core.providers.host.agent.pulse import WORKED
from scheduler_core.providers.local import LocalConfig
from scheduler_core.providers.local.folder import MachineFolder
from scheduler_core.providers.local.processes import tagged_processes
from scheduler_core.providers.protocol import Refused
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import ROCM_REPORT, card, nvidia_report, printing, process
from tests.scheduler_core.providers.local.bench import reach


@pytest.mark.parametrize(
    ("fields", "cause"), [({"isolated_only": True}, "Only admins"), ({"image": "ubuntu"}, "cannot run the image")]
)
def test_what_needs_a_container_is_refused_and_leaves_nothing(plain, fields, cause):
    with pytest.raises(Refused, match=cause):
        plain.provider.create(plain.attempt(**fields))
    assert plain.provider.list_machines() == {}


def test_a_stopped_process_is_not_restarted_for_someone_who_may_not_run_one(plain):
    machine = plain.launch()
    reach(plain.provider.stop, machine.attempt, "stopped")
    with pytest.raises(Refused, match="Only admins"):
        plain.provider.create(replace(machine.attempt, isolated_only=True))
    assert machine.observe().presence == "stopped"


def test_an_id_is_never_a_path(plain):
    with pytest.raises(Refused, match="not the id of an attempt"):
        plain.provider.delete(replace(plain.attempt(), id=".."))


def test_a_script_runs_with_the_interpreter_it_names(plain):
    assert plain.launch(startup_script=f"#!{sys.executable} -u\nprint(6 * 7)").after_script().data == b"42\n"


def test_a_missing_interpreter_is_named_and_the_machine_still_runs(plain):
    machine = plain.launch(startup_script="#!/no/such\n")
    seen = machine.after_script()
    assert machine.observe().presence == "running"
    assert (seen.exit_code, b"cannot run with /no/such" in seen.data) == (127, True)


def test_a_script_that_a_stop_cut_short_does_not_run_again(plain):
    machine = plain.launch(startup_script="echo begun; sleep 600")
    until(lambda: machine.script().data)
    reach(plain.provider.stop, machine.attempt, "stopped")
    seen = plain.launch(machine.attempt).script()
    assert (seen.data, seen.phase) == (b"begun\n", "cut_off")


def test_a_watch_sees_the_crash_of_one_that_has_no_pulse_as_those_of_the_first_release(plain):
    machine = plain.launch()
    folder = MachineFolder(plain.site, machine.attempt.id, run=None)
    (folder.path / WORKED).unlink()
    seen = plain.provider.watch("")
    for one in tagged_processes(folder.tag):
        one.kill()
    until(lambda: machine.observe().presence == "stopped")
    assert plain.provider.watch("") != seen


def test_it_sees_only_its_cards_and_its_processes_are_counted_as_its_own(plain, program):
    program("rocm-smi", printing(ROCM_REPORT))
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"), card("GPU-b", bus=2))))
    gpus = plain.reader.read().nodes[0].gpus
    machine = plain.launch(cards=(gpus[1], gpus[3]))
    assert machine.run("echo $CUDA_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES") == "GPU-b GPU-04edfb117a17a07d\n"
    pid = int(machine.run("env -i sleep 600 > /dev/null 2>&1 & echo $!"))
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"), card("GPU-b", process(pid), bus=2))))
    assert [(work.id, work.cards) for work in plain.reader.read().nodes[0].workloads] == [(machine.attempt.id, (1,))]


def test_it_starts_again_on_other_cards_and_names_those(plain, program):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"), card("GPU-b", bus=2))))
    first, second = plain.reader.read().nodes[0].gpus
    machine = plain.launch(cards=(first,))
    machine.run("echo $CUDA_VISIBLE_DEVICES > before")
    reach(plain.provider.stop, machine.attempt, "stopped")
    again = plain.launch(replace(machine.attempt, cards=(second,)))
    assert again.run("cat before; echo $CUDA_VISIBLE_DEVICES") == "GPU-a\nGPU-b\n"


def test_a_machine_without_cards_sees_none(plain):
    assert plain.launch().run('echo "${CUDA_VISIBLE_DEVICES-all}${ROCR_VISIBLE_DEVICES-all}"') == "\n"


def test_an_agent_that_cannot_start_is_refused_with_its_last_words(plain, program, monkeypatch, tmp_path):
    program("broken-python", "echo 'No module named asyncssh' >&2; exit 1")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "programs/broken-python"))
    with pytest.raises(Refused, match="ends as soon as it starts: No module named asyncssh"):
        plain.launch()


def test_the_ssh_line_shows_the_host_from_the_settings(plain):
    plain.config = LocalConfig(ssh_host="gpu-1.example")
    assert plain.launch().address.host == "gpu-1.example"


def test_an_address_that_is_not_this_computers_is_refused(plain):
    plain.config = LocalConfig(listen_address="192.0.2.222")
    with pytest.raises(Refused, match=r"cannot listen on 192\.0\.2\.222"):
        plain.launch()


def test_a_command_reads_bashrc(plain):
    machine = plain.launch()
    machine.run("echo 'export FROM_BASHRC=read' > .bashrc")
    assert machine.run("echo $FROM_BASHRC") == "read\n"
