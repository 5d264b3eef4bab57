from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import NotFound
from dashboard.catalog.resolving import find_template
from dashboard.search.answers import scope_for
from dashboard.search.fleet_copy import current_fleet
from dashboard.search.template_fit import template_fit


@require_safe
def template_fit_partial(request: UserRequest, name: str) -> HttpResponse:
    if not (template := find_template(name)):
        raise NotFound(f"There is no template named {name}.")
    scope = scope_for(request.user, launch_only=True)
    with current_fleet() as fleet:
        fit = template_fit(fleet, template, scope)
    return render(request, "search/template_fit.html", {"fit": fit})
