from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import UserRequest, require_admin, require_member
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Invalid
from dashboard.machines.access import find_machine, managed_machine
from dashboard.machines.actions.extending import extend_machine, why_not_extend
from dashboard.machines.actions.idle import remind_owner, stop_idle_machine
from dashboard.machines.actions.launch import LaunchRequest
from dashboard.machines.actions.lifecycle import (
    delete_machine,
    keep_machine,
    start_machine,
    stop_machine,
)
from dashboard.machines.actions.relaunch import relaunch
from dashboard.machines.env import env_shown_to
from dashboard.machines.logs import plain_end
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.explaining import NoCapacity
from dashboard.machines.scheduling.limits import OverLimit
from dashboard.machines.scheduling.longer_runs import WouldDelay
from dashboard.machines.scheduling.prices import require_shown_price, shown_offer, shown_price
from dashboard.machines.scheduling.resizing import resizable_parts
from dashboard.machines.web.forms import USUAL_EXTENSIONS, EarlierEndForm, ExtendForm, ResizeForm, TemplateLaunchForm
from dashboard.machines.web.from_pages import SETBACKS, launch_from_page, press_id, tell_setback
from dashboard.machines.web.list_filter import ListFilter
from dashboard.machines.web.selection import MOST_AT_ONCE, REPORT
from dashboard.machines.web.shown_machine import ShownMachine

SHOWS_MINE = "machines_shows_mine"  # in the session


@require_safe
def machine_list(request: UserRequest) -> HttpResponse:
    """Its bare address, which the navigation has, leads to Mine for whoever last chose that."""
    listed, was_mine = ListFilter.read(request.GET), request.session.get(SHOWS_MINE, False)
    if was_mine and not request.GET:
        return redirect(ListFilter(owner="me").address)
    if listed.owner and listed.is_mine != was_mine:
        request.session[SHOWS_MINE] = listed.is_mine
    context = {
        "filter": listed,
        "params": QueryDict(urlencode(listed.query)),
        "report": request.session.pop(REPORT, None),
        "most_at_once": MOST_AT_ONCE,
    }
    reply = render(request, "machines/list.html", context)
    if "HX-Request" in request.headers and "HX-Boosted" not in request.headers:
        reply["HX-Replace-Url"] = listed.address
    return reply


@require_safe
@never_cache  # it may show a private key, or variables
def detail(request: UserRequest, machine_id: UUID) -> HttpResponse:
    machine = find_machine(machine_id)
    env = env_shown_to(request.user, machine) if machine.launch.owner_id == request.user.pk else {}
    context = {"machine": machine, "env": list(env.items()), "log_end": partial(plain_end, machine.id)}
    return render(request, "machines/detail.html", context)


@require_POST
def launch_template(request: UserRequest) -> HttpResponse:
    form = TemplateLaunchForm(request.POST)
    if not form.is_valid():
        raise Invalid("A launch needs a template's name, and may name a node by its id.")
    given = form.cleaned_data
    shown: dict[str, Any] = {
        "project": given["project"],
        "may_pay": not given["unpaid"],
        "shown_usd_per_hour": shown_price(request.POST.get("shown_usd_per_hour")),
    }
    launch_request = LaunchRequest(
        {"template": given["template"]}, node=given["node"], wait=given["wait"], until=given["until"], **shown
    )
    try:
        offer = shown_offer(given["offer"]) if given["offer"] else None
        return launch_from_page(request, replace(launch_request, shown_offer=offer))
    except SETBACKS as setback:
        came_from = request.headers.get("Referer", "")
        is_ours = url_has_allowed_host_and_scheme(came_from, request.get_host())
        return tell_setback(request, setback, came_from if is_ours else "/")


