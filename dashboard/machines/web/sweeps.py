"""A sweep on its page and in the API."""

from collections.abc import Callable
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from ninja import Router, Schema, Status

from dashboard.accounts.access import UserRequest
from dashboard.accounts.models import User
from dashboard.machines.actions.sweeps import cancel_the_rest, find_sweep, managed_sweep, run_failed_again
from dashboard.machines.models import Launch, Machine
from dashboard.machines.sweeps import LABELS, STANDINGS, Standing, count_jobs, jobs_of, standing_of, sweep_name
from dashboard.machines.web.from_pages import SETBACKS, tell_setback

PAGE_ROWS = 50
TONES = {"waiting": "warn", "running": "accent", "succeeded": "ok", "failed": "bad"}

router = Router(tags=["Sweeps"])


class SweepOut(Schema):
    id: int
    name: str
    owner: str
    count: int
    jobs: dict[Standing, int]


def _fields(sweep: Launch) -> dict[str, Any]:
    about = {"id": sweep.pk, "name": sweep_name(sweep), "owner": sweep.owner.username, "count": sweep.job_count}
    return about | {"jobs": count_jobs(jobs_of(sweep))}


@router.get("/sweeps/{int:id}", response=SweepOut)
def read_sweep(request: UserRequest, id: int) -> dict[str, Any]:
    """How many of its jobs stand how. `GET /machines?sweep_id=` lists them."""
    return _fields(find_sweep(id))


@router.post("/sweeps/{int:id}/cancel", response={202: SweepOut})
def cancel_sweep(request: UserRequest, id: int) -> Status[dict[str, Any]]:
    """Ends the jobs that wait or run."""
    return Status(202, _fields(cancel_the_rest(request.user, id)))


@router.post("/sweeps/{int:id}/run-failed", response={202: SweepOut})
def run_failed_jobs(request: UserRequest, id: int) -> Status[dict[str, Any]]:
    """Puts the jobs that failed back in line."""
    return Status(202, _fields(run_failed_again(request.user, id)))


@require_safe
def page(request: UserRequest, sweep_id: int) -> HttpResponse:
    sweep, params = find_sweep(sweep_id), request.GET.copy()
    params["id"] = str(sweep.pk)
    return render(request, "machines/sweep.html", {"name": sweep_name(sweep), "params": params})


def shown_sweep(user: User, params: QueryDict) -> dict[str, Any]:
    sweep, show = find_sweep(params.get("id", "")), params.get("show")
    counts = count_jobs(jobs := jobs_of(sweep))
    listed = [job.pk for job in jobs if show not in STANDINGS or standing_of(job) == show]
    one_page = Paginator(listed, PAGE_ROWS).get_page(params.get("page"))
    rows = [(job, standing_of(job)) for job in Machine.objects.filter(pk__in=list(one_page)).order_by("number")]
    return {
        "sweep": sweep,
        "name": sweep_name(sweep),
        "may_change": user.may_launch and (user.is_admin or sweep.owner_id == user.pk),
        "counts": counts,
        "figures": [(name, LABELS[name], count) for name, count in counts.items() if count or name in TONES],
        "show": show if show in STANDINGS else "",
        "rows": [(job, LABELS[standing], TONES.get(standing, "")) for job, standing in rows],
        "page": one_page,
        "params": params,
    }


@require_http_methods(["GET", "POST"])
def cancel(request: UserRequest, sweep_id: int) -> HttpResponse:
    if request.method == "POST":
        return _act(request, sweep_id, cancel_the_rest)
    sweep = managed_sweep(request.user, sweep_id)
    counts = count_jobs(jobs_of(sweep))
    context = {
        "question": f"Cancel the rest of {sweep_name(sweep)}?",
        "lead": "Jobs that are over stay as they are.",
        "effects": [
            f"{counts['waiting']:,} waiting: taken out of the line.",
            f"{counts['running']:,} running: ended now. Each keeps its files only if it would have on finishing.",
        ],
        "button": "End these jobs",
        "parent": sweep_name(sweep),
        "parent_url": reverse("machines:sweep", args=[sweep.pk]),
    }
    return render(request, "components/confirm.html", context)


@require_POST
def run_failed(request: UserRequest, sweep_id: int) -> HttpResponse:
    return _act(request, sweep_id, run_failed_again)


def _act(request: UserRequest, sweep_id: int, action: Callable[[User, int], Launch]) -> HttpResponse:
    place = reverse("machines:sweep", args=[sweep_id])
    try:
        action(request.user, sweep_id)
    except SETBACKS as setback:
        return tell_setback(request, setback, place)
    return redirect(place)
