"""What an admin does to a node: draining it, failing it, and giving it labels and a price."""

from datetime import datetime, timedelta
from typing import Literal, get_args
from uuid import uuid4

from django.utils import timezone

from dashboard.accounts.access import require_admin
from dashboard.accounts.audit import record, record_change
from dashboard.accounts.models import User
from dashboard.background.leases import wake
from dashboard.base.refusals import Conflict, Invalid
from dashboard.fleet.cache import require_node
from dashboard.inventory import holds
from dashboard.inventory.models import FleetState, Node
from dashboard.inventory.overlays import Notes, notes_of, set_condition, set_notes
from dashboard.inventory.revisions import changing_fleet
from dashboard.live.topics import publish
from dashboard.machines.access import find_node
from dashboard.machines.models import ACTIVE, FURTHEST_BOOKING, Machine
from dashboard.machines.reconciling.maintenance import call_off_window, drain, set_draining, window_on
from dashboard.machines.scheduling.draining import Drain, plan_drain
from dashboard.machines.scheduling.placing import claiming, only_asking
from dashboard.machines.scheduling.queue import admit_when_changed
from scheduler_core.model import node as core
from scheduler_core.model.durations import moment_text
from scheduler_core.placement.fleet.usage import NodeView

Action = Literal["undrain", "fail", "recover"]
ACTIONS: tuple[Action, ...] = get_args(Action)
MAX_NOTE_LENGTH = 500


def window_of(starts_at: datetime | None, ends_at: datetime | None, note: str) -> core.Hold | None:
    """None for a plain drain, which begins now and lasts until an admin ends it."""
    if not (starts_at or ends_at or note):
        return None
    now = timezone.now()
    if starts_at and starts_at < now - timedelta(minutes=1):
        raise Invalid("That start has already passed. Leave it out to drain now.", fields=["starts_at"])
    if starts_at and starts_at > now + FURTHEST_BOOKING:
        raise Invalid(f"Maintenance starts at most {FURTHEST_BOOKING.days} days from now.", fields=["starts_at"])
    start = max(starts_at or now, now)
    if ends_at and not start < ends_at <= start + FURTHEST_BOOKING:
        raise Invalid(f"It must end after it starts, and within {FURTHEST_BOOKING.days} days.", fields=["ends_at"])
    end = ends_at.timestamp() if ends_at else None
    return core.Hold(str(uuid4()), "maintenance", start.timestamp(), end, name=" ".join(note.replace("\0", "").split()))


def preview_drain(node_id: int, window: core.Hold | None = None) -> Drain:
    with only_asking() as placer:
        return plan_drain(placer, require_node(placer.fleet, node_id).id, window)


def drain_node(user: User, node_id: int, window: core.Hold | None = None, seen: str | None = None) -> NodeView:
    """A window takes the place of any that the node has. With `seen`, only if that preview still holds."""
    require_admin(user)
    view = find_node(node_id)
    if window and view.node.kind == "offer":
        raise Invalid("An offer has no maintenance to plan. Drain it with no times, or close its source.")

    def work(state: FleetState) -> None:
        if not window and Node.objects.filter(pk=node_id, draining=True).exists():
            return
        under_way = window_on(node_id).filter(starts_at__lte=timezone.now().timestamp()).exists()
        if under_way and window and (window.starts_at or 0) > timezone.now().timestamp():
            raise Conflict(f"{view.node.name} is under maintenance now. Plan the next one when this has ended.")
        drain(state, node_id, window, seen)
        record("planned maintenance of node" if window else "drained node", _named(view), detail=_times_of(window))

    admit_when_changed()
    claiming(work)
    return find_node(node_id)


def _times_of(window: core.Hold | None) -> str:
    if window is None:
        return ""
    until = f" until {moment_text(window.ends_at)}" if window.ends_at else ""
    return ": ".join(filter(None, [f"From {moment_text(window.starts_at or 0)}{until}", window.name]))


def act_on_node(user: User, node_id: int, action: Action) -> NodeView:
    require_admin(user)
    view = find_node(node_id)
    if action != "undrain" and not view.source.simulated:
        raise Conflict("Only a simulated node can be made to fail or recover.")
    with changing_fleet() as state:
        if action == "undrain":
            _undrain(state, view)
        elif Node.objects.filter(pk=node_id, failed=action == "recover").exists():
            set_condition(state, node_id, failed=action == "fail")
            wake(Machine.objects.filter(node_id=node_id, state__in=ACTIVE))
            record("failed node" if action == "fail" else "recovered node", _named(view))
            publish("machines")
    return find_node(node_id)


def _undrain(state: FleetState, view: NodeView) -> None:
    """Ends the drain that is under way, or else calls off the one that is planned."""
    if Node.objects.filter(pk=view.id, draining=True).exists():
        holds.release(state, window_on(view.id).filter(starts_at__lte=timezone.now().timestamp()))
        set_draining(state, view.id, draining=False)
        record("undrained node", _named(view))
    elif window_on(view.id).exists():
        call_off_window(state, view.id)
        record("called off maintenance of node", _named(view))


def annotate_node(user: User, node_id: int, notes: Notes) -> NodeView:
    """Machines that are there already keep their price."""
    require_admin(user)
    view = find_node(node_id)
    with changing_fleet() as state:
        before = notes_of(node_id).model_dump()
        if record_change("changed the notes of node", _named(view), before, notes.model_dump()):
            set_notes(state, node_id, notes)
    return find_node(node_id)


def _named(view: NodeView) -> str:
    return f"{view.node.name} of {view.source.name}"