@require_http_methods(["GET", "POST"])
@never_cache  # Back must not show a question that has been answered
def delete(request: UserRequest, machine_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return redirect(delete_machine(request.user, machine_id))
    shown = ShownMachine(machine := managed_machine(request.user, machine_id), request.user)
    if shown.why_not_delete():
        return redirect(machine)
    return render(request, "machines/delete.html", {"machine": machine, "shown": shown})


@require_POST
def stop(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return _act(request, machine_id, stop_machine)


@require_POST
def keep(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return _act(request, machine_id, keep_machine)


@require_safe
def idle_list(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    return render(request, "machines/idle.html")


@require_POST
def remind(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return _act_from_idle_list(request, machine_id, remind_owner)


@require_POST
def stop_idle(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return _act_from_idle_list(request, machine_id, stop_idle_machine)


def _act_from_idle_list(
    request: UserRequest, machine_id: UUID, action: Callable[[User, UUID], Machine]
) -> HttpResponse:
    try:
        action(request.user, machine_id)
    except Conflict as setback:
        return tell_setback(request, setback, reverse("machines:idle"))
    return redirect("machines:idle")


def _act(request: UserRequest, machine_id: UUID, action: Callable[[User, UUID], Machine]) -> HttpResponse:
    try:
        return _lead_on(request, action(request.user, machine_id))
    except SETBACKS as setback:
        return tell_setback(request, setback, reverse("machines:detail", args=[machine_id]))


def _lead_on(request: UserRequest, machine: Machine) -> HttpResponse:
    """To its page, unless the button was in the list."""
    listed = request.POST.get("list")
    return redirect(machine if listed is None else ListFilter.read(QueryDict(listed)).address)


@require_POST
def start(request: UserRequest, machine_id: UUID) -> HttpResponse:
    require_member(request.user)
    machine, form = managed_machine(request.user, machine_id), ResizeForm(request.POST)
    parts = resizable_parts(machine)
    if not form.is_valid():
        context = {"machine": machine, "action": "Start", "sizes": form}
        return render(request, "machines/no_capacity.html", context, status=422)
    tried = machine.resources | form.amounts
    resizing = {
        "tried": form.amounts,
        "sizes": ResizeForm(initial=tried).only(parts),
        "can_drop_gpus": "gpus" in parts and tried["gpus"],
    }
    asked = {"wait": "wait" in request.POST, "run_again": "run_again" in request.POST}
    resume = partial(
        start_machine, request.user, machine_id, resources=form.amounts, until=_earlier_end(request), **asked
    )
    return _start(request, machine_id, "Start", resume, **resizing)


@require_POST
def launch_again(request: UserRequest, machine_id: UUID) -> HttpResponse:
    pressed, wait = press_id(request, str(machine_id)), "wait" in request.POST
    again = partial(
        relaunch,
        request.user,
        machine_id,
        request_id=pressed,
        wait=wait,
        may_pay="unpaid" not in request.POST,
        until=_earlier_end(request),
    )
    return _start(request, machine_id, "Launch again", again)


def _earlier_end(request: UserRequest) -> datetime | None:
    if not (form := EarlierEndForm(request.POST)).is_valid():
        raise Invalid(str(form.errors["until"][0]))
    until: datetime | None = form.cleaned_data["until"]
    return until


def _start(
    request: UserRequest, machine_id: UUID, button: str, act: Callable[[], Machine], **more: Any
) -> HttpResponse:
    """Leads to the machine that comes of it, offers to wait for capacity, or says on the machine's page why not."""
    require_member(request.user)
    machine = managed_machine(request.user, machine_id)
    try:
        require_shown_price(machine, request.POST.get("shown_usd_per_hour"))
        return _lead_on(request, act())
    except NoCapacity as refusal:
        keeps_files = machine.rules.stops_at_end and (machine.source is None or machine.source.traits.can_stop)
        context = {"machine": machine, "refusal": refusal, "action": button, "keeps_files": keeps_files, **more}
        return render(request, "machines/no_capacity.html", context, status=refusal.status)
    except SETBACKS as setback:
        return tell_setback(request, setback, machine.get_absolute_url())


@require_http_methods(["GET", "POST"])
def extend(request: UserRequest, machine_id: UUID) -> HttpResponse:
    require_member(request.user)
    form = ExtendForm(request.POST if request.method == "POST" else None)
    delay: WouldDelay | None = None
    if form.is_valid():
        try:
            return redirect(extend_machine(request.user, machine_id, form.new_end, force=form.cleaned_data["force"]))
        except WouldDelay as refusal:
            delay = refusal
        except (Invalid, Conflict, OverLimit) as refusal:
            if (machine := find_machine(machine_id)).expires_at == form.new_end:  # the second of two presses
                return redirect(machine)
            form.add_error(None, str(refusal))
    machine = managed_machine(request.user, machine_id)
    obstacle = why_not_extend(machine)
    if delay and not request.user.is_admin and delay.extra["latest_end"] <= machine.expires_at:
        obstacle = str(delay)  # every other length would be refused too
    context = {"machine": machine, "form": form, "obstacle": obstacle, "lengths": USUAL_EXTENSIONS}
    status = delay.status if delay else 422 if form.errors else 200
    return render(request, "machines/extend.html", context | {"delay": delay}, status=status)
