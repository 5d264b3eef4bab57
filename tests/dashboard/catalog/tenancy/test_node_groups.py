import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from dashboard.base.refusals import Conflict
from dashboard.catalog.tenancy.models import NodeGroup, NodeTemplate
from dashboard.catalog.tenancy.node_templates import settle_templates
from dashboard.inventory import readings
from dashboard.overview.demo import add_demo, remove_demo
from scheduler_core.model.source import Inventory
from tests.fixtures import host


def asking_for(key, value, **scheduling):
    affinities = [{"key": key, "operator": "IN", "values": [value]}]
    return {"resources": {"cpus": 8}, "scheduling": {"node_affinities": affinities} | scheduling}


@pytest.fixture
def add(api, team):
    return lambda **body: api.post("/node-groups", json={"name": "g", "node_template": "team", "source": "lab"} | body)


def test_made_nodes_have_the_templates_hardware_and_labels(api, add, load, nodes):
    load("lab", host("a"))
    template = {"name": "l4", "node_type": "g2-node-96-384", "region": "eu-west", "disks": [{"disk_count": 16}]}
    api.post("/node-templates", json=template | {"project": "research", "node_affinity_labels": {"tier": "dev"}})
    [node_id] = add(node_template="l4", size=1).json()["nodes"]
    node = api.get(f"/nodes/{node_id}").json()
    assert node["total"] == {"cpus": 96, "memory_gib": 384, "disk_gib": 6000, "gpus": 8}
    assert (node["region"], node["simulated"], node["gpus"][0]["memory_gib"]) == ("eu-west", True, 24)
    assert node["labels"] == {
        "tier": "dev",
        "compute.googleapis.com/node-group-name": "g",
        "compute.googleapis.com/node-name": node["name"],
        "compute.googleapis.com/project": "research",
    }


def test_made_nodes_are_counted_outlast_imports_and_go_with_their_group(api, add, load, nodes, client_as, admin):
    def count():
        assert api.get("/sources/lab").json()["node_count"] == len(nodes())
        return len(nodes())

    load("lab", host("a"))
    made = add(size=2).json()["nodes"]
    preview = client_as(admin).post("/sources/import/", {"file": SimpleUploadedFile("lab.csv", b"name,cpus\na,8\n")})
    assert count() == 3
    assert "none will be removed" in preview.text
    load("lab", host("b"), host("c"))
    assert (count(), [api.get(f"/nodes/{pk}").json()["status"] for pk in made]) == (4, ["up", "up"])
    assert api.patch("/node-groups/g", json={"size": 100}).json()["nodes"][:2] == made
    assert api.patch("/node-groups/g", json={"size": 1}).json()["nodes"] == made[:1]
    assert count() == 3
    assert "the node group g" in api.delete("/sources/lab").json()["detail"]
    assert api.delete("/node-groups/g").status_code == 204
    assert count() == 2
    load("lab", host("b"))
    assert (count(), api.delete("/sources/lab").status_code) == (1, 204)


def test_an_import_neither_replaces_made_nodes_nor_makes_them_real(add, load, nodes):
    outdated = load("lab", host("a"))
    add(size=1)
    before = nodes()
    [name] = before.keys() - {"a"}
    with pytest.raises(Conflict, match=f"lists {name}, which a node group made"):
        load("lab", host(name))
    with pytest.raises(Conflict, match="import it as simulated again"):
        load("lab", host("real"), simulate=False)
    with pytest.raises(Conflict, match="changed by someone else"):
        readings.store_reading(outdated, Inventory([host("late")]), timezone.now(), simulated=True)
    assert nodes() == before


def test_growing_a_group_does_not_publish_what_a_failed_import_left(api, add, load, nodes):
    load("lab", host("a"))
    add(size=1)
    with pytest.raises(Conflict):
        load("lab", host("real"), simulate=False)
    made = api.patch("/node-groups/g", json={"size": 2}).json()["nodes"]
    assert [name for name, node in nodes().items() if node["id"] not in made] == ["a"]


