"""What sets SkyPilot's price catalogues apart from a table that an admin wrote."""

import re
from collections.abc import Sequence

from scheduler_core.formats.tabular.records import Record
from scheduler_core.formats.tabular.tables import Table
from scheduler_core.model.gpu_names import can_have, gpu_name, nominal_gib
from scheduler_core.model.text import plain_text

# Google Cloud's catalogue lists these without the cards that they always have, and prices the cards in other rows.
_CARDS_PRICED_APART = re.compile(r"(?:a[234]x?|g[24])-(?:\w+gpu|standard)-")
_CARD_MIB = re.compile(r"""SizeInMiB['"]: ([0-9]{4,6})\b""")
_TOTAL_MIB = re.compile(r"""TotalGpuMemoryInMiB['"]: ([0-9]{1,9})\b""")
# A catalogue is one cloud's, and only its folder says which. How that cloud names a machine and a region tells too.
_NAMING = {
    "aws": r"[a-z][\w-]*\.(?:\d*xlarge|large|medium|small|micro|nano|metal\S*) [a-z]{2}(?:-[a-z]+)+-\d",
    "azure": r"Standard_\S+ [a-z\d]+",
    "gcp": r"[a-z]\d[a-z]?-\S+ [a-z]+-[a-z]+\d+",
    "lambdalabs": r"[gc]pu_\d+x_\S+ \S+",
    "oci": r"(?:VM|BM)\.\S+ \S+",
    "runpod": r"\d+x_\S+_(?:SECURE|COMMUNITY) \S+",
}


def provider_of(rows: Sequence[Record]) -> str | None:
    """The cloud whose way of naming most rows follow."""
    names = {f"{row.text('instance_type')} {plain_text(str(row.raw('region') or None))}" for row in rows}
    counts = {cloud: sum(bool(re.fullmatch(naming, name)) for name in names) for cloud, naming in _NAMING.items()}
    return next((cloud for cloud, count in counts.items() if count > len(names) / 2), None)


def is_catalogue(table: Table) -> bool:
    return {"InstanceType", "AcceleratorCount"} <= {column.heading for column in table.columns.values()}


def is_whole_machine(row: Record) -> bool:
    instance_type, cards = row.text("instance_type"), row.number("gpus") or 0
    if not instance_type or not row.number("cpus") or cards % 1:
        return False
    return bool(cards) or not _CARDS_PRICED_APART.match(instance_type)


def card_memory_gib(row: Record, cards: int) -> float | None:
    """From `GpuInfo`. Some clouds put the sum where one card's size belongs, which the total beside it gives away."""
    info = str(row.raw("gpu_info") or "")
    if not (size := _CARD_MIB.search(info)):
        return None
    if not can_have(gpu_name(row.text("gpu_model") or "").family, nominal_gib(int(size[1]))):
        return None
    total = _TOTAL_MIB.search(info)
    return int(size[1]) / 1024 if not total or int(total[1]) == int(size[1]) * cards else None
