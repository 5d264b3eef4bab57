"""On PostgreSQL, what changes no capacity goes on while another connection has the fleet's lock, and loses nothing."""

from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

import pytest
from django.contrib.sessions.models import Session
from django.db import transaction
from django.test import Client
from django.utils import timezone

from dashboard.accounts.models import AuditEntry, CalendarFeed, User
from dashboard.accounts.sign_in_links import make_link
from dashboard.accounts.tokens import make_token
from dashboard.alerts.channels import add_channel, change_channel, sealed
from dashboard.alerts.incidents import survey
from dashboard.alerts.models import Channel, Incident
from dashboard.background.leases import renew_held
from dashboard.base.installation import installation
from dashboard.base.transactions import lock_row, recording, update_each, writing
from dashboard.inventory.models import Claim, Orphan, Source
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.idleness import note_work
from dashboard.machines.logs import read_log
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.reconcile import reconcile
from dashboard.machines.tasks import follow
from dashboard.notifications.inbox import mark_read, prune_notifications
from dashboard.notifications.sending import changing_inbox, notify
from dashboard.operations.pruning import prune
from dashboard.samples import store
from dashboard.samples.recording import record_machines
from dashboard.samples.subjects import machine_subject
from dashboard.timeline.calendar_feed import make_address, revoke_address
from scheduler_core.model.output import Output
from scheduler_core.model.use import MachineUse
from tests.clients import ApiClient
from tests.connections import held_open, in_threads, meanwhile, only_on_postgres, until_one_waits
from tests.rigs.webhook import webhook  # noqa: F401

