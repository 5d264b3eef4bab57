"""The flavors that we can launch, as shapes."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from scheduler_core.formats.tabular.records import some
from scheduler_core.model.gpu_names import model_matches
from scheduler_core.model.source import Shape
from scheduler_core.providers.config import is_among
from scheduler_core.providers.openstack.cloud import Cloud
from scheduler_core.providers.openstack.config import OpenStackConfig
from scheduler_core.providers.openstack.gpus import COMPANION, Device, devices_in, model_in
from scheduler_core.providers.openstack.placement import ResourceProvider
from scheduler_core.providers.protocol import Json

EPHEMERAL = "OS-FLV-EXT-DATA:ephemeral"

_NO_DEVICE = "need a device that Placement does not show as a GPU"
_RESOURCE = re.compile(r"resources[^:]*:(\w+)")
_TRAIT = re.compile(r"trait[^:]*:(\w+)")
# Extra specs, as key=value, that an ordinary host may not meet. Nova's filters also read a key that has no scope.
_PICKY = re.compile(
    r"(aggregate_instance_extra_specs|capabilities):|(?!group_policy)[^:=]+="
    r"|hw:mem_page_size=(?!small|any)|hw:(mem|ephemeral)_encryption=(1|t|true|on|y|yes)$"
    r"|hw:(tpm_version|pmem|maxphysaddr_mode)=|os:secure_boot=required",
    re.IGNORECASE,
)


class _Unusable(Exception):
    """Its message completes "These flavors …"."""


class HostSize(NamedTuple):
    """The most that one server may take, which no allocation ratio raises."""

    cpus: int
    memory_gib: int

    @classmethod
    def of(cls, tree: Sequence[ResourceProvider]) -> "HostSize":
        return cls(_max_unit(tree, "VCPU"), _max_unit(tree, "MEMORY_MB") // 1024)

    def takes(self, flavor: Json) -> bool:
        return bool(flavor["vcpus"] <= self.cpus and flavor["ram"] <= self.memory_gib * 1024)

    def __str__(self) -> str:
        return f"Host with {self.cpus} CPUs and {self.memory_gib} GiB"


def list_flavors(cloud: Cloud) -> list[Json]:
    listed = cloud.pages("compute", "/flavors/detail", "flavors")
    return [flavor for flavor in listed if not flavor.get("OS-FLV-DISABLED:disabled")]


def host_disk_gib(flavor: Json) -> int:
    """Of a flavor as it is listed, or as a server embeds it."""
    extra: int = flavor.get(EPHEMERAL) or flavor.get("ephemeral") or 0
    return int(flavor["disk"]) + extra + math.ceil(int(flavor.get("swap") or 0) / 1024)


def shapes_of(
    flavors: Sequence[Json], trees: Collection[Sequence[ResourceProvider]], config: OpenStackConfig
) -> tuple[tuple[Shape, ...], list[str]]:
    """With a warning for each reason to leave a flavor out."""
    devices = [device for tree in trees for device in devices_in(tree, config.gpu_model_of)]
    sizes = sorted({size for size in map(HostSize.of, trees) if size.cpus})
    shapes: list[Shape] = []
    left_out: dict[str, list[str]] = {}
    for flavor in flavors:
        if not is_among(flavor["name"], config.instance_types):
            continue
        try:
            if not (takers := [str(size) for size in sizes if size.takes(flavor)]):
                raise _Unusable("are larger than any host")
            host_types = [""] if len(takers) == len(sizes) else takers
            shapes += [replace(it, host_type=one) for it in _shapes(flavor, devices, config) for one in host_types]
        except _Unusable as reason:
            left_out.setdefault(str(reason), []).append(flavor["name"])
    warnings = [
        f"These flavors {reason}, so they are not used: {some(sorted(names))}." for reason, names in left_out.items()
    ]
    if not shapes:
        warnings.append("No flavor can be used, so nothing can be launched here.")
    return tuple(sorted(shapes, key=lambda shape: shape.name)), warnings


def _max_unit(tree: Sequence[ResourceProvider], resource_class: str) -> int:
    return max((part.stock[resource_class].max_unit for part in tree if resource_class in part.stock), default=0)


def _shapes(flavor: Json, devices: Sequence[Device], config: OpenStackConfig) -> list[Shape]:
    """One for each GPU model that it may give, unless it may give any."""
    specs: dict[str, str] = flavor.get("extra_specs") or {}
    if not flavor["disk"]:
        raise _Unusable("have no root disk")
    if specs.get("hw:cpu_policy") in ("dedicated", "mixed") or "resources:PCPU" in specs:
        raise _Unusable("need pinned CPUs")
    if any(_amount(specs, name) not in (None, own) for name, own in _own_amounts(flavor).items()):
        raise _Unusable("take other amounts from Placement than they have")
    traits, forbidden = _traits(specs, "required"), _traits(specs, "forbidden")
    asks = _gpu_asks(specs, [device for device in devices if forbidden.isdisjoint(device.provider.traits)], config)
    picky = traits or any(_PICKY.match(f"{key}={value}") for key, value in specs.items())
    if picky and not asks and not config.instance_types:
        raise _Unusable("suit only some hosts and are not listed under Flavors")
    if "accel:device_profile" in specs or not all(matching for _, matching in asks):
        raise _Unusable(_NO_DEVICE)
    candidates = [device for _, matching in asks for device in matching]
    marked = [device for device in candidates if traits.intersection(device.provider.traits)]
    models = {device.model for device in marked or candidates}
    if not models or (len(models) > 1 and models == {device.model for device in devices}):
        models = {""}
    amounts = flavor["vcpus"], flavor["ram"] / 1024, host_disk_gib(flavor), sum(count for count, _ in asks)
    return [Shape(flavor["name"], *amounts, model) for model in sorted(models)]


def _own_amounts(flavor: Json) -> dict[str, int]:
    return {"VCPU": flavor["vcpus"], "MEMORY_MB": flavor["ram"], "DISK_GB": host_disk_gib(flavor)}


def _amount(specs: dict[str, str], resource_class: str) -> int | None:
    """What the extra specs ask of Placement in place of the flavor's own figure, if they do."""
    asked = [
        value for key, value in specs.items() if (found := _RESOURCE.fullmatch(key)) and found[1] == resource_class
    ]
    return sum(map(_count, asked)) if asked else None


