import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from scheduler_core.providers.host.commands import NOT_INSTALLED, CommandTimeout
from scheduler_core.providers.host.gpus import nvidia
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.ssh import KIND, connections, fleet, reader, slow_hosts
from tests.rigs.sshd import new_key
from tests.rigs.waiting import until
from tests.scheduler_core.providers.gpu_tools import card, nvidia_report, printing, process


def run_on(bench, seconds=20):
    return fleet.one_host(bench.config, bench.site, bench.config.listed_hosts[0].name, seconds).run


def test_a_host_without_a_runtime_is_listed_whole_and_is_left_as_it_was(lab, bench_for):
    host = lab.host()
    host.install("nvidia-smi", printing(nvidia_report(card("GPU-a"), card("GPU-b", process(os.getpid()), bus=2))))
    bench = bench_for(lab.settings(host))
    (node,) = bench.reader.read().nodes
    assert (node.name, node.ip, node.obstacle) == (host.name, "127.0.0.1", "has no container runtime that works")
    assert (node.cpus, node.memory_gib) == (
        len(os.sched_getaffinity(0)),
        round(psutil.virtual_memory().total / 2**30, 1),
    )
    assert node.disk_gib == psutil.disk_usage(host.home).total // 2**30
    assert [(work.owner, work.cards) for work in node.workloads] == [(psutil.Process().username(), (1,))]
    (finding,) = bench.reader.check()
    assert ("Docker is not installed. Podman is not" in finding.text, "Install Podman" in finding.fix) == (True, True)
    assert list(host.home.iterdir()) == []


