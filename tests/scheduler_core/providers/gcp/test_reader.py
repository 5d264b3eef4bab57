from dataclasses import replace

import pytest

from scheduler_core.model.gpu_names import gpu_label, model_matches
from scheduler_core.model.source import MissingImage
from scheduler_core.providers.protocol import Denied, ProviderError, Refused
from tests.rigs.clouds.gce_catalogue import machine_type
from tests.rigs.clouds.gce_cloud import GOOGLE


def read(rig):
    return rig.built("reader").read()


def offers(rig, zone="us-west1-a"):
    return {node.name.removesuffix(f"@{zone}"): node for node in read(rig).nodes if node.region == zone}


def test_each_type_is_offered_in_each_zone_and_n1_with_each_valid_choice_of_gpus(rig):
    reading, here = read(rig), offers(rig)
    assert len({node.name for node in reading.nodes}) == len(reading.nodes) == 2 * len(here)
    assert [name for name in here if name.startswith("n1-standard")] == [
        "n1-standard-4",
        "n1-standard-64",
        "n1-standard-4+nvidia-tesla-t4*1",
        "n1-standard-4+nvidia-tesla-t4*2",
        "n1-standard-4+nvidia-tesla-t4*4",
        "n1-standard-64+nvidia-tesla-t4*4",
    ]
    assert not {"c4a-standard-1", "ct5lp-hightpu-1t", "n1-standard-1-d"} & here.keys()
    two = here["n1-standard-4+nvidia-tesla-t4*2"]
    assert (two.kind, two.instance_type, two.cpus, two.memory_gib, two.usd_per_hour) == (
        "offer",
        "n1-standard-4",
        4,
        15,
        None,
    )
    labels = [gpu_label(card) for node in (two, here["g2-standard-4"], here["a2-ultragpu-1g"]) for card in node.gpus]
    assert labels == ["T4 16 GB", "T4 16 GB", "L4 24 GB", "A100 80 GB"]
    assert (reading.traits.paid, reading.traits.can_extend) == (True, False)


def test_instance_types_narrow_the_offers_and_add_custom_and_arm_ones(rig):
    rig.settings["instance_types"] = "C4A-*, N2-Custom-6-20480, custom-8-65536-ext, m9-custom-2-2048"
    here = offers(rig)
    assert {name.partition("+")[0] for name in here} == {"c4a-standard-1", "n2-custom-6-20480", "custom-8-65536-ext"}
    assert (here["n2-custom-6-20480"].memory_gib, len(here["custom-8-65536-ext+nvidia-tesla-t4*2"].gpus)) == (20, 2)
    assert [here[name].labels["arch"] for name in ("c4a-standard-1", "n2-custom-6-20480")] == ["arm", "x86"]


def test_a_region_that_google_lacks_and_a_failed_page_give_no_reading(rig):
    rig.refusing["acceleratorTypes.list"] = (403, "forbidden", "Required 'compute.acceleratorTypes.list' permission")
    with pytest.raises(ProviderError, match="acceleratorTypes"):
        read(rig)
    rig.settings["regions"] = ["us-west9"]
    with pytest.raises(ProviderError, match="no region or zone us-west9"):
        read(rig)


def test_a_list_that_misses_a_zone_is_not_taken_for_the_whole(rig):
    rig.cloud.aggregatedList = lambda *_: {"unreachables": ["zones/us-west1-a"]}
    with pytest.raises(ProviderError, match="partial"):
        rig.launcher().list_machines()


def test_sole_tenant_nodes_are_hosts_with_what_runs_on_them(rig):
    shared, repairing = rig.cloud.sole_tenancy("shared", 2, cpuOvercommitType="ENABLED")
    [gpu_node] = rig.cloud.sole_tenancy("l4", node_type="g2-node-96-384")
    rig.cloud.sole_tenancy("far", zone="us-east1-c")
    rig.cloud.occupy(shared, "db", minNodeCpus=4)
    rig.cloud.occupy(gpu_node, "render", "g2-standard-4")
    repairing["status"] = "REPAIRING"
    reading = read(rig)
    first, second, third = (node for node in reading.nodes if node.kind == "host")
    assert (first.cpus, first.memory_gib, first.instance_type, first.status) == (80, 640, "n2-node-80-640", "up")
    assert [(work.name, work.cpus, work.memory_gib) for work in first.workloads] == [("db", 4, 32)]
    assert (second.status, second.obstacle) == ("down", "is being repaired")
    assert (len(third.gpus), third.gpu_work_only, third.workloads[0].gpus) == (8, True, 1)
    assert {shape.name for shape in reading.traits.shapes if shape.host_type == first.instance_type} == {
        "n2-standard-2",
        "n2-standard-8",
    }


