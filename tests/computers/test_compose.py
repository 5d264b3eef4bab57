"""deploy/compose.yaml on the guest's Docker daemon. The images are built beforehand, since the guest has no network."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.computers.guest.qemu import Guest, disk_of
from tests.computers.guest.site import PUBLIC_URL, await_health, behind_the_proxy
from tests.computers.manual import commands_in
from tests.computers.team import slowly
from tests.rigs.installation import ROOT
from tests.rigs.namespaces import Computer

SETTINGS = f"NODEYARD_URL={PUBLIC_URL}\nNODEYARD_SECRET_KEY={'0123456789abcdef' * 4}\nPOSTGRES_PASSWORD=made-up\n"
NODES = "name,cpus,gpus,gpu_model\nn1,8,2,L4\n"
SET_UP = """
mount -L clone /mnt && mount --bind --mkdir /mnt/docker /var/lib/docker && systemctl start docker
install -D /mnt/docker-compose /usr/local/lib/docker/cli-plugins/docker-compose
"""
COMPOSE = "docker compose -f /mnt/deploy/compose.yaml"
IN_SITE = f"{COMPOSE} exec -T site"


def clone_with_images(folder):
    shutil.copytree(ROOT / "deploy", (clone := folder / "clone") / "deploy")
    (clone / "deploy/.env").write_text(SETTINGS)
    shutil.copy(Path(os.environ["TOOLS"], "docker-compose"), clone)
    subprocess.run([Path(__file__).parent / "guest/compose_images.sh", folder, clone / "docker"], cwd=ROOT, check=True)
    return disk_of(clone, "clone")


@pytest.fixture
def guest(tmp_path):
    disk = clone_with_images(tmp_path)
    with Computer() as computer, computer.used(), Guest(tmp_path, disks=[disk]) as guest:
        guest.run(SET_UP)
        yield guest
        print(guest.run(f"{COMPOSE} logs --timestamps --tail 40"))


def test_the_site_signs_in_and_its_worker_runs_a_simulated_machine(guest):
    commands = commands_in("deploying.md")[-1].replace(" --build", "")
    with guest.forwarded(8000) as port:
        assert f"{PUBLIC_URL}/" in guest.run(f"cd /mnt\n{commands}")
        await_health(port)
        admin = behind_the_proxy(port, guest.run(f"{IN_SITE} nodeyard token admin"))
        importing = "cat > /tmp/nodes.csv && nodeyard import /tmp/nodes.csv --source lab --simulate"
        guest.run(f"{IN_SITE} sh -c '{importing}'", NODES.encode())
        slowly(lambda: admin.node("lab"), "the node is listed")
        admin.act(admin.reach(admin.launch("lab"), "running"), "delete", "deleted")
        assert (
            int(guest.run(f"{IN_SITE} sh -c 'nodeyard backup /tmp/backup >&2 && du -sk /tmp/backup | cut -f 1'")) > 10
        )
