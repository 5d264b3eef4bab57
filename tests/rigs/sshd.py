"""Hosts for the source kind `ssh`: each is OpenSSH's server on a port of 127.0.0.1, run as an unprivileged user.

A host has a home folder of its own, and on its PATH only coreutils and what a test installs.
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest

from scheduler_core.providers.host.containers import choice
from tests.programs import need
from tests.rigs.podman import unprivileged_user
from tests.rigs.ports import free_port, machine_ports

COREUTILS = "cat df du id ln mkdir mv nohup nproc readlink rm sleep stat sync tail timeout tr true uname wc yes"


def new_key(path, kind="ed25519", passphrase=""):
    subprocess.run([need("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return path


def sshd_files():
    """This computer's sshd, with the programs and libraries that it needs."""
    programs = [need("sshd"), *map(str, Path("/usr/lib/openssh").glob("sshd-*"))]
    libraries = re.findall(r"(/\S+) \(0x", subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout)
    return {path: (Path(path).read_bytes(), 0o755) for path in (*programs, *libraries)}


class Sshd:
    def __init__(self, folder, key, options=()):
        self.folder, self.home, self.port, self.options = folder, folder / "home", free_port(), options
        self.name, self.user, self._server = f"127.0.0.1:{self.port}", unprivileged_user(), None
        self.home.mkdir(parents=True)
        (folder / "bin").mkdir()
        for program in COREUTILS.split():
            (folder / "bin" / program).symlink_to(need(program))
        self.admit(key)
        self.new_host_keys("ed25519")

    def admit(self, key):
        with (self.folder / "authorized_keys").open("a") as keys:
            keys.write(key.with_suffix(".pub").read_text())

    def new_host_keys(self, *kinds, keep=False):
        for old in [] if keep else self.folder.glob("host-*"):
            old.unlink()
        for kind in kinds:
            new_key(self.folder / f"host-{kind}", kind)

    def install(self, name, script):
        """Puts a shell script on its PATH under a program's name."""
        path = self.folder / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    @property
    def pid(self):
        return self._server.pid

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def start(self):
        for path in (self.folder, self.home, *self.folder.glob("host-*")):
            os.chown(path, self.user.pw_uid, self.user.pw_gid)
        options = [f"ListenAddress={self.name}", f"AuthorizedKeysFile={self.folder}/authorized_keys", *self.options]
        options += [f"SetEnv=HOME={self.home} PATH={self.folder}/bin", "PidFile=none", "UsePAM=no", "StrictModes=no"]
        options += ["PermitUserRC=no", "AuthenticationMethods=publickey", "PermitOpen=127.0.0.1:*"]
        options += [f"HostKey={path}" for path in self.folder.glob("host-*") if not path.suffix]
        switch = {} if os.getuid() else {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        with (self.folder / "log").open("w") as log:
            argv = [need("sshd"), "-D", "-e", "-f/dev/null", *(f"-o{option}" for option in options)]
            self._server = subprocess.Popen(argv, stderr=log, cwd="/", **switch)
        while "Server listening" not in (said := (self.folder / "log").read_text()):
            assert self._server.poll() is None, said
            time.sleep(0.01)

    def stop(self):
        """Open connections end too, and containers go on."""
        if self._server and self._server.poll() is None:
            for process in psutil.Process(self._server.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process.name().startswith("sshd"):
                        process.kill()
            self._server.kill()
            self._server.wait()


class Lab:
    """Hosts that take one key."""

    def __init__(self, folder):
        self.folder, self.key, self.hosts = folder, new_key(folder / "key"), []
        self.podman_hosts = 0

    def host(self, *options, podman=None):
        host = Sshd(self.folder / str(len(self.hosts)), self.key, options)
        if podman:
            self.podman_hosts += 1
            host.install("podman", f'exec {podman.of_the_user} "$@"')
        self.hosts.append(host)
        host.start()
        return host

    def settings(self, *hosts, **more):
        """Machines listen on loopback only."""
        access = {"login": unprivileged_user().pw_name, "private_key": self.key.read_text()}
        place = {"hosts": [host.name for host in hosts], "listen_address": "127.0.0.1"}
        return place | access | machine_ports() | more


@contextlib.contextmanager
def open_lab():
    lab = Lab(Path(tempfile.mkdtemp(prefix="sshd-", dir="/tmp")))  # pytest's folders are closed to others
    lab.folder.chmod(0o755)
    try:
        yield lab
    finally:
        for host in lab.hosts:
            host.stop()
        shutil.rmtree(lab.folder, ignore_errors=True)


@pytest.fixture
def lab(monkeypatch):
    """Hosts that are given one Podman take turns to try it, since their trials would make the same container."""
    turn, try_engine = threading.Lock(), choice.try_engine

    def in_turn(*arguments):
        with turn if opened.podman_hosts > 1 else contextlib.nullcontext():
            return try_engine(*arguments)

    monkeypatch.setattr(choice, "try_engine", in_turn)
    with open_lab() as opened:
        yield opened
