"""One name for each GPU model, however a driver, a PCI database or a cloud spells it."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from scheduler_core.model.node import Gpu

UNKNOWN_GPU = "Unknown GPU"

# Data-centre cards, with the most memory in GiB that one of them has. A larger size in a name is that of a server,
# or of a board with several. One that is not here is still found by its shape, beside its maker's name.
_LARGEST_GIB = {
    family: gib
    for gib, families in {
        8: "M60 P4",
        12: "K20 K20X K40 K80",
        16: "P100 T4 T4G A2 A16",
        24: "M40 P40 A10 A10G A30 L4",
        32: "V100 V100S MI100",
        48: "A40 L20 L40 L40S",
        64: "MI210",
        96: "A100 A800 H100 H800",
        128: "GB10 MI250 MI250X MI300A",
        144: "H20 H200 GH200",
        192: "B100 B200 GB200 MI300X",
        288: "B300 GB300 MI325X MI350X MI355X",
    }.items()
    for family in families.split()
}
# The same for whole lines of cards, by how their families start. The first that fits decides.
_LARGEST_GIB_OF_LINE = {"RTX PRO ": 96, "RTX 6000 D": 84, "RTX ": 48, "GTX ": 12, "TITAN ": 32, "RX ": 32}
_KNOWN = "|".join(sorted((name for name in _LARGEST_GIB if not name.startswith("MI")), key=len, reverse=True))
# A Grace superchip is named after its CPU's memory, which comes in multiples of this.
_SUPERCHIP, _GRACE_STEP_GIB = re.compile(r"G[HB]\d00"), 120


class _Shape(NamedTuple):
    """What a maker's model numbers look like, in capitals, and the family that one stands for."""

    vendor: str
    pattern: str
    family: str
    needs_brand: bool = False  # other things are numbered like this too


