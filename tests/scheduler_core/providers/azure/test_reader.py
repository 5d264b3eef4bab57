import pytest

from scheduler_core.model.gpu_names import gpu_label, model_matches
from scheduler_core.providers.protocol import ProviderError
from tests.rigs.clouds.azure_cloud import GROUP, Rejected, sku


def offers(rig, *skus):
    rig.cloud.skus = skus or rig.cloud.skus
    return {node.name: node for node in rig.reader().read().nodes}


def test_each_size_is_offered_once_in_each_zone_with_no_price(rig):
    rig.settings |= {"regions": "us-west, eastus", "instance_types": "standard_d*, Standard_B*"}
    found = offers(rig)
    places = ("{}/Standard_B2ls_v2", "{}-1/Standard_D8s_v5", "{}-2/Standard_D8s_v5")
    assert list(found) == [place.format(location) for location in ("westus2", "eastus") for place in places]
    node = found["eastus-2/Standard_D8s_v5"]
    assert (node.kind, node.region, node.cell, node.instance_type) == ("offer", "eastus", "eastus-2", "Standard_D8s_v5")
    assert (node.cpus, node.memory_gib, node.usd_per_hour, node.offer.provider) == (8, 32, None, "azure")


@pytest.mark.parametrize(
    ("size", "cpus", "count", "labels"),
    [
        ("NC64as_T4_v3", 64, 4, ["T4 16 GB"] * 4),
        ("ND96asr_v4", 96, 8, ["A100 40 GB"] * 8),
        ("NC24ads_A100_v4", 24, 1, ["A100 80 GB"]),
        ("NC40ads_H100_v5", 40, 1, ["H100 94 GB"]),
        ("NV72ads_A10_v5", 72, 2, ["A10 24 GB"] * 2),
        ("NV6ads_A10_v5", 6, 1, ["A10 1/6 4 GB"]),
        ("NC8ads_A10_v4", 8, 1, ["A10 1/2 12 GB"]),
        ("NC16ads_A10_v4", 16, 1, ["A10 24 GB"]),
        ("NG32ads_V620_v1", 32, 0, ["PRO V620 32 GB"]),
        ("NC8_Future_v9", 8, 2, ["Unknown GPU"] * 2),
    ],
)
def test_cards_come_from_the_series(rig, size, cpus, count, labels):
    (node,) = offers(rig, sku(size, cpus, 100, GPUs=count)).values()
    assert [gpu_label(card) for card in node.gpus] == labels


def test_a_slice_of_a_card_does_not_pass_for_the_card(rig):
    (node,) = offers(rig, sku("NV18ads_A10_v5", 18, 220, GPUs=1)).values()
    assert not model_matches("A10", node.gpus[0])


def test_sizes_that_the_usual_images_cannot_boot_are_offered_only_when_listed(rig):
    sizes = (
        sku("A2_v2", 2, 4, HyperVGenerations="V1"),
        sku("B2pts_v2", 2, 1, CpuArchitectureType="Arm64", HyperVGenerations="V2"),
        sku("B2s", 2, 4, HyperVGenerations="V1,V2"),
    )
    assert list(offers(rig, *sizes)) == ["westus2/Standard_B2s"]
    rig.settings["instance_types"] = "Standard_A* Standard_B*"
    assert len(offers(rig, *sizes)) == 3


def test_arm_constrained_and_never_spot_sizes_say_so(rig):
    rig.settings["instance_types"] = "*"
    found = offers(
        rig,
        sku("D2ps_v5", 2, 8, CpuArchitectureType="Arm64"),
        sku("E8-2s_v5", 8, 64, vCPUsAvailable=2, LowPriorityCapable=False),
    )
    constrained = found["westus2/Standard_E8-2s_v5"]
    assert found["westus2/Standard_D2ps_v5/arm64"].labels == {"arch": "arm"}
    assert (constrained.cpus, constrained.offer.spot) == (2, False)


