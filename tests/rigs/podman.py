"""Rootless Podman with a store of its own, an image made on the spot, and a registry on loopback.

The product finds it as a `podman` on PATH. For root, that script switches to an unprivileged user, made if missing.
Short image names lead to the loopback registry, so no test can pull from a real one.
"""

import base64
import contextlib
import fcntl
import gzip
import hashlib
import io
import json
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.programs import missing, need

USER = "nodeyard-test"
IMAGE = "localhost/no-sshd:1"
LOGIN = base64.b64encode(b"lab:made-up").decode()
IMAGE_ENVIRONMENT = {"PATH": "/opt/tools:/bin", "FROM_IMAGE": "two words", "PYTHONHOME": "/nowhere"}
# Whoever runs the tests may have a folder of settings. Only the one that a pull without credentials makes is passed on.
_OWN_SETTINGS = "case $XDG_CONFIG_HOME in /tmp/nodeyard-pull.*) ;; *) unset XDG_CONFIG_HOME ;; esac"


def busybox_layer():
    """No sshd, no C library, no Python, no /etc/passwd. Like Debian's, its profile replaces PATH."""
    busybox = need("busybox")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    files = {"bin/busybox": Path(busybox).read_bytes(), "etc/profile": b"PATH=/bin\n"}
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
        for applet in set(applets) - {"busybox"}:
            entry = tarfile.TarInfo(f"bin/{applet}")
            entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(entry)
        entry = tarfile.TarInfo("tmp")
        entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(entry)
    return layer.getvalue()


