"""A real server with the shipped time limits, used through its API, its terminal and `nyard`."""

import contextlib
import os
import subprocess
import sys
import time
from datetime import datetime

import httpx

from tests.computers.guest.qemu import SLOW_SECONDS
from tests.rigs.gateway.terminal import Terminal
from tests.rigs.installation import Installation, api_client
from tests.rigs.waiting import until

# The same on every kind, after a blank line that must not hide its interpreter.
SCRIPT = '\n#!/bin/bash\necho "ran in ${BASH##*/} at $PWD with $HOME, à la 東京" | tee -a ~/runs\nexit 3\n'


def slowly(condition, what):
    return until(lambda: condition() or time.sleep(1), what, SLOW_SECONDS)


class Machines:
    """As one user sees them."""

    def __init__(self, api):
        self.api = api

    def get(self, path, **params):
        return self.api.get(path, params=params).raise_for_status().json()

    def node(self, source):
        return next(iter(self.get("/nodes", source=source)["items"]), None)

    def read_again(self, source):
        """Its one node, from a reading that began after this call."""
        before = self.get(f"/sources/{source}")["synced_at"]
        for _ in range(2):  # the first may have been under way
            self.api.post(f"/sources/{source}/sync").raise_for_status()
            before = slowly(lambda last=before: self._synced_after(source, last), f"{source} is read")
        return self.node(source)

    def _synced_after(self, source, last):
        at = self.get(f"/sources/{source}")["synced_at"]
        return at if at and (not last or datetime.fromisoformat(at) > datetime.fromisoformat(last)) else None

    def launch(self, source, **request):
        """It waits while the source takes no launches."""
        body = {"filters": {"sources": [source]}, "resources": {"cpus": 0.9, "memory_gib": 0.5}} | request

        def is_accepted():
            reply = self.api.post("/machines", json=body)
            assert reply.status_code in (202, 409), reply.text
            return reply.is_success and reply.json()["items"][0]

        return slowly(is_accepted, f"{source} takes a launch")

    def reach(self, machine, state):
        def is_there():
            now = self.get(f"/machines/{machine['id']}")
            assert now["state"] in (state, "starting", "running", "stopping", "deleting", machine["state"]), self.story(
                now
            )
            return now["state"] == state and now

        return slowly(is_there, f"the machine is {state}")

    def act(self, machine, action, state):
        path = f"/machines/{machine['id']}"
        reply = self.api.delete(path) if action == "delete" else self.api.post(f"{path}/{action}")
        return self.reach(reply.raise_for_status().json(), state)

    def story(self, machine):
        events = self.get(f"/machines/{machine['id']}/events")["items"]
        return "\n".join(f"{event['at'][11:19]} {event['title']} {event['message']}" for event in events)

    def log(self, machine):
        return self.api.get(f"/machines/{machine['id']}/log").raise_for_status().text


class Team(Machines):
    def __init__(self, nodeyard, port):
        self._nodeyard, self._url, self._token = nodeyard, f"http://127.0.0.1:{port}", nodeyard.token()
        super().__init__(api_client(port, self._token))

    def add_source(self, name, kind, **config):
        reply = self.api.post("/sources", json={"name": name, "kind": kind, "config": config, "allow_launch": True})
        assert reply.is_success, reply.text

    def ssh(self, machine, command):
        """What it prints, through the dashboard's tunnel."""
        own = {"NODEYARD_URL": self._url, "NODEYARD_TOKEN": self._token, "XDG_CONFIG_HOME": self._nodeyard.folder}
        argv = [sys.executable, "-m", "nyard", "ssh", machine["id"], "--", command]
        done = subprocess.run(argv, env=os.environ | own, capture_output=True, text=True, timeout=SLOW_SECONDS)
        assert not done.returncode, f"{done.stderr}\n{self.story(machine)}"
        return done.stdout.strip()

    def terminal(self, machine):
        link = httpx.URL(self._nodeyard.run("login", "admin").stdout.strip())
        with httpx.Client(base_url=self._url, trust_env=False, follow_redirects=True, timeout=60) as browser:
            browser.get(link.path)
            return Terminal(self._url, machine["id"], browser.cookies["nodeyard_session"])


@contextlib.contextmanager
def open_team(folder):
    with Installation(folder) as nodeyard:
        port, _ = nodeyard.serve()
        nodeyard.await_health(port)
        yield Team(nodeyard, port)
