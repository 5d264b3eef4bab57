"""What a pod or a virtual machine says of its use, through a real sshd."""

import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.model.use import CardUse
from scheduler_core.providers.dialing.measuring import measure_by_login, read_meter
from scheduler_core.providers.dialing.vm import VmLauncher
from scheduler_core.providers.host.agent.pulse import EDITOR_HISTORY, NOTEBOOK_HISTORY, take_pulse
from scheduler_core.providers.protocol import AttemptSpec
from tests.programs import need
from tests.rigs.guest import guest

__all__ = ["guest"]
DEVICES = {"    lo": 5000, "  eth0": 100, "enp0s31f6": 10}


class Cloud(VmLauncher):
    is_emulated = True


@pytest.mark.parametrize(("in_pods", "touched"), [(False, NOTEBOOK_HISTORY), (True, f"{EDITOR_HISTORY}/-5e1f")])
def test_it_tells_its_cpu_time_memory_cards_and_last_touch(guest, in_pods, touched):
    private, public = generate_key()
    guest.write(public)
    for program in ("date", "ls"):
        guest.host.install(program, f'exec {need(program)} "$@"')
    guest.host.install("nvidia-smi", "echo '97, 20480, 71, 250.50'; echo '0, 0, 30, [N/A]'")
    history = guest.host.home / touched
    history.parent.mkdir(parents=True), history.touch()
    attempt = AttemptSpec("a", "", "", cards=(Gpu("L4"),) * 2, login_key=private, ssh=guest.address)
    shut_out = AttemptSpec("b", "", "", login_key=generate_key()[0], ssh=guest.address)
    (meter,) = measure_by_login(Cloud(), [attempt, shut_out], in_pods=in_pods).values()
    assert (meter.cards, meter.idle_cards) == ((CardUse("", 97, 20, 71, 250.5), CardUse("", 0, 0, 30, None)), 1)
    assert meter.cpu_seconds > 0
    assert meter.memory_used_gib > 0
    assert meter.untouched_seconds < 120
    assert meter.traffic_bytes is not None
    assert take_pulse(guest.host.home / "none", guest.host.home).untouched_seconds < 120  # as our own agent sees it


def test_its_traffic_is_that_of_all_devices_but_loopback():
    devices = "".join(f"{name}:{size} 1 0 0 0 0 0 0 {size * 2} 1 0 0 0 0 0 0\n" for name, size in DEVICES.items())
    assert read_meter(f"{devices}end\n", 0).traffic_bytes == 330


@pytest.mark.parametrize("cards", ["", "card [N/A], 10\n", "card 0, 0\n" * 2, "card 255, 0\n", "card nan, -1\n"])
def test_what_it_does_not_say_plainly_is_unknown(cards):
    meter = read_meter(f"Welcome\ncpu-ms 1e999\ntouched 5\n{cards}end\n", 1)
    assert (meter.cpu_seconds, meter.memory_used_gib, meter.untouched_seconds, meter.idle_cards) == (None,) * 4


def test_an_answer_that_broke_off_counts_for_nothing():
    assert read_meter("cpu-ms 5\nnow 100\n", 0) is None
