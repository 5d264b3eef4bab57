"""What the planner is asked, and what it answers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from scheduler_core.model.node import Hold
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Match, Plan, Search


@dataclass(eq=False, slots=True)
class Waiting:
    """Machines that start together: a request in the queue, a booking, or a machine that must leave its node."""

    names: dict[str, str]  # by machine id
    owner: str
    since: float
    # In order of preference; a start is promised for the last. They may depend on who has been placed before it.
    searches: Callable[[Fleet], Sequence[Search]]
    spot: bool = False
    booked_for: float | None = None
    takes_turns: bool = True  # one that had its capacity and lost it does not
    may_wait: bool = True  # otherwise it starts now or is promised nothing
    likeness: Hashable = None  # equal for requests that would get the same answer


class Held(NamedTuple):
    node_id: int
    hold: Hold


@dataclass(slots=True)
class Answer:
    placements: list[Match] = field(default_factory=list)  # if it starts now, or once those that it evicts have left
    held: list[Held] = field(default_factory=list)  # otherwise, if capacity is kept for it
    obstacle: str = ""  # why it may not have capacity that it would fit in, or what it names that is gone
    setback: str = ""  # why what it had been promised no longer holds
    never_fits: bool = False  # not even with all our running machines gone
    behind_own: bool = False  # it is not in line yet, since an earlier request of its owner is
    line_is_full: bool = False  # or since too many others are

    @property
    def at(self) -> float | None:
        """Its planned start, if that is known."""
        return self.held[0].hold.starts_at if self.held else None


class Gate(Protocol):
    """Whoever has a say apart from capacity, such as a project's limits. Each call gives its objection, or nothing.

    `cut_end` is the end of one that starts late and so cannot have its whole time limit.
    """

    def start(self, waiting: Waiting, plan: Plan, cut_end: float | None) -> str:
        """Without an objection, it starts."""

    def hold(self, waiting: Waiting, placements: Sequence[Match], at: float | None, cut_end: float | None) -> str:
        """Without an objection, the capacity is kept for it."""
