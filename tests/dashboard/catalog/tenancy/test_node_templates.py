import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

from dashboard.accounts.tokens import make_token
from dashboard.catalog.tenancy.models import NodeTemplate, NodeType
from dashboard.catalog.tenancy.node_templates import settle_templates
from tests.fixtures import host

FULL = {
    "name": "gpus",
    "description": "Two\nlines",
    "project": "research",
    "region": "us-central1",
    "node_type": "n1-node-96-624",
    "node_type_flexibility": None,
    "node_affinity_labels": {"tier": "dev", "bare": ""},
    "accelerators": [{"accelerator_type": "nvidia-tesla-t4", "accelerator_count": 4}],
    "disks": [{"disk_type": "local-ssd", "disk_count": 16, "disk_size_gb": 375}],
    "cpu_overcommit_type": "ENABLED",
    "server_binding": {"type": "RESTART_NODE_ON_MINIMAL_SERVERS"},
    "request_id": "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b",
}


def test_every_field_is_kept_and_background_work_moves_each_state_on(api):
    made = api.post("/node-templates", json=FULL)
    assert (made.status_code, made.json()["status"], made.json()["kind"]) == (201, "CREATING", "compute#nodeTemplate")
    settle_templates()
    [read] = api.get("/node-templates").json()["items"]
    assert read.items() >= (FULL | {"status": "READY"}).items()
    assert read["self_link"].endswith("/api/v1/node-templates/gpus")
    assert api.delete("/node-templates/gpus").status_code == 204
    assert api.get("/node-templates/gpus").json()["status"] == "DELETING"
    assert api.patch("/node-templates/gpus", json={"region": "x"}).status_code == 409
    settle_templates()
    assert api.get("/node-templates/gpus").status_code == 404


def test_a_name_is_taken_until_its_template_is_deleted(api):
    api.post("/node-templates", json=FULL)
    again = FULL | {"request_id": None}
    assert api.post("/node-templates", json=again).status_code == 409
    api.delete("/node-templates/gpus")
    assert api.post("/node-templates", json=again).status_code == 201


def test_of_simultaneous_repeats_one_makes_the_template_which_is_soon_ready(site, admin):
    NodeType.objects.create(name="lab-server", cpus=8, memory_gib=8)
    body = {"name": "once", "node_type": "lab-server", "request_id": str(uuid.uuid4())}
    headers = {"Authorization": f"Bearer {make_token(admin, 'tests')}"}
    with (
        httpx.Client(base_url=site, headers=headers, trust_env=False, timeout=30) as client,
        ThreadPoolExecutor(6) as pool,
    ):
        replies = list(pool.map(lambda _: client.post("/api/v1/node-templates", json=body), range(6)))
    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [201]
    assert len({reply.json()["id"] for reply in replies}) == 1
    deadline = time.monotonic() + 30
    while NodeTemplate.objects.get().status != "READY":
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_change_switches_between_a_type_and_flexibility(api, team):
    def change(**body):
        reply = api.patch("/node-templates/team", json=body).json()
        return reply["node_type"], reply["node_type_flexibility"]

    flexibility = {"cpus": "70", "memory": "any", "local_ssd": "any"}
    assert change(node_type_flexibility={"cpus": 70}) == ("n2-node-80-640", flexibility)
    assert change(description="Kept") == ("n2-node-80-640", flexibility)
    assert change(node_type="n2-node-80-640", node_type_flexibility={"cpus": 8})[0] == "lab-server"
    assert change(node_type="c2-node-60-240") == ("c2-node-60-240", None)
    for wrong in ({"cpu_overcommit_type": "ENABLED"}, {"node_type": None}, {"request_id": uuid.uuid4()}):
        assert api.patch("/node-templates/team", json=wrong).status_code == 422
    assert api.get("/node-templates/team").json()["node_affinity_labels"] == {"team": "vision"}


def test_a_template_in_use_can_be_neither_changed_nor_deleted(api, team, load):
    load("lab", host("a"))
    api.post("/node-groups", json={"name": "vision", "node_template": "team", "source": "lab", "size": 0})
    for reply in (api.patch("/node-templates/team", json={"region": "x"}), api.delete("/node-templates/team")):
        assert (reply.status_code, "node group vision" in reply.json()["detail"]) == (409, True)
    api.delete("/node-groups/vision")
    assert api.patch("/node-templates/team", json={"name": "renamed"}).json()["name"] == "renamed"


def test_members_read_and_only_admins_write(api_as, member, team):
    api = api_as(member)
    group = {"name": "g", "node_template": "team", "source": "lab", "size": 0}
    for path, body in (("/node-templates", FULL), ("/node-groups", group)):
        replies = (
            api.get(path),
            api.post(path, json=body),
            api.patch(f"{path}/team", json={}),
            api.delete(f"{path}/team"),
        )
        assert [reply.status_code for reply in replies] == [200, 403, 403, 403]