def test_shrinking_takes_empty_nodes_and_never_one_with_a_machine(api, add, load):
    load("lab", host("a"))
    last = add(size=3).json()["nodes"][-1]
    machine = api.post("/machines", json=asking_for("team", "vision") | {"node": last}).json()["items"][0]
    assert api.patch("/node-groups/g", json={"size": 1}).json()["nodes"] == [last]
    for reply in (api.patch("/node-groups/g", json={"size": 0}), api.delete("/node-groups/g")):
        assert (reply.status_code, machine["node"]["name"] in reply.json()["detail"]) == (409, True)


def test_adopted_nodes_are_set_aside_until_they_are_let_go(api, add, load, nodes):
    def fitting(request):
        return sorted(node["name"] for node in api.post("/schedule", json=request).json()["nodes"])

    fleet = host("a", labels={"team": "old", "rack": "1"}), host("b", cpus=64)
    load("lab", *fleet, simulate=False)
    before = nodes()
    assert add(nodes=[before["a"]["id"]] * 2).json()["size"] == 1
    load("lab", *fleet, host("c"), simulate=False)
    assert (fitting({}), fitting(asking_for("team", "vision"))) == (["b", "c"], ["a"])
    reply = api.get("/node-groups/g").json()
    assert api.patch("/node-groups/g", json=reply | {"nodes": [before["b"]["id"]]}).status_code == 200
    assert (fitting({}), nodes()["a"]["labels"]) == (["a", "c"], before["a"]["labels"])
    api.delete("/node-groups/g")
    assert fitting({}) == ["a", "b", "c"]


def test_a_refused_group_says_why_and_leaves_nothing(api, add, load, nodes):
    load("lab", host("a"), host("weak", cpus=8, memory_gib=64), host("free"), simulate=False)
    load("other", host("far"))
    ids = {name: node["id"] for name, node in nodes().items()}
    add(name="first", nodes=[ids["a"]])
    for body, status, words in [
        (
            {"nodes": [ids["free"], ids["weak"]]},
            422,
            "weak has 8 CPUs and needs 32; has 64 GiB of memory and needs 128.",
        ),
        ({"nodes": [ids["a"]]}, 409, "already in the node group first"),
        ({"nodes": [ids["far"]]}, 422, "lab has no node with the id"),
        ({"size": 1}, 422, "not simulated"),
        ({"size": 101, "source": "other"}, 422, "size"),
        ({"size": 1, "nodes": []}, 422, "either"),
        ({}, 422, "either"),
        ({"nodes": [], "name": "first"}, 409, "already a node group"),
        ({"nodes": [], "name": "G_1"}, 422, "lower-case"),
        ({"nodes": [], "source": "none"}, 422, "source"),
        ({"nodes": [], "node_template": "none"}, 422, "node_template"),
    ]:
        reply = add(**body)
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
    for change in ({"size": 5}, {"source": "other"}):
        assert api.patch("/node-groups/first", json=change).status_code == 422
    assert (NodeGroup.objects.count(), nodes()["free"]["labels"]) == (1, {})


def test_the_demo_has_a_group_that_overcommits_and_goes_with_it(api, client_as, member, admin):
    add_demo()
    request = asking_for("tier", "dev", min_node_cpus=4)
    machines = api.post("/machines", json=request | {"count": 40}).json()["items"]
    assert api.post("/machines", json=request).status_code == 409
    assert "<dt>Node group</dt>" in client_as(member).get(f"/nodes/{machines[0]['node']['id']}/").text
    remove_demo(admin, {})
    settle_templates()
    assert (NodeGroup.objects.count(), NodeTemplate.objects.count()) == (0, 0)


def test_the_demo_leaves_an_admins_template_of_the_same_name_alone(api, admin):
    api.post("/node-templates", json={"name": "demo-overcommit", "node_type": "c2-node-60-240"})
    add_demo()
    remove_demo(admin, {})
    settle_templates()
    assert NodeTemplate.objects.get().node_type.name == "c2-node-60-240"
