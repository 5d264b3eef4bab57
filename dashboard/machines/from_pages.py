"""What every Launch button shares."""

import uuid
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.accounts.access import UserRequest
from dashboard.machines.launch import Ask, launch


def launch_from_page(request: UserRequest, ask: Ask) -> HttpResponse:
    """Launch, and lead to the result. The same button of the same page, pressed twice, is one request.

    The form carries `page_id`, which is new each time the page is opened. Raises what `launch` raises.
    """
    if page_id := request.POST.get("page_id"):
        ask = replace(ask, request_id=uuid.uuid5(uuid.NAMESPACE_URL, f"{page_id}/{ask.digest}"))
    machines = launch(request.user, ask)
    if len(machines) == 1:
        return redirect(machines[0])
    messages.success(request, f"Room is held for {len(machines):,} machines, and they are starting.")
    return redirect("machines:list")
