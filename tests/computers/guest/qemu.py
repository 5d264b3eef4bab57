"""A Debian 12 guest under QEMU's software emulation. It reaches no network, and its disk is as built at each boot."""

import contextlib
import os
import subprocess
from pathlib import Path

from tests.programs import need
from tests.rigs.ports import free_port
from tests.rigs.waiting import until

SLOW_SECONDS = 1800  # for anything that an emulated processor does
ADDRESS = "10.0.2.15"
# With random addresses, QEMU translates a program's code anew at each of its starts.
KERNEL_LINE = "root=/dev/vda rw console=ttyS0 quiet apparmor=0 mitigations=off norandmaps"
SSH_OPTIONS = "BatchMode=yes IdentitiesOnly=yes StrictHostKeyChecking=no UserKnownHostsFile=/dev/null LogLevel=ERROR"


def disk_of(folder, label):
    """A disk with the folder's files, beside it."""
    subprocess.run([need("mke2fs"), "-q", "-t", "ext4", "-L", label, "-d", folder, f"{folder}.img", "8G"], check=True)
    return Path(f"{folder}.img")


class Guest:
    """Its ssh port is `port` on loopback, and its `ports` keep their numbers. Only with a seed does cloud-init run.

    `outward` names ports on loopback, which the guest finds at 10.0.2.100.
    """

    def __init__(self, folder, *, ports=(), outward=(), disks=(), has_seed=False):
        built, self.port, self._console = Path(os.environ["GUEST"]), free_port(), folder / "console"
        self.key = built / "key"
        forwards = [
            f"hostfwd=tcp:127.0.0.1:{ours}-{ADDRESS}:{its}"
            for ours, its in [(self.port, 22), *zip(ports, ports, strict=True)]
        ]
        forwards += [f"guestfwd=tcp:10.0.2.100:{port}-cmd:{need('busybox')} nc 127.0.0.1 {port}" for port in outward]
        self._command = [
            *(need("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", "4096"),
            *("-nodefaults", "-display", "none", "-serial", f"file:{self._console}", "-device", "virtio-rng-pci"),
            *("-kernel", built / "kernel", "-initrd", built / "initrd"),
            *("-append", KERNEL_LINE + ("" if has_seed else " cloud-init=disabled")),
            *(
                "-netdev",
                ",".join(["user,id=net,restrict=on", *forwards]),
                "-device",
                "virtio-net-pci,netdev=net,romfile=",
            ),
        ]
        for disk in (built / "disk", *disks):
            self._command += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        try:
            self._await_boot("")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details):
        self._process.kill()
        self._process.wait()

    @property
    def console(self):
        return self._console.read_text(errors="replace")

    def ssh(self, *words, user="root", key=None, port=None):
        options = [f"-o{option}" for option in (*SSH_OPTIONS.split(), "ConnectTimeout=60")]
        place = ["-i", key or self.key, "-p", str(port or self.port), f"{user}@127.0.0.1"]
        return [need("ssh"), "-F/dev/null", *options, *place, *words]

    def run(self, script, stdin=b"", **login):
        """What a shell script prints. It must succeed at every line."""
        done = subprocess.run(
            self.ssh(f"set -e\n{script}", **login), input=stdin, capture_output=True, timeout=SLOW_SECONDS
        )
        assert not done.returncode, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        return done.stdout.decode().strip()

    @contextlib.contextmanager
    def forwarded(self, its_port):
        """A port here that leads to one on its loopback."""
        port = free_port()
        with subprocess.Popen(
            self.ssh("-N", f"-L127.0.0.1:{port}:127.0.0.1:{its_port}"), stderr=subprocess.DEVNULL
        ) as ssh:
            try:
                yield port
            finally:
                ssh.kill()

    def add_user(self, name, *groups):
        """One that takes the same key as root."""
        self.run(
            f"useradd --create-home --groups '{','.join(groups)}' {name}; cp /etc/ssh/rig/root /etc/ssh/rig/{name}"
        )

    def reboot(self):
        last = self._boot_id()
        self.run("systemd-run --on-active=1 systemctl reboot")
        self._await_boot(last)

    def _boot_id(self):
        assert self._process.poll() is None, "QEMU has ended"
        return subprocess.run(self.ssh("cat /proc/sys/kernel/random/boot_id"), capture_output=True).stdout

    def _await_boot(self, last):
        until(lambda: self._boot_id() not in (b"", last), "the guest answers ssh", SLOW_SECONDS)
        self.run("systemctl is-system-running --wait || true")
