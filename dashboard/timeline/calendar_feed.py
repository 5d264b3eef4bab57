"""Each user's bookings and ends as iCalendar, behind a secret address."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.access import require_active
from dashboard.accounts.audit import record
from dashboard.accounts.digests import digest_of, new_secret
from dashboard.accounts.models import CalendarFeed, User
from dashboard.base.installation import site_url
from dashboard.base.transactions import lock_row, recording
from dashboard.machines.models import ACTIVE, Machine
from scheduler_core.lifecycle.progress import stops_at_end
from scheduler_core.placement.fleet.units import cpus_text, gpus_text

REFRESH = timedelta(minutes=15)
MOST_MACHINES = 1000


class Entry(NamedTuple):
    uid: str
    title: str
    start: datetime
    end: datetime | None
    text: str
    is_certain: bool = True


@recording()
def make_address(user: User) -> str:
    """It replaces their earlier one."""
    lock_row(User, user.pk)
    require_active(User.objects.get(pk=user.pk))
    CalendarFeed.objects.filter(user=user).delete()
    secret = new_secret()
    CalendarFeed.objects.create(user=user, digest=digest_of(secret))
    record("made a calendar address")
    # In the query, because a request that fails is logged with its path.
    return f"{reverse('timeline:feed')}?key={secret}"


@recording()
def revoke_address(user: User) -> None:
    if CalendarFeed.objects.filter(user=user).delete()[0]:
        record("revoked their calendar address")


def owner_of(secret: str) -> User | None:
    return User.objects.filter(calendar_feed__digest=digest_of(secret.strip()), is_active=True).first()


def calendar_of(user: User) -> bytes:
    from icalendar import Calendar, Event, vDuration

    calendar, now = Calendar(), timezone.now()
    calendar.add("prodid", "-//Nodeyard//Bookings and ends//EN")
    calendar.add("version", "2.0")
    for name in ("name", "x-wr-calname"):  # the standard's, and the one that most programs read
        calendar.add(name, "Nodeyard")
    calendar.add("refresh-interval", vDuration(REFRESH), {"VALUE": "DURATION"})
    machines = Machine.objects.alive().filter(
        Q(starts_at__isnull=False) | Q(expires_at__isnull=False), launch__owner=user
    )
    for machine in machines.order_by("expires_at", "launch_id", "number")[:MOST_MACHINES]:
        for entry in _entries(machine):
            event = Event()
            fields = {
                "uid": entry.uid,
                "dtstamp": now,
                "dtstart": entry.start,
                "dtend": entry.end,
                "summary": entry.title,
                "description": entry.text,
                "url": site_url() + machine.get_absolute_url(),
                "status": "CONFIRMED" if entry.is_certain else "TENTATIVE",
                "transp": "TRANSPARENT",  # a machine's time does not make its owner busy
            }
            for name, value in fields.items():
                if value:
                    event.add(name, value)
            calendar.add_component(event)
    return bytes(calendar.to_ical())


def _entries(machine: Machine) -> Iterator[Entry]:
    resources, name = machine.resources, f"{machine.name} (simulated)" if machine.simulated else machine.name
    size = gpus_text(resources["gpus"]) if resources.get("gpus") else cpus_text(resources.get("cpus") or 0)
    runs = machine.state in ACTIVE
    end = machine.expires_at or machine.planned_end
    if machine.starts_at and (machine.is_booked or runs):
        where = machine.outlook if machine.is_booked else f"On {machine.node_name}."
        doubt = machine.doubt if machine.is_booked else ""
        title = f"{name}: {size} booked{', in doubt' if doubt else ''}"
        yield Entry(f"booking-{machine.id}", title, machine.starts_at, end, f"{doubt} {where}".strip(), not doubt)
    if runs and machine.expires_at:
        stops = stops_at_end(machine.scheduling["instance_termination_action"])
        title = f"{name} {'stops' if stops else 'is deleted'}"
        files = "It keeps its files." if stops else "Its files go with it."
        text = f"Its time limit ends. {size} on {machine.node_name}. {files}"
        yield Entry(f"end-{machine.id}", title, machine.expires_at, None, text)
