"""When a machine counts as idle, and what follows from that."""

from datetime import datetime, timedelta

from scheduler_core.model.requests.request import Request, Scheduling, insists_on_idle_stop
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.model.source import SourceInfo

QUIET_CPUS = 0.1  # an open JupyterLab and a cloud's own agents take a few hundredths
QUIET_BYTES_A_SECOND = 100_000  # an open tab, or a terminal that shows `top`, takes a tenth of it
SHORTEST_IDLE = timedelta(seconds=30)  # so that a pause between two commands is not written down
LONGEST_WARNING = timedelta(minutes=30)


def is_quiet(cpus_used: float | None, cpus_held: float, idle_cards: int | None, cards_held: int) -> bool:
    """What is not known is not quiet."""
    if cpus_used is None or cpus_used >= min(QUIET_CPUS, cpus_held / 2 or QUIET_CPUS):
        return False
    return not cards_held or idle_cards == cards_held


def is_transferring(bytes_a_second: float | None) -> bool:
    """A download can take hours, and next to no CPU."""
    return bytes_a_second is not None and bytes_a_second >= QUIET_BYTES_A_SECOND


def warning_due_at(idle_since: datetime, timeout: timedelta) -> datetime:
    return idle_since + timeout - _warning(timeout)


def stop_due_at(idle_since: datetime, timeout: timedelta, warned_at: datetime) -> datetime:
    """A warning that came late still has its whole length."""
    return max(idle_since + timeout, warned_at + _warning(timeout))


def _warning(timeout: timedelta) -> timedelta:
    return min(timeout / 2, LONGEST_WARNING)


def granted_idle_timeout(scheduling: Scheduling, source: SourceInfo, most_seconds: float | None) -> float | None:
    """The request's own, within its project's `max_idle`. None where no machine can be stopped for being idle."""
    if source.simulated or not _can_stop(scheduling, source):
        return None
    return min(filter(None, (scheduling.idle_timeout, most_seconds)), default=None)


def allows_idle_stop(request: Request, source: SourceInfo) -> bool:
    return not insists_on_idle_stop(request) or granted_idle_timeout(request.scheduling, source, None) is not None


def _can_stop(scheduling: Scheduling, source: SourceInfo) -> bool:
    is_deleted_spot = is_spot(scheduling) and scheduling.instance_termination_action == "DELETE"
    return source.traits.can_stop and (source.traits.stops_any_spot or not is_deleted_spot)
