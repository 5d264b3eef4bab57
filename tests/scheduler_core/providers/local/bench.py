"""Drives the provider as the reconciler does, and its machines with OpenSSH's clients."""

import subprocess
import uuid
from dataclasses import replace

from scheduler_core.providers.local import LocalProvider
from scheduler_core.providers.protocol import AttemptSpec
from tests.programs import need
from tests.rigs.sshd import new_key
from tests.rigs.waiting import until
from tests.scheduler_core.providers.host.settled import Settled


def reach(call, attempt, presence):
    return until(lambda: seen if (seen := call(attempt)).presence == presence else None)


class Bench:
    def __init__(self, site, folder, config):
        self.site, self.folder, self.config = site, folder, config
        self.key = new_key(folder / "key")

    @property
    def provider(self):
        return LocalProvider(self.config, self.site)

    @property
    def reader(self):
        return Settled(self.provider)

    def provider_with(self, runtime):
        return LocalProvider(self.config, replace(self.site, local_runtime=runtime))

    def attempt(self, **fields):
        keys = (self.key.with_suffix(".pub").read_text(),)
        return AttemptSpec(str(uuid.uuid4()), "Test machine", "here", 1, 1, **{"public_keys": keys} | fields)

    def launch(self, attempt=None, **fields):
        attempt = attempt or self.attempt(**fields)
        return Machine(self, attempt, reach(self.provider.create, attempt, "running").ssh)

    def delete(self, attempt_id):
        reach(self.provider.delete, AttemptSpec(attempt_id, "", ""), "absent")

    def clear(self):
        for attempt_id, found in self.provider.list_machines().items():
            reach(self.provider.delete, found.to_delete(attempt_id), "absent")


class Machine:
    def __init__(self, bench, attempt, address):
        self.bench, self.attempt, self.address = bench, attempt, address
        self.target = f"{address.login}@{address.host}"
        self._known_hosts = bench.folder / f"known-{attempt.id}"
        self._known_hosts.write_text(f"[{address.host}]:{address.port} {address.host_key}\n")

    def command(self, program, *arguments, key=None):
        options = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "StrictHostKeyChecking=yes"]
        options += [f"UserKnownHostsFile={self._known_hosts}", f"Port={self.address.port}", "ExitOnForwardFailure=yes"]
        return [need(program), "-F/dev/null", *(f"-o{o}" for o in options), "-i", key or self.bench.key, *arguments]

    def client(self, program, *arguments, stdin=b"", key=None):
        return subprocess.run(self.command(program, *arguments, key=key), input=stdin, capture_output=True, timeout=60)

    def run(self, command):
        done = self.client("ssh", self.target, command)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def observe(self):
        return self.bench.provider.observe(self.attempt)

    def script(self, offset=0):
        return self.bench.provider.follow(self.attempt, "script", offset, may_start=True)

    def after_script(self):
        return until(lambda: output if (output := self.script()).phase == "exited" else None)
