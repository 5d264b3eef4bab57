"""A round-robin store: the latest figures of each series, and their means at one resolution for each span of time.

A series has parts, such as a node's cards, and a part a list of figures, of which any may be None. A measurement
rewrites the series' one row, which sums up the periods in progress. A period becomes a Sample when it is over.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from dashboard.base.bulk import batches
from dashboard.base.transactions import recording
from dashboard.inventory.models import Source
from dashboard.samples.models import Sample, Series
from scheduler_core.model.durations import DAY, HOUR, MINUTE

Figures = Sequence[float | None]
Steps = dict[int, dict[str, Figures]]  # by the start of each step, oldest first, each part's means
BATCH_SERIES = 200  # so that no launch waits long on SQLite


class Span(NamedTuple):
    seconds: int
    step_seconds: int

    def starts(self, now: float) -> range:
        """Of its steps, the last of which is in progress."""
        last = int(now // self.step_seconds * self.step_seconds)
        return range(last - self.seconds, last + 1, self.step_seconds)


# Each has about as many steps, so that a chart of one costs what a chart of another does.
SPANS = {"hour": Span(HOUR, MINUTE), "day": Span(DAY, 20 * MINUTE), "month": Span(30 * DAY, 8 * HOUR)}


class Part(NamedTuple):
    """Stored as a list, so a new field goes at the end, with a default."""

    figures: Figures
    at: float
    good_for_seconds: float
    notes: Any = None  # kept only with the latest figures

    def is_fresh(self, now: float) -> bool:
        return abs(now - self.at) <= self.good_for_seconds  # also after the clock was set back


class Measurement(NamedTuple):
    subject: str
    source_id: int
    parts: Mapping[str, Part]  # those that it leaves out keep their latest figures until they are stale


def add(measurements: Sequence[Measurement], now: float) -> None:
    for source_id in {it.source_id for it in measurements}:
        for batch in batches([it for it in measurements if it.source_id == source_id], BATCH_SERIES):
            with recording(Source.lock_name(source_id)):
                if Source.objects.filter(pk=source_id).exists():  # not deleted while it was being measured
                    _add(batch, now)


def _add(batch: Sequence[Measurement], now: float) -> None:
    rows = Series.objects.filter(subject__in=[it.subject for it in batch])
    stored: dict[str, tuple[Any, ...]] = {
        row[0]: row[1:] for row in rows.values_list("subject", "pk", "latest", "sums")
    }
    starts = {span.step_seconds: span.starts(now)[-1] for span in SPANS.values()}
    changed, finished = [], []
    for subject, source_id, parts in batch:
        series_id, latest, sums = stored.get(subject, (None, {}, {}))
        for step, start in starts.items():
            began, totals = sums.get(str(step), (start, {}))
            if began != start:
                finished.append(Sample(series_id=series_id, seconds=step, at=began, means=_means(totals)))
                totals = {}
            _sum_up(totals, parts)
            sums[str(step)] = start, totals
        latest = {**_fresh(latest, now), **parts}
        changed.append(Series(subject=subject, source_id=source_id, sampled_at=now, latest=latest, sums=sums))
    fields = ["source", "sampled_at", "latest", "sums"]
    Series.objects.bulk_create(changed, update_conflicts=True, unique_fields=["subject"], update_fields=fields)
    Sample.objects.bulk_create(finished, ignore_conflicts=True)  # a clock that was set back revisits a period


def _sum_up(totals: dict[str, list[list[float]]], parts: Mapping[str, Part]) -> None:
    for name, part in parts.items():
        pairs = totals.setdefault(name, [[0, 0] for _ in part.figures])
        for pair, figure in zip(pairs, part.figures, strict=False):
            if figure is not None:
                pair[:] = round(pair[0] + figure, 3), pair[1] + 1


def _means(totals: Mapping[str, list[list[float]]]) -> dict[str, Figures]:
    return {name: [round(sum_ / n, 2) if n else None for sum_, n in pairs] for name, pairs in totals.items()}


def _fresh(latest: Mapping[str, list[Any]], now: float) -> dict[str, Part]:
    parts = ((name, Part(*stored)) for name, stored in latest.items())
    return {name: part for name, part in parts if part.is_fresh(now)}


def latest(subjects: Iterable[str], now: float) -> dict[str, dict[str, Part]]:
    """By subject, its parts that are not stale."""
    return {
        subject: _fresh(parts, now)
        for batch in batches(list(subjects), 900)
        for subject, parts in Series.objects.filter(subject__in=batch).values_list("subject", "latest")
    }


def past(subject: str, span: Span, now: float) -> Steps | None:
    """A step in which nothing was measured is empty. None if there is no such series."""
    if not (series := Series.objects.filter(subject=subject).values_list("pk", "sums").first()):
        return None
    began, totals = series[1][str(span.step_seconds)]
    samples = Sample.objects.filter(series=series[0], seconds=span.step_seconds, at__gte=span.starts(now)[0])
    means = {**dict(samples.values_list("at", "means")), began: _means(totals)}
    return {at: means.get(at, {}) for at in span.starts(now)}


def recent_subjects(prefix: str, now: float) -> list[str]:
    """At least those that have fresh parts."""
    recent = Series.objects.filter(subject__startswith=prefix, sampled_at__gt=now - DAY)
    return list(recent.values_list("subject", flat=True))


def outdated(now: float) -> tuple[QuerySet[Sample], QuerySet[Series]]:
    """What no span shows any longer."""
    oldest = {step: now - seconds - step for seconds, step in SPANS.values()}
    too_old = Q(*(Q(seconds=step, at__lt=at) for step, at in oldest.items()), _connector=Q.OR)
    return Sample.objects.filter(too_old), Series.objects.filter(sampled_at__lt=min(oldest.values()))
