import json

import pytest

from scheduler_core.model.node import Gpu, Workload
from scheduler_core.model.use import CardUse
from scheduler_core.providers.host.commands import NOT_INSTALLED, CommandResult
from scheduler_core.providers.host.gpus.cards import (
    UNLISTED,
    USE_UNKNOWN,
    Holder,
    Survey,
    card_workloads,
    idle_count,
    use_with_processes,
)
from scheduler_core.providers.host.gpus.nvidia import read_nvidia
from scheduler_core.providers.host.gpus.rocm import read_rocm
from tests.scheduler_core.providers.gpu_tools import MIG_LISTING, ROCM_REPORT, card, nvidia_report, process


def nvidia(*cards, listing=MIG_LISTING):
    return read_nvidia(lambda argv, seconds: CommandResult(0, listing if "-L" in argv else nvidia_report(*cards))).cards


def rocm(report=ROCM_REPORT, processes="No KFD PIDs currently running"):
    return read_rocm(lambda argv, seconds: CommandResult(0, report if "--json" in argv else processes)).cards


def states(cards):
    return [(card.gpu.condition, card.gpu.reason) for card in cards]


def busy(percent):
    return f"<utilization><gpu_util>{percent} %</gpu_util></utilization>"


def pids(cards):
    return [[process.pid for process in card.processes] for card in cards]


def test_cards_come_in_bus_order_with_their_nominal_memory():
    cards = nvidia(card("GPU-b", bus=0xA0, name="NVIDIA H100 80GB HBM3", memory="81559 MiB"), card("GPU-a", bus=3))
    assert [card.gpu for card in cards] == [
        Gpu("NVIDIA L4", "NVIDIA", 24, "GPU-a"),
        Gpu("NVIDIA H100 80GB HBM3", "NVIDIA", 80, "GPU-b"),
    ]


def test_an_old_report_without_mig_or_processes_is_read():
    old = '<gpu id="0"><product_name>GeForce GTX 1080</product_name><uuid>GPU-a</uuid></gpu>'
    assert [card.gpu for card in nvidia(old)] == [Gpu("GeForce GTX 1080", "NVIDIA", None, "GPU-a")]


@pytest.mark.parametrize(
    ("kind", "name", "is_busy"),
    [
        ("G", "/usr/lib/xorg/Xorg", False),
        ("G", "a-game", False),
        ("C+G", "/usr/bin/gnome-shell", False),
        ("C+G", "/opt/google/chrome/chrome --type=gpu-process --dir=/a/b", False),
        ("C+G", "python", True),
        ("C", "python", True),
        ("M+C", "python", True),
    ],
)
def test_only_computing_makes_a_card_busy(kind, name, is_busy):
    assert pids(nvidia(card("GPU-a", process(7, kind, name)))) == [[7] if is_busy else []]


@pytest.mark.parametrize(
    ("kind", "name", "mib", "on_desktop", "is_busy"),
    [
        ("C+G", "/opt/zoom/zoom", 200, True, False),
        ("C+G", "/opt/zoom/zoom", 200, False, True),
        ("C+G", "python3.12", 200, True, True),
        ("C+G", "blender", 2000, True, True),
        ("C", "train", 200, True, True),
        ("G", "a-game", 2000, True, False),
        ("G", "CarlaUE4", 9000, True, True),
    ],
)
def test_an_unknown_program_is_told_from_a_desktops_window_by_its_size(kind, name, mib, on_desktop, is_busy):
    desktop = [process(3, "G", "Xorg", memory="300 MiB")] if on_desktop else []
    assert pids(nvidia(card("GPU-a", *desktop, process(7, kind, name, memory=f"{mib} MiB")))) == [
        [7] if is_busy else []
    ]


def test_each_mig_instance_is_a_gpu_and_its_card_is_not():
    cards = nvidia(card("GPU-a", process(7, instance=9), name="NVIDIA A100-SXM4-80GB", mig=[2, 9]))
    assert [card.gpu for card in cards] == [
        Gpu("NVIDIA A100-SXM4-80GB MIG 3g.40gb", "NVIDIA", 40, "MIG-big"),
        Gpu("NVIDIA A100-SXM4-80GB MIG 1g.10gb+me", "NVIDIA", 10, "MIG-small"),
    ]
    assert pids(cards) == [[], [7]]


def test_a_process_on_an_unknown_instance_makes_them_all_busy():
    assert pids(nvidia(card("GPU-a", process(7), mig=[2, 9]))) == [[7], [7]]


def test_a_mig_card_without_instances_is_blocked():
    assert states(nvidia(card("GPU-other", mig=[]))) == [("blocked", "MIG is on, and it has no instance")]


