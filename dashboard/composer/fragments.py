from typing import Any

from django.http import QueryDict

from dashboard.accounts.models import User
from dashboard.composer.draft import Draft
from dashboard.composer.forms import ComposerForm
from dashboard.composer.misses import misses_of
from dashboard.composer.results import results_of
from dashboard.fleet.cache import current_fleet
from dashboard.live.registry import fragment
from scheduler_core.model.errors import InvalidInput

TOPICS = ["nodes", "templates"]


@fragment("compose-results", "composer/results.html", topics=TOPICS)
def results(user: User, params: QueryDict) -> dict[str, Any]:
    form = ComposerForm(Draft.from_live_params(user, params))
    found = {}
    try:
        if form.is_valid():
            found = results_of(form)
    except InvalidInput as error:
        form.add_refusal(error)
    with current_fleet() as fleet:
        pinned = fleet.view(form.cleaned_data.get("node") or 0)
    return found | {"form": form, "pinned": pinned, "may_launch": user.may_launch and bool(form.projects)}


@fragment("compose-misses", "composer/misses.html", topics=TOPICS)
def misses(user: User, params: QueryDict) -> dict[str, Any]:
    form = ComposerForm(Draft.from_live_params(user, params))
    try:
        if not form.is_valid():
            return {"unread": True}
        return {"misses": misses_of(form), "asked": form.cleaned_data["why"], "form": form}
    except InvalidInput:
        return {"unread": True}
