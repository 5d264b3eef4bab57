import os
import pty
import signal
import subprocess
import sys

from dashboard.machines.models import Machine
from tests.rigs.waiting import until

SMALL = ("--cpus", "0.1", "--memory", "0.1")


def test_it_prints_what_the_command_prints_and_exits_as_that_does(real_machine, laptop):
    command = ("sh", "-c", 'echo "a  b $TOKEN $NODEYARD_INDEX"; exit 3')
    done = laptop.nyard("run", *SMALL, "--env", "TOKEN", "--", *command, TOKEN="it's")
    assert (done.returncode, done.stdout) == (3, "a  b it's 0\n")
    until(Machine.objects.filter(state="stopped", reason="finished").exists)
    refused = laptop.nyard("run", "--env", "a-secret", "--", "true")
    assert (refused.returncode, "a-secret" in refused.stderr) == (255, False)


def test_a_sweep_ends_with_its_counts(real_machine, laptop):
    done = laptop.nyard("run", *SMALL, "--count", "2", "--delete", "--", "exit $NODEYARD_INDEX")
    assert (done.returncode, done.stdout) == (1, "1 succeeded, 1 failed\n")


def test_ctrl_c_asks_whether_to_leave_it_running(real_machine, laptop):
    keyboard, terminal = pty.openpty()
    # A shell that runs the tests in the background has them, and their children, ignore the signal.
    nyard = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import nyard.__main__"
    command = [sys.executable, "-c", nyard, "run", *SMALL, "--", "echo begun; sleep 60"]
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=laptop.env, **pipes) as running:
        assert running.stdout.readline() == "begun\n"
        running.send_signal(signal.SIGINT)
        os.write(keyboard, b"n\n")
        assert ("running? [Y/n]" in running.stderr.read(), running.wait(60)) == (True, 130)
    os.close(keyboard), os.close(terminal)
    until(Machine.objects.filter(state="stopped", reason="user").exists)
