"""The queue's side of an extension."""

from datetime import UTC, datetime

from dashboard.base.refusals import Conflict
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.placing import Placer
from dashboard.machines.scheduling.queue import RELATED
from scheduler_core.model.durations import moment_text
from scheduler_core.model.node import Hold
from scheduler_core.planning.extension import holds_beside, try_extension


class WouldDelay(Conflict):
    code = "would_delay"


def make_room_until(placer: Placer, machine: Machine, until: datetime) -> None:
    """Move the holds in its way to where they start no later, or raise WouldDelay."""
    if machine.scheduling["preemptible"]:  # which gives way
        return
    beside = [hold.id for hold in holds_beside(placer.fleet, str(machine.id))]
    launches = Machine.objects.filter(pk__in=beside).values("launch")
    rivals = Machine.objects.waiting().filter(launch__in=launches, pk__in=_held(placer)).select_related(*RELATED)
    rivals_in_order = list(rivals.exclude(pk=machine.pk).order_by("queued_at", "launch_id", "number"))
    outcome = try_extension(placer.fleet, str(machine.id), until.timestamp(), list(Line(placer, rivals_in_order).units))
    if outcome.in_the_way:
        latest = datetime.fromtimestamp(outcome.latest_end, UTC)
        can = machine.expires_at is not None and latest > machine.expires_at
        advice = f"It can run until {moment_text(latest)} at the latest." if can else "It cannot run any longer."
        raise WouldDelay(f"{_harm(outcome.in_the_way)} {advice}", latest_end=latest)
    placer.holds |= outcome.moved


def _held(placer: Placer) -> list[str]:
    return [hold.id for node_id in placer.fleet.holding for hold in placer.fleet.known_entry(node_id).holds]


def _harm(hold: Hold) -> str:
    if hold.starts_at is None:
        return f"{hold.name} of {hold.owner} waits for this capacity, which is lent for a day at a time."
    if hold.kind == "maintenance":
        return f"That would run into its node's maintenance, from {moment_text(hold.starts_at)}."
    planned = "booked for" if hold.kind == "booked" else "planned to start at"
    return f"That would delay {hold.name} of {hold.owner}, which is {planned} {moment_text(hold.starts_at)}."
