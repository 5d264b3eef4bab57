"""The pod's own command, files and environment, run in a real container, since the control plane has no kubelet."""

import contextlib
import re
import subprocess
import uuid
from base64 import b64decode
from datetime import UTC, datetime
from pathlib import Path

import pytest

from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.host.agent.state import NOTICE_WITHDRAWN
from scheduler_core.providers.kubernetes.config import KubernetesConfig
from scheduler_core.providers.kubernetes.manifests import HOST_KEY_NOTE, Manifests
from scheduler_core.providers.kubernetes.script_log import read_script_log
from scheduler_core.providers.protocol import AttemptSpec
from tests.programs import need
from tests.rigs.podman import IMAGE, packed, rootless_podman
from tests.rigs.ports import free_port
from tests.rigs.sshd import sshd_files
from tests.rigs.waiting import until

SCRIPT = '\ufeff#!/bin/sh\r\necho "ran with $FROM_IMAGE" | tee -a runs\r\nexit 3\r\n'


@pytest.fixture(scope="module")
def podman():
    need("sshd"), need("ssh")
    with rootless_podman() as podman:
        yield podman


class Pod:
    def __init__(self, podman, folder, image_files, script=""):
        self.podman, self.folder, self.name = podman, folder, f"pod-{uuid.uuid4().hex}"
        (folder / "key").touch(0o600)
        private, public = generate_key()
        (folder / "key").write_text(private)
        attempt = AttemptSpec(str(uuid.uuid4()), "train", "n1", public_keys=(public,), startup_script=script)
        manifests = Manifests(KubernetesConfig.model_construct(), attempt, {})
        secret, spec = manifests.secret(), manifests.job(datetime.now(UTC))["spec"]["template"]["spec"]
        (folder / "known_hosts").write_text(f"pod {secret['metadata']['annotations'][HOST_KEY_NOTE]}\n")
        [container], mode = spec["containers"], spec["volumes"][0]["secret"]["defaultMode"]
        at = container["volumeMounts"][0]["mountPath"]
        self.port = free_port()
        podman(
            *("create", f"--name={self.name}", f"--publish=127.0.0.1:{self.port}:22"),
            f"--user={container['securityContext']['runAsUser']}",
            *(f"--cap-add={name}" for name in container["securityContext"]["capabilities"]["add"]),
            *(f"--env={it['name']}={it['value']}" for it in container["env"]),
            *(f"--entrypoint={container['command'][0]}", IMAGE, *container["command"][1:]),
        )
        self.copy(image_files | {f"{at}/{name}": (b64decode(text), mode) for name, text in secret["data"].items()})
        podman("start", self.name)

    def copy(self, files):
        self.podman("cp", "-", f"{self.name}:/", stdin=packed(files))

    def ssh(self, command, *more_options):
        options = ["BatchMode=yes", "HostKeyAlias=pod", "IdentitiesOnly=yes", "StrictHostKeyChecking=yes"]
        options.append(f"UserKnownHostsFile={self.folder / 'known_hosts'}")
        line = ["ssh", "-F", "none", "-p", str(self.port), "-i", self.folder / "key", *(f"-o{it}" for it in options)]
        return subprocess.run(
            [*line, *more_options, "root@127.0.0.1", command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
        )

    def log(self):
        return self.podman("logs", self.name)

    def script_log(self):
        return until(lambda: (log := read_script_log(self.log())).has_ended and log)


@pytest.fixture
def start(podman, tmp_path):
    with contextlib.ExitStack() as pods:

        def start(*arguments):
            pod = Pod(podman, tmp_path, *arguments)
            pods.callback(podman, "rm", "--force", "--time=0", pod.name)
            return pod

        yield start


@pytest.mark.parametrize("shell", ["busybox", "dash"])
def test_its_owner_logs_in_and_the_script_runs_once_across_a_restart(start, podman, shell):
    files = sshd_files() | {"/bin/sh": (Path(need(shell)).read_bytes(), 0o755)}
    pod = start(files | {"/etc/shadow": (b"root:!:1::::::\n", 0o600)}, SCRIPT)
    assert pod.script_log() == ("ran with two words\n", True, 3)
    said = pod.ssh('echo "$PWD|$FROM_IMAGE|$NODEYARD_NOTICE|${PATH%%:*}"')
    assert said.stdout == "/root|two words|/.nodeyard/notice|/opt/tools\n", said.stderr
    told = pod.ssh('echo "It ends." >"$NODEYARD_NOTICE"; sleep 3; rm "$NODEYARD_NOTICE"; sleep 3', "-tt").stdout
    assert re.findall("Nodeyard: (.*)", told) == ["It ends.", NOTICE_WITHDRAWN]
    pod.ssh("(trap 'sleep 1; echo saved >>runs; exit' TERM; while :; do sleep 1; done) >/dev/null 2>&1 &")
    podman("stop", pod.name)
    assert podman("inspect", "--format={{.State.ExitCode}}", pod.name) == "143"
    podman("start", pod.name)
    assert until(lambda: pod.ssh("cat runs").stdout) == "ran with two words\nsaved\n"

    pod.ssh("pkill sshd")
    until(lambda: pod.ssh("true").returncode == 0)
    pod.copy({"/.nodeyard/authorized_keys": (b"", 0o500)})
    assert "Permission denied (publickey)" in pod.ssh("true").stderr


def test_the_driver_that_gke_mounts_is_found_by_the_script_and_by_logins(start):
    files = {
        "/usr/local/nvidia/bin/nvidia-smi": (b'#!/bin/sh\necho "$LD_LIBRARY_PATH|$PWD|$HOME"\n', 0o755),
        "/usr/local/nvidia/lib64/libcuda.so.1": (b"", 0o644),
        "/etc/ld.so.conf.d/libc.conf": (b"", 0o644),
        "/sbin/ldconfig": (b"#!/bin/sh\ncat /etc/ld.so.conf.d/* >/etc/ld.so.cache\n", 0o755),
    }
    pod, said = start(sshd_files() | files, "nvidia-smi"), "/usr/local/nvidia/lib64|/root|/root\n"
    assert pod.script_log() == (said, True, 0)
    assert pod.ssh("nvidia-smi; cat /etc/ld.so.cache").stdout == f"{said}/usr/local/nvidia/lib64\n"


def test_an_image_without_sshd_installs_it_with_its_package_manager(start):
    manager = b'#!/bin/sh\ncase "$*" in install*openssh-server) tar -xf /openssh.tar -C /;; esac\n'
    pod = start({"/bin/apt-get": (manager, 0o755), "/openssh.tar": (packed(sshd_files()), 0o644)}, "echo no first line")
    assert (pod.script_log(), pod.ssh("echo in").stdout) == (("no first line\n", True, 0), "in\n")


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({}, "it has no package manager that is known here"),
        (
            {"/bin/apt-get": (b'#!/bin/sh\n[ $1 = update ] && echo "W: Failed to fetch"; seq 5\n', 0o755)},
            "W: Failed to",
        ),
    ],
)
def test_an_image_that_cannot_get_sshd_ends_and_says_why(start, podman, files, why):
    pod = start(files)
    assert podman("wait", pod.name) == "1"
    assert pod.log().startswith(f"The image has no sshd, and none could be installed: {why}")
