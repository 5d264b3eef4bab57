"""Changes to the composer's request with which all its machines fit."""

from dataclasses import dataclass, replace

from django.http import QueryDict

from dashboard.composer.draft import GPUS
from dashboard.composer.fair_share import with_fair_share
from dashboard.composer.forms import ComposerForm
from dashboard.composer.ranking import count_simulated, matching
from dashboard.fleet.answers import changed_requests, matches_if_all_fit
from dashboard.fleet.cache import current_fleet
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Scope, plan


@dataclass(frozen=True)
class ShownSuggestion:
    text: str
    count: int
    simulated: int  # of `count`
    offers: int  # likewise
    obstacle: str  # to launching it at once, in a few words
    edits: str  # of the form's fields, as a query string


def suggestions_of(form: ComposerForm, scope: Scope) -> list[ShownSuggestion]:
    scope = replace(scope, launch_only=form.machines > 1)  # as the page counts the capacity for several
    asked = _without_share(form, scope)
    with current_fleet() as fleet:
        others = changed_requests(fleet, asked.resolved, scope, form.machines)
    changes = [(other.text, asked.draft.edits_for(other.request)) for other in others]
    if form.scope.node_id:
        changes.append(("Use any node", QueryDict("node=")))
    return [found for text, edits in changes if (found := _checked(form, text, edits, scope))]


def _without_share(form: ComposerForm, scope: Scope) -> ComposerForm:
    """The fair share of many GPUs would rule out the suggestion of fewer. It stays only if it is what blocks."""
    bare = ComposerForm(form.draft.without(set(form.draft.following) - {GPUS}))
    if not bare.is_valid():
        return form
    with current_fleet() as fleet:
        return form if matches_if_all_fit(fleet, bare.resolved.request, scope, form.machines) else bare


def _checked(form: ComposerForm, text: str, edits: QueryDict, scope: Scope) -> ShownSuggestion | None:
    """Counted as the form will be once it is applied, when the fair share has followed."""
    draft = form.draft.edited(edits)
    applied = ComposerForm(with_fair_share(draft, draft.following))
    if not applied.is_valid():
        return None
    request, scope = applied.resolved.request, replace(scope, node_id=applied.scope.node_id)
    with current_fleet() as fleet:
        if not (count := matches_if_all_fit(fleet, request, scope, form.machines)):
            return None
        fitting = matching(fleet, request, scope)
        simulated, offers = count_simulated(fitting), int(fitting.number("offer").sum())
        return ShownSuggestion(text, count, simulated, offers, _obstacle(fleet, applied), edits.urlencode())


def _obstacle(fleet: Fleet, form: ComposerForm) -> str:
    found = plan(fleet, form.resolved.request, form.machines, replace(form.scope, launch_only=True, may_pay=True))
    if not found:
        return "No launch there"
    return "Over a limit" if form.terms(found.placements).refusal else ""