def test_a_check_reports_the_runtime_and_the_cards_that_containers_cannot_get(containers, program):
    program("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    findings = containers.reader.check()
    assert findings[0].text.endswith("machines run as Podman containers.")
    assert any(found.tone == "bad" and "nvidia-ctk cdi generate" in found.fix for found in findings)
    reading = containers.reader.read()
    assert (reading.traits.runtime, reading.nodes[0].obstacle) == ("Podman container", "")
    assert reading.nodes[0].gpus[0].condition == "blocked"


def test_an_engine_that_has_stopped_since_its_trial_is_an_obstacle(containers, program, podman):
    assert containers.reader.read().nodes[0].obstacle == ""
    program("podman", "echo 'out of order' >&2; exit 1")
    assert containers.reader.read().nodes[0].obstacle == "has no container runtime that works"


def test_a_host_of_another_architecture_is_listed_and_gets_no_machine(lab, bench_for):
    host = lab.host()
    host.install("uname", "echo Linux sparc64")
    bench = bench_for(lab.settings(host))
    assert bench.reader.read().nodes[0].obstacle.startswith("is Linux sparc64, but machines need")
    with pytest.raises(ProviderError, match="is Linux sparc64"):
        bench.launch()
    assert bench.provider.list_machines() == {}


def test_hosts_that_are_dead_silent_or_stuck_leave_the_others_fresh(lab, bench_for, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 4)
    monkeypatch.setattr(fleet, "HOST_SECONDS", 8)
    dead, stuck, alive = lab.host(), lab.host(), lab.host()
    dead.stop()
    stuck.install("df", "exec sleep 600")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = f"127.0.0.1:{listener.getsockname()[1]}"
        bench = bench_for(lab.settings(hosts=[silent, dead.name, stuck.name, alive.name]))
        reading = bench.reader.read()
    assert [node.name for node in reading.nodes] == [alive.name]
    assert reading.unreachable == {
        silent: f"does not answer on port {silent.partition(':')[2]} within 4 seconds",
        dead.name: f"does not answer on port {dead.port}: connection refused",
        stuck.name: f"cannot be read: df did not answer in time on {stuck.name}",
    }
    assert bench.provider.list_machines() == {}
    alive.stop()
    stuck.stop()
    for call in (bench.reader.read, bench.provider.list_machines):
        with pytest.raises(ProviderError, match="None of the 4 hosts can be read"):
            call()


@pytest.fixture
def slow(lab, bench_for, monkeypatch):
    """The reader of a host that outlasts every call, and a function that lets the look at it end."""
    host = lab.host()
    gate = host.home / "gate"
    host.install("nproc", f"until [ -e {gate} ]; do sleep 0.1; done; cat {gate}")
    host.install("nvidia-smi", printing(nvidia_report(card("GPU-a"))))
    bench = bench_for(lab.settings(host))
    monkeypatch.setattr(reader, "WAIT_SECONDS", 0)

    def finish(cpus):
        (host.home / "next").write_text(f"{cpus}\n")
        (host.home / "next").rename(gate)
        until(lambda: all(thread.name != "ssh-look" for thread in threading.enumerate()))
        gate.unlink()

    yield KIND.reader(bench.config, bench.site), finish
    finish(1)


def test_a_reading_that_outlasts_its_call_runs_on_and_stands_until_the_next_ends(slow, monkeypatch):
    slow_reader, finish = slow
    for _ in range(2):
        with pytest.raises(ProviderError, match="is slow, and is still being read"):
            slow_reader.read()
    finish(cpus=7)
    readings = [slow_reader.read(), slow_reader.read()]
    assert [(one.nodes[0].cpus, any(one.card_uses.values())) for one in readings] == [(7, True), (7, False)]
    finish(cpus=9)
    assert slow_reader.read().nodes[0].cpus == 9
    monkeypatch.setattr(slow_hosts, "STANDS_SECONDS", 0)
    with pytest.raises(ProviderError, match="still being read"):
        slow_reader.read()


def test_a_check_that_outlasts_its_call_answers_the_next_and_no_later_one(slow):
    slow_reader, finish = slow
    assert [(found.tone, "still being read" in found.text) for found in slow_reader.check()] == [("warn", True)]
    finish(cpus=7)
    assert "has no container runtime" in slow_reader.check()[0].text
    assert "still being read" in slow_reader.check()[0].text


def test_a_host_whose_gpu_tools_hang_or_are_not_understood_stays_up_with_a_warning(lab, bench_for, monkeypatch):
    monkeypatch.setattr(nvidia, "ANSWER_SECONDS", 1)
    odd = lab.host()
    odd.install("nvidia-smi", "exec sleep 600")
    odd.install("rocm-smi", printing('{"card0": ["a form of another release"]}'))
    reading = bench_for(lab.settings(odd)).reader.read()
    assert [(node.name, node.status, node.gpus) for node in reading.nodes] == [(odd.name, "up", ())]
    assert reading.warnings[0] == f"{odd.name}: No NVIDIA GPU can be read. nvidia-smi did not answer in time."
    assert "rocm-smi printed a report that cannot be read" in reading.warnings[1]


def test_one_computer_under_two_names_is_pointed_out(lab, bench_for):
    (warning,) = bench_for(lab.settings(lab.host(), lab.host())).reader.read().warnings
    assert "seem to be one computer" in warning


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_host_key_shuts_the_host_out_until_its_pin_is_forgotten(lab, bench_for, kind):
    host = lab.host()
    bench, pin = bench_for(lab.settings(host)), f"host key of {host.name}"
    bench.reader.read()
    assert bench.site.pins == {pin: " ".join((host.folder / "host-ed25519.pub").read_text().split()[:2])}
    host.stop()
    host.new_host_keys(kind)
    host.start()
    with pytest.raises(ProviderError, match=f"an admin can forget the pin “{pin}” on the source's page"):
        bench.reader.read()
    assert host.logins() == 0
    bench.site.pins.clear()
    assert bench.reader.read().nodes


def test_a_host_that_restarts_with_one_more_key_is_still_known(lab, bench_for):
    host = lab.host()
    bench = bench_for(lab.settings(host))
    for kind, keep in [("ecdsa", False), ("ed25519", True)]:
        host.stop()
        host.new_host_keys(kind, keep=keep)
        host.start()
        assert bench.reader.read().nodes


def test_nothing_of_the_servers_own_ssh_setup_is_used(lab, bench_for, tmp_path, monkeypatch):
    host, own = lab.host(), tmp_path / ".ssh"
    own.mkdir()
    host.admit(new_key(own / "id_ed25519"))
    (own / "config").write_text(f"ProxyCommand touch {tmp_path}/used\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    with socket.create_server(str(tmp_path / "agent"), family=socket.AF_UNIX) as agent:
        bench = bench_for(lab.settings(host, private_key=new_key(tmp_path / "other").read_text()))
        with pytest.raises(ProviderError, match=r"does not let .* log in with the key"):
            bench.reader.read()
        agent.setblocking(False)
        with pytest.raises(BlockingIOError):
            agent.accept()
    assert ((tmp_path / "used").exists(), bench.site.pins) == (False, {})


def test_a_connection_is_used_again_and_a_strict_sshd_takes_a_burst(lab, bench_for):
    host = lab.host("MaxSessions=1")
    bench = bench_for(lab.settings(host))
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: run_on(bench)(["sleep", "0.2"]).code, range(16))) == {0}
    host = lab.host()
    bench = bench_for(lab.settings(host))
    for _ in range(2):
        bench.reader.read()
    assert host.logins() == 1


def test_arguments_stay_text_and_a_chatty_login_does_not_show(lab, bench_for):
    run = run_on(
        bench_for(lab.settings(lab.host('ForceCommand=echo hello; echo hi >&2; eval "$SSH_ORIGINAL_COMMAND"')))
    )
    text = "a 'b' \"c\" $(id) `id` \\n \\c !x\n%s é;"
    result = run(["/bin/sh", "-c", 'printf %s "$1"; cat >&2; exit 3', "sh", text], b"in\nput")
    assert (result.code, result.output, result.errors) == (3, text, "in\nput")
    assert (run(["no-such-program"]).code, run(["/bin/sh", "-c", "exit 127"]).code) == (NOT_INSTALLED, 1)
    with pytest.raises(CommandTimeout):
        run(["yes"])


def test_a_login_that_may_run_nothing_says_so(lab, bench_for):
    bench = bench_for(lab.settings(lab.host("ForceCommand=echo This account is closed. >&2")))
    assert bench.reader.check()[0].text.endswith(": This account is closed.")


def test_a_dead_jump_host_is_named(lab, bench_for):
    gate, host = lab.host(), lab.host()
    bench = bench_for(lab.settings(host, connect_through=gate.name))
    assert (len(bench.reader.read().nodes), gate.logins(), len(bench.site.pins)) == (1, 1, 2)
    host.stop()
    assert "cannot be reached from the jump host" in bench.reader.check()[0].text
    gate.stop()
    assert f"is behind the jump host {gate.name}, which does not answer" in bench.reader.check()[0].text
