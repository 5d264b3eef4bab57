"""An installation that a release made opens whole with today's code, its machines included."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from scheduler_core.model.ssh_keys import generate_key
from tests.programs import missing, need
from tests.rigs.installation import NODEYARD, ROOT, Installation, api_client
from tests.rigs.ports import free_port
from tests.rigs.postgres import Postgres
from tests.rigs.waiting import until

pytestmark = pytest.mark.slow

FORMAT_VERSIONS = {1: "3e5e7a7"}
LISTS = ("/templates", "/projects", "/node-templates", "/server-groups", "/machines", "/audit")
DERIVED = ("message", "expected_at", "simulated")  # the queue works these out anew for a machine that waits
SECRET = """
from dashboard.inventory.models import Source
print(Source.objects.get(name="cloud").settings.secret_access_key.get_secret_value())
"""


@pytest.fixture(scope="module", params=FORMAT_VERSIONS.values())
def released(request, tmp_path_factory):
    """The command of that commit, on today's dependencies."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run([need("git"), "archive", "--format=zip", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the commit {request.param} in git's history")
    (folder / "code.zip").write_bytes(archive.stdout)
    shutil.unpack_archive(folder / "code.zip", folder)
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); import dashboard.cli as cli"
    return [sys.executable, "-c", f"{start}; assert cli.__file__.startswith(sys.path[0]); cli.main()"]


@pytest.fixture(params=["sqlite", "postgres"])
def nodeyard(request, released, tmp_path):
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url() if request.param == "postgres" else ""
        yield stack.enter_context(Installation(tmp_path, released, DATABASE_URL=url))


def items(api, path):
    return api.get(path).raise_for_status().json()["items"]


def post(api, path, **body):
    reply = api.post(path, json=body or None)
    assert reply.is_success, reply.text
    return reply.json()


def launch(api, source, **request):
    return post(api, "/machines", filters={"sources": [source]}, **request)["items"][0]


def reach(api, machine, state):
    return until(lambda: (now := api.get(f"/machines/{machine['id']}").json())["state"] == state and now, state)


def ssh(machine, key, command):
    options = ["BatchMode=yes", "StrictHostKeyChecking=accept-new", f"UserKnownHostsFile={key}.hosts"]
    target = ["-p", str(machine["ssh_port"]), f"{machine['ssh_name']}@{machine['instance_ip']}"]
    words = [need("ssh"), "-F/dev/null", "-i", key, *(f"-o{one}" for one in options), *target, command]
    return subprocess.run(words, capture_output=True, text=True, timeout=60).stdout.strip()


def as_stored(row, fields):
    return {name: row[name] for name in fields if row.get("state") != "waiting" or name not in DERIVED}


def fill(nodeyard, admin):
    """Everything but machines. Returns a member's token."""
    token = nodeyard.run("token", "ada", "--role", "member").stdout.strip()
    (nodes := nodeyard.folder / "nodes.csv").write_text("name,cpus,gpus,gpu_model\nn0,32,4,L4\n")
    nodeyard.run("import", nodes, "--source", "lab", "--simulate")
    post(admin, "/projects", name="vision", members=["ada"], max_gpus=8)
    post(admin, "/templates", name="four", request={"resources": {"gpus": 4}}, locked=["resources.gpus"])
    post(admin, "/node-templates", name="dense", region="us-central1", node_type="n2-node-80-640")
    post(admin, "/server-groups", name="apart", policy="anti-affinity")
    keys = {"access_key_id": "testing", "secret_access_key": "s3cret"}
    config = {"regions": ["us-east-1"], "endpoint_url": f"http://127.0.0.1:{free_port()}", **keys}
    post(admin, "/sources", name="cloud", kind="aws", config=config)
    return token


def test_everything_that_a_release_stored_is_found_and_its_machines_carry_on(nodeyard, tmp_path):
    (key := tmp_path / "key").touch(0o600)
    key.write_text(generate_key()[0])
    port, server = nodeyard.serve()
    nodeyard.await_health(port)
    admin = api_client(port, nodeyard.token())
    member = api_client(port, fill(nodeyard, admin))
    until(lambda: any(node["source"] == "local" for node in items(admin, "/nodes")), "this computer is read")
    holder = reach(member, launch(member, "lab", template="four", project="vision"), "running")
    waiting = launch(member, "lab", template="four", project="vision", wait=True)
    real = {"resources": {"cpus": 0.1, "memory_gib": 0.1, "disk_gib": 0.1}, "scheduling": {"max_run_duration": "1d"}}
    real["machine"] = {"ssh_private": key.read_text(), "startup_script": "echo kept | tee -a ~/work"}
    running, stopped = (launch(admin, "local", **real) for _ in range(2))
    try:
        running, stopped = (reach(admin, machine, "running") for machine in (running, stopped))
        until(lambda: all(one["script_exit_code"] == 0 for one in items(admin, "/machines")[:2]), "both scripts ran")
        homes = [Path(ssh(machine, key, "echo ~")) for machine in (running, stopped)]
        post(admin, f"/machines/{stopped['id']}/stop")
        reach(admin, stopped, "stopped")
        before = {path: items(admin, path) for path in LISTS}
        server.kill()
        server.wait()

        nodeyard.program = NODEYARD
        nodeyard.await_health(nodeyard.serve(port)[0])
        for path, old in before.items():
            kept = items(admin, path)[-len(old) :]  # the trail has gained the new server's sign-in link
            assert [as_stored(row, old[0]) for row in kept] == [as_stored(row, row) for row in old], path
        assert [entry["action"] for entry in items(admin, "/audit?user=ada")] == ["launched"] * 2
        assert member.get("/me").json() == {"username": "ada", "role": "member"}
        assert nodeyard.run("shell", "--no-imports", "-c", SECRET).stdout == "s3cret\n"
        assert ssh(running, key, "cat ~/work") == "kept"
        post(admin, f"/machines/{stopped['id']}/start")
        assert ssh(reach(admin, stopped, "running"), key, "cat ~/work") == "kept"
        member.delete(f"/machines/{holder['id']}")
        reach(member, waiting, "running")
        assert [admin.get(f"/machines/{one['id']}/log").text for one in (running, stopped)] == ["kept\n"] * 2
        assert items(admin, "/sources/local/orphans") == []
        assert reach(admin, running, "running")["attempt_id"] == running["id"]  # its name at the provider
    finally:
        for machine in (running, stopped):
            admin.delete(f"/machines/{machine['id']}")
        for machine in (running, stopped):
            reach(admin, machine, "deleted")
    assert not any(home.exists() for home in homes)
