"""Node templates and node groups that Google Cloud holds, on the stand-in."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.db import connections

from dashboard.catalog.tenancy.models import NodeGroup, NodeTemplate
from dashboard.catalog.tenancy.node_templates import settle_templates
from dashboard.catalog.tenancy.provider_changes import due_sources
from dashboard.inventory.models import Source
from tests.rigs.clouds.gce import gce_rig  # noqa: F401
from tests.rigs.clouds.gce_cloud import PROJECT
from tests.rigs.clouds.gce_source import google_source  # noqa: F401

GROUPS = "/admin/catalog/nodegroup/"
TEMPLATE = {"name": "team", "node_type": "n2-node-80-640", "node_affinity_labels": {"team": "vision"}}
FOR_THE_TEAM = {"node_affinities": [{"key": "team", "operator": "IN", "values": ["vision"]}]}


@pytest.fixture
def cloud(rig, google):
    """Also holds every call to being made outside any transaction but the test's own."""
    callers, answer = connections["default"], rig.answer  # the stand-in answers on another thread
    depth = len(callers.atomic_blocks)

    def watched(*request):
        if len(callers.atomic_blocks) > depth:
            rig.faults.append("a call inside a transaction")
        return answer(*request)

    rig.answer = watched
    google.connect(instance_types=["n2-standard-2"], manage_firewall=False)
    return rig.cloud


@pytest.fixture
def add(api, cloud):
    api.post("/node-templates", json=TEMPLATE | {"cpu_overcommit_type": "ENABLED"})
    body = {"name": "vision", "node_template": "team", "source": "cloud", "size": 2, "accept_billing": True}
    return lambda **changes: api.post("/node-groups", json=body | changes)


def test_a_template_for_a_connected_project_is_made_and_deleted_there(api, cloud, google):
    gpus = {"node_type": "n1-node-96-624", "accelerators": [{"accelerator_type": "T4", "accelerator_count": 4}]}
    more = {"disks": [{"disk_count": 16}], "server_binding": {"type": "RESTART_NODE_ON_MINIMAL_SERVER"}}
    api.post("/node-templates", json=TEMPLATE | gpus | more | {"project": PROJECT, "region": "us-west"})
    api.post("/node-templates", json=TEMPLATE | {"name": "here", "project": "unconnected", "region": "us-west"})
    settle_templates()
    assert (api.get("/node-templates/team").json()["status"], api.delete("/node-templates/team").status_code) == (
        "CREATING",
        409,
    )
    google.work()
    [(path, made)] = cloud.all("nodeTemplates").items()
    assert (path, made["serverBinding"]["type"]) == (
        "regions/us-west1/nodeTemplates/team",
        "RESTART_NODE_ON_MINIMAL_SERVERS",
    )
    assert made["accelerators"] == [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 4}]
    listed = [(one["name"], one["status"], one["source"]) for one in api.get("/node-templates").json()["items"]]
    assert listed == [("here", "READY", None), ("team", "READY", "cloud")]
    assert api.patch("/node-templates/team", json={"description": "x"}).status_code == 409
    api.delete("/node-templates/team")
    settle_templates()
    assert api.get("/node-templates/team").json()["status"] == "DELETING"
    google.work()
    assert (cloud.all("nodeTemplates"), api.get("/node-templates/team").status_code) == ({}, 404)


def test_a_group_is_made_and_grown_only_with_consent_and_goes_with_its_nodes(api, add, cloud, google):
    refused = add(accept_billing=False)
    assert (refused.status_code, "bills for 2 × n2-node-80-640" in refused.json()["detail"]) == (422, True)
    assert (add().json()["status"], api.delete("/node-groups/vision").status_code) == ("CREATING", 409)
    google.work()
    group = api.get("/node-groups/vision").json()
    assert (group["status"], group["zone"], len(group["nodes"])) == ("READY", "us-west1-a", 2)
    assert api.patch("/node-groups/vision", json=group | {"size": 3}).status_code == 422
    api.patch("/node-groups/vision", json=group | {"size": 3, "accept_billing": True})
    google.work(2)
    assert (cloud.billed_nodes(), len(google.hosts())) == ({"vision": 3}, 3)
    assert api.delete("/sources/cloud").status_code == 409
    api.delete("/node-groups/vision")
    google.work(2)
    assert (cloud.billed_nodes(), google.hosts(), NodeGroup.objects.count()) == ({}, [], 0)
    assert due_sources() == []