def test_mig_lists_that_disagree_take_away_only_their_card():
    cards = nvidia(card("GPU-a", mig=[2]), card("GPU-other", bus=2))
    assert [card.gpu.condition for card in cards] == ["offline", "ok"]


XORG = process(7, "G", "Xorg", memory="4000 MiB")
SCREEN = "<display_active>Enabled</display_active>"
VIRTUAL = "<gpu_virtualization_mode><virtualization_mode>VGPU</virtualization_mode></gpu_virtualization_mode>"


@pytest.mark.parametrize(
    ("report", "is_held"),
    [
        (card("GPU-a", used="20000 MiB"), True),
        (card("GPU-a", used="1500 MiB"), True),
        (card("GPU-a", used="400 MiB", more=busy(90)), True),
        (card("GPU-a", XORG, used="9000 MiB"), True),
        (card("GPU-a", used="9000 MiB", more=SCREEN), True),
        (card("GPU-a", process(8, memory="500 MiB"), used="9000 MiB"), True),
        (card("GPU-a", name="NVIDIA GB10", memory="N/A", more=busy(90)), True),
        (card("GPU-a", used="600 MiB"), False),
        (card("GPU-a", used="1 MiB", more=busy(100)), False),
        (card("GPU-a", XORG, used="4600 MiB", more=busy(90)), False),
        (card("GPU-a", used="1800 MiB", more=SCREEN), False),
        (card("GPU-a", used="1900 MiB", more=VIRTUAL), False),
        (card("GPU-a", process(8), used="9000 MiB"), False),
    ],
    ids=range(13),
)
def test_memory_beyond_listed_processes_and_an_idle_cards_own_is_somebodys_work(report, is_held):
    assert (UNLISTED in nvidia(report)[0].processes) == is_held


def test_unlisted_work_holds_only_its_own_mig_instance():
    assert [card.processes for card in nvidia(card("GPU-a", mig=[2, 9], used="9000 MiB"))] == [(UNLISTED,), ()]


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ("<gpu_recovery_action>Drain and Reset</gpu_recovery_action>", "needs a reset"),
        ("<gpu_recovery_action>Reboot</gpu_recovery_action>", "Reboot"),
        ("<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>", "needs a reset"),
        ("<fan_speed>[GPU requires reset]</fan_speed>", "needs a reset"),
        ("<remapped_rows><remapped_row_failure>Yes</remapped_row_failure></remapped_rows>", "memory has failed"),
        ("<retired_pages><pending_retirement>Yes</pending_retirement></retired_pages>", "needs a reset"),
        ("<performance_state>Unknown Error</performance_state>", "Unknown Error"),
        ("<temperature><gpu_temp>GPU is lost</gpu_temp></temperature>", "GPU is lost"),
        ("<compute_mode>Prohibited</compute_mode>", "Prohibited"),
        ("<garbled>", "no readable report"),
    ],
)
def test_a_faulty_card_is_offline_with_the_reason_and_its_neighbour_is_not(field, reason):
    faulty, sound = nvidia(card("GPU-a", more=field), card("GPU-b", bus=2))
    assert (faulty.gpu.device_id, faulty.gpu.condition, sound.gpu.condition) == ("GPU-a", "offline", "ok")
    assert reason in faulty.gpu.reason


def test_what_a_sound_card_may_report_is_no_fault():
    fields = (
        "<gpu_recovery_action>None</gpu_recovery_action><compute_mode>Exclusive_Process</compute_mode>"
        "<reset_required>Requested functionality has been deprecated</reset_required>"
        "<fan_speed>Unknown Error</fan_speed>"
    )
    assert states(nvidia(card("GPU-a", process(7, "G", "GPU requires reset"), more=fields))) == [("ok", "")]


def test_a_fault_of_a_mig_card_is_one_of_all_its_instances():
    cards = nvidia(card("GPU-a", mig=[2, 9], more="<gpu_recovery_action>Reset</gpu_recovery_action>"))
    assert states(cards) == [("offline", "It needs a reset")] * 2


@pytest.mark.parametrize("place", ["GPU0: 0000:01:00.0", "GPU0000:01:00.0", "gpu 0000:01:00.0"])
@pytest.mark.parametrize("goes_on", [False, True])
def test_a_card_off_the_bus_is_offline_and_the_others_are_still_read(place, goes_on):
    lost, report = f"Unable to determine the device handle for {place}: Unknown Error\n", card("GPU-b", bus=2)

    def run(argv, seconds):
        if "-L" in argv:
            return CommandResult(255, f"{lost}GPU 1: NVIDIA L4 (UUID: GPU-b)\n")
        if "GPU-b" in argv:
            return CommandResult(0, nvidia_report(report))
        return CommandResult(255, lost + (nvidia_report(report) if goes_on else ""))

    assert states(read_nvidia(run).cards) == [("offline", "The driver cannot reach it: Unknown Error"), ("ok", "")]


