"""The inside of a virtual machine, played by an sshd on loopback that reads ~/.ssh/authorized_keys."""

import contextlib
import os

import pytest

from scheduler_core.model.observation import SshAddress
from scheduler_core.providers.dialing.key_file import bare
from tests.rigs.sshd import open_lab


class Guest:
    def __init__(self, host):
        self.host, self.key_file = host, host.home / ".ssh/authorized_keys"
        self.notice_file = host.home / "run/notice"
        self.key_file.parent.mkdir()
        os.chown(self.key_file.parent, host.user.pw_uid, host.user.pw_gid)
        (host.folder / "authorized_keys").unlink()
        (host.folder / "authorized_keys").symlink_to(self.key_file)
        host_key = bare((host.folder / "host-ed25519.pub").read_text())
        self.address = SshAddress("127.0.0.1", host.port, host.user.pw_name, host_key)

    @property
    def lines(self):
        return self.key_file.read_text().splitlines()

    def write(self, *lines):
        self.key_file.write_text("\n".join(lines))


@contextlib.contextmanager
def open_guest(monkeypatch):
    """Its notice goes to its home folder, and to no terminal of this computer's that a test does not name."""
    with open_lab() as lab:
        guest = Guest(lab.host())
        monkeypatch.setattr("scheduler_core.providers.dialing.notice.VM_NOTICE_FILE", str(guest.notice_file))
        monkeypatch.setattr("scheduler_core.providers.dialing.notice.TERMINALS", "")
        yield guest


@pytest.fixture
def guest(monkeypatch):
    with open_guest(monkeypatch) as guest:
        yield guest
