"""Azure's list of sizes as offers: one for each size, location and zone."""

import re
from collections.abc import Iterator, Mapping

from scheduler_core.model.node import Gpu, Node, OfferFacts
from scheduler_core.model.offers import card_as_sold
from scheduler_core.providers.cloud_config import arch_labels
from scheduler_core.providers.protocol import Json

_ARM_SUFFIX = "/arm64"
# Azure names no GPU model. Each row is a pattern over a size's name, the vendor, the model and a whole card's GiB.
_SERIES = (
    (r"NC\d+as_T4_v3", "NVIDIA", "T4", 16),
    (r"NC\d+r?s_v3", "NVIDIA", "V100", 16),
    (r"ND40rs_v2", "NVIDIA", "V100", 32),
    (r"NC\d+ads_A10_v4|NV\d+adm?s_A10_v5", "NVIDIA", "A10", 24),
    (r"ND96asr(_A100)?_v4", "NVIDIA", "A100", 40),
    (r"NC\d+ads_A100_v4|ND96amsr?_A100_v4", "NVIDIA", "A100", 80),
    (r"NCC?\d+adi?s_H100_v5", "NVIDIA", "H100", 94),
    (r"ND96\w+_H100_v5", "NVIDIA", "H100", 80),
    (r"ND96\w+_H200_v5", "NVIDIA", "H200", 141),
    (r"ND128\w+_GB200_v6", "NVIDIA", "GB200", 192),
    (r"NV\d+s_v3", "NVIDIA", "M60", 8),
    (r"ND96\w+_MI300X_v5", "AMD", "MI300X", 192),
    (r"NV\d+as_v4", "AMD", "MI25", 16),
    (r"NG\d+adm?s_V620_v1", "AMD", "V620", 32),
    (r"NV\d+adm?s_V710_v5", "AMD", "V710", 24),
)


def zone_of(offer_name: str) -> str:
    """An offer's name is `LOCATION[-ZONE]/SIZE[/arm64]`, because a machine stores no more than that of its offer."""
    return offer_name.partition("/")[0].partition("-")[2]


def is_arm(offer_name: str) -> bool:
    return offer_name.endswith(_ARM_SUFFIX)


def cards_of(size: str, count: int = 0) -> tuple[Gpu, ...]:
    """A size of the N family has at least one, though Azure gives some of them no count."""
    for pattern, vendor, model, memory_gib in _SERIES:
        if re.fullmatch(f"Standard_(?:{pattern})", size, re.IGNORECASE):
            return (card_as_sold("azure", size, Gpu(model, vendor, memory_gib)),) * (count or 1)
    return (Gpu(),) * (count or bool(re.match(r"Standard_N[CDGV]", size, re.IGNORECASE)))


def boots_usual_images(sku: Json) -> bool:
    """Those are for x86 and generation 2. The other sizes are often the cheapest, and would be tried first."""
    facts = _facts(sku)
    return facts.get("CpuArchitectureType") != "Arm64" and "V2" in facts.get("HyperVGenerations", "V2")


def offers_of(sku: Json, location: str, quotas: Mapping[str, int], obstacle: str = "") -> Iterator[Node]:
    """`quotas` are the location's limits, by name in lower case. `obstacle` holds for the whole location."""
    size, facts = sku["name"], _facts(sku)
    if "vCPUs" not in facts:
        return
    # A constrained size, such as E8-2s, runs fewer vCPUs than it is billed for.
    cpus = float(facts.get("vCPUsAvailable", facts["vCPUs"]))
    arm, spot = facts.get("CpuArchitectureType") == "Arm64", facts.get("LowPriorityCapable") == "True"
    if facts.get("ConfidentialComputingType") in ("SNP", "TDX"):
        obstacle = obstacle or "runs only confidential VMs, which Nodeyard does not make"
    markets, shortage = _markets(sku.get("family", ""), int(facts["vCPUs"]), spot, quotas)
    for zone in _zones(sku, location):
        yield Node(
            name=f"{location}{zone and '-'}{zone}/{size}{_ARM_SUFFIX if arm else ''}",
            cpus=cpus,
            memory_gib=float(facts["MemoryGB"]) if "MemoryGB" in facts else None,
            gpus=cards_of(size, int(facts.get("GPUs", 0))),
            kind="offer",
            region=location,
            instance_type=size,
            cell=f"{location}-{zone}" if zone else None,
            labels=arch_labels(arm=arm),
            obstacle=obstacle or _restriction(sku, location, zone) or shortage,
            offer=markets,
        )


def _facts(sku: Json) -> dict[str, str]:
    return {fact["name"]: fact["value"] for fact in sku.get("capabilities") or ()}


def _zones(sku: Json, location: str) -> list[str]:
    places = (place for place in sku.get("locationInfo") or () if place["location"].lower() == location)
    zones = sorted({zone for place in places for zone in place.get("zones") or ()})
    # A subscription that is barred from every zone may still run the size outside of them.
    open_zones = [zone for zone in zones if not _restriction(sku, location, zone)]
    return zones if open_zones else [""]


def _restriction(sku: Json, location: str, zone: str) -> str:
    for rule in sku.get("restrictions") or ():
        scope = rule.get("restrictionInfo") or {}
        if location not in map(str.lower, scope.get("locations") or rule.get("values") or ()):
            continue
        if rule["type"] == "Location" or zone in (scope.get("zones") or ()):
            return f"is not open to this subscription in this {rule['type'].lower()}"
    return ""


def _markets(family: str, cpus: int, spot: bool, quotas: Mapping[str, int]) -> tuple[OfferFacts, str]:
    """Those on which a machine could ever run, and an obstacle if there is none. Use changes faster than we read it."""
    on_demand_cpus = min(quotas.get(family.lower(), cpus), quotas.get("cores", cpus))
    on_demand, has_spot_quota = on_demand_cpus >= cpus, spot and quotas.get("lowprioritycores", cpus) >= cpus
    if on_demand or has_spot_quota:
        return OfferFacts("azure", on_demand, has_spot_quota), ""
    shortage = f"needs {cpus} vCPUs of Azure quota for {family}, and the subscription has {on_demand_cpus}"
    return OfferFacts("azure", spot=spot), shortage
