"""What an instance type is made of."""

from fractions import Fraction

from scheduler_core.model.gpu_names import nominal_gib
from scheduler_core.model.node import Gpu, Node, OfferFacts
from scheduler_core.providers.cloud_config import arch_labels
from scheduler_core.providers.protocol import Json

X86, ARM = "x86_64", "arm64"


def architecture_of(instance_type: Json) -> str:
    """Empty for a Mac, which runs only on a dedicated host."""
    supported = instance_type["ProcessorInfo"]["SupportedArchitectures"]
    return next((name for name in (X86, ARM) if name in supported), "")


def gpus_of(instance_type: Json) -> tuple[Gpu, ...]:
    cards: list[Gpu] = []
    for kind in instance_type.get("GpuInfo", {}).get("Gpus", ()):
        model = kind["Name"].replace(" Server ", " ")  # AWS alone writes "RTX PRO Server 6000"
        if (share := kind.get("GpuPartitionSize", 1)) < 1:
            # A model of its own, so that a request for an L4 never gets an eighth of one.
            model = f"{model} slice {Fraction(share).limit_denominator(64)}"
        mib = kind.get("MemoryInfo", {}).get("SizeInMiB")
        card = Gpu(model, kind.get("Manufacturer", ""), nominal_gib(mib) if mib else None)
        cards += [card] * (kind.get("Count") or kind.get("LogicalGpuCount", 1))
    return tuple(cards)


def offer_of(instance_type: Json, zone: str, spot_usd_per_hour: float | None) -> Node:
    name, sold_as = instance_type["InstanceType"], instance_type["SupportedUsageClasses"]
    return Node(
        name=f"{name} {zone}",
        cpus=instance_type["VCpuInfo"]["DefaultVCpus"],
        memory_gib=round(instance_type["MemoryInfo"]["SizeInMiB"] / 1024, 3),
        gpus=gpus_of(instance_type),
        kind="offer",
        region=zone,
        instance_type=name,
        labels=arch_labels(arm=architecture_of(instance_type) == ARM),
        offer=OfferFacts("aws", "on-demand" in sold_as, "spot" in sold_as, spot_usd_per_hour),
    )