_SHAPES = (
    _Shape("NVIDIA", r"RTX ?PRO ?(\d{4}D?)(?:BLACKWELL\w*)?(?: .*MAX Q)?", r"RTX PRO \1"),
    _Shape("NVIDIA", r"(?:RTX ?)?(\d[05]00) ?(?:PRO|BLACKWELL)(?: .*MAX Q)?", r"RTX PRO \1"),
    _Shape("NVIDIA", r"(?:RTX ?)?A?(\d\d[08]0) ?(?:SFF ?)?ADA", r"RTX \1 Ada"),
    _Shape("NVIDIA", r"(?:RTX ?)?(A\d[05]00)", r"RTX \1"),
    _Shape("NVIDIA", r"RTX ?(A\d00)", r"RTX \1"),
    _Shape("NVIDIA", r"(RTX|GTX) ?(\d{3,4}) ?(TI|D)? ?(SUPER)?", r"\1 \2 \3 \4"),
    _Shape("NVIDIA", r"(?:GTX ?)?TITAN ?(RTX|V|XP|X)", r"TITAN \1"),
    # Universities add a letter for the variant with more memory, and virtual cards one for their board.
    _Shape("NVIDIA", rf"({_KNOWN})(?:(?<=100)(?:L|DX?|XM)|(?:(?<=K[24]0)|(?<=K20X))[CM])?", r"\1"),
    _Shape("NVIDIA", r"([2-5]0[5-9]0) ?(TI|D)? ?(SUPER)?", r"RTX \1 \2 \3"),
    _Shape("NVIDIA", r"(10[5-8]0|16[56]0) ?(TI)? ?(SUPER)?", r"GTX \1 \2 \3"),
    _Shape("NVIDIA", r"((?:[KMPVTALHBR]|G[HB]|VR)\d{2,4}[A-Z]?)", r"\1", needs_brand=True),
    _Shape("AMD", r"MI250X ?/ ?(?:MI)?250", "MI250"),  # the driver's one name for both; the lesser is certain
    _Shape("AMD", r"MI ?(3[25]5|350)(?:VF|HF)?", r"MI\1X"),  # the driver leaves out the X of those sold only with it
    _Shape("AMD", r"MI ?(\d{2,3}[AX]?)(?:VF|HF)?", r"MI\1"),
    _Shape("AMD", r"RX ?(\d{3,4}) ?(XTX|XT|GRE)?", r"RX \1 \2"),
    _Shape("AMD", r"(?:PRO ?)?(W[5-7][5-9]00X?|V[5-7][12]0)", r"PRO \1"),
    _Shape("AMD", r"(?:PRO ?)?(R9[5-9]00)", r"PRO \1"),
    _Shape("Intel", r"GAUDI ?(\d)", r"Gaudi \1"),
    _Shape("Intel", r"MAX ?(1\d\d0)", r"Max \1"),
    _Shape("Intel", r"FLEX ?(1[47]0)", r"Flex \1"),
    _Shape("Intel", r"ARC ?(?:PRO ?)?([AB]\d{2,3}M?)", r"Arc \1"),
)
_BRANDS = {
    "NVIDIA": "nvidia|geforce|tesla|quadro|grid",
    "AMD": "amd|ati|radeon|instinct",
    "Intel": "intel|habana",
}
_BOARDS = r"sxm(?:\d(?!\d?g))?|pcie|nvl|oam|hbm\d?e?|gddr\dx?"
# Words for the maker, the board or its revision: none of them makes another model.
_NOISE = re.compile(
    rf"\b(?:{'|'.join(_BRANDS.values())}|corporation|generation|{_BOARDS}|oem|mega|vws|shared|lite hash rate"
    r"|rev\. \w)\b",
    re.IGNORECASE,
)
# The words beside a model number that do make another model: a laptop's chip, or a part of a card.
_LAPTOP = re.compile(r"\b(?:LAPTOP|MOBILE|MAX Q)\b")
_PART = re.compile(r"\b(?:(?P<gib>\d{1,3})[ABCQ]|[DTQC]PX|\d+/\d+|MIG|VGPU|SLICE|HALF|QUARTER|FRACTION\w*)\b")
# Slurm's types often run their words together.
_JOINTS = (
    re.compile(
        r"(nvidia|geforce|quadro|radeon|instinct|generation|\btesla|\bamd(?=mi|radeon|instinct))", re.IGNORECASE
    ),
    re.compile(f"({_BOARDS})", re.IGNORECASE),
    re.compile(r"\b([dh]gx)(?=g?[a-z]\d{3})", re.IGNORECASE),
    re.compile(r"\b(g?[pvahb][1-8]00)(?=[a-z]{3}|(?:16|32|40|80)$)", re.IGNORECASE),
    re.compile(r"(?<=[a-z]{3})([1-9]\d{1,2}gi?b)\b", re.IGNORECASE),
    re.compile(rf"\b({_KNOWN}|[rg]tx ?a?\d{{4}}(?:ti)?|mi\d{{3}}x?)(?=[1-9]\d{{1,2}}g(?:i?b)?\b)", re.IGNORECASE),
)
_MEMORY = re.compile(
    r"(?<![\w.])(\d+(?:\.\d+)?) ?(?:gib|gb|g)\b|(?<=[va]100)m(16|32|40|80)\b"
    r"|(?<=[vahb][12]00) (16|32|40|80|94|96|141|180|192)$",
    re.IGNORECASE,
)
_DRIVERS_SIZE = re.compile(r"(?<![\w.])([1-9]\d{3,5}) ?mi?b\b", re.IGNORECASE)
_OTHER_SIZE = re.compile(
    r"(?<![\w.])\d+ ?(?:gib|gb|g) (?:system|host|cpu|(?:lp)?ddr\w*|ssd|nvme|disk|nic|ib|ethernet)\b"
    r"|(?<![\w.])\d\d/\d\d ?(?:gib|gb|g)\b",  # either of two, as in A100 40/80GB
    re.IGNORECASE,
)
_MIG = re.compile(r"\b(?:mig ?)?((?:\d+c\.)?\d+g\.(\d+)gb(?:\+\w+)?)", re.IGNORECASE)
_SIZES_GIB = (1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 80, 94, 96, 128, 141, 180, 192, 256, 288)


class GpuName(NamedTuple):
    family: str
    vendor: str  # empty when the name does not give it away
    memory_gib: float | None  # only when the name states it


@lru_cache(maxsize=4096)
def gpu_name(reported: str) -> GpuName:
    family, vendor, sizes_gib = _parts(reported)
    return GpuName(family, vendor, next((size for size in sizes_gib if can_have(family, size)), None))


def can_have(family: str, size_gib: float) -> bool:
    """Whether one card of the family may have this much memory. True where nothing is known against it."""
    of_line = next((gib for start, gib in _LARGEST_GIB_OF_LINE.items() if family.startswith(start)), math.inf)
    return size_gib <= _LARGEST_GIB.get(family, of_line) and not _is_cpus_memory(family, size_gib)


def _is_cpus_memory(family: str, size_gib: float) -> bool:
    return bool(_SUPERCHIP.fullmatch(family)) and not size_gib % _GRACE_STEP_GIB


