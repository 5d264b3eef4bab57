"""The warning before an ending that Nodeyard causes: when it is given, and which of several holds."""

from dataclasses import dataclass, replace
from datetime import datetime

from scheduler_core.lifecycle.progress import DEFAULT_NOTICE, Progress, Rules
from scheduler_core.lifecycle.states import Reason

# Each as it is told before the ending, and after it.
CAUSES = {
    Reason.EXPIRED: ("Its time limit is near.", "It reached its time limit."),
    Reason.PREEMPTED: ("A standard machine needs its capacity.", "It gave way to a standard machine."),
    Reason.MAINTENANCE: ("Its node is being drained.", "Its node is being drained."),
    Reason.BUDGET: ("Its project has spent this month's budget.", "Its project had spent its monthly budget."),
    Reason.DISK_FULL: (
        "Its host's disk is nearly full, and it has written the most beyond its own disk.",
        "Its host's disk was nearly full, and it had written the most beyond its own disk.",
    ),
    Reason.IDLE: ("It has been idle for as long as it may be.", "It was idle for too long."),
    Reason.DISABLED: ("Its owner was disabled.", "Its owner was disabled."),
}


@dataclass(frozen=True, slots=True)
class Notice:
    reason: Reason
    ends_at: datetime

    @property
    def cause(self) -> str:
        return CAUSES[self.reason][0]

    @property
    def cause_afterwards(self) -> str:
        return CAUSES[self.reason][1]


def given_notice(progress: Progress) -> Notice | None:
    """Of any ending but the time limit."""
    return Notice(progress.notice_reason, progress.reclaim_at) if progress.reclaim_at else None


def standing_notice(progress: Progress, rules: Rules, limit: datetime | None, now: datetime) -> Notice | None:
    """Of the ending that comes first. A time limit's comes before the `limit`, and so goes when that is extended."""
    notices = [given_notice(progress), Notice(Reason.EXPIRED, limit) if limit and now >= limit - rules.notice else None]
    return min(filter(None, notices), key=lambda notice: notice.ends_at, default=None)


def with_notice(progress: Progress, rules: Rules, reason: Reason, now: datetime) -> Progress:
    """A notice that stands is left as it is, except by an eviction, since another machine then waits for the end."""
    if progress.reclaim_at is None:
        # Someone who is being shut out does not choose how long their programs go on.
        period = min(rules.notice, DEFAULT_NOTICE) if reason == Reason.DISABLED else rules.notice
        return replace(progress, reclaim_at=now + period, notice_reason=reason)
    if reason != Reason.PREEMPTED or progress.notice_reason == reason:
        return progress
    # One that was told that it keeps its files gets the whole time to copy them out.
    ends_at = progress.reclaim_at if rules.stops_for(reason) else now + rules.notice
    return replace(progress, reclaim_at=ends_at, notice_reason=reason)
