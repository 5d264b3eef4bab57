from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import Invalid
from dashboard.machines.access import find_machine, managed_machine
from dashboard.machines.actions import delete_machine
from dashboard.machines.explaining import NoRoom
from dashboard.machines.from_pages import launch_from_page
from dashboard.machines.launch import Ask


class TemplateLaunchForm(forms.Form):
    template = forms.CharField(max_length=63)
    node = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)


@require_safe
def machine_list(request: UserRequest) -> HttpResponse:
    return render(request, "machines/list.html")


@require_safe
@never_cache  # it may show a private key
def detail(request: UserRequest, machine_id: UUID) -> HttpResponse:
    machine = find_machine(machine_id)
    # As pairs: a template would take a key named "items" for the method.
    metadata = list((machine.launch.request.machine.metadata or {}).items())
    return render(request, "machines/detail.html", {"machine": machine, "metadata": metadata})


@require_POST
def launch_template(request: UserRequest) -> HttpResponse:
    form = TemplateLaunchForm(request.POST)
    if not form.is_valid():
        raise Invalid("A launch needs a template's name, and may name a node by its id.")
    try:
        return launch_from_page(
            request, Ask({"template": form.cleaned_data["template"]}, node=form.cleaned_data["node"])
        )
    except NoRoom as refusal:
        messages.warning(request, str(refusal))
    came_from = request.headers.get("Referer", "")
    return redirect(came_from if url_has_allowed_host_and_scheme(came_from, request.get_host()) else "/")


@require_http_methods(["GET", "POST"])
def delete(request: UserRequest, machine_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return redirect(delete_machine(request.user, machine_id))
    return render(request, "machines/delete.html", {"machine": managed_machine(request.user, machine_id)})
