"""When a running machine is handed its notice, or the withdrawal of one, and what is recorded of that.

A machine that cannot be told ends on time all the same. So a failure is not the machine's problem: it is noted once and
tried again, and the machine's other errands go on between the tries.
"""

from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from dashboard.machines.changes import MachineChange
from dashboard.machines.logging_in import is_closed_for_good
from dashboard.machines.models import Event, Machine
from dashboard.machines.notifications import notice_text
from scheduler_core.lifecycle.notices import Notice, standing_notice
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.durations import duration_text

MOST_PAUSE_SECONDS = 8
MOST_WITHDRAWAL_PAUSE_SECONDS = 900  # unlike a notice, it may have to be tried for the rest of the run


@dataclass(frozen=True)
class NoticeVisit:
    goal: str = ""  # the notice that the machine is to have, or empty for none
    due_at: float | None = None  # None once it has arrived
    failures: int = 0


@dataclass(frozen=True)
class NoticeSent:
    problem: str = ""


def notice_is_due(change: MachineChange) -> bool:
    """The goal is saved before the call, so a notice whose reply was lost is still withdrawn."""
    machine, now = change.machine, change.now
    visit, notice = NoticeVisit(**machine.notice_visit), _notice(machine, now)
    goal = f"{notice.reason} {notice.ends_at.isoformat()}" if notice else ""
    if goal != visit.goal and not is_closed_for_good(machine):
        visit = NoticeVisit(goal, now.timestamp())
        machine.notice_visit = asdict(visit)
        if notice and notice.reason == Reason.EXPIRED:
            change.note("Notice of its time limit", guest_text(machine, now))
    return visit.due_at is not None and visit.due_at <= now.timestamp()


def guest_text(machine: Machine, now: datetime) -> str:
    """Empty if it is under no notice."""
    if (notice := _notice(machine, now)) is None:
        return ""
    left = duration_text(max(round((notice.ends_at - now).total_seconds()), 0))
    return notice_text(machine, f"In {left}, at {notice.ends_at:%H:%M:%S} UTC,", notice)


def take_notice(change: MachineChange, sent: NoticeSent) -> None:
    machine, visit = change.machine, NoticeVisit(**change.machine.notice_visit)
    if visit.due_at is None:  # its run has ended meanwhile
        return
    if not sent.problem:
        machine.notice_visit = asdict(NoticeVisit(visit.goal)) if visit.goal else {}
        return
    if not visit.failures:
        what = "notice" if visit.goal else "notice's withdrawal"
        change.note(f"The {what} has not reached it", f"{sent.problem} It is tried again.", Event.Kind.PROBLEM)
    pause = min(2 ** min(visit.failures, 10), MOST_PAUSE_SECONDS if visit.goal else MOST_WITHDRAWAL_PAUSE_SECONDS)
    machine.notice_visit = asdict(replace(visit, due_at=change.now.timestamp() + pause, failures=visit.failures + 1))


def notice_appointments(machine: Machine) -> list[datetime]:
    """When the notice of its time limit begins, and when a call that failed is made again."""
    if machine.state != State.RUNNING or machine.simulated:
        return []
    limit, retry_at = _limit(machine), NoticeVisit(**machine.notice_visit).due_at
    moments = [limit and limit - machine.rules.notice, datetime.fromtimestamp(retry_at, UTC) if retry_at else None]
    return list(filter(None, moments))


def _notice(machine: Machine, now: datetime) -> Notice | None:
    return standing_notice(machine.progress, machine.rules, _limit(machine), now)


def _limit(machine: Machine) -> datetime | None:
    """A provider that counts for itself began a little before we did. A limit from a backup ends nothing."""
    return min(filter(None, (machine.enforced_end, None if machine.restored else machine.expires_at)), default=None)
