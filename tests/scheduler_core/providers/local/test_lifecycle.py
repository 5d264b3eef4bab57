"""Create, observe, stop and delete, on every runtime."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from scheduler_core.providers.local import LocalProvider
from scheduler_core.providers.protocol import ProviderError
from tests.rigs.waiting import until
from tests.scheduler_core.providers.local.bench import reach

CREATE_THEN_WAIT = """
import pickle, sys, time
provider, order = pickle.load(sys.stdin.buffer)
while provider.create(order).presence != "running":
    time.sleep(0.1)
print("asyncssh" in sys.modules, flush=True)
time.sleep(600)
"""


def processes_with(word):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] if word in " ".join(process.cmdline()) else []
    return found


def cut_the_power(machine, request):
    if machine.bench.site.local_runtime == "process":
        for process in processes_with(machine.attempt.id):
            process.kill()
    else:
        podman = request.getfixturevalue("podman")
        podman("kill", podman("ps", "--quiet"))


def test_the_script_runs_once_at_home_and_all_else_survives_a_stop_and_a_reboot(bench, request):
    machine = bench.launch(startup_script="echo once >> marker\r\necho out\r\necho err >&2\r\nexit 3\r\n")
    first = machine.after_script()
    assert (first.data, first.exit_code) == (b"out\nerr\n", 3)
    reach(bench.provider.stop, machine.attempt, "stopped")
    assert machine.observe().presence == "stopped"
    assert bench.launch(machine.attempt).address == machine.address
    cut_the_power(machine, request)
    reach(bench.provider.observe, machine.attempt, "stopped")
    assert bench.launch(machine.attempt).script() == first
    assert machine.run("cat ~/marker") == "once\n"


def test_a_script_is_followed_while_it_runs_and_its_log_is_read_by_offset(bench):
    script = "\n#! /bin/sh -e\nseq 50000\nwhile [ ! -e go ]; do sleep 0.1; done\necho finished"
    machine = bench.launch(startup_script=script)
    until(lambda: machine.script().data.endswith(b"50000\n"))
    so_far = machine.script()
    assert (so_far.phase, len(so_far.data.split())) == ("running", 50000)
    machine.run("touch go")
    assert (machine.after_script().exit_code, machine.script(so_far.end).data) == (0, b"finished\n")


def test_racing_creates_give_one_machine(bench):
    attempt = bench.attempt(startup_script="echo once >> marker")
    with ThreadPoolExecutor(6) as pool:
        addresses = set(pool.map(lambda _: reach(bench.provider.create, attempt, "running").ssh, range(6)))
    machine = bench.launch(attempt)
    machine.after_script()
    assert (addresses, set(bench.provider.list_machines())) == ({machine.address}, {attempt.id})
    assert machine.run("cat marker") == "once\n"


def test_a_machine_outlives_the_servers_whole_process_group(bench):
    attempt = bench.attempt()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CREATE_THEN_WAIT], **pipes, start_new_session=True) as server:
        provider = LocalProvider(bench.config, replace(bench.site, report_progress=print))
        pickle.dump((provider, attempt), server.stdin)
        server.stdin.flush()
        loaded_asyncssh = server.stdout.readline()
        os.killpg(server.pid, signal.SIGKILL)
    assert loaded_asyncssh == b"False\n"
    assert bench.provider.observe(attempt).presence == "running"
    assert bench.launch(attempt).run("echo alive") == "alive\n"


def test_delete_leaves_no_process_port_or_file(bench, monkeypatch):
    monkeypatch.setattr("scheduler_core.providers.local.processes.GRACE_SECONDS", 0.1)
    word = uuid.uuid4().hex
    machine = bench.launch()
    stubborn = f"sh -c 'trap \"\" TERM; while :; do sleep 1; done; : {word}'"
    machine.run(f"(env -i $(command -v setsid || echo nohup) {stubborn} &) > /dev/null 2>&1 < /dev/null")
    machine.run("mkdir -p a/b && touch a/b/c && { chown -R 4321 a/b || true; } && chmod 0 a/b a")
    until(lambda: processes_with(word))
    bench.delete(machine.attempt.id)
    assert processes_with(word) == processes_with(machine.attempt.id) == []
    assert [path for path in bench.site.data_dir.rglob("*") if machine.attempt.id in str(path)] == []
    socket.create_server(("127.0.0.1", machine.address.port)).close()
    assert (machine.observe().presence, bench.provider.list_machines()) == ("absent", {})


def test_a_machine_that_never_was_is_absent_to_every_call(bench):
    provider, attempt = bench.provider, bench.attempt()
    assert {call(attempt).presence for call in (provider.observe, provider.stop, provider.delete)} == {"absent"}
    assert not bench.site.data_dir.exists()


def test_another_installation_neither_sees_nor_deletes_it(plain):
    machine = plain.launch()
    other = LocalProvider(plain.config, replace(plain.site, installation_id=uuid.uuid4().hex))
    assert (other.list_machines(), other.delete(machine.attempt).presence) == ({}, "absent")
    assert machine.observe().presence == "running"


def test_a_machine_waits_for_its_port_rather_than_take_another(plain):
    machine = plain.launch()
    reach(plain.provider.stop, machine.attempt, "stopped")
    with socket.create_server(("127.0.0.1", machine.address.port)):
        with pytest.raises(ProviderError, match="Another program is using") as caught:
            plain.provider.create(machine.attempt)
        assert (caught.type, machine.observe().presence) == (ProviderError, "stopped")
    assert plain.launch(machine.attempt).address == machine.address
