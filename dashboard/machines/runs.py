"""The record of who held what and for how long, from which budgets and the Usage page are worked out."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from dashboard.accounts.models import Project
from dashboard.base.bulk import insert_many
from dashboard.base.transactions import recording
from dashboard.machines.models import GpuDay, Machine, Run

HOUR = timedelta(hours=1)
LONGEST_SPARING = timedelta(days=1)  # by then someone would have noticed the machine


def month_of(moment: datetime) -> tuple[datetime, datetime]:
    """Its first moment and the next month's, in UTC."""
    first = moment.astimezone(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return first, (first + timedelta(days=32)).replace(day=1)


def priced_runs(project: Project, since: datetime) -> QuerySet[Run]:
    return Run.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), project=project, usd_per_hour__gt=0)


def spent_usd(project: Project, since: datetime, now: datetime, *, real_only: bool = False) -> float:
    runs = priced_runs(project, since).filter(simulated=False) if real_only else priced_runs(project, since)
    spans = runs.values_list("began_at", "ended_at", "usd_per_hour")
    return sum((price or 0) * max(((ended or now) - max(began, since)) / HOUR, 0) for began, ended, price in spans)


def record(ended: Sequence[UUID], begun: Sequence[Machine], now: datetime) -> None:
    if ended:
        Run.objects.filter(machine__in=ended, ended_at=None).update(ended_at=now)
    insert_many(
        [
            Run(
                machine_id=machine.id,
                owner_id=machine.launch.owner_id,
                project_id=machine.launch.project_id,
                source_name=machine.source_name,
                simulated=machine.simulated,
                gpus=machine.resources["gpus"],
                usd_per_hour=machine.usd_per_hour,
                began_at=now,
            )
            for machine in begun
        ]
    )


def begin_sparing(machine_id: UUID, expires_at: datetime | None, now: datetime) -> None:
    """Before its run is recorded as ended."""
    until = min(expires_at or now + LONGEST_SPARING, now + LONGEST_SPARING)
    Run.objects.filter(machine=machine_id, ended_at=None).update(spared_until=until)


def end_sparing(machine_id: UUID, now: datetime) -> None:
    Run.objects.filter(machine=machine_id, spared_until__gt=now).update(spared_until=now)


@recording("card hours")
def add_card_hours(spans: Sequence[tuple[Machine, timedelta, int]], now: datetime) -> None:
    """Takes how many of each machine's cards are idle now for how many were during the span that has just ended."""
    today = now.astimezone(UTC).date()
    stored = GpuDay.objects.filter(machine__in=[machine for machine, _, _ in spans], day=today)
    before = {day.machine_id: day for day in stored}
    days = []
    for machine, span, idle_cards in spans:
        day = before.get(machine.id) or GpuDay(sampled_at=now - span)
        watched, idle, gpus = day.watched_gpu_hours, day.idle_gpu_hours, machine.resources["gpus"]
        hours = min(span, abs(now - day.sampled_at)) / HOUR  # another process may have counted a part of it
        sums = {"watched_gpu_hours": watched + hours * gpus, "idle_gpu_hours": idle + hours * min(idle_cards, gpus)}
        days.append(GpuDay(machine_id=machine.id, day=today, sampled_at=now, **sums))
    fields = ["watched_gpu_hours", "idle_gpu_hours", "sampled_at"]
    GpuDay.objects.bulk_create(days, update_conflicts=True, unique_fields=["machine", "day"], update_fields=fields)
