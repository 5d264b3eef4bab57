"""Sums over a period, from the runs, the samples of cards and the launches that found no capacity."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Case, F, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from dashboard.machines.models import GpuDay, Run, Shortage
from dashboard.machines.runs import HOUR
from dashboard.overview.usage.period import Period
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.summary import summary


def _project_name(path: str) -> Case:
    """A deleted project's name may be taken again, so its usage goes under one that cannot be."""
    name, number = F(f"{path}__name"), Cast(f"{path}__id", TextField())
    marked = Concat(name, Value(" (deleted #"), number, Value(")"), output_field=TextField())
    return Case(When(**{f"{path}__deleted": True}, then=marked), default=name, output_field=TextField())


_OF_RUN = {"person": "owner__username", "project": "project_name", "source": "source_name"}
_OF_GPU_DAY = {
    "person": "machine__launch__owner__username",
    "project": "project_name",
    "source": "machine__source_name",
}


@dataclass
class Total:
    """Real and simulated machines are never added together."""

    name: str
    simulated: bool = False
    machine_hours: float = 0
    gpu_hours: float = 0
    usd: float = 0
    unpriced_hours: float = 0  # of machines whose price is not known, and so not in `usd`
    idle_gpu_hours: float | None = None  # None where no card was watched
    given_back_gpu_hours: float = 0  # that machines would have held, had they not been stopped as idle


@dataclass
class UnmetRequest:
    text: str
    refused: int = 0
    waited: int = 0
    machines: int = 0
    people: set[int] = field(default_factory=set)
    last_at: datetime | None = None


def totals_by(group: str, period: Period) -> list[Total]:
    start, end = period.start, min(period.end, timezone.now())
    runs = Run.objects.filter(Q(ended_at=None) | Q(ended_at__gt=start), began_at__lt=end)
    runs = runs.annotate(project_name=_project_name("project"))
    totals: dict[tuple[str, bool], Total] = {}
    columns = _OF_RUN[group], "simulated", "gpus", "usd_per_hour", "began_at", "ended_at"
    for name, simulated, gpus, price, began, ended in runs.values_list(*columns).iterator():
        if (hours := (min(ended or end, end) - max(began, start)) / HOUR) > 0:
            total = totals.setdefault((name, simulated), Total(name, simulated))
            total.machine_hours += hours
            total.gpu_hours += hours * gpus
            total.usd += hours * (price or 0)
            total.unpriced_hours += hours * (price is None)
    spared = Run.objects.filter(spared_until__gt=start, ended_at__lt=end, gpus__gt=0)
    spans = spared.annotate(project_name=_project_name("project"))
    for name, gpus, ended, until in spans.values_list(_OF_RUN[group], "gpus", "ended_at", "spared_until"):
        if (hours := (min(until or end, end) - max(ended or end, start)) / HOUR) > 0:
            totals.setdefault((name, False), Total(name)).given_back_gpu_hours += hours * gpus
    for name, idle in _watched(period).values_list(_OF_GPU_DAY[group]).annotate(Sum("idle_gpu_hours")):
        if known := totals.get((name, False)):
            known.idle_gpu_hours = min(idle, known.gpu_hours)
    return sorted(totals.values(), key=lambda total: (total.simulated, -total.gpu_hours, -total.usd, total.name))


def grand_totals(totals: Iterable[Total]) -> list[Total]:
    sums: dict[bool, Total] = {}
    for total in totals:
        whole = sums.setdefault(total.simulated, Total("All", total.simulated))
        for name in ("machine_hours", "gpu_hours", "usd", "unpriced_hours", "idle_gpu_hours", "given_back_gpu_hours"):
            if (amount := getattr(total, name)) is not None:
                setattr(whole, name, (getattr(whole, name) or 0) + amount)
    return list(sums.values())


def idle_machines(period: Period) -> QuerySet[GpuDay, Any]:
    """Those whose cards stood idle the longest come first."""
    named = _watched(period).values("machine", "machine__name", "machine__state", *_OF_GPU_DAY.values())
    summed = named.annotate(idle=Sum("idle_gpu_hours"), watched=Sum("watched_gpu_hours"))
    ranked: QuerySet[GpuDay, Any] = summed.filter(idle__gt=0).order_by("-idle", "machine")
    return ranked


def _watched(period: Period) -> QuerySet[GpuDay]:
    days = GpuDay.objects.filter(day__range=(period.first, period.last), watched_gpu_hours__gt=0)
    return days.annotate(project_name=_project_name("machine__launch__project"))


def shapes_without_capacity(period: Period) -> list[UnmetRequest]:
    shortages = Shortage.objects.filter(at__gte=period.start, at__lt=period.end).order_by("at")
    texts: dict[str, str] = {}
    shapes: dict[str, UnmetRequest] = defaultdict(lambda: UnmetRequest(""))
    for resources, owner_id, count, waited, at in shortages.values_list("resources", "owner", "count", "waited", "at"):
        if (key := json.dumps(resources, sort_keys=True)) not in texts:
            texts[key] = summary(Request.model_validate({"resources": resources}))
        shape = shapes[texts[key].casefold()]
        shape.text, shape.last_at = shape.text or texts[key], at
        shape.waited += waited
        shape.refused += not waited
        shape.machines += count
        shape.people.add(owner_id)
    return sorted(shapes.values(), key=lambda shape: (-len(shape.people), -shape.refused - shape.waited, shape.text))