def test_a_jetson_is_one_card_whose_use_is_not_known():
    report = card("0a1b2c3d-1111-5222-8333-444444444444", "N/A", name="Orin (nvgpu)", memory="N/A")
    (found,) = nvidia(report)
    assert (found.has_unified_memory, found.gpu.condition, found.gpu.reason) == (True, "blocked", USE_UNKNOWN)


@pytest.mark.parametrize(("only", "options"), [(["GPU-b", "GPU-a"], ["-i", "GPU-a,GPU-b"]), (["MIG-big"], [])])
def test_nvidia_smi_is_asked_only_for_the_cards_that_matter(only, options):
    asked = []
    read_nvidia(lambda argv, seconds: asked.append(argv) or CommandResult(0, nvidia_report(card("GPU-a"))), only)
    assert asked == [["nvidia-smi", "-q", "-x", *options]]


def test_a_slow_nvidia_smi_is_pointed_out_with_its_cure(monkeypatch):
    report = nvidia_report(card("GPU-a", more="<persistence_mode>Disabled</persistence_mode>"))
    assert read_nvidia(lambda argv, seconds: CommandResult(0, report)).advice == ()
    monkeypatch.setattr("scheduler_core.providers.host.gpus.nvidia.SLOW_SECONDS", 0)
    assert "persistence mode" in read_nvidia(lambda argv, seconds: CommandResult(0, report)).advice[0]


@pytest.mark.parametrize(
    ("model", "used_gib", "use", "is_held"),
    [
        ("Instinct MI210", 0.3, 0, False),
        ("Instinct MI210", 2, 0, True),
        ("RX 7900 XTX", 2, 9, False),
        ("RX 7900 XTX", 2, 95, True),
        ("RX 7900 XTX", 9, 0, True),
    ],
)
def test_an_amd_cards_memory_is_somebodys_work_unless_a_desktop_could_hold_it(model, used_gib, use, is_held):
    sizes = {"VRAM Total Memory (B)": 24 * 2**30, "VRAM Total Used Memory (B)": int(used_gib * 2**30)}
    facts = {"PCI Bus": "0000:03:00.0", "Card Series": model, "GPU use (%)": str(use), **sizes}
    assert bool(rocm(json.dumps({"card0": facts}))[0].processes) == is_held


@pytest.mark.parametrize("facts", [{"PCI Bus": "0000:ff:00.0", "VRAM Total Memory (B)": "N/A"}, {"PCI Bus": "N/A"}])
def test_an_amd_card_that_tells_nothing_is_offline_and_the_others_are_not(facts):
    cards = rocm(json.dumps(json.loads(ROCM_REPORT) | {"card2": facts}))
    assert [card.gpu.condition for card in cards] == ["ok", "ok", "offline"]


def test_amd_cards_are_read_in_either_letter_case_past_a_warning():
    cards = rocm(f"WARNING: a card is asleep\n{ROCM_REPORT}\n")
    assert [(card.gpu, card.selector) for card in cards] == [
        (Gpu("Radeon RX 7900 XTX", "AMD", 24, "0000:03:00.0"), "1"),
        (Gpu("Instinct MI210", "AMD", 64, "0000:c3:00.0"), "GPU-04edfb117a17a07d"),
    ]


def test_amd_processes_are_put_on_their_cards():
    text = (
        "PID 7 is using 2 DRM device(s):\n0 1 \nPID 8 is using 0 DRM device(s)\nPID 9 is using 1 DRM device(s):\n0 \n=="
    )
    assert pids(rocm(processes=text)) == [[7], [7, 9]]


@pytest.mark.parametrize("read", [read_nvidia, read_rocm])
@pytest.mark.parametrize(
    ("result", "told"),
    [
        (
            CommandResult(18, "Driver/library version mismatch\nNVML library version: 580.95\n"),
            "failed: Driver/library version mismatch",
        ),
        (CommandResult(0, errors="Driver not initialized"), "failed: Driver not initialized"),
        (CommandResult(0, "<half"), "cannot be read"),
    ],
)
def test_a_tool_that_gives_no_report_is_a_fault_unless_it_is_missing(read, result, told):
    assert read(lambda argv, seconds: CommandResult(NOT_INSTALLED)) == Survey()
    (fault,) = read(lambda argv, seconds: result).faults.values()
    assert told in fault


