"""One step of the funnel: a field of the request, its condition, and the words for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Floats
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.conditions import Condition


@dataclass(frozen=True, slots=True)
class Amount:
    """For a field that is a number: what it asks for, and the value at which each node would pass."""

    wanted: float
    offered: Callable[[FleetView], Floats]
    text: Callable[[float], str]  # such as "8 GiB"
    of: str = ""  # such as " of memory"
    ceiling: bool = False  # it is an upper limit


@dataclass(frozen=True, slots=True)
class Requirement:
    path: str
    label: str
    condition: Condition
    # Why a node fails, as words to follow its name. Without it, the words come from `amount`.
    problem: Callable[[NodeView], str] | None = None
    amount: Amount | None = None
    # "state" passes with time, whatever the hardware; "capacity" is about what is free; "fact" is anything else.
    about: Literal["fact", "capacity", "state"] = "fact"
    fixed: bool = False  # no change to the request lifts it
    # A GPU condition builds on those before it, as all must hold for one card. This is the condition by itself.
    alone: Condition | None = None
    remedy: str = ""  # how to suggest leaving the field out, where quoting the label would not do
    said_of_a_node: str = ""  # such as "is on lab", for a verdict in which the quoted label would read badly
