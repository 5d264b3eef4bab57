"""Reading a project: its machine types as offers, and its sole-tenant nodes as hosts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from scheduler_core.model.node import Node, OfferFacts
from scheduler_core.model.regions import region_matches
from scheduler_core.model.source import Inventory, Shape
from scheduler_core.providers.cloud_config import arch_labels, cloud_traits
from scheduler_core.providers.default_images import default_for, named_images, with_images
from scheduler_core.providers.gcp import firewall
from scheduler_core.providers.gcp.api import Compute
from scheduler_core.providers.gcp.config import GcpConfig
from scheduler_core.providers.gcp.hardware import MachineType, custom_type, offer_name, series_of
from scheduler_core.providers.gcp.hosts import ZoneHosts
from scheduler_core.providers.gcp.spelling import image_path, last_part, region_of
from scheduler_core.providers.protocol import CHECK_SECONDS, Denied, Finding, Json, ProviderError, Site

_ALL_GPUS = "GPUS_ALL_REGIONS"
_ASK_FOR_QUOTA = "Ask for it under IAM & Admin, Quotas."
_CAVEATS = (
    "Google enforces the time limit, so it cannot be extended while the machine runs.",
    "It reads as running once it has booted, which can be a minute before ssh answers.",
    "A stopped machine's disk is still billed, and what was on its local SSDs is lost.",
)


def zones_of(api: Compute, config: GcpConfig) -> list[Json]:
    """In the order of the settings, which is the order in which equal offers are tried."""
    listed = sorted(api.items("zones"), key=lambda zone: zone["name"])
    zones: dict[str, Json] = {}
    for place in config.regions:
        if not (found := {zone["name"]: zone for zone in listed if region_matches(place, zone["name"])}):
            raise ProviderError(f"Google Cloud has no region or zone {place}. Change the source's regions.")
        zones |= found
    return list(zones.values())


def _is_sold(listed: Json) -> bool:
    return listed.get("deprecated", {}).get("state") not in ("OBSOLETE", "DELETED")


class GcpReader:
    def __init__(self, config: GcpConfig, site: Site) -> None:
        self._config, self._site = config, site

    def read(self) -> Inventory:
        api, config = Compute(self._config), self._config
        zones = zones_of(api, config)
        groups, warnings = self._groups(api)
        try:
            most_gpus = _global_gpu_quota(api)["limit"]
        except Denied as error:
            most_gpus = math.inf
            warnings.append(f"The project's quotas could not be read. {error}")
        hosts: list[Node] = []
        offers: list[Node] = []
        shapes: list[Shape] = []
        for done, zone in enumerate(zones):
            self._site.report_progress(f"{done} of {len(zones)} zones")
            types = self._types(api, zone["name"])
            offers += [_offer(kind, zone, most_gpus) for kind in types if self._offers(kind)]
            if here := [group for group in groups if last_part(group["zone"]) == zone["name"]]:
                sole = ZoneHosts(api, zone["name"], types, self._site.installation_id)
                found = [host for group in here for host in sole.of_group(group)]
                hosts += found
                shapes += [shape for host in found for shape in sole.shapes_on(host)]
        if not offers:
            warnings.append("No machine type in these zones matches the source's instance_types.")
        traits = cloud_traits("Compute Engine instance", config.default_image, config.default_gpu_image, *_CAVEATS)
        traits = replace(traits, can_extend=False, shapes=tuple(dict.fromkeys(shapes)))
        has_image = cache(partial(_has_image, api))  # an image is in every region or in none
        inventory = Inventory([*hosts, *offers], traits=traits, warnings=warnings)
        return with_images(inventory, lambda node: default_for(config, node.gpus), lambda it, _: has_image(it.name))

    def _groups(self, api: Compute) -> tuple[list[Json], list[str]]:
        try:
            return api.everywhere("nodeGroups"), []
        except Denied as error:
            return [], [f"Sole-tenant nodes are not shown. {error}"]

    def _types(self, api: Compute, zone: str) -> list[MachineType]:
        listed = [MachineType.of(one) for one in api.items(f"zones/{zone}/machineTypes") if _is_sold(one)]
        # The others are TPUs, or give their GPUs no count.
        types = [kind for kind in listed if not kind.gpu_model or (kind.gpus and kind.gpu_model.startswith("nvidia"))]
        series = {series_of(kind.name) for kind in types if not kind.gpus}
        types += [one for one in map(custom_type, self._config.instance_types) if one and series_of(one.name) in series]
        accelerators = filter(_is_sold, api.items(f"zones/{zone}/acceleratorTypes"))
        most_cards = {one["name"]: one["maximumCardsPerInstance"] for one in accelerators}
        every = (one for kind in types for one in (kind, *kind.with_attached(most_cards)))
        return sorted(set(every), key=lambda kind: (kind.gpus, kind.cpus, kind.memory_gib, kind.full_name))

    def _offers(self, kind: MachineType) -> bool:
        if not self._config.instance_types:
            return not kind.arm  # which the default images do not run on
        return self._config.offers_type(kind.name) or self._config.offers_type(kind.full_name)

    def check(self) -> list[Finding]:
        api, config = Compute(self._config, within_seconds=CHECK_SECONDS), self._config
        zones = [zone["name"] for zone in zones_of(api, config)]
        findings = [Finding("good", f"Signed in to the project {config.project_id}, and found {', '.join(zones)}.")]
        trials: list[Callable[[], Iterator[Finding]]] = [
            partial(self._check_instances, api, zones[0]),
            partial(self._check_network, api),
            *(partial(_check_image, api, name, setting) for name, setting in named_images(config)),
            partial(_check_global_quota, api),
            *(partial(_check_quota, api, region) for region in dict.fromkeys(map(region_of, zones))),
        ]
        for trial in trials:
            try:
                findings += trial()
            except Denied as error:
                findings.append(Finding("bad", str(error)))
        return findings

    def _check_instances(self, api: Compute, zone: str) -> Iterator[Finding]:
        for collection in ("instances", "operations"):
            api.call("GET", f"zones/{zone}/{collection}", maxResults=1)
        yield Finding("good", "It can list instances. Whether it may create them shows at the first launch.")
        yield from (Finding("warn", text) for text in self._groups(api)[1])

    def _check_network(self, api: Compute) -> Iterator[Finding]:
        config = self._config
        if not (network := api.find(firewall.network_path(config))):
            yield Finding("bad", f"The project has no network {config.network}.", "Change the source's network.")
        elif network.get("autoCreateSubnetworks") is False and not config.subnetwork:
            yield Finding("bad", f"The network {config.network} is in custom mode.", "Set the source's subnetwork.")
        if config.manage_firewall:
            yield config.ssh_finding()
        else:
            yield Finding("warn", "The network's own rules say who reaches machines, whose network tag is nodeyard.")


def _has_image(api: Compute, name: str) -> bool:
    try:
        return api.find(image_path(name)) is not None
    except Denied:  # to look, which says nothing of the image
        return True


def _check_image(api: Compute, name: str, setting: str) -> Iterator[Finding]:
    if api.find(image_path(name)):
        yield Finding("good", f"The image {name} exists.")
    else:
        yield Finding("bad", f"Google Cloud has no image {name}.", f"Change the source's {setting}.")


def _global_gpu_quota(api: Compute) -> Json:
    """It holds beside each region's. New projects have it at 0, and some old ones not at all."""
    quotas = api.call("GET", api.project_path).get("quotas", ())
    quota: Json = next((one for one in quotas if one["metric"] == _ALL_GPUS), {"limit": -1})
    return quota | {"limit": math.inf} if quota["limit"] < 0 else quota


