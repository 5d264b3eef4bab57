"""A source of the kind openstack through our API, on the real Nova."""

import pytest

from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from tests.rigs.clouds import nova_front
from tests.rigs.clouds.nova import clouds_yaml, rig  # noqa: F401
from tests.rigs.waiting import until

SMALL = {"cpus": 1, "memory_gib": 1.5}


class Site:
    def __init__(self, api, step, nova):
        self.api, self.step, self.nova = api, step, nova

    def add(self, **settings):
        body = {"name": "cloud", "kind": "openstack", "config": self.nova.settings | settings, "allow_launch": True}
        reply = self.api.post("/sources", json=body)
        assert reply.status_code == 201, reply.content
        return self.sync()

    def sync(self):
        self.api.post("/sources/cloud/sync")
        sync_source(Source.objects.get(name="cloud").pk)
        return self.api.get("/sources/cloud").json()

    def free_memory(self):
        return {node["name"]: node["free"]["memory_gib"] for node in self.api.get("/nodes").json()["items"]}

    def launch(self, **request):
        reply = self.api.post("/machines", json={"resources": SMALL, "policy": "first_fit"} | request)
        assert reply.status_code == 202, reply.content
        return [machine["id"] for machine in reply.json()["items"]]

    def wait(self, machine_id, state):
        def look():
            self.step()
            machine = self.api.get(f"/machines/{machine_id}").json()
            return machine["state"] in (state, "failed") and machine

        machine = until(look)
        assert machine["state"] == state, machine["message"]
        return machine


@pytest.fixture
def ours(api_as, admin, step, rig):  # noqa: F811
    return Site(api_as(admin), step, rig)


def test_a_machine_holds_its_flavor_once_from_launch_to_delete(ours):
    source = ours.add(jump_host="gate.example.org")
    assert (source["status"], source["node_count"], nova_front.PASSWORD in str(source)) == ("ok", 3, False)
    before = ours.nova.objects()
    [machine_id] = ours.launch()
    machine = ours.wait(machine_id, "running")
    assert machine["resources"] == {"cpus": 1, "memory_gib": 2, "disk_gib": 20, "gpus": 0}
    assert "-J gate.example.org" in machine["ssh_command"]
    for action, state, free_gib in ((None, "running", 5.5), ("stop", "stopped", 7.5), ("start", "running", 5.5)):
        if action:
            assert ours.api.post(f"/machines/{machine_id}/{action}").status_code == 202
        ours.wait(machine_id, state)
        ours.sync()
        assert ours.free_memory() == {"host1": free_gib, "host2": 7.5, "host3": 7.5}
    ours.api.delete(f"/machines/{machine_id}")
    ours.wait(machine_id, "deleted")
    assert ours.nova.objects() == before


def test_a_host_that_filled_up_since_the_reading_refuses_and_the_next_takes_the_machine(ours):
    ours.add()
    ours.nova.allocate(ours.nova.host_ids["host1"], MEMORY_MB=7680)
    [machine_id] = ours.launch()
    assert ours.wait(machine_id, "running")["node"]["name"] == "host2"
    assert "no capacity on host1" in ours.api.get(f"/machines/{machine_id}/events").content.decode()
    assert len(ours.nova.servers()) == 1


def test_our_own_anti_affinity_group_spreads_servers_and_makes_nothing_in_nova(ours):
    ours.add()
    group = ours.api.post("/server-groups", json={"name": "db", "policy": "anti-affinity"}).json()["id"]
    for machine_id in ours.launch(count=3, hints={"group": group}):
        ours.wait(machine_id, "running")
    assert ours.api.post("/machines", json={"resources": SMALL, "hints": {"group": group}}).status_code == 409
    hosts = [ours.nova.server(server["id"])["OS-EXT-SRV-ATTR:host"] for server in ours.nova.servers()]
    assert (sorted(hosts), ours.nova.call("GET", "/os-server-groups")["server_groups"]) == (
        list(nova_front.ADDRESSES),
        [],
    )


def test_a_default_image_that_is_gone_refuses_the_launch_before_nova_is_asked(ours):
    ours.add(default_image="Ubuntu 20.04")
    reply = ours.api.post("/machines", json={"resources": SMALL})
    assert (reply.status_code, "Ubuntu 20.04 is gone" in reply.json()["detail"]) == (409, True)


def test_a_named_image_that_is_gone_fails_the_launch_at_the_first_host(ours):
    ours.add()
    ours.nova.sent.clear()
    [machine_id] = ours.launch(machine={"image": "ubuntu-20.04"})
    assert "no image ubuntu-20.04" in ours.wait(machine_id, "failed")["message"]
    assert sum("/v2/images" in request.url for request in ours.nova.sent) == 1


def test_a_source_without_admin_rights_is_made_and_says_which_it_lacks(ours):
    source = ours.add(clouds_yaml=clouds_yaml(ours.nova.url, user="member"))
    assert (source["status"], "list hypervisors" in source["error"]) == ("error", True)


def test_a_flavor_is_not_offered_on_a_host_with_fewer_real_cpus_whatever_its_ratio(ours):
    ours.nova.set_stock(ours.nova.host_ids["host3"], VCPU={"total": 32, "max_unit": 32})
    ours.nova.add_flavor("wide", vcpus=16, ram=2048)
    ours.add()

    def hosts_for(cpus):
        found = ours.api.post("/schedule", json={"resources": {"cpus": cpus}}).json()["nodes"]
        return sorted(node["name"] for node in found)

    assert (hosts_for(16), hosts_for(1)) == (["host3"], ["host1", "host2", "host3"])