def test_a_lost_reply_neither_doubles_nor_loses_a_group_or_its_nodes(api, add, rig, cloud, google):
    for method in ("nodeTemplates.insert", "nodeGroups.insert", "nodeGroups.addNodes", "nodeGroups.delete"):
        rig.lose_reply_to(method)
    add()
    google.work()
    api.patch("/node-groups/vision", json={"size": 3, "accept_billing": True})
    google.work(2)
    assert (cloud.billed_nodes(), [(one.name, one.status) for one in NodeGroup.objects.all()]) == (
        {"vision": 3},
        [("vision", "READY")],
    )
    api.delete("/node-groups/vision")
    google.work(2)
    assert (cloud.billed_nodes(), NodeGroup.objects.count(), rig.after) == ({}, 0, {})


def test_a_refused_group_says_why_and_deleting_it_spares_anothers_of_that_name(api, add, cloud, google):
    cloud.sole_tenancy("vision")
    add()
    google.work()
    ours, theirs = api.get("/node-groups").json()["items"]
    assert (ours["status"], "already exists" in ours["status_message"]) == ("INVALID", True)
    api.delete("/node-groups/vision")
    google.work(1)
    assert (theirs["name"], cloud.billed_nodes()) == ("vision-us-west1-a", {"vision": 1})


def test_a_group_stays_listed_while_its_delete_fails_or_the_source_points_elsewhere(api, add, cloud, google):
    add()
    google.work()
    cloud.failing["delete"] = (503, "INTERNAL_ERROR", "Internal error.")
    api.delete("/node-groups/vision")
    google.work(2)
    group = api.get("/node-groups/vision").json()
    assert (group["status"], group["size"], "Internal error" in group["status_message"]) == ("READY", 2, True)
    api.patch("/sources/cloud", json={"config": {"project": "another-project"}})
    api.delete("/node-groups/vision")
    google.work(1)
    assert f"It is in the project {PROJECT}" in api.get("/node-groups/vision").json()["status_message"]


@pytest.mark.parametrize(
    ("template", "group", "field"),
    [
        ({}, {"size": None, "nodes": []}, "nodes"),
        ({}, {"zone": "us-east1-c"}, "zone"),
        ({"region": "eu-west"}, {}, "node_template"),
        ({"project": "another-project"}, {}, "node_template"),
    ],
)
def test_a_group_that_cannot_be_there_is_refused_by_field(api, add, template, group, field):
    api.patch("/node-templates/team", json=template)
    assert (add(**group).json()["fields"], NodeTemplate.objects.get().source) == ([field], None)


def test_what_exists_there_is_imported_followed_and_never_deleted_with_its_source(api, cloud, google):
    api.post("/node-templates", json=TEMPLATE | {"name": "db"})
    [node] = cloud.sole_tenancy("db", node_type="n2-node-96-768", nodeAffinityLabels={"tier": "db"})
    cloud.sole_tenancy("gone")
    cloud.sole_tenancy("far", zone="us-east1-c")
    cloud.occupy(node, "postgres")
    google.sync()
    host = google.hosts()[0]
    assert (host["free"]["cpus"], host["labels"]["tier"], host["labels"]["compute.googleapis.com/project"]) == (
        88,
        "db",
        PROJECT,
    )
    assert api.get("/node-groups/db").json()["node_template"] == "db-us-west1"
    assert api.delete("/node-groups/db").status_code == 409
    del cloud.things["zones/us-west1-a/nodeGroups/gone"], cloud.things["regions/us-west1/nodeTemplates/gone"]
    google.sync()
    names = [[row.name for row in model.objects.all()] for model in (NodeGroup, NodeTemplate)]
    assert (names, len(google.hosts())) == ([["db"], ["db", "db-us-west1"]], 1)
    assert (api.delete("/sources/cloud").status_code, cloud.billed_nodes()["db"]) == (204, 1)
    google.connect()
    assert [[row.name for row in model.objects.all()] for model in (NodeGroup, NodeTemplate)] == names


