"""The last look at a machine's cards before it starts."""

import os
from dataclasses import replace

import psutil
import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.scheduler_core.providers.gpu_tools import ROCM_REPORT, card, nvidia_report, printing, process
from tests.scheduler_core.providers.local.bench import reach

CARDS = (Gpu("NVIDIA L4", "NVIDIA", device_id="GPU-a"),)
USER = psutil.Process().username()


@pytest.mark.parametrize(("pid", "user"), [(os.getpid(), USER), (2**22 + 1, "an unknown user")], ids=["seen", "hidden"])
def test_a_card_that_someone_took_since_the_reading_is_refused_and_leaves_nothing(plain, program, pid, user):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", process(pid, name="train")))))
    with pytest.raises(Refused, match=rf"NVIDIA L4 \(GPU-a\) is now in use by {user} \(train\)"):
        plain.launch(cards=CARDS)
    assert plain.provider.list_machines() == {}


@pytest.mark.parametrize(
    ("report", "told"),
    [
        (card("GPU-a", used="20000 MiB"), "in use by an unknown user"),
        (card("GPU-a", more="<compute_mode>Prohibited</compute_mode>"), "Prohibited"),
        (card("GPU-other"), "no longer listed"),
    ],
    ids=["filled", "faulty", "gone"],
)
def test_a_card_that_was_filled_broke_or_went_since_the_reading_is_refused(plain, program, report, told):
    program("nvidia-smi", printing(nvidia_report(report)))
    with pytest.raises(Refused, match=told):
        plain.launch(cards=CARDS)


def test_unlisted_work_on_a_machines_card_is_its_own_only_while_it_runs(plain, program):
    def holders():
        return [work.id for work in plain.reader.read().nodes[0].workloads]

    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    machine = plain.launch(cards=CARDS)
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", used="9000 MiB"))))
    assert (holders(), machine.observe().alert) == ([machine.attempt.id], "")
    reach(plain.provider.stop, machine.attempt, "stopped")
    assert holders() == ["process::"]


def test_a_taken_amd_card_is_refused(plain, program):
    users = printing(f"PID {os.getpid()} is using 1 DRM device(s):\n0\n")
    program("rocm-smi", f'if [ "$1" = --showpidgpus ]; then {users}; else {printing(ROCM_REPORT)}; fi')
    with pytest.raises(Refused, match=f"Instinct MI210 .* in use by {USER}"):
        plain.launch(cards=(Gpu(vendor="AMD", device_id="0000:c3:00.0"),))


def test_a_stopped_machine_whose_card_is_taken_stays_stopped(plain, program):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    machine = plain.launch(cards=CARDS)
    reach(plain.provider.stop, machine.attempt, "stopped")
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", process(os.getpid())))))
    with pytest.raises(Refused, match="in use"):
        plain.launch(machine.attempt)
    assert machine.observe().presence == "stopped"


def test_a_desktop_our_own_machine_and_work_on_other_cards_are_no_obstacle(plain, program):
    sharer = process(int(plain.launch().run("sleep 600 > /dev/null 2>&1 & echo $!")))
    ours = card("GPU-a", sharer, process(os.getpid(), kind="G"))
    program("nvidia-smi", printing(nvidia_report(ours, card("GPU-b", process(os.getpid()), bus=2))))
    assert plain.launch(cards=CARDS).observe().presence == "running"


def test_a_failing_gpu_tool_is_worth_a_retry_and_holds_up_only_machines_with_cards(plain, program):
    program("nvidia-smi", "echo 'no driver'; exit 9")
    attempt = plain.attempt(cards=CARDS)
    for _ in range(5):
        with pytest.raises(ProviderError, match="no driver") as raised:
            plain.provider.create(attempt)
        assert not isinstance(raised.value, Refused)
    assert plain.launch().observe().presence == "running"
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    assert plain.launch(attempt).observe().presence == "running"


def test_an_orphan_holds_what_it_was_given_although_its_card_is_idle(plain, program):
    def held():
        [node] = plain.reader.read().nodes
        return [(work.id, work.cpus, work.memory_gib, work.disk_gib, work.cards) for work in node.workloads]

    program("nvidia-smi", printing(nvidia_report(card("GPU-other"), card("GPU-a"))))
    attempt = plain.launch(cards=CARDS, disk_gib=2).attempt
    assert held() == []  # its claim counts it
    plain.site = replace(plain.site, orphan_ids=frozenset([attempt.id]))
    assert held() == [(attempt.id, 1, 1, 2, (1,))]
    reach(plain.provider.stop, attempt, "stopped")
    assert held() == [(attempt.id, 0, 0, 2, ())]
