"""The admins' list of what is held and idle now."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Max

from dashboard.fleet.cache import current_fleet
from dashboard.machines.actions.idle import REMINDED, why_not_stop_idle
from dashboard.machines.models import Event, Machine
from dashboard.machines.scheduling.searches import Scopes, searches_for
from scheduler_core.model.errors import InvalidInput
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.planning.forecast import cheapest_ever

PAGE_ROWS = 25
FIRST_IN_LINE = 200  # machines. Each launch among them costs a search for each node on the page


@dataclass(frozen=True)
class IdleRow:
    machine: Machine
    waiting: Sequence[Machine]  # the first machine of each launch that its capacity would help
    reminded_at: datetime | None
    obstacle: str  # to stopping it


def idle_context(page_number: str | None) -> dict[str, Any]:
    idle = Machine.objects.for_lists().alive().exclude(idle_since=None).prefetch_related("source")
    page = Paginator(idle.order_by("-resources__gpus", "idle_since", "pk"), PAGE_ROWS).get_page(page_number)
    machines = list(page)
    reminders = Event.objects.filter(machine__in=machines, title=REMINDED).order_by()
    reminded = dict(reminders.values_list("machine").annotate(Max("at")))
    rows = [
        IdleRow(
            one, waiting, at if (at := reminded.get(one.id)) and at >= one.idle_since else None, why_not_stop_idle(one)
        )
        for one, waiting in zip(machines, _waiting_for(machines), strict=True)
    ]
    gpus = sum(resources["gpus"] for resources in idle.values_list("resources", flat=True))
    return {"page": page, "rows": rows, "gpus": gpus}


def _waiting_for(machines: Sequence[Machine]) -> list[list[Machine]]:
    queued = Machine.objects.for_lists().queued()[:FIRST_IN_LINE] if machines else ()
    firsts: dict[int, Machine] = {}
    for one in queued:
        firsts.setdefault(one.launch_id, one)
    if not firsts:
        return [[] for _ in machines]
    scopes = Scopes()
    with current_fleet() as fleet:
        fitting = cache(lambda node_id: [one for one in firsts.values() if _could_run_on(fleet, one, node_id, scopes)])
        # Whoever waits for cards gains nothing from a machine that holds none.
        return [[one for one in fitting(idle.node_id) if idle.cards or not one.resources["gpus"]] for idle in machines]


def _could_run_on(fleet: Fleet, machine: Machine, node_id: int, scopes: Scopes) -> bool:
    """Once our machines there have gone."""
    with suppress(InvalidInput):
        request, scope = searches_for(fleet, machine, scopes)[-1]
        if scope.node_id in (None, node_id) and fleet.entry(node_id):
            return bool(cheapest_ever(fleet, request, 1, replace(scope, node_id=node_id)))
    return False
