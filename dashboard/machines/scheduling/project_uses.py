"""What a project's machines take of its limits: summed by the database, and amended by what is not written yet.

Times are in Unix seconds.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from math import inf
from typing import NamedTuple
from uuid import UUID

import numpy as np
from django.db.models import BigIntegerField, Count, F, FloatField, Q, QuerySet, Sum, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce, Greatest, Least

from dashboard.accounts.models import Project, User
from dashboard.machines.limit_uses import Taken
from dashboard.machines.models import LimitUse
from dashboard.machines.runs import HOUR_S, month_of, spent_usd
from scheduler_core.placement.fleet.timeline import LATEST_LEAVING_S
from scheduler_core.placement.fleet.units import Floats

DIGITS = 6  # shares of a card, and cents, do not add up exactly


class Amendment(NamedTuple):
    """A machine that is to count otherwise than it did."""

    name: str
    before: Taken | None
    after: Taken | None


class Counting(NamedTuple):
    """Which of the machines in the queue count."""

    queue: bool = True  # all of them, now
    promises: bool = True  # otherwise those with a promised start, from then


class Peak(NamedTuple):
    gpus_by_owner: dict[int, float]
    at: float


class ProjectUses:
    """Good for one transaction, or one drawing of a page. Nothing is read until it is asked for, or read twice."""

    def __init__(self, project: Project, now: datetime) -> None:
        self.project, self.now, self._now_s = project, now, now.timestamp()
        self._rows = LimitUse.objects.filter(project=project)
        self._amendments: dict[UUID, Amendment] = {}
        self._amended = Counter[Taken]()  # what they add up to, in which alike machines are one entry
        self._spans: dict[tuple[Counting, bool], Floats] = {}
        self._usd: dict[tuple[float, float], dict[bool, float]] = {}
        self._usd_by_name: dict[tuple[float, float], dict[str, float]] = {}
        self._named: dict[int, list[Amendment]] = {}  # by owner

    def amend(self, machine_id: UUID, amendment: Amendment) -> None:
        """Against its stored row, and in place of any earlier amendment."""
        if earlier := self._amendments.get(machine_id):
            self._amended.subtract(self._sum_of([earlier]))
        self._amendments[machine_id] = amendment
        self._amended.update(self._sum_of([amendment]))

    def leave_out(self, machine_ids: Iterable[UUID]) -> None:
        stored = self._rows.filter(pk__in=machine_ids).values_list("pk", "machine__name", *Taken._fields)
        for machine_id, name, *columns in stored:
            self.amend(machine_id, Amendment(name, Taken(*columns), None))

    def _steps_of(self, amendment: Amendment) -> list[tuple[Taken, int]]:
        steps = (amendment.before, -1), (amendment.after, 1)
        return [(taken, step) for taken, step in steps if taken and taken.project_id == self.project.pk]

    def _sum_of(self, amendments: Iterable[Amendment]) -> Counter[Taken]:
        counts = Counter[Taken]()
        for amendment in amendments:
            for taken, step in self._steps_of(amendment):
                counts[taken] += step
        return counts

    def _unwritten(self, supposed: Iterable[Amendment]) -> list[tuple[Taken, int]]:
        return [it for it in (*self._amended.items(), *self._sum_of(supposed).items()) if it[1]]

    def peak(
        self,
        start: float | None,
        end: float | None,
        counting: Counting,
        supposed: Iterable[Amendment] = (),
        owner_id: int | None = None,
        harmless_gpus: float = -inf,
    ) -> Peak:
        """When the others have the most GPUs during a run, which starts now unless it is planned.

        A peak of at most `harmless_gpus` may be overstated, which spares reading when each machine ends.
        """
        unwritten = self._spans_of(self._unwritten(supposed), counting)
        for heeds_ends in (False, True):
            spans = np.concatenate([self._stored_spans(counting, heeds_ends), unwritten])
            spans = spans if owner_id is None else spans[spans[:, 0] == owner_id]
            peak = self._peak_of(spans, start, end)
            is_about_now = start is None and peak.at == self._now_s  # when every machine counts, whatever its end
            if is_about_now or sum(peak.gpus_by_owner.values()) <= harmless_gpus:
                break
        return peak

    def _peak_of(self, spans: Floats, start: float | None, end: float | None) -> Peak:
        first, starts, is_planned = max(start or self._now_s, self._now_s), spans[:, 2], start is not None
        later = np.unique(starts[(starts > first) & (starts < (end or inf))]).tolist()
        at = max([first, *later], key=lambda moment: self._gpus_at(spans, moment, is_planned).sum().round(DIGITS))
        owner_ids, places = np.unique(spans[:, 0], return_inverse=True)
        sums = np.bincount(places, self._gpus_at(spans, at, is_planned)).round(DIGITS).tolist()
        return Peak({int(pk): gpus for pk, gpus in zip(owner_ids.tolist(), sums, strict=True) if gpus}, at)

    def _gpus_at(self, spans: Floats, moment: float, is_planned: bool) -> Floats:
        """What is past its end still counts now, but a planned start counts on its leaving, as the plan does."""
        _, gpus, starts, ends = spans.T
        lingers = (ends <= self._now_s - LATEST_LEAVING_S) | (not is_planned)
        counted: Floats = gpus * ((starts <= moment) & ((moment < ends) | ((moment == self._now_s) & lingers)))
        return counted

    def gpus_by_name(
        self, owner_id: int, at: float, is_planned: bool, counting: Counting, supposed: Iterable[Amendment]
    ) -> dict[str, float]:
        """One owner's part of a peak for each machine, which only a refusal needs."""
        if owner_id not in self._named:
            theirs = self._rows.filter(owner=owner_id).values_list("machine__name", *Taken._fields)
            self._named[owner_id] = [Amendment(name, None, Taken(*columns)) for name, *columns in theirs]
        named = [
            (amendment.name, taken, count)
            for amendment in (*self._named[owner_id], *self._amendments.values(), *supposed)
            for taken, count in self._steps_of(amendment)
            if taken.owner_id == owner_id
        ]
        spans = self._spans_of([(taken, count) for _, taken, count in named], counting)
        gpus = defaultdict[str, float](float)
        for (name, _, _), held in zip(named, self._gpus_at(spans, at, is_planned).tolist(), strict=True):
            gpus[name] += held
        return gpus

    def _stored_spans(self, counting: Counting, heeds_ends: bool) -> Floats:
        if (key := (counting, heeds_ends)) not in self._spans:
            self._spans[key] = self._spans_of(self._alike(self._rows) if heeds_ends else self._without_ends, counting)
        return self._spans[key]

    @cached_property
    def _without_ends(self) -> list[tuple[Taken, int]]:
        """One sum for each owner's machines that have no start ahead, as if those never ended."""
        sums = list(self._rows.values_list("simulated", "kind", "owner", "starts_at").annotate(Sum("gpus")))
        undated = [
            (Taken(self.project.pk, owner_id, simulated, kind, gpus), 1)
            for simulated, kind, owner_id, starts_at, gpus in sums
            if starts_at is None
        ]
        return undated + (self._alike(self._rows.exclude(starts_at=None)) if len(undated) < len(sums) else [])

    @staticmethod
    def _alike(rows: QuerySet[LimitUse]) -> list[tuple[Taken, int]]:
        counted = rows.values_list(*Taken._fields).annotate(count=Count("*"))
        return [(Taken(*columns), count) for *columns, count in counted]

    def _spans_of(self, counted: Iterable[tuple[Taken, int]], counting: Counting) -> Floats:
        """A row for each: its owner, GPUs, start and end."""
        spans, now = [], self._now_s
        for taken, count in counted:
            start, end = taken.starts_at or now, self._end(taken)
            if taken.kind == LimitUse.QUEUED and counting.queue:
                start, end = now, now
            elif taken.kind == LimitUse.QUEUED:
                last = (taken.first_ran_at or start) + (self.project.max_lifetime_seconds or inf)
                end, count = taken.ends_at or min(end, last), count if counting.promises and taken.starts_at else 0
            spans.append((taken.owner_id, taken.gpus * count, start, end))
        return np.array(spans, float).reshape(-1, 4)

    def _end(self, taken: Taken) -> float:
        return taken.ends_at or (taken.starts_at or self._now_s) + (taken.run_s or inf)

    @cached_property
    def spent_usd(self) -> float:
        return spent_usd(self.project, month_of(self.now)[0], self.now)

    def promised_usd(self, since: float, until: float, supposed: Iterable[Amendment] = ()) -> dict[bool, float]:
        """What its machines will spend between the two, by whether they are simulated."""
        if (since, until) not in self._usd:
            sums = self._rows.filter(usd_per_hour__gt=0).values_list("simulated")
            self._usd[since, until] = dict(sums.annotate(usd=Sum(_usd_in_sql(self._now_s, since, until))))
        usd = {False: 0.0, True: 0.0} | self._usd[since, until]
        for taken, count in self._unwritten(supposed):
            usd[taken.simulated] += count * self._usd_of(taken, since, until)
        return {simulated: round(amount, DIGITS) for simulated, amount in usd.items()}

    def usd_by_name(self, since: float, until: float, supposed: Iterable[Amendment]) -> dict[str, float]:
        """The same for each machine, which only a refusal needs."""
        if (since, until) not in self._usd_by_name:
            named = self._rows.filter(usd_per_hour__gt=0).values_list("machine__name")
            self._usd_by_name[since, until] = dict(named.annotate(usd=Sum(_usd_in_sql(self._now_s, since, until))))
        usd = defaultdict(float, self._usd_by_name[since, until])
        for amendment in (*self._amendments.values(), *supposed):
            for taken, count in self._steps_of(amendment):
                usd[amendment.name] += count * self._usd_of(taken, since, until)
        return usd

    def _usd_of(self, taken: Taken, since: float, until: float) -> float:
        seconds = min(self._end(taken), until) - max(taken.starts_at or since, since)
        return taken.usd_per_hour * max(seconds, 0) / HOUR_S

    @cached_property
    def usernames(self) -> Mapping[int, str]:
        return dict(User.objects.values_list("pk", "username"))


