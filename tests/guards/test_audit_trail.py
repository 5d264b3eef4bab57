"""Compares the database before and after each request, so that no route can change something and record nothing."""

import copy
import re

import pytest
import time_machine
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.utils import timezone

from dashboard.accounts.models import AuditEntry
from dashboard.machines.scheduling.queue import admit_when_changed
from tests.clients import Filled
from tests.guards.changes import CHANGES, NO_CHANGES
from tests.guards.walking import request
from tests.guards.who_may import ROUTES
from tests.guards.world import undone

pytestmark = pytest.mark.slow

NOT_AUDITED = {
    "accounts.AuditEntry": "the trail itself",
    "admin.LogEntry": "the admin's History, which is a record too",
    "sessions.Session": "a browser's own state",
    "background.Heartbeat": "whichever request first needs this computer's name registers it",
    "inventory.FleetState": "a counter that whoever takes the fleet's lock moves on",
    "machines.QueueState": "what the queue's last pass saw, and a launch or a start begins with a pass",
    "notifications.Notification": "reading and dismissing one's own messages",
    "machines.Shortage": "the statistics of refused launches",
}
# Signing out is recorded, and changes only the session. tests/dashboard/teams has its entry.
SIGN_OUT = ("/accounts/logout/", "/admin/logout/")
# Their rows are written anew whenever their template is saved.
WITHOUT_ID = ("catalog.NodeTemplateLabel", "catalog.NodeTemplateAccelerator", "catalog.NodeTemplateDisk")


@pytest.fixture(autouse=True)
def _time_stands_still():
    with time_machine.travel(timezone.now(), tick=False):
        yield


def contents():
    found = {}
    with connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            if model._meta.label not in NOT_AUDITED:
                cursor.execute(f"SELECT * FROM {model._meta.db_table}")
                first = 1 if model._meta.label in WITHOUT_ID else 0
                found[model._meta.label] = {repr(row[first:]) for row in cursor.fetchall()}
    return found


def changed_since(before):
    return [label for label, rows in contents().items() if rows != before[label]]


def outcome(send):
    """The models whose rows the request changed, and the entries that it left."""
    admit_when_changed()  # or the request would make that pass for what came before it
    before, last = contents(), AuditEntry.objects.first().pk
    send()
    return changed_since(before), list(AuditEntry.objects.filter(pk__gt=last))


def prepared(world, change, edited=True):
    """Sends the same request each time that it is called."""
    body = change.body | (change.first(world) or {})
    client = world.browser(change.person, raise_request_exception=False)
    if change.edits is not None:
        body = Filled(client.get(change.route.format_map(world.ids))).data | body | (change.edits if edited else {})
    return lambda: request(world, client, change.method, change.route, body)


def name_of(change):
    return f"{change.method} {change.route}"


def test_every_route_that_takes_more_than_get_has_a_change_to_try_or_a_reason():
    """The table of routes is complete, or test_every_route fails. Every page of Django's admin takes a POST."""
    taken = {
        (method, route)
        for route, rules in ROUTES.items()
        for method in rules.keys() - {"GET", "*"}
        if not route.startswith("/admin/") or re.search("/(add|change|delete|password)/$", route)
    }
    tried = {(change.method, change.route) for change in CHANGES}
    assert {route for _, route in taken - tried} == NO_CHANGES.keys() | {"/accounts/logout/"}


@pytest.mark.parametrize("change", CHANGES, ids=name_of)
def test_a_change_leaves_one_entry_of_its_user_and_sending_it_again_only_if_that_changes_more(world, change):
    send = prepared(world, change)
    changed, entries = outcome(send)
    assert changed
    [entry] = entries
    assert entry.user == world.users.get(change.person, entry.user) is not None
    assert not world.secrets_in(f"{entry} {entry.fields} {entry.detail}", "admin")
    changed, entries = outcome(send)
    assert len(entries) == bool(changed), (changed, entries)


@pytest.mark.parametrize("change", CHANGES, ids=name_of)
def test_a_change_whose_entry_cannot_be_written_is_not_made(world, change):
    def refuse_entries(execute, sql, *more):
        if sql.startswith(f'INSERT INTO "{AuditEntry._meta.db_table}"'):
            raise RuntimeError("The disk is full.")
        return execute(sql, *more)

    send = prepared(world, change)
    before = contents()
    with connection.execute_wrapper(refuse_entries):
        assert send().status_code == 500
    assert changed_since(before) == []


@pytest.mark.parametrize("change", [one for one in CHANGES if one.edits and "/add/" not in one.route], ids=name_of)
def test_a_form_saved_untouched_changes_and_records_nothing(world, change):
    assert outcome(prepared(world, change, edited=False)) == ([], [])
    assert not LogEntry.objects.exists()


@pytest.mark.parametrize("person", ["owner", "admin"])
def test_whatever_else_a_route_is_sent_it_records_exactly_if_it_changes_something(world, person):
    client, faults = world.browser(person), []
    before, count = contents(), AuditEntry.objects.count()
    for route, rules in ROUTES.items():
        for method in {"GET", *rules} - {"*"} if route not in SIGN_OUT else ():
            cookies = copy.deepcopy(client.cookies)
            with undone() as writes:
                request(world, client, method, route)
                changed = changed_since(before) if writes else []
                if (entries := AuditEntry.objects.count() - count) != bool(changed):
                    faults.append(f"{method} {route} changed {changed} and left {entries} entries")
            client.cookies = cookies
    assert not faults, "\n".join(faults)
