"""The record of who held what and for how long, from which budgets and the Usage page are worked out."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, FloatField, Func, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest

from dashboard.accounts.models import Project
from dashboard.base.bulk import insert_many, update_where
from dashboard.base.transactions import recording, writing
from dashboard.machines.models import GpuDay, Machine, Run, Spend

HOUR = timedelta(hours=1)
HOUR_S = HOUR.total_seconds()
FEWEST_SUMMED, MOST_SUMMED = 100, 1000  # runs, in one transaction
LONGEST_SPARING = timedelta(days=1)  # by then someone would have noticed the machine


def month_of(moment: datetime) -> tuple[datetime, datetime]:
    """Its first moment and the next month's, in UTC."""
    first = moment.astimezone(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return first, (first + timedelta(days=32)).replace(day=1)


class _Seconds(Func):
    """A time as seconds since some fixed moment. Django subtracts times on SQLite by calling Python for each row."""

    template = "date_part('epoch', CAST(%(expressions)s AS timestamptz))"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="(julianday(%(expressions)s) * 86400)", **context)


def spent_by(projects: Collection[Project], since: datetime, now: datetime) -> dict[Project, dict[bool, float]]:
    """In dollars, by whether it was simulated. `since` is the first moment of a month."""
    seconds = _Seconds(Coalesce("ended_at", Value(now))) - _Seconds(Greatest("began_at", Value(since)))
    runs: QuerySet[Run, Any] = _unsummed().filter(project__in=projects).values_list("project", "simulated")
    runs = runs.annotate(usd=Sum(F("usd_per_hour") * Greatest(seconds, 0.0)) / HOUR_S)
    sums = Spend.objects.filter(project__in=projects, month__gte=since).values_list("project", "simulated", "usd")
    spent = {project.pk: {False: 0.0, True: 0.0} for project in projects}
    for project_id, simulated, usd in runs.union(sums, all=True):  # at once, or a run could be summed in between
        spent[project_id][simulated] += usd
    return {it: {simulated: round(usd, 6) for simulated, usd in spent[it.pk].items()} for it in projects}


def spent_usd(project: Project, since: datetime, now: datetime, *, real_only: bool = False) -> float:
    spent = spent_by([project], since, now)[project]
    return spent[False] if real_only else sum(spent.values())


def spender_ids(project: Project, since: datetime) -> set[int]:
    runs = _unsummed().filter(project=project).exclude(ended_at__lte=since).values_list("owner", flat=True)
    return set(runs.union(Spend.objects.filter(project=project, month__gte=since).values_list("owner")))


def _unsummed() -> QuerySet[Run]:
    return Run.objects.filter(summed=False, usd_per_hour__gt=0)


def sum_ended_runs() -> None:
    """Once there are enough to be worth a transaction. No figure changes by it."""
    ended = Run.objects.filter(summed=False).exclude(ended_at=None)
    while ended[FEWEST_SUMMED - 1 :].exists():
        with writing():
            batch = list(ended[:MOST_SUMMED])
            for (project_id, month, owner_id, simulated), usd in _costs_by_month(batch).items():
                spend, _ = Spend.objects.get_or_create(
                    project_id=project_id, month=month, owner_id=owner_id, simulated=simulated
                )
                spend.usd += usd
                spend.save()
            Run.objects.filter(pk__in=[run.pk for run in batch]).update(summed=True)


def _costs_by_month(ended: Sequence[Run]) -> dict[tuple[int, datetime, int, bool], float]:
    costs = defaultdict[tuple[int, datetime, int, bool], float](float)
    for run in ended:
        at = run.began_at
        while run.usd_per_hour and run.ended_at and at < run.ended_at:
            first, following = month_of(at)
            hours = (min(run.ended_at, following) - at) / HOUR
            costs[run.project_id, first, run.owner_id, run.simulated] += run.usd_per_hour * hours
            at = following
    return costs


def forget_simulated_sums() -> None:
    """When simulated runs have been deleted. Those that are left are summed again."""
    Spend.objects.filter(simulated=True).delete()
    Run.objects.filter(simulated=True, summed=True).update(summed=False)


def record(ended: Sequence[UUID], begun: Sequence[Machine], now: datetime) -> None:
    update_where(Run, {"machine": list(ended), "ended_at": None}, ended_at=now)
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
