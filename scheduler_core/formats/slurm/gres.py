"""Lists of generic resources, such as gpu:a100:2(IDX:0,3),shard:a100:3(3/4,0/4)."""

import re
from functools import lru_cache
from typing import NamedTuple

from scheduler_core.formats.node_records import MAX_GPUS_PER_NODE

_ITEM = re.compile(
    r"(?:^|(?<=,))(gpu|shard|mps)((?>(?::(?:\(null\)|[^:,()]*+))*))(?:\(([^()]*+)\))?(?=,|$)", re.IGNORECASE
)
_SPANS = re.compile(r"[0-9]{1,6}(-[0-9]{1,6})?(,[0-9]{1,6}(-[0-9]{1,6})?)*")


class Gres(NamedTuple):
    name: str  # gpu, or shard or mps for parts of cards
    kind: str  # its type, as the site spells it, or ""
    amount: int
    indexes: tuple[int, ...] = ()  # Slurm's numbers of the cards that it is on, where they are given


@lru_cache(maxsize=4096)  # a large cluster's nodes and jobs repeat a few
def read_gres(text: str) -> tuple[Gres, ...]:
    found = []
    for name, middle, detail in _ITEM.findall(text):
        words = [word for word in middle.split(":") if word.lower() not in ("", "(null)", "no_consume")]
        indexes = _indexes(detail)
        # Many shards are printed as 2K.
        if words and (count := re.fullmatch(r"([0-9]{1,9})(K?)", words[-1])):
            words, amount = words[:-1], int(count[1]) * (1024 if count[2] else 1)
        else:
            amount = len(indexes) or 1
        found.append(Gres(name.lower(), ":".join(words), amount, indexes))
    return tuple(found)


def spans(text: str) -> list[range]:
    """Of a list such as 0-3,8, and none of anything else."""
    ends = (span.split("-") for span in text.split(",")) if _SPANS.fullmatch(text) else ()
    return [range(int(span[0]), int(span[-1]) + 1) for span in ends]


def _indexes(detail: str) -> tuple[int, ...]:
    if detail.upper().startswith("IDX:"):
        found = spans(detail[4:])
        return tuple(index for span in found for index in span) if sum(map(len, found)) <= MAX_GPUS_PER_NODE else ()
    # Versions after 22.05 give each card's shards in use, out of all.
    return tuple(index for index, used in enumerate(re.findall(r"([0-9]+)/[0-9]+", detail)) if used.strip("0"))
