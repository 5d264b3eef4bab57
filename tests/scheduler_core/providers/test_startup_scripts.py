"""What each cloud is sent to start a script, run as its guest would: as root, in / and with no HOME."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.gcp.startup import run_once, script_state
from scheduler_core.providers.protocol import AttemptSpec
from tests.programs import missing, need

LOGIN_ID = 4321
# As it is pasted: a blank line first, and the line ends of Windows.
SCRIPT = (
    "\ufeff\r\n#!/bin/bash\r\n"
    'echo "${BASH_VERSION:+bash} $PWD $HOME $USER $NODEYARD_NOTICE"\r\n'
    "mkdir ~/work; echo x > work/f; ln -s /etc/passwd link; exit 3\r\n"
)


class Guest:
    """A computer with no network, whose users, /home and /var/lib are those of a folder."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home/ubuntu"
        for made in (self.home, folder / "var/lib"):
            made.mkdir(parents=True)
        os.chown(self.home, LOGIN_ID, LOGIN_ID)
        (folder / "passwd").write_text(
            f"root:x:0:0::/home:/bin/sh\nubuntu:x:{LOGIN_ID}:{LOGIN_ID}::/home/ubuntu:/bin/sh\n"
        )

    def run(self, command):
        places = {"passwd": "/etc/passwd", "var/lib": "/var/lib", "home": "/home"}
        mounts = "".join(f"mount --no-canonicalize --bind {ours} {place} && " for ours, place in places.items())
        line = [need("unshare"), "--net", "--mount", "sh", "-c", f'{mounts}cd / && exec sh -c "$0"', command]
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        return subprocess.run(line, cwd=self.folder, env=env, text=True, capture_output=True, timeout=50)

    def cloud_init(self, script, login="ubuntu"):
        *programs, environment = yaml.safe_load(user_data([], script, login=login, max_bytes=2000))["write_files"]
        assert (environment["append"], environment["content"].split()) == (
            True,
            ["NODEYARD_NOTICE=/run/nodeyard/notice"],
        )
        for file in programs:
            path = self.folder / Path(file["path"]).relative_to("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(file["content"])
            path.chmod(int(file["permissions"], 8))
        done = self.run("exec /var/lib/cloud/scripts/per-instance/*")
        return done.stdout, str(done.returncode)

    def guest_agent(self, script, attempt_id="one"):
        printed = self.run(run_once(script, attempt_id)).stdout
        return "".join(printed.splitlines(keepends=True)[1:-1]), script_state(printed)


@pytest.fixture
def guest(tmp_path):
    if os.getuid():
        missing("root, for namespaces")
    return Guest(tmp_path)


@pytest.mark.parametrize("boot", [Guest.cloud_init, Guest.guest_agent])
def test_it_has_its_interpreter_and_the_logins_home_and_leaves_its_files_to_the_login(guest, boot):
    attempt = AttemptSpec("id", "train", "node", startup_script=SCRIPT)
    assert boot(guest, attempt.boot_script) == ("bash /home/ubuntu /home/ubuntu root /run/nodeyard/notice\n", "3")
    assert [path.lstat().st_uid for path in guest.home.rglob("*")] == [LOGIN_ID] * 3
    assert (guest.folder / "passwd").stat().st_uid == 0


def test_in_an_image_that_lacks_the_login_it_runs_in_roots_home(guest):
    assert guest.cloud_init('echo "$PWD $HOME"', login="rocky") == ("/home /home\n", "0")


@pytest.mark.parametrize("first_line", ["", "#!/bin/bash\n"])
def test_on_google_cloud_it_runs_at_the_first_boot_only_whatever_it_holds(guest, first_line):
    script = f"{first_line}cat <<'END' >> out\n$HOME é `x`\nEND\nexit 3"
    assert [guest.guest_agent(script, name)[1] for name in ("one", "one", "made-from-its-image")] == ["3", "over", "3"]
    assert (guest.home / "out").read_text() == "$HOME é `x`\n" * 2
