import re
from datetime import UTC, datetime

import pytest
from django.test import Client
from icalendar import Calendar

from dashboard.accounts.models import CalendarFeed
from dashboard.machines.models import Machine


@pytest.fixture
def address_of(client_as):
    return lambda user: re.search(r"/plan/calendar\.ics\?key=\w+", client_as(user).post("/plan/calendar/").text)[0]


def events(address):
    reply = Client().get(address)
    assert reply["Content-Type"] == "text/calendar; charset=utf-8"
    return {str(event["uid"]): event for event in Calendar.from_ical(reply.content).walk("VEVENT")}


def test_it_has_its_owners_bookings_and_ends_under_lasting_ids(launch, address_of, api_as, member, admin, clock, step):
    running, booked = launch("train", 1, "4h"), launch("paper", 2, "2d", starts_at="2031-03-04T09:00:00Z")
    launch("endless", 1)
    Machine.objects.filter(pk=booked).update(name="a;b,c\r\nEND:VEVENT")
    address = address_of(member)
    found = events(address)
    assert found.keys() == {f"end-{running}", f"booking-{booked}"}
    booking = found[f"booking-{booked}"]
    assert (booking.start, booking.end) == (datetime(2031, 3, 4, 9, tzinfo=UTC), datetime(2031, 3, 6, 9, tzinfo=UTC))
    assert booking["summary"].startswith("a;b,c\nEND:VEVENT")
    assert events(address_of(admin)) == {}
    api_as(member).post(f"/machines/{running}/extend", json={"by": "1h"})
    api_as(member).delete(f"/machines/{booked}")
    assert {uid: it.start.hour for uid, it in events(address).items()} == {f"end-{running}": 13}


def test_an_address_ends_when_it_is_renewed_or_revoked_or_its_user_disabled(address_of, client_as, member):
    first, second = address_of(member), address_of(member)
    assert [Client().get(it).status_code for it in (first, second, "/plan/calendar.ics")] == [404, 200, 404]
    secret = second.partition("=")[2]
    assert secret not in str(CalendarFeed.objects.values()) + client_as(member).get("/plan/calendar/").text
    client_as(member).post("/plan/calendar/revoke/")
    assert Client().get(second).status_code == 404
    third = address_of(member)
    for member.is_active in (False, True):
        member.save()
        assert Client().get(third).status_code == 404


def test_a_fault_is_logged_without_the_secret(address_of, member, monkeypatch, caplog):
    address = address_of(member)
    monkeypatch.setattr(Calendar, "to_ical", lambda self: 1 / 0)
    assert Client(raise_request_exception=False).get(address).status_code == 500
    assert ("/plan/calendar.ics" in caplog.text, address.partition("=")[2] in caplog.text) == (True, False)