def packed(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, (content, mode) in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(content), mode
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry(ThreadingHTTPServer):
    """Serves the image under any name with "served" in it. Its layer is held back while `gate` is clear.

    A name with "private" in it too needs LOGIN, while `asks_for_login` is set.
    """

    def __init__(self, layer, architecture):
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.gate = threading.Event()
        self.gate.set()
        self._layer, self._architecture = layer, architecture
        self.blobs, self.asks_for_login = {}, False

    def manifest(self, name):
        layer = self._layer + name.encode().ljust(1024, b"\0")  # a layer of its own, which no store has yet
        rootfs = {"type": "layers", "diff_ids": [_digest(layer)]}
        config = json.dumps({"architecture": self._architecture, "os": "linux", "config": {}, "rootfs": rootfs})
        parts = []
        for kind, blob in (("config.v1+json", config.encode()), ("layer.v1.tar+gzip", gzip.compress(layer, 1))):
            self.blobs[_digest(blob)] = blob
            parts.append({"mediaType": f"application/vnd.oci.image.{kind}", "digest": _digest(blob), "size": len(blob)})
        return json.dumps({"schemaVersion": 2, "config": parts[0], "layers": parts[1:]}).encode()


class _RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 200, b"{}"
        is_closed = self.server.asks_for_login and (self.path == "/v2/" or "private" in self.path)
        if is_closed and self.headers["Authorization"] != f"Basic {LOGIN}":
            status, body = 401, b'{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}'
        elif "/blobs/" in self.path:
            body = self.server.blobs[self.path.rpartition("/")[2]]
            if not body.startswith(b"{"):
                self.server.gate.wait()
        elif "served" in self.path:
            body = self.server.manifest(self.path)
        elif self.path != "/v2/":
            status, body = 404, b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.send_header("WWW-Authenticate", 'Basic realm="tests"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        """Quiet."""


@dataclass
class Podman:
    folder: Path
    registry: Registry | None = None

    @property
    def bin(self):
        """Put this first on PATH."""
        return self.folder / "bin"

    @property
    def of_the_user(self):
        """The command for someone who is logged in as the unprivileged user."""
        return self.folder / "podman-of-the-user"

    def objects(self):
        """Without the agent's own volume, which all machines share."""
        volumes = [name for name in self("volume", "ls", "--quiet").split() if not name.startswith("nodeyard.kit.")]
        saved = self("images", "--all", "--quiet", "--filter=label=nodeyard.installation").split()
        return {*self("ps", "--all", "--quiet").split(), *volumes, *saved}

    def __call__(self, *arguments, stdin=b"", check=True):
        done = subprocess.run([self.bin / "podman", *arguments], input=stdin, capture_output=True, timeout=120)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout.decode().strip()


def unprivileged_user():
    if os.getuid():
        return pwd.getpwuid(os.getuid())
    with Path(__file__).open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # against other test processes
        if USER not in {entry.pw_name for entry in pwd.getpwall()}:
            # useradd also gives it the ranges of sub-uids and sub-gids that rootless containers need.
            subprocess.run([need("useradd"), "--no-create-home", USER], check=True)
        if pwd.getpwnam(USER).pw_shell != "/bin/sh":  # it has no password; only the tests' own sshd lets it in
            subprocess.run([need("usermod"), "--shell", "/bin/sh", USER], check=True)
    return pwd.getpwnam(USER)


def as_unprivileged_user():
    """What to put before a command."""
    user = unprivileged_user()
    return [] if os.getuid() else [need("setpriv"), f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]


def _install(folder, user):
    for name in ("bin", "home", "run", "tmp"):
        (folder / name).mkdir()
    environment = {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin",
        "HOME": folder / "home",
        "XDG_DATA_HOME": folder / "home/data",
        "XDG_RUNTIME_DIR": folder / "run",
        "TMPDIR": folder / "tmp",
        "CONTAINERS_REGISTRIES_CONF": folder / "registries.conf",
        "NO_PROXY": "*",
    }
    command = [need("env"), *(f"{name}={value}" for name, value in environment.items()), need("podman")]
    for name, switch in (("bin/podman", as_unprivileged_user()), ("podman-of-the-user", [])):
        (folder / name).write_text(f'#!/bin/sh\ncd /\n{_OWN_SETTINGS}\nexec {shlex.join([*switch, *command])} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "registries.conf").touch()
    for path in (folder, *folder.iterdir()):
        os.chown(path, user.pw_uid, user.pw_gid)


def _stock(podman):
    architecture = podman("info", "--format={{.Host.Arch}}", check=False) or missing("rootless Podman that works")
    layer = busybox_layer()
    podman.registry = Registry(layer, architecture)
    threading.Thread(target=podman.registry.serve_forever, daemon=True).start()
    entry = '[[registry]]\nprefix = "{}"\nlocation = "{}"\ninsecure = true\n'
    address = podman.registry.address
    (podman.folder / "registries.conf").write_text(entry.format("docker.io", address) + entry.format(address, address))
    changes = [f"ENV {name}={value}" for name, value in IMAGE_ENVIRONMENT.items()]
    changes += ["USER 1234", 'ENTRYPOINT ["/bin/false"]', "VOLUME /data"]
    podman("import", *(f"--change={change}" for change in changes), "-", IMAGE, stdin=layer)


@contextlib.contextmanager
def rootless_podman():
    for program in ("podman", "newuidmap", "slirp4netns", "busybox"):
        need(program)
    user = unprivileged_user()
    podman = Podman(Path(tempfile.mkdtemp(prefix="podman-", dir="/tmp")))  # pytest's folders are closed to others
    try:
        _install(podman.folder, user)
        _stock(podman)
        yield podman
    finally:
        if podman.registry:
            podman.registry.gate.set()
            podman.registry.shutdown()
            podman.registry.server_close()
        podman("rm", "--all", "--force", "--volumes", check=False)
        podman("rmi", "--all", "--force", check=False)
        for pid_file in podman.folder.glob("run/libpod/tmp/pause.pid"):  # holds the user namespace open
            os.kill(int(pid_file.read_text()), signal.SIGKILL)
        shutil.rmtree(podman.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def podman():
    with rootless_podman() as rig:
        yield rig


@pytest.fixture
def data_folder(podman):
    """A folder for mounts that the user who runs Podman owns."""
    folder, user = Path(tempfile.mkdtemp(dir=podman.folder)), unprivileged_user()
    os.chown(folder, user.pw_uid, user.pw_gid)
    return folder
