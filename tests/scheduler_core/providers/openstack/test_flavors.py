"""Cards and shapes from the providers and flavors of clouds that the rig cannot imitate."""

import pytest

from scheduler_core.providers.openstack import OpenStackConfig
from scheduler_core.providers.openstack.flavors import shapes_of
from scheduler_core.providers.openstack.gpus import devices_in
from scheduler_core.providers.openstack.placement import ResourceInventory, ResourceProvider
from tests.rigs.clouds.nova import clouds_yaml

CONFIG = OpenStackConfig(clouds_yaml=clouds_yaml("https://192.0.2.1"))


def provider(name, traits=(), **totals):
    return ResourceProvider(
        name, name, {kind: ResourceInventory(total, 0, 1, total) for kind, total in totals.items()}, {}, traits
    )


def host(*devices):
    return [provider("host", VCPU=32, MEMORY_MB=65_536), *devices]


def shapes(specs, *trees):
    flavor = {"name": "g1", "vcpus": 4, "ram": 8192, "disk": 40, "extra_specs": specs}
    return [(shape.gpus, shape.gpu_model) for shape in shapes_of([flavor], trees, CONFIG)[0]]


def cards(tree):
    return [card.model for device in devices_in(tree, {}) for card in device.cards()]


def test_a_cards_sound_chip_and_a_boards_switches_are_no_gpus():
    tree = host(
        provider("host_0000:81:00.0", CUSTOM_PCI_10DE_2204=1),
        provider("host_0000:81:00.1", CUSTOM_PCI_10DE_1AEF=1),
        provider("host_0000:C1:00.0", CUSTOM_PCI_10DE_22A3=1),
        provider("host_sound", CUSTOM_GPU_AUDIO=1),
    )
    assert cards(tree) == ["NVIDIA 10DE:2204"]
    assert shapes({"pci_passthrough:alias": "gpu:1, gpu-audio:1"}, tree) == [(1, "NVIDIA 10DE:2204")]


def test_the_virtual_functions_of_one_card_do_not_pass_for_whole_cards():
    tree = host(provider("host_0000:81:00.0", CUSTOM_PCI_10DE_20B5=4))
    assert cards(tree) == ["NVIDIA A100 80GB vGPU"] * 4
    assert shapes({"pci_passthrough:alias": "a100-vgpu:1"}, tree) == [(1, "NVIDIA A100 80GB vGPU")]


def test_a_flavor_for_slices_is_never_given_for_a_whole_card():
    slices = [host(provider("slices", [f"CUSTOM_{model}"], VGPU=2)) for model in ("T4", "A10")]
    whole = host(provider("card", CUSTOM_PCI_10DE_20B5=1))
    assert shapes({"resources:VGPU": "1"}, *slices, whole) == [(1, "A10 vGPU"), (1, "T4 vGPU")]
    assert shapes({"resources:VGPU": "1"}, *slices) == [(1, "")]


def test_a_flavor_is_not_given_for_a_card_whose_trait_it_forbids():
    trees = [host(provider("slices", [f"CUSTOM_{model}"], VGPU=2)) for model in ("T4", "A10")]
    assert shapes({"resources:VGPU": "1", "trait:CUSTOM_A10": "forbidden"}, *trees) == [(1, "T4 vGPU")]


@pytest.mark.parametrize(
    "specs",
    [
        {"hw:mem_page_size": "1GB"},
        {"hw:mem_encryption": "true"},
        {"capabilities:cpu_info:arch": "aarch64"},
        {"hw:mem_encryption": "Yes"},
        {"hw:pmem": "4GB"},
        {"os:secure_boot": "required"},
        {"resources:VCPU": "8"},
        {"resources:DISK_GB": "0"},
        {"ssd": "true"},
        {"accel:device_profile": "fpga"},
    ],
)
def test_a_flavor_that_an_ordinary_host_may_refuse_is_not_taken_unasked(specs):
    assert shapes(specs, host()) == []


def test_a_flavor_that_any_host_takes_is_used():
    assert shapes({"hw_rng:allowed": "true", "hw:mem_page_size": "any", "quota:cpu_shares": "2"}, host()) == [(0, "")]
