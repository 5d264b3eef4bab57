"""When a price list and a cloud account speak of the same offer, and what neither says of it."""

import re
from fractions import Fraction

from scheduler_core.model.gpu_names import gpu_name, is_slice
from scheduler_core.model.node import Gpu, Node

# A provider, a type, and the number and family of its GPUs where the type does not fix them.
Product = tuple[str, str, int, str]

# Providers, as price lists name them, where one instance type comes with various GPUs.
ATTACHES_GPUS = frozenset({"gcp", "runpod"})
# Providers for which the catalogues list one spot price in a region: that of its cheapest zone.
LISTS_LOWEST_SPOT = frozenset({"aws"})

# Series whose small types have a part of a card, which accounts and price lists alike count as one GPU. For each: a
# pattern that finds a type's vCPUs, the vCPUs that come with a whole card, and that card's GiB.
_SLICED_SERIES = {
    "azure": (
        (r"nc(\d+)ads_a10_v4", 16, 24),  # the NC8 is half a card, as gpuhunt has it
        (r"nv(\d+)adm?s_a10_v5", 36, 24),
        (r"nv(\d+)as_v4", 32, 16),
        (r"ng(\d+)adm?s_v620_v1", 32, 32),
        (r"nv(\d+)adm?s_v710_v5", 24, 24),
    ),
    "gcp": ((r"g4-standard-(\d+)", 48, 96),),
}


def plain_type(instance_type: str) -> str:
    """Without letter case, Azure's prefix, or the GPUs attached after a +."""
    return instance_type.partition("+")[0].strip().casefold().removeprefix("standard_")


def product_of(node: Node) -> Product | None:
    if not node.offer or not node.instance_type:
        return None
    cards = node.gpus if node.offer.provider in ATTACHES_GPUS else ()
    family = gpu_name(cards[0].model).family.casefold() if cards else ""
    return node.offer.provider, plain_type(node.instance_type), len(cards), family


def card_as_sold(provider: str, instance_type: str, card: Gpu) -> Gpu:
    """A slice is named apart, so that a request for the model never gets an eighth of one."""
    for pattern, cpus_per_card, card_gib in _SLICED_SERIES.get(provider, ()):
        found = re.fullmatch(pattern, plain_type(instance_type))
        if found and (share := Fraction(int(found[1]), cpus_per_card)) < 1 and not is_slice(card):
            return Gpu(f"{gpu_name(card.model).family} {share}", card.vendor, float(card_gib * share))
    return card
