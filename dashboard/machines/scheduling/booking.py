"""What a booking must be before the plan is asked for its capacity."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import ceil

from django.utils import timezone

from dashboard.base.refusals import Conflict, Invalid
from dashboard.machines.models import FURTHEST_BOOKING, Machine
from dashboard.machines.runs import HOUR
from dashboard.machines.scheduling.limits import OverLimit
from scheduler_core.model.durations import MINUTE, duration_text, moment_text
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import TIME_LIMIT, is_spot
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.units import figure
from scheduler_core.placement.schedule import Search, count_matches
from scheduler_core.planning.forecast import sources_ever
from scheduler_core.planning.giving_way import notices_due

NO_OFFERS = "Offers cannot be booked, since their stock is unknown. Launch it when it is needed."
LATE = timedelta(minutes=2)  # for a booking whose capacity is still being left


class TooSoon(Conflict):
    code = "too_soon"


def check_start(starts_at: datetime, until: datetime | None) -> None:
    now = timezone.now()
    if starts_at <= now:
        raise Invalid(
            f"The start, {moment_text(starts_at)}, has already passed. Choose a later one.", fields=["starts_at"]
        )
    if starts_at > now + FURTHEST_BOOKING:
        raise Invalid(f"A booking starts at most {FURTHEST_BOOKING.days} days from now.", fields=["starts_at"])
    if until and until <= starts_at:
        raise Invalid("A booking must end after it starts.", fields=["starts_at", TIME_LIMIT])


def check_bookable(request: Request) -> None:
    if is_spot(request.scheduling):
        message = "A spot machine is promised nothing, so it cannot be booked. Book a standard one."
        raise Invalid(message, fields=["starts_at", "scheduling.provisioning_model"])
    if not request.scheduling.max_run_duration:
        raise Invalid("A booking needs a time limit, so that others can book what follows.", fields=[TIME_LIMIT])


def check_not_an_offer(fleet: Fleet, search: Search) -> None:
    """For one that found no capacity on hosts."""
    request, scope = search
    if not sources_ever(fleet, request, scope) and count_matches(fleet, request, replace(scope, hosts_only=False)):
        raise Invalid(NO_OFFERS, fields=["starts_at"])


def check_notices(due_before: Mapping[str, float], fleet: Fleet, starts_at: float) -> None:
    """The spot machines in a booking's way get their whole notice. `due_before` are `notices_due` without it."""
    due = [at for key, at in notices_due(fleet).items() if at != due_before.get(key)]
    if (late_s := fleet.now - min(due, default=fleet.now)) > LATE.total_seconds():
        start = datetime.fromtimestamp(ceil((starts_at + late_s) / MINUTE) * MINUTE, UTC)
        message = f"Spot machines have its capacity, and need their notice. They can have left by {moment_text(start)}."
        raise TooSoon(message, next_start=start)


def check_booking_caps(machines: Sequence[Machine], gpus: float, now: datetime) -> None:
    """For machines of one launch, which have `gpus` in all."""
    first, launch = machines[0], machines[0].launch
    project, ahead_s = launch.project, launch.project.max_booking_ahead_seconds
    if ahead_s is not None and first.starts_at and (first.starts_at - now).total_seconds() > ahead_s:
        raise OverLimit(
            f"The project {project.name} takes bookings at most {duration_text(ahead_s)} ahead. Book it later.",
            limit="max_booking_ahead",
            fields=["starts_at"],
        )
    if (most := project.max_booked_gpu_hours) is None:
        return
    own = Machine.objects.booked().filter(launch__project=project, launch__owner=launch.owner)
    booked = sum(one.resources["gpus"] * _hours(one) for one in own.exclude(pk__in=[one.id for one in machines]))
    if (wanted := gpus * _hours(first)) and round(booked + wanted, 6) > most:
        raise OverLimit(
            f"The project {project.name} lets each member have {figure(most)} GPU-hours booked, and "
            f"{launch.owner.username} has {figure(booked)}. This needs {figure(wanted)}. Book less, or cancel one.",
            limit="max_booked_gpu_hours",
        )


def _hours(booking: Machine) -> float:
    return (booking.expires_at - booking.starts_at) / HOUR if booking.starts_at and booking.expires_at else 0
