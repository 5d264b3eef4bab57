"""Why a machine went where it did, or nowhere."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from dashboard.base.refusals import Conflict, Forbidden, Locked
from dashboard.fleet.answers import Alternative, Answer, alternatives
from dashboard.fleet.cache import current_fleet
from dashboard.inventory.models import Source
from dashboard.machines.models import FURTHEST_BOOKING, Machine
from scheduler_core.model.durations import moment_text
from scheduler_core.model.requests.request import size_lock_of
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.model.requests.scheduling import TIME_LIMIT
from scheduler_core.placement.explain import verdict
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.units import listed
from scheduler_core.placement.schedule import Search, capacity_for, count_matches, schedule
from scheduler_core.planning.forecast import forecast, latest_end, next_bookable, sources_ever

RUNNERS_UP = 3
_NO_LATER_START = (
    "No later start is certain either: machines with no time limit, and other people's work, count as staying."
)


class NoCapacity(Conflict):
    code = "no_room"

    def __init__(self, message: str, answer: Answer) -> None:
        super().__init__(message)
        self.answer = answer

    @property
    def ends_by(self) -> datetime | None:
        """The end with which it would fit."""
        return next((other.ends_by for other in self.answer.alternatives if other.ends_by), None)


class NothingHeld(Exception):
    """Rolls a claim's transaction back."""


def account_of(fleet: Fleet, search: Search) -> dict[str, Any]:
    """Kept with a launch, for its machines' pages."""
    result = schedule(fleet, *search, limit=RUNNERS_UP)
    best = [
        {
            "id": match.node_id,
            "name": match.entry.node.name,
            "simulated": match.source.simulated,
            "why": match.why,
            "usd_per_hour": match.usd_per_hour,
        }
        for match in result.matches
    ]
    return {"nodes": len(fleet), "fitted": result.count, "best": best, "only_node": search.scope.node_id}


def no_capacity(search: Search, count: int, resolved: Resolved) -> NoCapacity:
    """Outside the claim's transaction, since looking for alternatives takes a while."""
    with current_fleet() as fleet:
        result = schedule(fleet, *search)
        if not result.count:
            message = nothing_fits(fleet, search)
        elif (capacity := capacity_for(fleet, *search)) >= count:
            return NoCapacity("There was no capacity a moment ago, but there is now. Launch again.", Answer(result, []))
        else:
            verb = "booked" if search.scope.starts_at else "launched"
            message = f"There is capacity for {capacity} of the {count} machines, so none was {verb}."
        others = alternatives(fleet, resolved, search.scope, count)
        if others and others[0].ends_by:
            message += f" It fits if it ends by {moment_text(others[0].ends_by)}."
        refusal = NoCapacity(message, Answer(result, others))
        return _with_next_time(fleet, refusal, search, count) if search.scope.starts_at else refusal


def no_capacity_to_start(fleet: Fleet, machine: Machine, searches: Sequence[Search]) -> NoCapacity:
    """For a stopped machine. The request of its one suggestion is the body of a start."""
    request, scope = widest = searches[-1]
    message, others = nothing_fits(fleet, widest), []
    if len(searches) == 1:
        message += f" Its files are on {machine.node_name}, so it starts only there."
    if TIME_LIMIT not in machine.launch.locked and (end := latest_end(fleet, request, 1, scope)):
        ends_by, count = datetime.fromtimestamp(end, UTC), count_matches(fleet, request, replace(scope, ends_at=end))
        others.append(Alternative(f"Fits if it ends by {moment_text(end)}", {"ends_at": ends_by}, count, 1, ends_by))
        message += f" It fits if it ends by {moment_text(end)}."
    return NoCapacity(f"{message} It can wait for capacity.", Answer(schedule(fleet, *widest), others))


def _with_next_time(fleet: Fleet, refusal: NoCapacity, search: Search, count: int) -> NoCapacity:
    start = next_bookable(fleet, search.request, count, search.scope)
    start = start if start and start <= fleet.now + FURTHEST_BOOKING.total_seconds() else None
    advice = f"The next start that can be promised is {moment_text(start)}." if start else _NO_LATER_START
    if stale := {name for name, source in fleet.sources.items() if source.stale}:
        unread = Source.objects.filter(name__in=stale & sources_ever(fleet, *search)).order_by("error").first()
        advice = f"{advice if start else ''} {_until_read(unread)}".strip() if unread else advice
    booking = NoCapacity(f"{refusal} {advice}", refusal.answer)
    booking.extra["next_start"] = start and datetime.fromtimestamp(start, UTC)
    return booking


def _until_read(source: Source) -> str:
    if source.error:
        return f"The source {source.name} cannot be read, so nothing on it can be promised until it can."
    return f"The source {source.name} is about to be read again, as after a restart. Try again in a moment."


def check_size_lock(fleet: Fleet, search: Search, locked: Sequence[str]) -> None:
    """Where only other hardware than the template's would do, neither a wait nor more capacity would help."""
    request, scope = search
    if not size_lock_of(request) or forecast(fleet, request, 1, scope):
        return
    if count_matches(fleet, request.model_copy(update={"size_lock": None}), scope):
        raise Locked(
            f"The template {request.template} locks its size, and this would take other hardware: "
            f"{verdict(fleet, request, scope).rstrip('.')}. Ask for less, or use another template.",
            fields=[path for path in locked if path.startswith("resources.")],
        )


def check_ever_open(fleet: Fleet, search: Search, project_name: str) -> None:
    """No wait helps a request that only sources closed to its project could take."""
    request, scope = search
    if not scope.without_sources:
        return
    able = sources_ever(fleet, request, replace(scope, without_sources=frozenset()))
    if able and able <= scope.without_sources:
        raise Forbidden(
            f"This would wait for ever: it needs {listed(sorted(able), 'or')}, which the project {project_name} "
            "may not use. Choose another project, or ask an admin to open the source to it.",
            fields=["project"],
        )


def nothing_fits(fleet: Fleet, search: Search) -> str:
    return f"Nothing fits {'then' if search.scope.starts_at else 'now'}: {verdict(fleet, *search).rstrip('.')}."


def what_it_waits_for(fleet: Fleet, search: Search) -> str:
    """Asked without the holds, among which is its own."""
    if cause := verdict(fleet, search.request, replace(search.scope, ends_at=fleet.now)):
        return f"Nothing fits now: {cause.rstrip('.')}."
    return "What is free now is kept for machines that start before this one would end, or for maintenance."
