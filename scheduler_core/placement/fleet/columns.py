"""What the fleet keeps of each node: one line for each column."""

from collections.abc import Callable, Hashable
from ipaddress import IPv4Address, IPv6Address, ip_address
from math import inf, nan

from scheduler_core.model.countries import country_name
from scheduler_core.model.gpu_names import is_slice
from scheduler_core.model.node import Node
from scheduler_core.model.offers import product_of
from scheduler_core.model.regions import region_around
from scheduler_core.model.text import plain_text
from scheduler_core.placement.fleet.card_sets import CardSet, usable_parts
from scheduler_core.placement.fleet.ledger import end_of
from scheduler_core.placement.fleet.units import CARD, CPU, GIB
from scheduler_core.placement.fleet.usage import Entry, Usage, is_machine, labels_of

ADDRESS_COLUMNS = ("ip_version", "ip_0", "ip_1", "ip_2", "ip_3")


def address_words(address: IPv4Address | IPv6Address) -> tuple[int, ...]:
    """An address in pieces small enough for a float to hold exactly."""
    number = int(address)
    return (address.version, *(number >> shift & 0xFFFFFFFF for shift in (96, 64, 32, 0)))


def _address(text: str | None) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text) if text else None
    except ValueError:  # a source may give a host name
        return None


def _scaled(amount: float | None, unit: int) -> float:
    return nan if amount is None else round(amount * unit)


def _left_machines(entry: Entry, usage: Usage) -> float:
    tenancy = entry.node.tenancy
    if not tenancy or tenancy.max_machines is None:
        return nan
    return max(tenancy.max_machines - sum(map(is_machine, usage.workloads)) - entry.kept.places, 0)


def _listing(node: Node) -> float:
    """A number that is the same for one product in one region, whoever lists it; 0 for a host."""
    product = product_of(node)
    return hash((product, region_around(node.region or ""))) % 2**52 + 1 if product else 0


# What few fleets have. The fleet counts the nodes with each, so that a decision can skip what concerns none.
MARKS: dict[str, Callable[[Node], bool]] = {
    "offer": lambda node: node.kind == "offer",
    "no_spot": lambda node: node.offer is not None and not node.offer.spot,
    "only_spot": lambda node: node.offer is not None and not node.offer.on_demand,
    "on_grid": lambda node: node.grid is not None,
    "obstacle": lambda node: bool(node.obstacle),
    "gpu_work_only": lambda node: node.gpu_work_only,
    "image_obstacle": lambda node: bool(node.image_obstacle),
    "by_name_only": lambda node: (
        node.kind == "offer" and (bool(node.image_obstacle) or any(map(is_slice, node.gpus[:1])))
    ),
}


# In placement's units, with NaN for a figure that the source does not report. "left" pays no heed to status.
_NUMBERS: dict[str, Callable[[Entry, Usage], float | None]] = {
    "id": lambda entry, _: entry.id,
    "position": lambda entry, _: entry.position,
    "up": lambda entry, _: entry.node.status == "up",
    "usd_per_hour": lambda entry, _: entry.node.usd_per_hour,
    "spot_usd_per_hour": lambda entry, _: entry.node.offer.spot_usd_per_hour if entry.node.offer else nan,
    "listing": lambda entry, _: _listing(entry.node),
    "workloads": lambda _, usage: len(usage.workloads),
    "total_cpus": lambda entry, _: _scaled(entry.node.cpus, CPU),
    "total_memory": lambda entry, _: _scaled(entry.node.memory_gib, GIB),
    "total_disk": lambda entry, _: _scaled(entry.node.disk_gib, GIB),
    "total_gpus": lambda entry, _: len(entry.node.gpus) * CARD,
    "reserved_cpus": lambda entry, _: round(entry.node.reserved_cpus * CPU),
    "reserved_memory": lambda entry, _: round(entry.node.reserved_memory_gib * GIB),
    "reserved_disk": lambda entry, _: round(entry.node.reserved_disk_gib * GIB),
    "used_cpus": lambda _, usage: usage.used_cpus,
    "used_memory": lambda _, usage: usage.used_memory,
    "used_disk": lambda _, usage: usage.used_disk,
    "left_cpus": lambda _, usage: usage.left_cpus,
    "left_memory": lambda _, usage: usage.left_memory,
    "left_disk": lambda _, usage: usage.left_disk,
    "left_gpus": lambda entry, usage: sum(usable_parts(entry.node.gpus, usage.free_parts)),
    "left_machines": _left_machines,
    "most_machines": lambda entry, _: entry.node.tenancy.max_machines if entry.node.tenancy else nan,
    "claims": lambda entry, _: len(entry.claims),
    "first_end": lambda entry, _: min(map(end_of, entry.claims)) if entry.claims else inf,
}
NUMBER_COLUMNS = {name: at for at, name in enumerate([*_NUMBERS, *MARKS, *ADDRESS_COLUMNS])}

CATEGORICAL_COLUMNS: dict[str, Callable[[Entry, Usage], Hashable]] = {
    "source": lambda entry, _: entry.source,
    "name": lambda entry, _: plain_text(entry.node.name),
    "ip": lambda entry, _: str(_address(ip) or ip) if (ip := entry.node.ip) and ":" in ip else ip or None,
    "region": lambda entry, _: entry.node.region or None,
    "country": lambda entry, _: country_name(entry.node.country) if entry.node.country else None,
    "city": lambda entry, _: entry.node.city or None,
    "cell": lambda entry, _: entry.node.cell or None,
    "instance_type": lambda entry, _: entry.node.instance_type or None,
    "provider": lambda entry, _: entry.node.offer.provider if entry.node.offer else None,
    "grid": lambda entry, _: entry.node.grid,
    "tenancy": lambda entry, _: entry.node.tenancy,
    "label_text": lambda entry, _: " ".join(map("=".join, labels_of(entry.node).items())),
    "holders": lambda _, usage: " ".join({f"{work.owner} {work.name}": None for work in usage.workloads}),
    "card_set": lambda entry, usage: CardSet(
        entry.source, entry.node.kind == "offer", usage.reach, entry.node.gpus, usage.free_parts, usage.ours, usage.kept
    ),
}


def numbers_of(entries: list[Entry], usages: list[Usage]) -> list[list[float | None]]:
    """A list for each of NUMBER_COLUMNS."""
    unknown = (nan,) * len(ADDRESS_COLUMNS)
    words = [address_words(address) if (address := _address(entry.node.ip)) else unknown for entry in entries]
    numbers = [list(map(read, entries, usages)) for read in _NUMBERS.values()]
    numbers += [[has(entry.node) for entry in entries] for has in MARKS.values()]
    return [*numbers, *map(list, zip(*words, strict=True))]