def _check_global_quota(api: Compute) -> Iterator[Finding]:
    quota = _global_gpu_quota(api)
    if (left := quota["limit"] - quota.get("usage", 0)) <= 0:
        text = f"No machine with a GPU can start: the project has none of its quota {_ALL_GPUS} left."
        yield Finding("warn", text, _ASK_FOR_QUOTA)
    elif left < math.inf:
        yield Finding("good", f"Quota left in all regions together: {left:g} {_ALL_GPUS}.")


def _check_quota(api: Compute, region: str) -> Iterator[Finding]:
    quotas = api.call("GET", f"regions/{region}").get("quotas", ())
    gpus = [one for one in quotas if one["metric"].startswith("NVIDIA_") and one["limit"] > one.get("usage", 0)]
    if left := ", ".join(f"{one['limit'] - one.get('usage', 0):g} {one['metric']}" for one in gpus):
        yield Finding("good", f"Quota left in {region}, which says nothing of stock: {left}.")
    else:
        yield Finding("warn", f"Google lists no GPU quota left in {region}.", _ASK_FOR_QUOTA)


def _offer(kind: MachineType, zone: Json, most_gpus: float) -> Node:
    is_up = zone["status"] == "UP"
    obstacle = "" if is_up else "is in a zone that is down"
    if is_up and kind.gpus > most_gpus:
        obstacle = f"needs {kind.gpus} of the quota {_ALL_GPUS}, and the project has {most_gpus:g}"
    return Node(
        offer_name(kind, zone["name"]),
        kind.cpus,
        kind.memory_gib,
        gpus=kind.cards,
        kind="offer",
        status="up" if is_up else "down",
        region=zone["name"],
        instance_type=kind.name,
        labels=arch_labels(arm=kind.arm),
        obstacle=obstacle,
        gpu_work_only=kind.attached,  # so that naming the plain type never buys GPUs
        offer=OfferFacts("gcp", on_demand=kind.is_sold_on_demand),
    )