def test_capacity_that_cannot_be_accounted_for_is_not_called_free(rig):
    [node] = rig.cloud.sole_tenancy("l4", node_type="g2-node-96-384")
    node["instances"].append(f"{GOOGLE}projects/neighbour/zones/us-west1-a/instances/theirs")
    host = read(rig).nodes[0]
    assert ({card.condition for card in host.gpus}, host.workloads[0].cpus) == ({"blocked"}, 96)


def test_a_sole_tenant_node_takes_no_machine_that_did_not_ask_for_it(rig):
    [node] = rig.cloud.sole_tenancy("shared")
    with pytest.raises(Refused, match="IN node affinity"):
        rig.launcher().create(replace(rig.attempt(), node_name=node["name"]))


def test_without_the_right_to_list_groups_the_offers_are_still_read(rig):
    rig.refusing["nodeGroups.aggregatedList"] = (403, "forbidden", "Required 'compute.nodeGroups.list' permission")
    reading = read(rig)
    assert (bool(reading.nodes), "compute.nodeGroups.list" in reading.warnings[0]) == (True, True)


def test_the_check_reports_and_creates_nothing(rig):
    rig.settings["network"] = "lab"
    findings = rig.built("reader").check()
    assert [one.text for one in findings if one.tone == "bad"] == ["The project has no network lab."]
    assert (any("3 NVIDIA_T4_GPUS" in one.text for one in findings), rig.cloud.all("operations")) == (True, {})


def test_a_revoked_key_says_so(rig):
    rig.key_is_revoked = True
    with pytest.raises(Denied, match=r"invalid_grant.*key still exists"):
        rig.built("reader").check()


def test_a_small_g4_has_a_slice_that_the_default_image_does_not_drive(rig):
    rig.cloud.sell(*(machine_type(f"g4-standard-{cpus}", cpus, 22, "nvidia-rtx-pro-6000") for cpus in (6, 24, 48)))
    found = [node for name, node in offers(rig).items() if name.startswith("g4")]
    assert [
        (gpu_label(node.gpus[0]), model_matches("RTX PRO 6000", node.gpus[0]), bool(node.image_obstacle))
        for node in found
    ] == [
        ("RTX PRO 6000 1/8 12 GB", False, True),
        ("RTX PRO 6000 1/2 48 GB", False, True),
        ("RTX PRO 6000 96 GB", True, False),
    ]
    with pytest.raises(Refused, match="None of the source's images drives"):
        rig.run("g4-standard-6")


def test_cards_before_turing_need_an_image_of_their_own(rig):
    for model in ("p100", "v100"):
        rig.cloud.put(f"zones/us-west1-a/acceleratorTypes/nvidia-tesla-{model}", maximumCardsPerInstance=1)
    rig.settings["gpu_images"] = "V100 = debian-cloud/debian-13"
    assert {node.gpus[0].model for node in offers(rig).values() if node.image_obstacle} == {"nvidia-tesla-p100"}
    assert read(rig).traits.gpu_images == (("nvidia-tesla-v100", "debian-cloud/debian-13"),)
    assert "debian-13" in rig.run("n1-standard-4+nvidia-tesla-v100*1")[1]["disks"][0]["initializeParams"]["sourceImage"]


def test_the_types_that_google_does_not_sell_on_demand_say_so(rig):
    names = ["a3-highgpu-1g", "a3-highgpu-4g", "a3-ultragpu-8g", "a4-highgpu-8g", "a3-highgpu-8g", "a3-megagpu-8g"]
    rig.cloud.sell(*(machine_type(name, 26, 234, "nvidia-h100-80gb", int(name[-2])) for name in names))
    assert {name for name, node in offers(rig).items() if not node.offer.on_demand} == set(names[:4])


@pytest.mark.parametrize(("limit", "tone", "counts"), [(0, "warn", {0}), (2, "good", {0, 1, 2})])
def test_the_quota_for_all_regions_bounds_the_offers_and_shows_in_the_check(rig, limit, tone, counts):
    rig.cloud.project_quotas.append({"metric": "GPUS_ALL_REGIONS", "limit": limit, "usage": 0})
    assert {len(node.gpus) for node in offers(rig).values() if not node.obstacle} == counts
    assert [one.tone for one in rig.built("reader").check() if "GPUS_ALL_REGIONS" in one.text] == [tone]


def test_a_reading_finds_that_a_default_image_is_gone(rig):
    del rig.cloud.images[name := "ubuntu-os-cloud/ubuntu-2404-lts-amd64"]
    assert read(rig).traits.missing_images == (MissingImage(name, False, "us-west1"),)
