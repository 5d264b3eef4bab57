"""When a price list and a cloud account speak of the same offer."""

from scheduler_core.model.gpu_names import gpu_name
from scheduler_core.model.node import Node

# A provider, a type, and the number and family of its GPUs where the type does not fix them.
Product = tuple[str, str, int, str]

# Providers, as price lists name them, where one instance type comes with various GPUs.
ATTACHES_GPUS = frozenset({"gcp", "runpod"})


def plain_type(instance_type: str) -> str:
    """Without letter case, Azure's prefix, or the GPUs attached after a +."""
    return instance_type.partition("+")[0].strip().casefold().removeprefix("standard_")


def product_of(node: Node) -> Product | None:
    if not node.offer or not node.instance_type:
        return None
    cards = node.gpus if node.offer.provider in ATTACHES_GPUS else ()
    family = gpu_name(cards[0].model).family.casefold() if cards else ""
    return node.offer.provider, plain_type(node.instance_type), len(cards), family
