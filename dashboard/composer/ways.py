"""The ways to get machines that do not fit as they were asked for: wait, end sooner, start later, or one by one."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from django.http import QueryDict
from django.utils.http import urlencode

from dashboard.composer.draft import LIMIT, START, UNTIL
from dashboard.composer.forms import ComposerForm
from dashboard.composer.paying import burst_for
from dashboard.composer.ranking import Placed
from dashboard.machines.models import Machine
from dashboard.search.terms import Terms, free_at, terms_of
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Scope, capacity_for, count_matches, plan
from scheduler_core.planning.forecast import forecast, latest_end, next_bookable, sources_ever


@dataclass(frozen=True)
class Way(Placed):
    terms: Terms


@dataclass(frozen=True)
class Wait(Way):
    at: datetime | None  # None when no end is known
    ends_first: bool  # its own end comes before `at`
    is_spot: bool


@dataclass(frozen=True)
class OtherTime(Way):
    at: datetime  # the start or the end that differs
    choice: str  # for its button to send back: the edits of the form, and the `shown` of its terms


@dataclass(frozen=True)
class Sweep(Way):
    """Its placement and terms are those of one machine."""

    capacity: int


def other_ways(fleet: Fleet, form: ComposerForm, scope: Scope) -> dict[str, Any]:
    request = form.resolved.request
    if form.machines == 1 and count_matches(fleet, request, scope):  # on a node below the rows that are shown
        return {}
    sooner = _ending_sooner(fleet, form, scope)
    if form.booked_from:
        if later := _starting_later(fleet, form, scope):
            return {"sooner": sooner, "later": later}
        has_hosts, has_offers = bool(sources_ever(fleet, request, scope)), bool(fleet.having["offer"])
        return {"sooner": sooner, "no_later_start": True, "has_hosts": has_hosts, "has_offers": has_offers}
    ways = {"sooner": sooner, "burst": burst_for(fleet, form, scope)}
    if not (wait := _wait(fleet, form, scope)):
        return ways | {"never_fits": True}
    queued = Machine.objects.queued().order_by().values("queued_at", "launch_id").distinct()
    own = queued.filter(launch__owner=form.draft.user)
    return ways | {"wait": wait, "requests_waiting": queued.count(), "own_waiting": own.count()}


def _wait(fleet: Fleet, form: ComposerForm, scope: Scope) -> Wait | None:
    """None when the end of our machines would not free capacity."""
    request, until = form.resolved.request, form.ends_at
    ahead = forecast(fleet, request, form.machines, scope)
    if until and not (ahead and ahead.at):  # then say when it would be, although that is after its end
        ahead = forecast(fleet, request, form.machines, replace(scope, ends_at=None))
    if ahead is None:
        return None
    at = free_at(ahead)
    ends_first = bool(at and until and until <= at)
    return Wait(ahead.placements, form.terms(ahead.placements, at), at, ends_first, is_spot(request.scheduling))


def sweep_for(fleet: Fleet, form: ComposerForm, scope: Scope) -> Sweep | None:
    request = form.resolved.request
    if (first := forecast(fleet, request, 1, scope)) is None:
        return None
    limits = form.limits and replace(form.limits, together=False)
    terms = terms_of(form.resolved, first.placements, limits, form.ends_at, free_at(first))
    return Sweep(first.placements, terms, min(capacity_for(fleet, request, scope), form.machines))


def _ending_sooner(fleet: Fleet, form: ComposerForm, scope: Scope) -> OtherTime | None:
    if (end := latest_end(fleet, form.resolved.request, form.machines, scope)) is None:
        return None
    at = datetime.fromtimestamp(end, UTC)
    return _at_other_time(fleet, form, at, {UNTIL: at.isoformat(), LIMIT: ""})


def _starting_later(fleet: Fleet, form: ComposerForm, scope: Scope) -> OtherTime | None:
    if (start := next_bookable(fleet, form.resolved.request, form.machines, scope)) is None:
        return None
    at = datetime.fromtimestamp(start, UTC)
    edits = {START: at.isoformat()}
    if form.ends_at and form.booked_from:
        edits[UNTIL] = (at + (form.ends_at - form.booked_from)).isoformat()
    return _at_other_time(fleet, form, at, edits)


def _at_other_time(fleet: Fleet, form: ComposerForm, at: datetime, edits: dict[str, str]) -> OtherTime | None:
    """Asked of the form as its button will change it, so a locked time limit or a start too far away is not offered."""
    edited = ComposerForm(form.draft.edited(QueryDict(urlencode(edits))))
    if not edited.is_valid():
        return None
    found = plan(fleet, edited.resolved.request, edited.machines, replace(edited.scope, launch_only=True))
    if not found:
        return None
    terms = edited.terms(found.placements)
    return OtherTime(found.placements, terms, at, urlencode(edits | {"shown": terms.shown}))
