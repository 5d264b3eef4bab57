import uuid

import pytest

from scheduler_core.model.source import Shape, SourceInfo
from scheduler_core.placement.fleet.usage import Amounts, Entry, view_of
from scheduler_core.providers.protocol import ProviderError
from tests.rigs.clouds.nova import answer


def free(node):
    return view_of(Entry(1, "cloud", 0, node), SourceInfo("cloud")).free


def shapes(inventory):
    return {shape.name: shape for shape in inventory.traits.shapes}


def test_free_is_exactly_what_placement_would_still_give_out(rig):
    host = rig.host_ids["host1"]
    rig.set_stock(host, VCPU={"reserved": 2, "allocation_ratio": 2.5}, MEMORY_MB={"allocation_ratio": 1.5})
    rig.allocate(host, VCPU=3, MEMORY_MB=1024, DISK_GB=28)
    node = rig.nodes()["host1"]
    assert (node.cpus, node.memory_gib, node.disk_gib, node.ip, node.region) == (
        25,
        12,
        1028,
        "192.0.2.11",
        "RegionOne",
    )
    assert free(node) == Amounts(17, 10.25, 1000, 0)

    def fits(resources):
        return bool(rig.call("GET", "/resource_providers", uuid=host, resources=resources)["resource_providers"])

    rig.allocate(host, VCPU=10, MEMORY_MB=4096)
    assert (fits("VCPU:7,MEMORY_MB:6400"), fits("VCPU:8"), fits("MEMORY_MB:6401")) == (True, False, False)


def test_capacity_is_the_same_on_microversions_2_87_and_2_88(rig):
    def read_at(version):
        def intercept(request, send):
            if "/os-hypervisors" not in request.url or "marker" in request.url:
                return send()
            request.headers["OpenStack-API-Version"] = f"compute {version}"
            reply = send()
            assert ("vcpus" in reply.json()["hypervisors"][0]) == (version == "2.87")
            return reply

        rig.intercept = intercept
        return rig.nodes()

    before = read_at("2.87")
    assert read_at("2.88") == before
    assert free(before["host2"]) == Amounts(40, 7.5, 1028, 0)


def test_a_missing_figure_is_never_zero(rig):
    rig.set_stock(rig.host_ids["host1"], MEMORY_MB=None)
    rig.set_stock(rig.host_ids["host2"], VCPU=None)
    rig.set_stock(rig.host_ids["host3"], VCPU=None, PCPU={"total": 8})
    inventory = rig.reader().read()
    first, pinned = inventory.nodes
    assert (first.memory_gib, inventory.unreachable) == (None, {"host2": "has no CPUs in Placement"})
    assert (pinned.cpus, pinned.obstacle) == (8, "has only pinned CPUs")


def test_servers_and_groups_are_read_page_by_page_and_ours_go_by_their_machine_id(rig, monkeypatch):
    monkeypatch.setattr("scheduler_core.providers.openstack.cloud.PAGE_SIZE", 2)
    monkeypatch.setattr("scheduler_core.providers.openstack.reader.PAGE_SIZE", 1)
    rules = {"max_server_per_host": 2}
    group = rig.make("/os-server-groups", "server_group", name="db", policy="anti-affinity", rules=rules)
    rig.make("/os-server-groups", "server_group", name="near", policy="soft-affinity")
    ours, member = rig.run(hints={"group": group}), rig.boot("host1", hints={"group": group})
    copied = rig.server(ours.handle["server"])
    lookalike = rig.boot("host1", project="other", tags=copied["tags"], metadata=copied["metadata"])
    rig.call("DELETE", f"/allocations/{lookalike['id']}")
    inventory = rig.reader().read()
    work = {work.id: (work.owner, work.cpus, work.memory_gib, work.disk_gib) for work in inventory.nodes[0].workloads}
    assert work == {
        ours.id: ("lab", 1, 0.5, 1),
        member["id"]: ("lab", 1, 0.5, 1),
        lookalike["id"]: ("other", 1, 0.5, 1),
    }
    groups = {each.name: (each.policy, each.max_server_per_host, each.members) for each in inventory.server_groups}
    assert groups == {"db": ("anti-affinity", 2, (member["id"],)), "near": ("soft-affinity", None, ())}
    assert len(inventory.nodes) == 3


def test_disabled_and_down_hosts_offer_nothing_and_say_why(rig):
    services = {each["host"]: each["id"] for each in rig.call("GET", "/os-services", binary="nova-compute")["services"]}
    for host, change in (("host1", {"status": "disabled", "disabled_reason": "fan"}), ("host2", {"forced_down": True})):
        path = f"/os-services/{services[host]}"
        rig.call("PUT", path, change)
        rig.undo.append(lambda path=path: rig.call("PUT", path, {"status": "enabled", "forced_down": False}))
    assert [(node.status, node.obstacle, free(node).cpus) for node in rig.nodes().values()] == [
        ("draining", "is disabled in Nova: fan", 0),
        ("down", "has a compute service that is down", 0),
        ("up", "", 40),
    ]


def test_aggregates_give_labels_and_the_cell(rig):
    aggregate = rig.make("/os-aggregates", "aggregate", name="fast", availability_zone="rack-a")
    path = f"/os-aggregates/{aggregate}/action"
    rig.call("POST", path, {"set_metadata": {"metadata": {"ssd": "true"}}})
    rig.call("POST", path, {"add_host": {"host": "host2"}})
    rig.undo.append(lambda: rig.call("POST", path, {"remove_host": {"host": "host2"}}))
    nodes = rig.nodes()
    assert (nodes["host1"].cell, nodes["host2"].cell, nodes["host2"].labels["ssd"]) == (None, "rack-a", "true")