def test_what_the_subscription_cannot_run_has_an_obstacle(rig):
    rig.cloud.quotas |= {"noQuota": 0, "lowPriorityCores": 4}
    found = offers(
        rig,
        sku("A", 2, 4, "12", restrictions=[("Zone", "2")]),
        sku("B", 2, 4, "12", restrictions=[("Location", "")]),
        sku("C", 2, 4, "12", restrictions=[("Zone", "12")]),
        sku("D", 8, 4, family="NoQuota"),
        sku("E", 4, 4, family="NoQuota"),
        sku("F", 2, 4, ConfidentialComputingType="SNP"),
    )
    assert {name: node.obstacle for name, node in found.items()} == {
        "westus2-1/Standard_A": "",
        "westus2-2/Standard_A": "is not open to this subscription in this zone",
        "westus2/Standard_B": "is not open to this subscription in this location",
        "westus2/Standard_C": "",
        "westus2/Standard_D": "needs 8 vCPUs of Azure quota for NoQuota, and the subscription has 0",
        "westus2/Standard_E": "",
        "westus2/Standard_F": "runs only confidential VMs, which Nodeyard does not make",
    }


@pytest.mark.parametrize(
    ("family", "spot", "sold"), [(0, 8, (False, True)), (8, 3, (True, False)), (8, 8, (True, True))]
)
def test_each_market_needs_its_own_quota(rig, family, spot, sold):
    rig.cloud.quotas |= {"Standard NCASv3_T4 Family": family, "lowPriorityCores": spot}
    (node,) = offers(rig, sku("NC4as_T4_v3", 4, 28, family="Standard NCASv3_T4 Family", GPUs=1)).values()
    assert (node.obstacle, (node.offer.on_demand, node.offer.spot)) == ("", sold)


def test_a_size_needs_an_image_that_drives_its_card(rig):
    driven = ["NC4as_T4_v3", "NC24ads_A100_v4", "ND40rs_v2", "ND96isr_MI300X_v5"]
    others = ["NC16ads_A10_v4", "NV6ads_A10_v5", "NV36ads_A10_v5", "NV4ads_V710_v5", "NV12s_v3", "NC8_Future_v9"]
    rig.cloud.skus = [sku(size, 8, 50, GPUs=1) for size in (*driven, *others)]

    def needing():
        return {node.instance_type.removeprefix("Standard_") for node in offers(rig).values() if node.image_obstacle}

    assert needing() == set(others)
    rig.cloud.images["us:grid:1"] = {"architecture": "x64"}
    del rig.cloud.images["microsoft-dsvm:ubuntu-hpc:2404-rocm"]
    rig.settings["gpu_images"] = (
        "a10 = us:grid:1:latest\nA10 */*=us:grid:1:latest\nMI300X = microsoft-dsvm:ubuntu-hpc:2404-rocm:latest"
    )
    assert needing() == {*others[3:], "ND40rs_v2", "ND96isr_MI300X_v5"}


def test_a_misspelt_location_fails_the_whole_reading(rig):
    rig.settings["regions"] = ["westus2", "westus22"]
    with pytest.raises(ProviderError, match="no sizes in westus22"):
        offers(rig)


def test_unreadable_quotas_are_a_warning(rig):
    rig.rejections["GET", "/usages"] = Rejected(403, "AuthorizationFailed")
    inventory = rig.reader().read()
    assert (len(inventory.nodes), "quotas in westus2" in inventory.warnings[0]) == (4, True)


def test_a_location_without_one_of_the_admins_subnets_takes_no_machines(rig):
    network = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/office"
    rig.cloud.add(network, {"location": "eastus", "properties": {"subnets": [{"name": "gpu"}]}})
    rig.settings |= {"subnets": [f"{network}/subnets/gpu"], "regions": "eastus westus2"}
    assert {node.region for node in offers(rig).values() if not node.obstacle} == {"eastus"}
    assert [found.text for found in rig.reader().check() if found.tone == "bad"] == [
        "None of the subnets is in westus2."
    ]


def test_the_connection_test_names_missing_rights_and_images_and_makes_nothing(rig):
    assert {finding.tone for finding in rig.reader().check()} == {"good"}
    rig.cloud.actions = ["*/read", "Microsoft.Compute/*"]
    del rig.cloud.images["microsoft-dsvm:ubuntu-hpc:2404"]
    rights, image = (finding for finding in rig.reader().check() if finding.tone == "bad")
    assert ("publicIPAddresses/write" in rights.text, "virtualMachines" in rights.text) == (True, False)
    assert (image.fix, rig.cloud.changes) == ("Change Default image with GPUs.", [])
