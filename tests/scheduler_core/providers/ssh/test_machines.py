"""What is particular to machines on a host that is reached over ssh."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.protocol import ProviderError, Refused
from scheduler_core.providers.ssh.fleet import one_host
from tests.programs import need
from tests.rigs.sshd import new_key
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process
from tests.scheduler_core.providers.host.on_any_host import configure
from tests.scheduler_core.providers.local.bench import reach
from tests.scheduler_core.providers.local.test_lifecycle import processes_with


def test_a_machine_takes_its_script_a_notice_and_new_keys_and_keeps_its_files(containers):
    machine = containers.launch(startup_script="echo once >> marker; echo done")
    assert machine.after_script().data == b"done\n"
    containers.provider.warn(machine.attempt, "Ends in '30' s")
    assert machine.run('cat "$NODEYARD_NOTICE"') == "Ends in '30' s\n"
    reach(containers.provider.stop, machine.attempt, "stopped")
    assert containers.launch(machine.attempt).run("cat marker") == "once\n"
    other = new_key(containers.folder / "other")
    containers.provider.authorize(replace(machine.attempt, public_keys=(other.with_suffix(".pub").read_text(),)))
    assert [machine.client("ssh", machine.target, "true", key=key).returncode for key in (None, other)] == [255, 0]
    assert not containers.site.data_dir.exists()


def test_we_and_the_user_both_go_through_a_jump_host_to_a_host_that_forwards_nothing(lab, podman, bench_for):
    gate, host = lab.host(), lab.host("AllowTcpForwarding=no", podman=podman)
    jump = f"{gate.user.pw_name}@{gate.name}"
    bench = bench_for(lab.settings(host, connect_through=gate.name, jump_host=jump))
    machine = bench.launch()
    gate.admit(bench.key)
    address, known, config = machine.address, bench.folder / "known", bench.folder / "config"
    gate_key = bench.site.pins[f"host key of {gate.name}"]
    known.write_text(f"[127.0.0.1]:{gate.port} {gate_key}\n[127.0.0.1]:{address.port} {address.host_key}\n")
    config.write_text(f"BatchMode yes\nIdentityAgent none\nIdentityFile {bench.key}\nUserKnownHostsFile {known}\n")
    before = gate.logins()
    line = [need("ssh"), "-F", config, "-J", address.jump, "-p", str(address.port), machine.target, "hostname"]
    assert subprocess.run(line, capture_output=True, timeout=60).stdout == b"test-machine\n"
    assert gate.logins() == before + 1
    host.stop()
    for call in (bench.provider.observe, bench.provider.delete):
        with pytest.raises(ProviderError):
            call(machine.attempt)
    assert machine.run("echo alive") == "alive\n"
    host.start()
    bench.clear()
    assert podman.objects() == set()


def test_racing_creates_give_one_machine_each_and_no_port_twice(containers, podman):
    first = containers.config.first_port
    configure(containers, last_port=first + 1)
    attempts = [containers.attempt(startup_script="echo once") for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        machines = list(pool.map(containers.launch, attempts * 2))
    assert {machine.address.port for machine in machines} == {first, first + 1}
    assert [machine.after_script().data for machine in machines] == [b"once\n"] * 4


def test_a_machine_is_listed_under_the_name_of_its_computer_that_has_its_record(lab, podman, bench_for):
    first, second = lab.host(podman=podman), lab.host(podman=podman)
    bench = bench_for(lab.settings(first, second))
    attempt = bench.launch().attempt
    assert bench.provider.list_machines()[attempt.id].node_name == first.name
    one_host(bench.config, bench.site, second.name, 15).folder(attempt.id).make()  # as a late create begins
    assert bench.provider.list_machines()[attempt.id].node_name == first.name
    first.stop()
    assert bench.provider.list_machines()[attempt.id].node_name == second.name
    bench.clear()
    assert podman.objects() == set()


def test_a_lock_from_before_a_reboot_holds_nothing_up(containers, host):
    machine = containers.launch()
    (next(host.home.rglob(machine.attempt.id)) / ".lock").symlink_to("1")
    assert containers.provider.delete(machine.attempt).presence == "absent"


def test_a_pull_shows_its_progress_and_ends_with_its_machine(containers, podman):
    podman.registry.gate.clear()
    dropped, kept = (containers.attempt(image=f"served-{name}") for name in ("dropped", "kept"))
    for attempt in (dropped, kept):
        until(lambda attempt=attempt: "Copying blob" in (containers.provider.create(attempt).log or ""))
    assert containers.provider.observe(kept).step == "Pulling the image served-kept"
    assert processes_with("library/served-dropped")
    reach(containers.provider.delete, dropped, "absent")
    assert processes_with("library/served-dropped") == []
    podman.registry.gate.set()
    assert containers.launch(kept).run("echo in") == "in\n"
    with pytest.raises(Refused, match=r"cannot be pulled: .*manifest unknown"):
        containers.launch(image="unknown:1")


def test_a_launch_on_a_host_that_has_died_is_refused_and_needs_no_clean_up(lab, bench_for):
    host = lab.host()
    bench = bench_for(lab.settings(host))
    attempt = bench.attempt(handle={})
    begun = replace(attempt, handle=bench.provider.create(attempt).handle)
    assert list(host.home.iterdir()) == []
    host.stop()
    with pytest.raises(Refused, match="does not answer"):
        bench.provider.create(attempt)
    assert bench.provider.delete(attempt).presence == "absent"
    for call in (bench.provider.create, bench.provider.observe, bench.provider.delete):
        with pytest.raises(ProviderError) as raised:
            call(begun)
        assert not isinstance(raised.value, Refused)


def test_a_full_home_refuses_a_launch_and_still_lets_a_machine_go(lab, podman, bench_for):
    host = lab.host(podman=podman)
    bench = bench_for(lab.settings(host))
    bench.launch()
    for name in ("ln", "sync"):
        host.install(name, "echo 'No space left on device' >&2; exit 1")
    with pytest.raises(Refused, match="No space left on device"):
        bench.launch()
    bench.clear()
    assert (podman.objects(), bench.provider.list_machines()) == (set(), {})


def test_a_card_that_was_taken_since_the_reading_is_refused(containers, program, podman):
    # Podman here has no card to give, so it is not asked for one.
    program(
        "podman",
        f'for a; do shift; case $a in --device=*) ;; *) set -- "$@" "$a";; esac; done\n{podman.of_the_user} "$@"',
    )
    program("nvidia-smi", printing(nvidia_report(card("GPU-a", process(os.getpid(), name="train")))))
    with pytest.raises(Refused, match=r"\(GPU-a\) is now in use by .* \(train\)"):
        containers.launch(cards=(Gpu("NVIDIA L4", "NVIDIA", device_id="GPU-a"),), image="no-sshd:1")
    assert podman.objects() == set()
