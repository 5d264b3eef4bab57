from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import Project, Role, User
from dashboard.base.fingerprints import fingerprint, require_unchanged, seen_in
from dashboard.base.refusals import Conflict, Invalid
from dashboard.base.transactions import writing
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.budgets import stop_times
from dashboard.machines.scheduling.limits import Standing, standings_of
from dashboard.teams.projects import changes
from dashboard.teams.projects.forms import ProjectForm
from scheduler_core.model.durations import duration_text


@require_safe
def project_list(request: UserRequest) -> HttpResponse:
    user = request.user
    projects = (Project.objects if user.is_admin else user.projects).order_by("name")
    shown = projects.prefetch_related("members", "sources")
    standings = standings_of(list(shown), timezone.now())
    cards = [_card(it, standings[it], user) | {"ways_around": _ways_around(it, shown)} for it in shown]
    return render(request, "teams/projects.html", {"cards": cards})


def _ways_around(project: Project, projects: Iterable[Project]) -> dict[str, list[str]]:
    """The members who escape this project's GPU limit, by the project without one in which they may launch too."""
    if not project.limits_gpus:
        return {}
    members = {user.username for user in project.members.all() if user.role == Role.MEMBER}
    unlimited = (other for other in projects if not other.limits_gpus)
    shared = {other.name: sorted(members & {user.username for user in other.members.all()}) for other in unlimited}
    return {name: usernames for name, usernames in shared.items() if usernames}


def _card(project: Project, standing: Standing, user: User) -> dict[str, Any]:
    budget = project.monthly_budget_usd
    left_usd = None if budget is None else budget - standing.spent_usd - standing.promised_usd
    return {
        "project": project,
        "standing": standing,
        "real_usd": standing.spent[False],
        "simulated_usd": standing.spent[True],
        "promised_real_usd": standing.promised[False],
        "promised_simulated_usd": standing.promised[True],
        "own_gpus": standing.gpus_by_owner.get(user.pk, 0),
        "left_usd": None if left_usd is None else max(left_usd, 0),
        "over_usd": max(-(left_usd or 0), 0),
        "lifetime": duration_text(project.max_lifetime_seconds) if project.max_lifetime_seconds else "",
        "idle_time": duration_text(project.max_idle_seconds) if project.max_idle_seconds else "",
        "booking_ahead": duration_text(ahead) if (ahead := project.max_booking_ahead_seconds) else "",
        "members": sorted(member.username for member in project.members.all()),
    }


@require_http_methods(["GET", "POST"])
def add(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    form = ProjectForm(None, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            project = changes.add_project(form.cleaned_data["name"], form.limits, form.usernames)
        except (Invalid, Conflict) as refusal:
            form.add_error("name", str(refusal))
        else:
            messages.success(request, f"The project {project} is made.")
            return redirect("teams:projects")
    return render(request, "teams/project.html", {"form": form})


@require_http_methods(["GET", "POST"])
def change(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    project = changes.project_named(name)
    form = ProjectForm(project, request.POST if request.method == "POST" else None)
    stopping: dict[Machine, datetime | None] = {}
    if form.is_valid():
        try:
            with writing():
                project = changes.project_named(name)
                require_unchanged(request.POST, changes.state_of(project))
                stopping = _unaccepted_stops(request, project, form.limits["monthly_budget_usd"])
                if not stopping:
                    changes.change_project(name, form.limits, form.usernames)
                    messages.success(request, f"The project {project} is saved.")
                    return redirect("teams:projects")
        except Conflict as refusal:
            form.add_error(None, str(refusal))
    seen = seen_in(request.POST, changes.state_of(project))
    context = {"form": form, "project": project, "obstacle": changes.why_not_delete(project), "seen": seen}
    return render(request, "teams/project.html", context | {"stopping": stopping, "accepted": _preview_id(stopping)})


def _unaccepted_stops(
    request: UserRequest, project: Project, budget_usd: float | None
) -> dict[Machine, datetime | None]:
    """The machines that this budget would stop sooner than the stored one, and when: None for at once.

    Empty if the admin has seen just those.
    """
    now = timezone.now()
    anyway = stop_times(project, project.monthly_budget_usd, now)
    stopping = {
        machine: None if at == now else at
        for machine, at in stop_times(project, budget_usd, now).items()
        if machine not in anyway or at < anyway[machine]
    }
    return {} if request.POST.get("accepted") == _preview_id(stopping) else stopping


def _preview_id(stopping: Mapping[Machine, datetime | None]) -> str:
    """Without the times, which drift. Someone who accepted "later" has not accepted "at once"."""
    return fingerprint({(str(machine.id), at is None) for machine, at in stopping.items()})


@require_POST
def delete(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    changes.delete_project(name)
    messages.success(request, f"The project {name} is deleted. Its usage is kept.")
    return redirect("teams:projects")
