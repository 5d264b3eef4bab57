"""Nodeyard's own commands, as processes that share one installation."""

import contextlib
import json
import os
import subprocess
import sys
import zlib
from http.client import HTTPConnection
from pathlib import Path

import httpx

from tests.rigs.ports import free_port
from tests.rigs.waiting import until

ROOT = Path(__file__).parents[2]
NODEYARD = [sys.executable, "-c", "from dashboard.cli import main; main()"]


def health(port):
    # Not httpx, which loads every root certificate for each new client.
    with contextlib.suppress(OSError), contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status


class Installation:
    """Settings are named without NODEYARD_, as in `Installation(folder, REDIS_URL=...)`."""

    def __init__(self, folder, program=NODEYARD, **settings):
        self.folder, self.program, self.processes = Path(folder), program, []
        self.log = self.folder / "output.log"
        self.settings = {"DATA_DIR": self.folder / "data", "LOCAL_RUNTIME": "process"} | settings

    def _options(self, settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NODEYARD_", "DJANGO_"))}
        own = {f"NODEYARD_{name}": str(value) for name, value in (self.settings | settings).items()}
        return {"env": inherited | own, "cwd": ROOT}

    def run(self, *words, check=True, **settings):
        done = subprocess.run([*self.program, *words], capture_output=True, text=True, **self._options(settings))
        assert not (check and done.returncode), done.stderr
        return done

    def spawn(self, *words, **settings):
        with self.log.open("a") as log:
            process = subprocess.Popen([*self.program, *words], stdout=log, stderr=log, **self._options(settings))
        self.processes.append(process)
        return process

    def serve(self, port=None, **settings):
        """Its port and its process, without waiting for it."""
        port = port or free_port()
        return port, self.spawn("serve", "--port", str(port), **settings)

    def await_health(self, port):
        def is_healthy():
            assert not any((process.poll() or 0) > 0 for process in self.processes), self.log.read_text()
            return health(port) == 200

        until(is_healthy, "/healthz answers 200")

    def token(self, username="admin"):
        return self.run("token", username, "--role", "admin").stdout.strip()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for process in self.processes:
            process.kill()
            process.wait()


def api_client(port, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=headers, timeout=120, trust_env=False)


def update_in(message):
    """Of a page's socket."""
    return json.loads(zlib.decompress(message))