def test_a_shared_pool_is_no_hosts_own_disk_and_blocks_them_when_full(rig):
    host, aggregate = rig.host_ids["host1"], str(uuid.uuid4())
    pool = rig.add_provider("ceph", traits=["MISC_SHARES_VIA_AGGREGATE"], DISK_GB=500)
    rig.set_stock(host, DISK_GB=None)
    for provider in (host, pool):
        path = f"/resource_providers/{provider}/aggregates"
        rig.call("PUT", path, rig.call("GET", path) | {"aggregates": [aggregate]})
    node = rig.nodes()["host1"]
    assert (node.disk_gib, node.labels["shared_storage"], node.obstacle) == (None, "ceph", "")
    rig.allocate(pool, DISK_GB=500)
    nodes = rig.nodes(shared_disk=True)
    assert nodes["host1"].obstacle == "has no capacity left in its storage pool ceph"
    assert (nodes["host2"].disk_gib, nodes["host2"].obstacle) == (None, "")


def test_gpus_on_child_providers_are_cards_and_their_flavors_are_shapes(rig):
    slices = rig.add_provider("host1_gpu", "host1", ["CUSTOM_NVIDIA_T4"], VGPU=4)
    rig.add_provider("host2_81", "host2", CUSTOM_PCI_10DE_20B5=2)
    l4s = rig.add_provider("host2_82", "host2", ["CUSTOM_SMALL"], PGPU=2)
    rig.add_provider("host3_nic", "host3", CUSTOM_PCI_8086_1572=8, CUSTOM_NVIDIA_CX6=2)
    rig.allocate(slices, VGPU=3)
    rig.allocate(l4s, PGPU=2)
    rig.add_flavor("slice", {"resources:VGPU": "1"})
    rig.add_flavor("pair", {"pci_passthrough:alias": "a100:2"})
    rig.add_flavor("small", {"resources1:PGPU": "1"})
    rig.add_flavor("nic", {"pci_passthrough:alias": "x710:1"})
    inventory = rig.reader(gpu_models="custom_small = L4").read()
    views = [view_of(Entry(1, "cloud", 0, node), SourceInfo("cloud")) for node in inventory.nodes]
    assert [[(card.label, card.state) for card in view.cards] for view in views] == [
        [("T4 vGPU", "in_use")] * 3 + [("T4 vGPU", "obtainable")],
        [("A100 80 GB", "obtainable")] * 2 + [("L4", "in_use")] * 2,
        [],
    ]
    assert {shape.name: (shape.gpus, shape.gpu_model) for shape in inventory.traits.shapes if shape.gpus} == {
        "slice": (1, "NVIDIA T4 vGPU"),
        "pair": (2, "NVIDIA A100 80GB"),
        "small": (1, "L4"),
    }
    assert "nic" not in shapes(inventory)


def test_only_flavors_that_can_run_are_shapes_and_the_rest_are_named(rig):
    rig.add_flavor("scratch", swap=1536, **{"OS-FLV-EXT-DATA:ephemeral": 5})
    rig.add_flavor("wide", vcpus=16)
    rig.add_flavor("volume", disk=0)
    rig.add_flavor("pinned", {"hw:cpu_policy": "dedicated"})
    rig.add_flavor("picky", {"trait:HW_CPU_X86_AVX2": "required"})
    rig.add_flavor("private", **{"os-flavor-access:is_public": False})
    inventory = rig.reader().read()
    assert shapes(inventory)["scratch"] == Shape("scratch", 1, 0.5, 17)
    assert not {"wide", "volume", "pinned", "picky", "private"} & shapes(inventory).keys()
    assert all(name in " ".join(inventory.warnings) for name in ("wide", "volume", "pinned", "picky"))
    assert "ephemeral disk" in inventory.traits.caveats[-1]
    assert list(shapes(rig.reader(instance_types="M1.s*, picky").read())) == ["m1.small", "picky"]
    assert not rig.reader(instance_types="none").read().traits.launches


def test_without_the_right_to_list_all_servers_their_capacity_still_counts(rig):
    rig.boot("host1", project="other")
    rig.intercept = lambda request, send: answer(request, 403) if "all_tenants" in request.url else send()
    inventory = rig.reader().read()
    assert free(inventory.nodes[0]) == Amounts(39, 7, 1027, 0)
    assert "get_all_tenants" in inventory.warnings[0]


def test_a_reading_that_breaks_half_way_gives_nothing(rig):
    rig.intercept = lambda request, send: answer(request, 400) if request.url.endswith("/allocations") else send()
    with pytest.raises(ProviderError, match="Placement refused"):
        rig.reader().read()


def test_a_page_that_nova_has_shortened_hides_no_later_host(rig, monkeypatch):
    """As Nova answers once a host's service is deleted and its compute node stays."""
    monkeypatch.setattr("scheduler_core.providers.openstack.cloud.PAGE_SIZE", 2)

    def without_the_first(request, send):
        if "/os-hypervisors" in request.url and "marker" not in request.url:
            return answer(request, 200, {"hypervisors": send().json()["hypervisors"][1:]})
        return send()

    rig.intercept = without_the_first
    assert len(rig.nodes()) == 2
