"""One name for each GPU model, however a driver, a PCI database or a cloud spells it."""

import re
from functools import lru_cache
from typing import NamedTuple

from scheduler_core.model.node import Gpu

UNKNOWN_GPU = "Unknown GPU"

# The naming table: for each vendor, patterns over a name in capitals without separators, and the family each stands
# for. A name that no pattern matches keeps its own words.
_FAMILIES = {
    "NVIDIA": (
        (r"(K80|M60|P4|P40|P100|V100S?|T4G?|A2|A10G?|A16|A30|A40|A100|A800|L4|L20|L40S?)", r"\1"),
        (r"(H20|H100|H200|H800|GH200|B100|B200|B300|GB200|GB300)", r"\1"),
        (r"(?:RTX)?(A\d000|A\d500)", r"RTX \1"),
        (r"(?:RTX)?(\d\d00)(?:SFF)?ADA", r"RTX \1 Ada"),
        (r"RTXPRO(\d{4})(?:BLACKWELL.*)?", r"RTX PRO \1"),
        (r"(RTX|GTX)(\d{3,4})(TI)?(SUPER)?", r"\1 \2 \3 \4"),
        (r"([2-5]0[5-9]0)(TI)?(SUPER)?", r"RTX \1 \2 \3"),
    ),
    "AMD": (
        (r"(MI\d{2,3}[AX]?)", r"\1"),
        (r"RX(\d{3,4})(XTX|XT|GRE)?", r"RX \1 \2"),
    ),
    "Intel": ((r"GAUDI(\d)", r"Gaudi \1"),),
}
_BRANDS = {
    "NVIDIA": "nvidia|geforce|tesla|quadro",
    "AMD": "amd|ati|radeon|instinct",
    "Intel": "intel|habana",
}
# Words for the maker, the board or its revision: none of them makes another model.
_NOISE = re.compile(
    rf"\b(?:{'|'.join(_BRANDS.values())}|corporation|generation|sxm\d?|pcie|nvl|oam|hbm\d?e?|gddr\dx?|oem|mega|vws"
    r"|shared|lite hash rate|rev\. \w)\b",
    re.IGNORECASE,
)
_MEMORY = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?) ?(?:gib|gb|g)\b|(?<=v100)m(16|32)\b", re.IGNORECASE)
_MIG = re.compile(r"\bmig ?((?:\d+c\.)?\d+g\.(\d+)gb(?:\+\w+)?)", re.IGNORECASE)
_SIZES_GIB = (1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 80, 94, 96, 128, 141, 180, 192, 256, 288)


class GpuName(NamedTuple):
    family: str
    vendor: str  # empty when the name does not give it away
    memory_gib: float | None  # only when the name states it


@lru_cache(maxsize=4096)
def gpu_name(reported: str) -> GpuName:
    text = " ".join(re.sub(r"[-_]|\((?:R|TM)\)", " ", reported).split())
    vendor = next((name for name, words in _BRANDS.items() if re.search(rf"\b(?:{words})\b", text, re.IGNORECASE)), "")
    if mig := _MIG.search(text):
        card = gpu_name(text[: mig.start()])
        return GpuName(f"{card.family} MIG {mig[1].lower()}", card.vendor, float(mig[2]))
    if brackets := re.findall(r"\[([^\[\]]+)\]", text):  # the PCI database writes "chip [product]"
        text = brackets[-1]
    memory = _MEMORY.search(text)
    memory_gib = float(memory[1] or memory[2]) if memory else None
    text = " ".join(_MEMORY.sub(" ", text).split())
    words = " ".join(_NOISE.sub(" ", text).split()) or text or UNKNOWN_GPU
    for maker, patterns in _FAMILIES.items():
        for pattern, family in patterns:
            if (found := re.fullmatch(pattern, _key(words))) and vendor in ("", maker):
                spelt = " ".join(found.expand(family).split()).replace(" TI", " Ti").replace(" SUPER", " Super")
                return GpuName(spelt, maker, memory_gib)
    return GpuName(words, vendor, memory_gib)


def _key(family: str) -> str:
    return family.upper().replace(" ", "")


def gpu_memory_gib(gpu: Gpu) -> float | None:
    """What the source reports, else what the name states. Never a guess from the family."""
    return gpu.memory_gib if gpu.memory_gib is not None else gpu_name(gpu.model).memory_gib


def gpu_vendor(gpu: Gpu) -> str:
    return gpu.vendor or gpu_name(gpu.model).vendor


def model_matches(wanted: str, gpu: Gpu) -> bool:
    """Whether the card is of the wanted family, and has the memory that `wanted` states, if it states any."""
    return _matches(wanted, gpu.model, gpu.memory_gib)


@lru_cache(maxsize=4096)
def _matches(wanted: str, reported: str, memory_gib: float | None) -> bool:
    want, have = gpu_name(wanted), gpu_name(reported)
    return _key(want.family) == _key(have.family) and want.memory_gib in (None, memory_gib, have.memory_gib)


def gpu_label(gpu: Gpu) -> str:
    """The name that charts and facets group by, such as "A100 80 GB". The card matches its own label."""
    family, memory_gib = gpu_name(gpu.model).family, gpu_memory_gib(gpu)
    return family if not memory_gib or " MIG " in family else f"{family} {memory_gib:.10g} GB"


def nominal_gib(mib: float) -> float:
    """The size on the box. Drivers report up to 8% less, having kept some for error correction."""
    gib = mib / 1024
    sold_as = next((size for size in _SIZES_GIB if 0.92 * size <= gib <= size + 0.05), None)
    return float(sold_as or round(gib) or round(gib, 2))
