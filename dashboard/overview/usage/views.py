import json
from collections.abc import Callable, Sequence
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import Invalid, NotFound
from dashboard.overview.usage import figures
from dashboard.overview.usage.figures import Total
from dashboard.overview.usage.period import GROUPS, Period, UsageForm, usual_periods
from scheduler_core.formats.node_export import csv_lines

DRAWN_ROWS, LISTED_ROWS = 10, 50
_HOURS_COLUMNS = [{"title": "In use, or not watched", "look": "busy"}, {"title": "Held but idle", "look": "blocked"}]
_SPEND_COLUMNS = [{"title": "US dollars", "look": "busy"}]


@require_safe
def usage(request: UserRequest) -> HttpResponse:
    form = UsageForm(request.GET.dict())
    context: dict[str, Any] = {"form": form, "periods": usual_periods(), "groups": GROUPS}
    if form.is_valid():
        period, group = form.period, form.cleaned_data["by"]
        totals = figures.totals_by(group, period)
        context |= {
            "period": period,
            "group": group,
            "totals": totals,
            "wholes": figures.grand_totals(totals),
            "charts": [
                _chart(f"GPU-hours by {group}", totals, _HOURS_COLUMNS, _hours_parts),
                _chart(f"Spend by {group}, US dollars", totals, _SPEND_COLUMNS, lambda total: [total.usd]),
            ],
            "idle": figures.idle_machines(period)[:LISTED_ROWS],
            "shapes": figures.shapes_without_capacity(period)[:LISTED_ROWS],
        }
    return render(request, "overview/usage.html", context)


def _hours_parts(total: Total) -> list[float]:
    idle = total.idle_gpu_hours or 0
    return [round(total.gpu_hours - idle, 1), round(idle, 1)]  # as the table has them


def _chart(
    title: str, totals: Sequence[Total], columns: list[dict[str, str]], parts: Callable[[Total], list[float]]
) -> dict[str, Any]:
    """In the form that static/search/charts.js draws."""
    some = [total for total in totals if round(sum(parts(total)), 2)]
    drawn = sorted(some, key=lambda total: (total.simulated, -sum(parts(total))))[:DRAWN_ROWS]
    rows = [{"values": [round(part, 2) for part in parts(total)]} for total in drawn]
    drawing = json.dumps({"kind": "counts", "columns": columns, "rows": rows})
    return {"title": title, "columns": columns, "rows": drawn, "figures": drawing, "more": len(some) - len(drawn)}


@require_safe
def usage_csv(request: UserRequest, table: str) -> HttpResponse:
    form = UsageForm(request.GET.dict())
    if not form.is_valid():
        raise Invalid(" ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
    period = form.period
    header, rows = _table(table, period)
    lines = csv_lines(["first_day", "last_day", *header], ([period.first, period.last, *row] for row in rows))
    disposition = f'attachment; filename="usage-{table}-{period.first}-{period.last}.csv"'
    return HttpResponse(lines, "text/csv; charset=utf-8", headers={"Content-Disposition": disposition})


def _table(table: str, period: Period) -> tuple[list[str], list[list[Any]]]:
    if table in GROUPS:
        amounts = ["machine_hours", "gpu_hours", "idle_gpu_hours", "usd", "unpriced_hours", "given_back_gpu_hours"]
        return [table, "simulated", *amounts], [
            [total.name, "yes" if total.simulated else "no", *(_rounded(getattr(total, name)) for name in amounts)]
            for total in figures.totals_by(table, period)
        ]
    if table == "idle":
        header = ["machine_id", "machine", "state", *GROUPS, "idle_gpu_hours", "watched_gpu_hours"]
        return header, [list(map(_rounded, row.values())) for row in figures.idle_machines(period)]
    if table == "no-room":
        return ["shape", "refused", "waited", "machines", "people", "last_at"], [
            [it.text, it.refused, it.waited, it.machines, len(it.people), f"{it.last_at:%Y-%m-%dT%H:%M:%SZ}"]
            for it in figures.shapes_without_capacity(period)
        ]
    raise NotFound("There is no such table.")


def _rounded(value: Any) -> Any:
    return round(value, 4) if isinstance(value, float) else value
