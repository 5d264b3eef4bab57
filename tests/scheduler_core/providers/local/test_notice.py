"""What the people and programs in a machine get before it ends, on every runtime."""

import contextlib
import os
import select
import subprocess
import time

import pytest

from tests.rigs.waiting import until
from tests.scheduler_core.providers.local.bench import reach

READ_NOTICE = 'cat "$NODEYARD_NOTICE" 2> /dev/null || echo none'
SAVES_SLOWLY = "trap 'sleep 1; echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done"


class Login:
    def __init__(self, client):
        self.client, self.screen = client, b""

    def wait_for(self, words):
        def shown():
            if select.select([self.client.stdout], [], [], 0)[0]:
                self.screen += os.read(self.client.stdout.fileno(), 4096)
            return words in self.screen

        until(shown, seconds=20)

    def answer(self):
        return self.screen + self.client.communicate(b"\n", timeout=20)[0]


@contextlib.contextmanager
def logged_in(machine, terminal_option, command):
    argv = machine.command("ssh", terminal_option, machine.target, command)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            login = Login(client)
            login.wait_for(b"ready")
            yield login
        finally:
            client.kill()


def test_a_repeated_notice_shows_once_on_terminals_and_never_in_piped_output(bench):
    machine, waits = bench.launch(), "echo ready; read line; sleep 1"
    with logged_in(machine, "-tt", waits) as terminal, logged_in(machine, "-T", waits) as piped:
        for _ in range(2):
            bench.provider.warn(machine.attempt, "“train”\x1b[2J ends\nin 30 s")
            terminal.wait_for("Nodeyard: “train” [2J ends in 30 s\r\n".encode())
        bench.provider.warn(machine.attempt, "")
        terminal.wait_for(b"Nodeyard: The notice is withdrawn")
        assert terminal.answer().count(b"Nodeyard:") == 2
        assert piped.answer() == b"ready\n"


def test_programs_find_the_notice_in_a_file_that_the_next_start_removes(bench):
    watches = f'until [ -e "$NODEYARD_NOTICE" ]; do sleep 0.1; done; {READ_NOTICE}'
    machine = bench.launch(startup_script=watches)
    assert machine.run(READ_NOTICE) == "none\n"
    bench.provider.warn(machine.attempt, "--Ends in 30 s")
    assert machine.after_script().data == b"--Ends in 30 s\n"
    reach(bench.provider.stop, machine.attempt, "stopped")
    bench.provider.warn(machine.attempt, "Too late")
    assert machine.observe().presence == "stopped"
    assert bench.launch(machine.attempt).run(READ_NOTICE) == "none\n"


def test_warning_a_machine_that_never_was_leaves_nothing(plain):
    plain.provider.warn(plain.attempt(), "Ends in 30 s")
    assert not plain.site.data_dir.exists()


@pytest.mark.parametrize(("call", "presence"), [("stop", "stopped"), ("delete", "absent")])
def test_programs_get_time_to_save_their_work_even_on_a_terminal(bench, call, presence):
    machine = bench.launch()
    with logged_in(machine, "-tt", SAVES_SLOWLY) as terminal, logged_in(machine, "-T", SAVES_SLOWLY) as piped:
        reach(getattr(bench.provider, call), machine.attempt, presence)
        terminal.wait_for(b"saved")
        assert piped.answer() == b"ready\nsaved\n"


def test_only_a_container_keeps_its_cards(bench):
    assert bench.reader.read().traits.resizes


@pytest.mark.parametrize("terminal_option", ["-tt", "-T"], ids=["typing", "a copy to the client"])
def test_an_open_connection_and_a_notice_are_not_work_and_this_is(bench, terminal_option):
    machine = bench.launch()

    def untouched_seconds():
        return bench.provider.measure([machine.attempt])[machine.attempt.id].untouched_seconds

    command = "echo ready; read line; dd if=/dev/zero bs=8192 count=1 2> /dev/null; echo heard; read line"
    with logged_in(machine, terminal_option, command) as terminal:
        bench.provider.warn(machine.attempt, "It ends soon.")
        before = until(lambda: (seconds := untouched_seconds()) >= 3 and seconds, "its count rises", 30)
        typed_at = time.monotonic()
        terminal.client.stdin.write(b"a\n"), terminal.client.stdin.flush()
        terminal.wait_for(b"heard")
        until(lambda: untouched_seconds() < before + time.monotonic() - typed_at - 2, "its count starts again", 30)
