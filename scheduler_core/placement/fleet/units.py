"""The whole-number units that placement counts in, so that sums are exact, and the words for amounts."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

CPU = 1000
CARD = 1000
MIB = 1000  # thousandths of a MiB hold both whole MiB and decimal GiB, such as 0.7, exactly
GIB = 1024 * MIB

Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]


def in_units(amount: float | None, unit: int) -> int:
    """However little is asked for, it holds something."""
    return max(round(amount * unit), 1) if amount else 0


def figure(number: float) -> str:
    return f"{number:z,.3f}".rstrip("0").rstrip(".")


def counted(number: float, noun: str) -> str:
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


@lru_cache(1024)
def cpus_text(cpus: float) -> str:
    return counted(cpus, "CPU")


@lru_cache(1024)
def gpus_text(gpus: float) -> str:
    return f"{figure(gpus)} of a GPU" if 0 < gpus < 1 else counted(gpus, "GPU")


def gib_text(gib: float) -> str:
    return f"{gib:,.2f}".rstrip("0").rstrip(".") + " GiB"


def hourly_text(usd_per_hour: float) -> str:
    """Under a dollar it keeps three figures, so that it never reads as free and multiplies to the sum beside it."""
    if not 0 < usd_per_hour < 1:
        return f"${usd_per_hour:,.2f}"
    return "$" + f"{max(float(f'{usd_per_hour:.3g}'), 1e-6):.8f}".rstrip("0").ljust(4, "0")


def price_text(usd_per_hour: float) -> str:
    return f"{hourly_text(usd_per_hour)}/h"


def listed(words: list[str], joiner: str = "or") -> str:
    """Such as "a, b or c". A long list is cut short."""
    if len(words) > 4:
        words = [*words[:3], f"{len(words) - 3} more"]
    first, last = ", ".join(words[:-1]), words[-1] if words else ""
    return f"{first} {joiner} {last}" if first and last else first or last