def test_a_job_with_many_processes_is_one_workload():
    cards = nvidia(card("GPU-a", process(1), process(2)), card("GPU-b", bus=2), card("GPU-c", process(3), bus=3))
    workloads = card_workloads(cards, lambda _, found: Holder(user="vision-1", program=found.program))
    assert workloads == (Workload("process:vision-1:python", "vision-1", "python", gpus=2, cards=(0, 2)),)


@pytest.mark.parametrize(("use", "idle"), [("0 %", 1), ("4 %", 1), ("5 %", 0), ("N/A", None)])
def test_a_card_with_a_process_is_idle_below_5_percent(use, idle):
    report = card("GPU-a", process(7)).replace("</gpu>", f"<utilization><gpu_util>{use}</gpu_util></utilization></gpu>")
    assert idle_count(nvidia(report)) == idle


def test_an_amd_cards_use_is_read_and_a_card_without_processes_is_idle():
    assert idle_count(rocm(ROCM_REPORT.replace('"Card series"', '"GPU use (%)": "97", "Card series"'))) == 1


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("train --url=a?b&c < in", "train"),
        ("r&amp;d", "r&d"),
        ("job\x01\uffff\n", "job"),
        ("</gpu><gpu>", "gpu><gpu>"),
        ("x" * 4000, "x" * 100),
    ],
    ids=range(5),
)
def test_no_programs_name_keeps_the_cards_from_being_read(name, shown):
    (found,) = nvidia(card("GPU-a", process(7, name=name)))
    assert [(it.pid, it.program) for it in found.processes] == [(7, shown)]


def test_a_garbled_list_of_clocks_does_not_keep_the_cards_from_being_read():
    clocks = "<supported_clocks>5001 MHz</supported_mem_clock></supported_clocks>"
    assert pids(nvidia(card("GPU-a", process(7)).replace("<processes>", f"{clocks}<processes>"))) == [[7]]


def sensors(temperature="71 C", readings="gpu_power_readings", **power):
    draws = "".join(f"<{name}>{watts}</{name}>" for name, watts in power.items())
    return f"<temperature><gpu_temp>{temperature}</gpu_temp></temperature><{readings}>{draws}</{readings}>"


@pytest.mark.parametrize(
    ("more", "figures"),
    [
        (busy(98) + sensors(power_draw="301.5 W"), (98, 2, 71, 301.5)),
        (busy(0) + sensors(readings="power_readings", power_draw="26.78 W"), (0, 2, 71, 26.78)),
        (sensors(average_power_draw="N/A", instant_power_draw="6.1 W"), (None, 2, 71, 6.1)),
        (sensors("N/A", "module_power_readings", power_draw="900 W"), (None, 2, None, None)),
        (busy(255) + sensors("65535 C", power_draw="Unknown Error"), (None, 2, None, None)),
    ],
)
def test_a_cards_use_has_what_its_driver_tells_and_no_more(more, figures):
    assert nvidia(card("GPU-a", used="2048 MiB", more=more))[0].use == CardUse("GPU-a", *figures)


def test_a_mig_instance_does_not_take_the_whole_cards_utilisation_or_power():
    cards = nvidia(card("GPU-a", mig=(1, 2), used="1024 MiB", more=busy(50) + sensors(power_draw="200 W")))
    assert [card.use for card in cards] == [CardUse("MIG-big", None, 1, 71), CardUse("MIG-small", temperature_c=71)]


@pytest.mark.parametrize(
    "facts",
    [
        {"Temperature (Sensor edge) (C)": "40.0", "Average Graphics Package Power (W)": "139.0"},
        {
            "Temperature (Sensor edge) (C)": "N/A",
            "Temperature (Sensor junction) (C)": "40.0",
            "Current Socket Graphics Package Power (W)": "139.0",
        },
    ],
)
def test_an_amd_cards_use_is_read_under_old_and_new_names(facts):
    facts = facts | {"PCI Bus": "0000:03:00.0", "GPU use (%)": "7", "VRAM Total Used Memory (B)": str(2**29)}
    assert rocm(json.dumps({"card0": facts}))[0].use == CardUse("0000:03:00.0", 7, 0.5, 40, 139)


def test_a_cards_processes_are_summed_up_by_holder():
    sizes = {1: "1024 MiB", 2: "512 MiB", 3: "N/A"}
    [found] = nvidia(card("GPU-a", *(process(pid, memory=size) for pid, size in sizes.items())))
    use = use_with_processes(found, lambda card, it: Holder("ours") if it.pid < 3 else Holder("", "ada", "python"))
    assert use.processes == (("ours", 2, 1.5), ("process:ada:python", 1, None))
