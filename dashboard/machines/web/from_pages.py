"""What the buttons that launch or start a machine share."""

import uuid
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import Conflict, Locked
from dashboard.catalog.request_form import with_labels
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.scheduling.limits import OverLimit
from scheduler_core.lifecycle.states import State
from scheduler_core.model.durations import moment_text
from scheduler_core.model.errors import InvalidInput

# Refusals of a button that was rightly on the page, because of how things stand now.
SETBACKS = (Conflict, OverLimit, Locked, InvalidInput)


def tell_setback(request: UserRequest, setback: Exception, place: str) -> HttpResponse:
    messages.warning(request, with_labels(str(setback)))
    return redirect(place)


def press_id(request: UserRequest, button: str) -> uuid.UUID | None:
    """The same for every press of one button on one page. `page_id` is new each time the page is opened."""
    page_id = request.POST.get("page_id")
    return uuid.uuid5(uuid.NAMESPACE_URL, f"{page_id}/{button}") if page_id else None


def launch_from_page(request: UserRequest, launch_request: LaunchRequest) -> HttpResponse:
    """Launch, and lead to the result. The same button of the same page, pressed twice, is one request.

    The form carries `page_id`. Raises what `launch` raises.
    """
    machines = launch(
        request.user,
        replace(launch_request, request_id=press_id(request, launch_request.digest) or launch_request.request_id),
    )
    if len(machines) == 1:
        return redirect(machines[0])
    if machines[0].launch.is_sweep:
        return redirect("machines:sweep", machines[0].launch_id)
    waiting = sum(machine.state == State.WAITING for machine in machines)
    if launch_request.starts_at:
        messages.success(
            request, f"{len(machines):,} machines are booked from {moment_text(launch_request.starts_at)}."
        )
    elif waiting == len(machines):
        messages.info(request, f"{len(machines):,} machines are waiting, and start when there is capacity.")
    elif waiting and not launch_request.together:
        messages.info(
            request,
            f"Starting {len(machines) - waiting:,} of {len(machines):,} machines. The others start as they fit.",
        )
    else:
        messages.success(request, f"Capacity is held for {len(machines):,} machines, and they are starting.")
    return redirect("machines:list")