pytestmark = [only_on_postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def fleet_locked(transactional_db, monkeypatch):
    """As by a frozen process. Whoever asks for the lock fails at once."""
    installation()  # as the first start makes it
    monkeypatch.setattr("dashboard.base.postgres.base.LOCK_WAIT_SECONDS", 0.5)
    return lambda: held_open(transaction.atomic())


def row_of(machine):
    return Machine.objects.filter(pk=machine["id"])


def test_people_sign_in_and_read_their_notifications(member, fleet_locked):
    member.set_password("a long phrase")
    member.save()
    link, browser = make_link(member), Client()
    with fleet_locked():
        assert browser.get(link).status_code == 302
        assert browser.post("/accounts/logout/").status_code == 302
        assert browser.post("/accounts/login/", {"username": "member", "password": "wrong"}).status_code == 200
        assert browser.post("/accounts/login/", {"username": "member", "password": "a long phrase"}).status_code == 302
        assert ApiClient(make_token(member, "new")).get("/me").status_code == 200
        notify(member.pk, key="k", title="News", text="", path="/")
        mark_read(member), prune_notifications()
    assert member.notifications.get().read
    assert AuditEntry.objects.filter(action="signed in").count() == 2
    member.save()  # as it was read before the sign-in
    assert User.objects.get().last_login


def test_a_machine_comes_up_and_its_events_log_use_and_alert_are_stored(world, launch, member, fleet_locked):
    machine = row_of(launch(machine={"startup_script": "echo hello"})).get()
    world.follow = lambda *asked, may_start: Output("exited", 3, b"hello\n")
    world.report = {"alert": "Its disk is failing."}
    with fleet_locked():
        reconcile(machine.id), follow(machine.id), note_work(machine.id)
        record_machines([(machine, MachineUse(1.5, 2, ()))], now := timezone.now())
    machine.refresh_from_db()
    assert (machine.state, machine.script_exit_code, machine.lease_until) == ("running", 3, None)
    assert machine.worked_at
    assert "Running" in [event.title for event in machine.events.all()]
    assert read_log(machine.id).data == b"hello\n"
    assert member.notifications.count() == 2
    assert store.latest([machine_subject(machine.id)], now.timestamp())


@pytest.fixture
def orphan(world, admin, clock, webhook):  # noqa: F811
    """Something that is wrong, and a channel that is told of it."""
    Orphan.objects.create(source=Source.objects.get(), attempt_id="stray")
    return add_channel("chat", sealed(webhook.address()), ["orphan"])


def test_an_incident_is_opened_told_once_and_closed(orphan, clock, fleet_locked):
    with fleet_locked():
        survey(), clock.shift(timedelta(minutes=1)), survey(), survey()
    assert [alert.title for alert in orphan.alerts.all()] == ["The machine stray on lab has no record"]
    Orphan.objects.all().delete()
    with fleet_locked():
        survey(), clock.shift(timedelta(minutes=1)), survey()
    assert not Incident.objects.exists()


def test_two_surveys_that_wait_for_a_channel_tell_it_once(orphan, clock):
    survey(), clock.shift(timedelta(minutes=1))
    with ExitStack() as later, held_open(recording(), partial(lock_row, Channel, orphan.pk)):
        later.enter_context(meanwhile(partial(in_threads, survey, survey)))
        until_one_waits()
    assert orphan.alerts.count() == 1


def test_channels_and_calendar_addresses_change_and_old_rows_go(admin, api_as, client_as, webhook, fleet_locked):  # noqa: F811
    api, browser = api_as(admin), client_as(admin)
    Session.objects.create(session_key="old", session_data="", expire_date=timezone.now())
    with fleet_locked():
        assert api.post("/alert-channels", json={"name": "chat", "address": webhook.address()}).status_code == 201
        assert change_channel("chat", {}, ["node"]).topics == ["node"]
        assert api.delete("/alert-channels/chat").status_code == 204
        assert browser.get(make_address(admin)).status_code == 200
        revoke_address(admin), prune()
    assert (Channel.objects.count(), CalendarFeed.objects.count(), Session.objects.count()) == (0, 0, 1)


def test_capacity_is_freed_only_under_the_lock_and_each_event_is_stored_once(world, start, member):
    machine = row_of(start()).get()
    delete_machine(member, machine.id)
    world.machines.clear()  # so that the reconcile learns it only in its transaction
    with ExitStack() as later, held_open(transaction.atomic()):
        later.enter_context(meanwhile(partial(reconcile, machine.id)))
        until_one_waits()
        assert Claim.objects.exists()
    assert not Claim.objects.exists()
    assert [event.title for event in machine.events.all()][-2:] == ["Deleting", "Deleted"]


def test_a_reconcile_waits_for_whoever_has_read_its_machine_to_change_it(world, launch):
    row = row_of(launch())

    def delete(machine):
        (change := MachineChange(machine)).move_to(machine.progress.to("deleting", change.now))
        save_changes([change])

    with ExitStack() as later, ExitStack() as placer:
        world.during["create"] = lambda: placer.enter_context(held_open(writing(), row.get, delete))
        later.enter_context(meanwhile(partial(reconcile, row.get().id)))
        until_one_waits()
    assert (row.get().state, row.get().has_run) == ("deleting", False)


def test_leases_are_renewed_without_waiting_for_a_machine_that_a_frozen_process_holds(world, launch, fleet_locked):
    row = row_of(launch())

    def renew():
        with held_open(writing(), row.get):
            renew_held()

    world.during["create"] = renew
    reconcile(row.get().id)
    assert row.get().state == "running"


def test_a_delete_sees_what_a_reconcile_was_still_storing(world, launch, member):
    row = row_of(launch())
    with ExitStack() as later, held_open(recording(), lambda: row.update(state="running", has_run=True)):
        deleted = later.enter_context(meanwhile(partial(delete_machine, member, row.get().id)))
        until_one_waits()
    assert (deleted.result().state, deleted.result().has_run) == ("deleting", True)
    assert row.get().has_run


def test_a_reconcile_lets_go_of_its_machine_before_it_waits_for_an_inbox(world, launch, member):
    """Or it would deadlock with a placer that has told the same user something, and comes to this machine next."""
    row, world.report = row_of(launch()), {"alert": "Its disk is failing."}

    @contextmanager
    def placing():
        with transaction.atomic(), changing_inbox(member.pk):
            yield
            row.select_for_update(nowait=True).get()

    with ExitStack() as later, ExitStack() as placer:
        world.during["create"] = lambda: placer.enter_context(held_open(placing()))
        later.enter_context(meanwhile(partial(reconcile, row.get().id)))
        until_one_waits()
    assert (row.get().state, member.notifications.count()) == ("running", 1)


def test_one_locked_row_keeps_no_other_from_being_updated(world, launch):
    locked, free = row_of(launch()), row_of(launch())
    with ExitStack() as later, held_open(recording(), partial(lock_row, Machine, locked.get().pk)):
        later.enter_context(meanwhile(partial(update_each, Machine.objects.all(), step="Woken")))
        until_one_waits()
        assert (locked.get().step, free.get().step) == ("", "Woken")
    assert locked.get().step == "Woken"
