"""Channels: their addresses, and delivery through Apprise to a receiver on loopback."""

import logging
import threading
from contextlib import ExitStack
from functools import partial

import pytest
from django.db import connection, transaction
from django.utils import timezone

from dashboard.accounts.models import AuditEntry
from dashboard.alerts import services
from dashboard.alerts.announcing import announce
from dashboard.alerts.models import Alert, Channel, Incident
from dashboard.base.transactions import writing
from dashboard.notifications.models import Notification
from tests.connections import held_open, meanwhile, only_on_postgres, until_one_waits
from tests.rigs.tasks import run_due
from tests.rigs.waiting import until
from tests.rigs.webhook import TOKEN


def tell(name="n0", topic="node", **more):
    with writing():
        announce(
            [Incident(topic=topic, name=name, cause="It is off.", path="/nodes/")], **{"is_recovery": False} | more
        )


def test_the_running_site_sends_an_alert_with_an_absolute_link(site, chat):
    tell()
    [message] = until(lambda: chat.received)
    assert message["title"] == "The node n0 is down"
    assert message["message"].startswith("It is off.\nhttp://")


def test_an_admin_adds_tests_changes_and_deletes_a_channel_on_the_page(client_as, admin, webhook, later):
    page = client_as(admin)
    page.post("/alerts/", {"name": "#lab", "address": f" <{webhook.address()}>\n", "topics": ["node"]})
    assert "its service took it" in page.post("/alerts/lab/test/", follow=True).text
    page.post("/alerts/lab/settings/", {"address": "", "topics": ["gpu"]})
    tell(), tell("GPU 0", "gpu"), later()
    assert webhook.titles == ["A test from Nodeyard", "GPU 0 is down"]
    webhook.status = 404
    assert "HTTP status 404" in page.post("/alerts/lab/test/", follow=True).text
    assert "No channels yet" in page.post("/alerts/lab/delete/", follow=True).text


def test_an_address_is_in_no_row_page_reply_or_log(chat, boss, client_as, admin, later, caplog):
    caplog.set_level(logging.INFO)
    chat.status = 500
    tell(), later()
    page, misspelt = client_as(admin), f"jsonn://127.0.0.1/{TOKEN}"
    replies = [
        *(page.get(path) for path in ("/alerts/", "/alerts/chat/settings/")),
        page.post("/alerts/", {"name": "chat", "address": chat.address()}),
        page.post("/alerts/", {"name": "other", "address": misspelt}),
        boss.put("/alert-channels/chat", json={"address": chat.address()}),
        boss.put("/alert-channels/chat", json={"address": misspelt, "topics": ["none"]}),
        boss.post("/alert-channels/chat/test"),
        boss.get("/alert-channels"),
    ]
    assert ("HTTP status 500" in replies[0].text, "HTTP status 500" in caplog.text) == (True, True)
    stored = [list(model.objects.values()) for model in (Channel, Alert, AuditEntry, Notification)]
    assert TOKEN not in f"{[reply.text for reply in replies]} {stored} {caplog.text}"


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        *((f"{scheme}://", "not the address") for scheme in ("syslog", "dbus", "gnome", "file", "mailto", "fcm")),
        ("just-a-token", "not the address"),
        ("https://chat.invalid/hook", "write jsons://"),
        ("slack://T1/B2/C3?template=/no/such/file", "option template"),
        ("workflows://chat.invalid/a/b?Template=/no/such/file", "option template"),
        ("json://127.0.0.1/?optional=yes", "option optional"),
        ("discord://1", "lacks a part"),
        ("json://[", "lacks a part"),
        ("json://a json://b", "one address"),
    ],
)
def test_an_address_that_is_no_service_or_touches_the_server_is_refused(boss, address, advice):
    reply = boss.post("/alert-channels", json={"name": "new", "address": address})
    assert (reply.status_code, advice in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("address", "scheme"),
    [
        ("https://hooks.slack.com/services/T000/B000/abcdefgh", "slack"),
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}", "discord"),
        ("https://chat.googleapis.com/v1/spaces/AAAA/messages?key=k&token=t", "gchat"),
        ("https://a.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke?sig=s1", "workflow"),
        ("NTFYS://push.invalid/lab", "ntfys"),
    ],
)
def test_an_address_is_taken_as_its_service_hands_it_out(address, scheme):
    assert services.checked_address(address)[1].removesuffix("s") == scheme.removesuffix("s")


def test_apprise_knows_every_scheme_that_is_allowed():
    from apprise import NotificationManager

    assert {scheme for scheme in services.SCHEMES if scheme not in NotificationManager()} == set()


@pytest.mark.parametrize("scheme", ["mmost", "gotify", "ntfy"])
def test_a_mention_reaches_no_self_hosted_service_as_one(boss, webhook, later, scheme):
    boss.put("/alert-channels/chat", json={"address": webhook.address(scheme)})
    tell("@all `n0`"), later()
    [message] = map(str, webhook.received)
    assert ("all" in message, set(message) & set("@`"), "github" in message) == (True, set(), False)


def test_a_failed_alert_is_tried_again_and_is_not_overtaken(chat, later):
    chat.status = 503
    tell(), later(minutes=1), tell(is_recovery=True)
    chat.status = 200
    later(seconds=119)
    assert chat.titles == []
    later(seconds=1), later(hours=1)
    assert (chat.titles, Channel.objects.get().error) == (["The node n0 is down", "The node n0 is back"], "")
    assert "That was 3 min ago." in chat.received[0]["message"]


@pytest.mark.parametrize("status", [401, 307])
def test_admins_hear_of_an_alert_that_is_given_up(chat, later, status):
    chat.status = status
    tell(topic="wait")
    for _ in range(6):
        later(minutes=32)
    told = Notification.objects.get()
    assert (told.title, f"status {status}" in told.text, Alert.objects.count()) == ("Alerts do not reach chat", True, 0)


def test_a_service_that_hangs_holds_no_transaction_and_is_given_up_on(transactional_db, chat, later, monkeypatch):
    monkeypatch.setattr(services, "SEND_SECONDS", 0.2)
    answered, ours, in_transaction = threading.Event(), connection.connection, []
    chat.meanwhile = lambda: (in_transaction.append(getattr(ours, "in_transaction", False)), answered.wait(20))
    tell(), later()
    answered.set()
    assert (until(lambda: in_transaction), "did not answer" in Channel.objects.get().error) == ([False], True)


def test_an_address_under_a_lost_key_is_asked_for_again_and_then_gets_what_waits(chat, boss, later):
    Channel.objects.update(encrypted_address="under another key")
    tell(), later()
    assert "Enter it again" in boss.get("/alert-channels/chat").json()["error"]
    boss.put("/alert-channels/chat", json={"address": chat.address()}), later()
    assert chat.titles == ["The node n0 is down"]


@only_on_postgres
def test_an_alert_that_is_stored_just_as_its_channel_is_found_empty_is_sent(transactional_db, chat):
    Channel.objects.update(due_at=timezone.now())
    with ExitStack() as later, held_open(transaction.atomic(), tell):
        later.enter_context(meanwhile(partial(run_due, Channel.TASK)))
        until_one_waits()
    assert chat.titles == ["The node n0 is down"]


@only_on_postgres
def test_an_alert_is_delivered_while_the_fleet_is_locked(transactional_db, chat):
    tell()
    with held_open(transaction.atomic(), Channel.objects.count):
        run_due(Channel.TASK)
        assert (chat.titles, Alert.objects.count()) == (["The node n0 is down"], 0)
