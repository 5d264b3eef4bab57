"""What it costs to watch 20 idle machines on 10 hosts, and 200 on 10 alike: python -m tests.benchmarks.watching

The server is `nodeyard serve`, and each host an sshd on loopback. The containers are stand-ins, since 200 real ones do
not fit on a small computer: each is a sleeping process with an agent's name, which a scripted `podman` lists.
"""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from json import dumps
from multiprocessing import Manager

import django
import psutil

from tests.benchmarks.server import serving
from tests.programs import need
from tests.rigs.sshd import open_lab
from tests.rigs.waiting import until

HOSTS, SIZES = 10, (20, 200)
SECONDS = 60  # the longest interval of any work that is measured
PODMAN = """
case "$*" in
    ps*) while read -r name _; do echo "$name"; done < "$HOME/containers" ;;
    *.State.Status*) cat "$HOME/containers" ;;
    *"json .State"*) echo '{"Running": true, "Paused": false, "Pid": 1, "OOMKilled": false}' ;;
esac
"""


def make_real(lab, sleepers):
    """Turns the simulated machines that the server has placed into containers on the lab's hosts."""
    from django.utils import timezone

    from dashboard.base.installation import installation
    from dashboard.inventory import stored_settings
    from dashboard.inventory.models import Source
    from dashboard.inventory.revisions import changing_fleet
    from dashboard.machines.logging_in import keys_that_log_in
    from dashboard.machines.models import Machine
    from scheduler_core.providers.host.folder import MachineRecord
    from scheduler_core.providers.ssh import SshConfig

    hosts, tag, keys = {host.name: host for host in lab.hosts}, installation().tag.hex, {}
    for machine in Machine.objects.select_related("launch__owner"):
        host, keys[machine.pk] = hosts[machine.node_name], keys_that_log_in(machine)
        folder = host.home / f".local/state/nodeyard/{tag}/{host.name.replace(':', '%3A')}/{machine.attempt_id}"
        folder.mkdir(parents=True)
        # Its host's own sshd greets in its place.
        (folder / "record.json").write_text(
            dumps(asdict(MachineRecord("podman", "127.0.0.1", host.port, "root", "", "")))
        )
        sleepers.append(subprocess.Popen([lab.folder / "ny-000000-99999", "3600"]))
        with (host.home / "containers").open("a") as listing:
            listing.write(f"nodeyard-{tag}-{machine.attempt_id} {machine.attempt_id.hex} running {sleepers[-1].pid}\n")
    config, secrets = stored_settings.encode(SshConfig(**lab.settings(*lab.hosts, runtime="podman")))
    # Its nodes stay as they were imported: reading hosts is other work, with its own interval.
    real = {"kind": "ssh", "simulated": False, "sync_seconds": 86400, "due_at": None, "synced_at": timezone.now()}
    with changing_fleet():
        Source.objects.filter(name="lab").update(config=config, encrypted_secrets=secrets, **real)
        for key, authorized in keys.items():
            Machine.objects.filter(pk=key).update(simulated=False, authorized_keys=authorized)


def cpu_seconds(pids):
    """With that of their descendants, living or ended."""
    total = 0
    for root in map(psutil.Process, pids):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
    return total


def measure(count, together):
    with open_lab() as lab, serving() as server, contextlib.ExitStack() as stack:
        (lab.folder / "ny-000000-99999").symlink_to(need("sleep"))
        for _ in range(HOSTS):
            lab.host().install("podman", PODMAN)
        file = server.nodeyard.folder / "nodes.json"
        file.write_text(dumps({"nodes": [{"name": host.name, "cpus": count // HOSTS} for host in lab.hosts]}))
        server.nodeyard.run("import", file, "--source", "lab", "--simulate")
        server.post("/machines", {"filters": {"sources": ["lab"]}, "resources": {"cpus": 1}, "count": count})
        server.settle()
        os.environ |= {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        os.environ["NODEYARD_DATA_DIR"] = str(server.nodeyard.settings["DATA_DIR"])
        django.setup()
        sleepers = []
        stack.callback(lambda: [(one.kill(), one.wait()) for one in sleepers])
        make_real(lab, sleepers)

        def all_are_idle():
            machines = server.api.get("/machines", params={"limit": count}).json()["items"]
            return all(one["idle_since"] and one["state"] == "running" and not one["message"] for one in machines)

        until(lambda: time.sleep(5) or all_are_idle(), "every machine is found idle", 600)
        together.wait(600)  # so that whatever else the computer does weighs on both alike
        groups = [server.process.pid], [host.pid for host in lab.hosts]
        before = list(map(cpu_seconds, groups))
        time.sleep(SECONDS)
        spent = [cpu_seconds(group) - was for group, was in zip(groups, before, strict=True)]
        assert all_are_idle()
        return spent


def main():
    # Each in a process of its own, since Django takes its data folder once.
    with Manager() as manager, ProcessPoolExecutor(len(SIZES)) as pool:
        few, many = pool.map(partial(measure, together=manager.Barrier(len(SIZES))), SIZES)
    for who, less, more in zip(("The server", f"The {HOSTS} hosts together"), few, many, strict=True):
        print(
            f"{who}: {less / SECONDS:.1%} of a core with {SIZES[0]} idle machines, "
            f"{more / SECONDS:.1%} with {SIZES[1]}: {more / less:.2f} times"
        )


if __name__ == "__main__":
    main()