@lru_cache(maxsize=4096)
def _parts(reported: str) -> tuple[str, str, tuple[float, ...]]:
    """The family, the vendor and every size that the name states."""
    text = re.sub(r"(?i)[-_®™]|\((?:R|TM)\)", " ", reported)
    text = re.sub(r"(?i)\b([vah]) (?=[128]00\b)", r"\1", normalize("NFKC", text))  # as in A-100
    text = _DRIVERS_SIZE.sub(lambda mib: f"{nominal_gib(int(mib[1])):g}GB", _OTHER_SIZE.sub(" ", text))
    for joint in _JOINTS:
        text = joint.sub(r" \1 ", text)
    text = " ".join(text.split())
    vendor = next((name for name, words in _BRANDS.items() if re.search(rf"\b(?:{words})\b", text, re.IGNORECASE)), "")
    if mig := _MIG.search(text):
        family, vendor, _ = _parts(text[: mig.start()])
        return f"{family} MIG {mig[1].lower()}", vendor, (float(mig[2]),)
    if brackets := re.findall(r"\[([^\[\]]+)\]", text):  # the PCI database writes "chip [product]"
        text = brackets[-1]
    sizes_gib = tuple(float("".join(groups)) for groups in _MEMORY.findall(text))
    text = " ".join(_MEMORY.sub(" ", text).split())
    words = " ".join(_NOISE.sub(" ", text).split()) or text or UNKNOWN_GPU
    if not (model := _model_in(words.upper(), vendor)):
        return words, vendor, sizes_gib
    family, vendor, rest = model
    if parts := list(_PART.finditer(rest)):
        kind = " ".join(part[0].lower() if len(part[0]) > 4 else part[0] for part in parts).replace("VGPU", "vGPU")
        # A virtual card's profile, such as 4Q, starts with its memory.
        return f"{family} {kind}", vendor, tuple(float(part["gib"]) for part in parts if part["gib"]) or sizes_gib
    return f"{family} Laptop" if _LAPTOP.search(rest) else family, vendor, sizes_gib


def _model_in(words: str, vendor: str) -> tuple[str, str, str] | None:
    """The family and vendor of the one model number among these words, and the other words."""
    for shape in _SHAPES:
        if vendor != shape.vendor and (vendor or shape.needs_brand):
            continue
        if not (found := re.search(rf"\b(?:{shape.pattern})\b", words)):
            continue
        rest = f"{words[: found.start()]} {words[found.end() :]}".strip()
        # With no maker named, L4 or 2080 among other words could be anything.
        is_vague = len(found[0]) < 3 or found[0].isdigit()
        if is_vague and not vendor and _PART.sub("", re.sub(r"\bGPU\b", "", rest)).strip():
            continue
        family = " ".join(found.expand(shape.family).split()).replace(" TI", " Ti").replace(" SUPER", " Super")
        other = _model_in(rest, "")
        if (other and other[0] != family) or re.search(r"(?<!\d)/ ?\w*\d{3}", rest):
            return None  # it names several, as the PCI database does for one chip
        return family, shape.vendor, rest
    return None


def _key(family: str) -> str:
    return family.upper().replace(" ", "")


def gpu_memory_gib(gpu: Gpu) -> float | None:
    """What the source reports, else what the name states. Never a guess from the family."""
    return gpu.memory_gib if gpu.memory_gib is not None else gpu_name(gpu.model).memory_gib


def gpu_vendor(gpu: Gpu) -> str:
    return gpu.vendor or gpu_name(gpu.model).vendor


def is_slice(gpu: Gpu) -> bool:
    """Whether its name says that it is a part of a card."""
    return bool(_PART.search(gpu_name(gpu.model).family.upper()))


def model_matches(wanted: str, gpu: Gpu) -> bool:
    """Whether the card is of the wanted family, and has the memory that `wanted` states, if it states any."""
    return _matches(wanted, gpu.model, gpu.memory_gib)


@lru_cache(maxsize=4096)
def _matches(wanted: str, reported: str, memory_gib: float | None) -> bool:
    # Any size counts here: a request for one that no such card has must not be given a smaller card.
    (family, _, sizes_gib), (its_family, _, its_sizes_gib) = _parts(wanted), _parts(reported)
    size_gib = next((size for size in sizes_gib if not _is_cpus_memory(family, size)), None)
    return _key(family) == _key(its_family) and size_gib in (None, memory_gib, *its_sizes_gib)


def gpu_label(gpu: Gpu) -> str:
    """The name that charts and facets group by, such as "A100 80 GB". The card matches its own label."""
    family, memory_gib = gpu_name(gpu.model).family, gpu_memory_gib(gpu)
    return family if not memory_gib or " MIG " in family else f"{family} {memory_gib:.10g} GB"


def sized_labels(label: str, labels: Iterable[str]) -> list[str]:
    """For the label of a card of unknown memory: those of the labels that are its model with a size."""
    return [it for it in labels if re.fullmatch(r"[\d.]+ GB", it.removeprefix(f"{label} "))]


def label_beside(label: str, others: Iterable[str]) -> str:
    """Beside H100 80 GB, a bare H100 would seem to be another model."""
    return f"{label}, memory unknown" if sized_labels(label, others) else label


def nominal_gib(mib: float) -> float:
    """The size on the box. Drivers report up to 8% less, having kept some for error correction."""
    gib = mib / 1024
    sold_as = next((size for size in _SIZES_GIB if 0.92 * size <= gib <= size + 0.05), None)
    return float(sold_as or round(gib) or round(gib, 2))