def test_a_failed_or_lagging_listing_drops_no_group(add, rig, cloud, google, client_as, admin):
    add()
    google.work()
    del cloud.things["zones/us-west1-a/nodeGroups/vision"]
    google.sync()
    with time_machine.travel(timedelta(minutes=3)):
        rig.refusing["nodeTemplates.aggregatedList"] = (403, "forbidden", "Required 'compute.nodeTemplates.list'")
        google.sync()
        assert ("compute.nodeTemplates.list" in client_as(admin).get(GROUPS).text, NodeGroup.objects.count()) == (
            True,
            1,
        )
        rig.refusing.clear()
        google.sync()
    assert NodeGroup.objects.count() == 0


def test_a_machine_with_an_affinity_runs_on_the_chosen_node_and_counts_once(api, add, cloud, google):
    cloud.sole_tenancy("other-series", node_type="n1-node-96-624", nodeAffinityLabels={"team": "vision"})
    add()
    google.work()
    assert api.post("/machines", json={"machine": {"cloud": "gcp"}, "resources": {"cpus": 8}}).status_code == 409
    other_series = google.until(google.launch(resources={"cpus": 64}, scheduling=FOR_THE_TEAM), "running")
    assert other_series["node"]["name"].startswith("other-series")
    path = google.launch(resources={"cpus": 8}, scheduling=FOR_THE_TEAM | {"min_node_cpus": 4})
    name, body = google.until(path, "running")["node"]["name"], cloud.inserted[-1][2]
    assert (body["machineType"].endswith("/n2-standard-8"), body["scheduling"]["minNodeCpus"]) == (True, 4)
    assert body["scheduling"]["nodeAffinities"][0]["values"] == [name]
    api.patch("/node-groups/vision", json={"size": 1})
    google.work(2)
    [host] = (host for host in google.hosts() if host["name"].startswith("vision"))
    assert (host["name"], host["free"]["cpus"], host["free"]["memory_gib"]) == (name, 76, 608)
    assert api.delete("/node-groups/vision").status_code == 409


def test_the_admin_warns_first_and_a_tick_pays_only_for_the_size_that_was_warned_about(add, client_as, admin):
    client = client_as(admin)
    form = {"name": "vision", "node_template": NodeTemplate.objects.get().pk, "source": Source.objects.get().pk}
    form |= {"size": 2, "zone": "US-West1-B"}
    assert 'name="accept_billing"' not in client.get(f"{GROUPS}add/").text
    page = client.post(f"{GROUPS}add/", form).text
    assert ("bills for 2 ×" in page, 'name="accept_billing"' in page, NodeGroup.objects.count()) == (True, True, 0)
    ticked = form | {"accept_billing": re.search(r'name="accept_billing" value="([^"]+)"', page)[1]}
    page = client.post(f"{GROUPS}add/", ticked | {"size": 20}).text
    assert ("bills for 20 ×" in page, " checked" in page, NodeGroup.objects.count()) == (True, False, 0)
    assert "2 billed" in client.post(f"{GROUPS}add/", ticked, follow=True).text
    group = NodeGroup.objects.get()
    assert group.native_area == "us-west1-b"
    assert "also deletes vision at Google Cloud" in client.get(f"{GROUPS}{group.pk}/delete/").text
