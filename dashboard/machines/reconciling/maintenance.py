"""Drains, and maintenance windows, which drain a node and bring it back by themselves."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from django.db.models import Min, QuerySet
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.leases import wake
from dashboard.base.refusals import Conflict, NotFound
from dashboard.fleet.cache import require_node
from dashboard.inventory import holds
from dashboard.inventory.models import FleetState, Hold
from dashboard.inventory.overlays import set_condition
from dashboard.live.topics import publish
from dashboard.machines import notifications
from dashboard.machines.models import ACTIVE, Machine
from dashboard.machines.scheduling.draining import Drain, plan_drain
from dashboard.machines.scheduling.explaining import NothingHeld
from dashboard.machines.scheduling.placing import FleetBehind, Placer, claiming, deciding
from dashboard.machines.scheduling.queue import RELATED, write_plan
from dashboard.notifications.mentions import take_out
from dashboard.notifications.models import Mention
from scheduler_core.model import node as core
from scheduler_core.model.durations import DAY, HOUR

SHORTEST_PAUSE_SECONDS = 0.5  # as while a step cannot be taken


class PreviewOutdated(Conflict):
    code = "preview_outdated"


def drain(state: FleetState, node_id: int, window: core.Hold | None, seen: str | None = None) -> None:
    """Inside `changing_fleet`, before its first write. With `seen`, only if that preview still holds."""
    with deciding(state) as placer:
        if placer.behind:
            raise FleetBehind
        node_name = require_node(placer.fleet, node_id).node.name
        planned = plan_drain(placer, node_id, window)
        if seen not in (None, planned.seen):
            raise PreviewOutdated("The fleet has changed since that preview, so nothing was done. Look at the new one.")
    now, starts_at = placer.now.timestamp(), window.starts_at if window and window.starts_at else 0
    if window:
        _forget_window(state, node_id)
        reminder = [starts_at - DAY] if starts_at - DAY > now + HOUR else []
        due_at = min((at for at in (*reminder, starts_at, window.ends_at) if at and at > now), default=None)
        holds.keep(state, [(node_id, window)], due_at)
        dispatch("run_windows")
    if window and starts_at > now:
        _tell_owners(placer, planned, node_name, window)
    write_plan(state, placer, planned.line)
    if starts_at <= now:
        set_draining(state, node_id, draining=True)


def set_draining(state: FleetState, node_id: int, *, draining: bool) -> None:
    set_condition(state, node_id, draining=draining)
    wake(Machine.objects.filter(node_id=node_id, state__in=ACTIVE))
    publish("machines")  # their pages tell of the drain


def window_on(node_id: int) -> QuerySet[Hold]:
    return Hold.objects.filter(node=node_id, kind="maintenance")


def call_off_window(state: FleetState, node_id: int) -> None:
    for machine in Machine.objects.alive().filter(pk__in=_told_of(node_id).values("thing_id")).select_related(*RELATED):
        notifications.of_maintenance_called_off(machine).send()
    _forget_window(state, node_id)


def _forget_window(state: FleetState, node_id: int) -> None:
    take_out(_told_of(node_id))
    holds.release(state, window_on(node_id))


def _told_of(node_id: int) -> QuerySet[Mention]:
    return Mention.objects.filter(fact=notifications.maintenance_fact(node_id))


def _tell_owners(placer: Placer, planned: Drain, node_name: str, window: core.Hold) -> None:
    starts_at = datetime.fromtimestamp(window.starts_at or 0, UTC)
    for effect in planned.effects:
        if effect.in_the_way:
            told = notifications.of_maintenance(
                effect.machine, planned.node_id, node_name, starts_at, effect.text, window.name
            )
            placer.change_to(effect.machine).notifications.append(told)


def run_windows() -> float | None:
    """Returns the seconds until a window's next step."""
    for window_id in Hold.objects.filter(due_at__lte=timezone.now().timestamp()).values_list("pk", flat=True):
        with suppress(NothingHeld):
            claiming(partial(_next_step, window_id=window_id))
    next_at = Hold.objects.aggregate(at=Min("due_at"))["at"]
    return next_at and max(next_at - timezone.now().timestamp(), SHORTEST_PAUSE_SECONDS)


def _next_step(state: FleetState, window_id: UUID) -> None:
    now = timezone.now().timestamp()
    if not (row := Hold.objects.filter(pk=window_id, due_at__lte=now).first()):
        raise NothingHeld  # another worker was quicker
    if row.ends_at is not None and row.ends_at <= now:
        _forget_window(state, row.node_id)
        set_draining(state, row.node_id, draining=False)
        return
    try:
        drain(state, row.node_id, holds.as_core(row))  # a day ahead, that tells the owners again
    except NotFound:
        _forget_window(state, row.node_id)
