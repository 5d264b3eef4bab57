"""A server program that a test starts on a free port of loopback."""

import signal
import socket
import subprocess

from tests.rigs.ports import free_port
from tests.rigs.waiting import until


class Daemon:
    """Runs `command` for the length of a `with`, and can be restarted on the same port."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port, self.command, self.options, self.process = free_port(), [], {}, None

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, **quiet | self.options)
        until(lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} starts")
        assert self.process.poll() is None, f"{self.command[0]} ended"

    def stop(self, how=None):
        self.process.send_signal(how or self.stop_signal)
        self.process.wait()

    def crash(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *details):
        self.crash()
