"""Answers a request from the Fleet, for one user."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import inf
from typing import Any

from django.db.models import Q, QuerySet

from dashboard.accounts.models import Project, User
from dashboard.base.compiled import compiled
from dashboard.base.timings import DECISION_SECONDS
from dashboard.catalog.resolving import resolve_request
from dashboard.fleet.cache import current_fleet
from dashboard.inventory.models import Source
from scheduler_core.model.durations import MINUTE, moment_text
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.model.requests.scheduling import TIME_LIMIT
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.units import counted
from scheduler_core.placement.schedule import Match, Result, Scope, capacity_for, count_matches, schedule
from scheduler_core.placement.suggest import suggest
from scheduler_core.planning.forecast import latest_end
from scheduler_core.providers.registry import KINDS


@dataclass(frozen=True)
class Alternative:
    """A request close to one that does not fit, and how many nodes it matches."""

    text: str
    request: dict[str, Any]
    count: int
    machines: int = 1  # all of which fit
    ends_by: datetime | None = None  # the end that its shorter time limit stands for


@dataclass(frozen=True)
class Answer:
    result: Result
    alternatives: list[Alternative]
    command_lines: Mapping[int, str] = field(default_factory=dict)  # by node id


def restricted_sources() -> dict[str, set[int]]:
    """By name, with the ids of the projects that may use them. A paid source starts closed."""
    open_to: dict[str, set[int]] = {}
    for name, project_id in _given_or_paid([name for name, kind in KINDS.items() if kind.paid]):
        open_to.setdefault(name, set()).update([project_id] if project_id else [])
    return open_to


@compiled
def _given_or_paid(paid_kinds: list[str]) -> QuerySet[Source, tuple[str, int | None]]:
    return Source.objects.filter(Q(projects__isnull=False) | Q(kind__in=paid_kinds)).values_list("name", "projects")


def scope_for(
    user: User,
    *,
    launch_only: bool = False,
    node_id: int | None = None,
    project: Project | None = None,
    restricted: Callable[[], dict[str, set[int]]] = restricted_sources,
) -> Scope:
    """Where this user may launch, under one project or under any of theirs."""
    closed: frozenset[str] = frozenset()
    if not user.is_admin and (open_to := restricted()):
        project_ids = {project.pk} if project else set(user.projects.values_list("pk", flat=True))
        closed = frozenset(name for name, ids in open_to.items() if ids.isdisjoint(project_ids))
    lifetime_s = (project and project.max_lifetime_seconds) or inf
    return Scope(launch_only, user.is_admin, node_id, without_sources=closed, longest_run_s=lifetime_s)


def answer(resolved: Resolved, scope: Scope, limit: int = 50) -> Answer:
    with current_fleet() as fleet:
        with DECISION_SECONDS.labels("search").time():
            result = schedule(fleet, resolved.request, scope, limit)
        others = [] if result.count else alternatives(fleet, resolved, scope)
    return Answer(result, others, {match.node_id: command_line(match, resolved.request) for match in result.matches})


def command_line(match: Match, request: Request) -> str:
    """With which people start the request there themselves, on a kind of source that has such a line. Otherwise ""."""
    kind, node = KINDS.get(match.source.kind), match.entry.node
    return kind.command_line(request, node, match.cards) if kind and kind.command_line and not node.obstacle else ""


def alternatives(fleet: Fleet, resolved: Resolved, scope: Scope, machines: int = 1) -> list[Alternative]:
    sooner = ending_sooner(fleet, resolved, scope, machines)
    fewer = _fewer_machines(fleet, resolved, scope, machines) if machines > 1 else None
    return [*filter(None, [sooner]), *changed_requests(fleet, resolved, scope, machines), *filter(None, [fewer])]


def changed_requests(fleet: Fleet, resolved: Resolved, scope: Scope, machines: int) -> list[Alternative]:
    def count_with(changes: Mapping[str, Any]) -> int:
        """Goes the way the changed request would if it were sent, so locks and forbidden combinations hold."""
        try:
            return matches_if_all_fit(fleet, resolve_request(resolved.changed(changes)).request, scope, machines)
        except InvalidInput:
            return 0

    found = suggest(fleet, resolved.request, scope, count_with, machines)
    return [Alternative(one.text, resolved.changed(one.changes), one.count, machines) for one in found]


def matches_if_all_fit(fleet: Fleet, request: Request, scope: Scope, machines: int) -> int:
    """How many nodes match, or 0 if they do not take all the machines."""
    return (
        count_matches(fleet, request, scope) if machines == 1 or capacity_for(fleet, request, scope) >= machines else 0
    )


def _fewer_machines(fleet: Fleet, resolved: Resolved, scope: Scope, machines: int) -> Alternative | None:
    if not 0 < (capacity := capacity_for(fleet, resolved.request, scope)) < machines:
        return None
    text, request = (
        f"{counted(capacity, 'machine')} instead of {machines:,}",
        resolved.changed({}) | {"count": capacity},
    )
    return Alternative(text, request, count_matches(fleet, resolved.request, scope), capacity)


def ending_sooner(fleet: Fleet, resolved: Resolved, scope: Scope, machines: int = 1) -> Alternative | None:
    """In capacity that is kept for later. Its time limit leaves a minute in which to send it."""
    if (end := latest_end(fleet, resolved.request, machines, scope)) is None:
        return None
    minutes = int(end - max(scope.starts_at or 0, fleet.now + MINUTE)) // MINUTE
    shorter = resolved.changed({TIME_LIMIT: minutes * MINUTE})
    try:
        count = count_matches(fleet, resolve_request(shorter).request, replace(scope, ends_at=end))
    except InvalidInput:  # its template locks the time limit
        return None
    return Alternative(
        f"Fits if it ends by {moment_text(end)}", shorter, count, machines, datetime.fromtimestamp(end, UTC)
    )