def _traits(specs: dict[str, str], wish: str) -> set[str]:
    return {found[1] for key, value in specs.items() if (found := _TRAIT.fullmatch(key)) and value == wish}


def _gpu_asks(
    specs: dict[str, str], devices: Sequence[Device], config: OpenStackConfig
) -> list[tuple[int, list[Device]]]:
    """For each device that the flavor asks for: how many, and which of the cloud's GPUs it may mean."""
    asks = []
    for key, value in specs.items():
        found = _RESOURCE.fullmatch(key)
        is_device = found and found[1] not in ("VCPU", "MEMORY_MB", "DISK_GB") and not COMPANION.search(found[1])
        if found and is_device and (count := _count(value)):
            asks.append((count, [device for device in devices if device.resource_class == found[1]]))
    for ask in filter(None, specs.get("pci_passthrough:alias", "").split(",")):
        alias, _, amount = ask.strip().upper().partition(":")
        if not COMPANION.search(alias):
            asks.append((_count(amount), _meant_by(alias, devices, config)))
    return asks


def _meant_by(alias: str, devices: Sequence[Device], config: OpenStackConfig) -> list[Device]:
    """No API says what an alias stands for, so its name has to."""
    on_pci = [device for device in devices if "VGPU" not in device.resource_class]
    spelt, slices = model_in(alias), "VGPU" in alias
    if model := config.gpu_model_of.get(alias) or (f"{spelt} vGPU" if spelt and slices else spelt):
        return [device for device in on_pci if model_matches(model, device.cards()[0])]
    return [device for device in on_pci if "GPU" in alias and device.model.endswith("vGPU") == slices]


def _count(text: str) -> int:
    if not text.strip().isdecimal():
        raise _Unusable("ask for a device without a number")
    return int(text)