def _usd_in_sql(now: float, since: float, until: float) -> Combinable:
    """As `_usd_of`. Nothing with a price has both a start ahead and an end that is not settled."""
    first, last = Value(since, FloatField()), Value(until, FloatField())
    end = Least(Coalesce("ends_at", F("run_s") + now, last), last)
    return F("usd_per_hour") * Greatest(end - Greatest(Coalesce("starts_at", first), first), 0.0) / HOUR_S


def sums_of(projects: Collection[Project], now: datetime) -> dict[int, tuple[dict[int, float], dict[bool, float]]]:
    """By project: the GPUs that each owner has or waits for, and what its machines will spend yet this month."""
    now_s, horizon = now.timestamp(), month_of(now)[1].timestamp()
    groups = LimitUse.objects.filter(project__in=projects).values_list("project", "simulated", "kind", "owner")
    is_ahead = Q(kind=LimitUse.BOOKED, starts_at__gt=now_s)
    rows = groups.annotate(held=Sum("gpus", filter=~is_ahead, default=0.0), usd=Sum(_usd_in_sql(now_s, now_s, horizon)))
    sums = {project.pk: (dict[int, float](), {False: 0.0, True: 0.0}) for project in projects}
    for project_id, simulated, _, owner_id, held, usd in rows:
        gpus, promised = sums[project_id]
        gpus[owner_id] = round(gpus.get(owner_id, 0) + held, DIGITS)
        promised[simulated] += usd
    return sums


def digest_of_uses(project: Project) -> str:
    """Differs when one of its machines has come to take more or less of a limit that the project has."""
    rates = ["gpus"] if project.limits_gpus else []
    rates += [] if project.monthly_budget_usd is None else ["usd_per_hour"]
    # In whole numbers, whose sums do not depend on their order.
    whole: BigIntegerField[int, int] = BigIntegerField()
    whose_until = (Cast(Coalesce("ends_at", 0.0), whole) + Cast("owner", whole) * 7919) % 1_000_003 + 1
    sums = {f"of_{rate}": Sum(Cast(F(rate) * 10_000, whole) * whose_until, default=0) for rate in rates}
    return repr(LimitUse.objects.filter(project=project).exclude(kind=LimitUse.QUEUED).aggregate(**sums))
