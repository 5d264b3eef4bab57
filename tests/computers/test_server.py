"""The guest as the server, set up by the commands of docs/deploying.md.

The two that fill /opt/nodeyard run on this computer, whose Python is the guest's, since the guest has no network.
"""

import re
import subprocess

import pytest

from tests.computers.guest.images import IMAGE, machine_image
from tests.computers.guest.qemu import Guest, disk_of
from tests.computers.guest.site import await_health, behind_the_proxy
from tests.computers.manual import commands_in
from tests.computers.team import slowly
from tests.programs import need
from tests.rigs.installation import ROOT
from tests.rigs.namespaces import Computer
from tests.rigs.podman import packed

INSTALLING, FOR_PODMAN, _ = commands_in("deploying.md")
FOR_DOCKER = "systemctl start docker; usermod --append --groups docker nodeyard; systemctl restart nodeyard"
AS_NODEYARD = "cd /; runuser --user nodeyard -- env XDG_RUNTIME_DIR=/run/user/$(id -u nodeyard)"


def fills_opt(line):
    return "/opt/nodeyard" in line


@pytest.fixture(scope="module")
def opt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opt")
    lines = ['mount --bind "$0" /opt', "PATH=/usr/bin", *filter(fills_opt, INSTALLING.splitlines())]
    subprocess.run([need("unshare"), "--mount", "sh", "-ec", "\n".join(lines), folder], cwd=ROOT, check=True)
    folder.chmod(0o755)
    return disk_of(folder, "opt")


@pytest.fixture(scope="module")
def server(opt, tmp_path_factory):
    with Computer() as computer, computer.used(), Guest(tmp_path_factory.mktemp("server"), disks=[opt]) as guest:
        files = {f"deploy/{path.name}": (path.read_bytes(), 0o644) for path in (ROOT / "deploy").glob("*.*")}
        guest.run("mount -L opt /opt; tar --extract", packed(files))
        guest.run("\n".join(line for line in INSTALLING.splitlines() if not fills_opt(line)))
        with guest.forwarded(8000) as guest.site_port:
            await_health(guest.site_port)
            yield guest


@pytest.fixture(scope="module")
def users(server):
    def user(role):
        command = (
            f"{AS_NODEYARD} NODEYARD_DATA_DIR=/var/lib/nodeyard /opt/nodeyard/bin/nodeyard token {role} --role {role}"
        )
        return behind_the_proxy(server.site_port, server.run(command))

    return user("admin"), user("member")


def test_the_journal_shows_the_first_sign_in_link(server):
    assert re.search(r"https://nodeyard\.example\.org/\S+/\S{20,}", server.run("journalctl -u nodeyard"))


@pytest.mark.parametrize(
    ("engine", "commands"), [("podman", FOR_PODMAN), ("docker", FOR_DOCKER)], ids=["podman", "docker"]
)
def test_a_members_container_has_its_limits_and_outlives_a_restart_of_the_unit(server, users, engine, commands):
    admin, member = users
    server.run(commands)
    server.run(f"{AS_NODEYARD} {engine} load", machine_image())
    await_health(server.site_port)
    admin.api.patch("/sources/local", json={"config": {"default_image": IMAGE}}).raise_for_status()
    slowly(lambda: engine.title() in admin.get("/sources/local")["runtime"], f"{engine} is found")
    machine = member.reach(member.launch("local"), "running")
    server.run("umask 077; cat > key", member.api.get(f"/machines/{machine['id']}/key").content)
    ssh = f"ssh -i key -p {machine['ssh_port']} -o StrictHostKeyChecking=no root@127.0.0.1"
    look = f"{ssh} 'cat /sys/fs/cgroup/memory.max; cut -d \" \" -f 22 /proc/1/stat'"
    before = server.run(look)
    assert before.split()[0] == str(2**29)
    server.run("systemctl restart nodeyard")
    await_health(server.site_port)
    assert server.run(look) == before
    assert member.get(f"/machines/{machine['id']}")["state"] == "running"
    member.act(machine, "delete", "deleted")
