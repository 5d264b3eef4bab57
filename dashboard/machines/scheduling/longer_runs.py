"""The queue's side of an extension, and of a time limit that is given anew."""

from dataclasses import replace
from datetime import UTC, datetime

from dashboard.base.refusals import Conflict
from dashboard.machines.held_claims import hold_in_the_way, workload_until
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
    rivals_in_order = list(rivals.exclude(pk=machine.pk).oldest_first())
    outcome = try_extension(placer.fleet, str(machine.id), until.timestamp(), list(Line(placer, rivals_in_order).units))
    if outcome.in_the_way:
        latest = datetime.fromtimestamp(outcome.latest_end, UTC)
        can = machine.expires_at is not None and latest > machine.expires_at
        advice = f"It can run until {moment_text(latest)} at the latest." if can else "It cannot run any longer."
        raise WouldDelay(f"{_harm(outcome.in_the_way)} {advice}", latest_end=latest)
    placer.holds |= outcome.moved


def end_of_new_limit(placer: Placer, machine: Machine, until: datetime) -> tuple[datetime, str]:
    """For one that runs with its end in doubt: `until`, or else an earlier end and why. Or raises WouldDelay.

    It has counted as staying, so the bookings that are in doubt are first placed as if it ended now.
    """
    fleet = placer.fleet
    if machine.scheduling["preemptible"] or not (entry := fleet.entry(machine.node_id or 0)):
        return until, ""
    ending = workload_until(machine, placer.now)
    fleet.put([replace(entry, claims=tuple(ending if it.id == ending.id else it for it in entry.claims))])
    in_doubt = Machine.objects.waiting().booked().filter(expires_at__gt=placer.now).exclude(doubt="")
    Line(placer, list(in_doubt.select_related(*RELATED).oldest_first())).plan()
    if not (hold := hold_in_the_way(fleet.known_entry(entry.id), machine, placer.now, until, placer.now)):
        return until, ""
    end = datetime.fromtimestamp(hold.starts_at or 0, UTC)
    if end <= placer.now + machine.rules.notice:
        raise WouldDelay(f"{_harm(hold)} It cannot run any longer.")
    if not machine.rules.stops_at_end:
        raise WouldDelay(f"{_harm(hold)} It is not given an earlier end, since that would delete it with its files.")
    needer = "maintenance" if hold.kind == "maintenance" else f"{hold.name} of {hold.owner}"
    return end, f"It ends at {moment_text(end)}, when its capacity is needed for {needer}."


def _held(placer: Placer) -> list[str]:
    return [hold.id for node_id in placer.fleet.holding for hold in placer.fleet.known_entry(node_id).holds]


def _harm(hold: Hold) -> str:
    if hold.starts_at is None:
        return f"{hold.name} of {hold.owner} waits for this capacity, which is lent for a day at a time."
    if hold.kind == "maintenance":
        return f"That would run into its node's maintenance, from {moment_text(hold.starts_at)}."
    planned = "booked for" if hold.kind == "booked" else "planned to start at"
    return f"That would delay {hold.name} of {hold.owner}, which is {planned} {moment_text(hold.starts_at)}."
