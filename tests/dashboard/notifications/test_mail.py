"""Mail, against a real SMTP server on loopback."""

import email
import email.policy
import queue
import socket
from datetime import timedelta
from uuid import uuid4

import pytest
import time_machine
from aiosmtpd.controller import Controller
from django.core.mail.utils import DNS_NAME
from django.db.models.signals import post_save
from django.utils import timezone

from dashboard.accounts.models import MailTopic
from dashboard.notifications import mentions
from dashboard.notifications.models import Mention, Notification
from tests.rigs.notifications import tell
from tests.rigs.tasks import due, run_due


class Mailbox:
    def __init__(self):
        self.answer, self.received = "250 OK", queue.Queue()

    async def handle_DATA(self, server, session, envelope):
        self.received.put((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return self.answer


@pytest.fixture
def mailbox(settings, member, monkeypatch):
    monkeypatch.setattr(DNS_NAME, "_fqdn", "localhost", raising=False)  # finding it out may ask a name server
    with socket.create_server(("127.0.0.1", 0)) as free:
        settings.EMAIL_HOST, settings.EMAIL_PORT = free.getsockname()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.DEFAULT_FROM_EMAIL = "Nodeyard <nodeyard@example.org>"
    member.email = "member@example.org"
    member.save()
    server = Controller(Mailbox(), settings.EMAIL_HOST, settings.EMAIL_PORT, server_hostname="localhost")
    server.start()
    yield server.handler
    server.stop()


def send_due():
    run_due(Notification.TASK)


def test_the_running_site_mails_a_notification_with_an_absolute_link(site, mailbox, member):
    notification = tell(member, simulated=True)
    recipients, message = mailbox.received.get(timeout=20)
    assert (recipients, message["From"]) == (["member@example.org"], "Nodeyard <nodeyard@example.org>")
    assert message["Subject"] == "[Nodeyard] Simulated: train expires in an hour"
    assert f"Extend: {site}/notifications/{notification.pk}/" in message.get_content()


@pytest.mark.parametrize(
    ("title", "subject"),
    [("größe\r\nBcc: ci@example.org", "größe Bcc: ci@example.org"), ("=?utf-8?q?a?=", "= ?utf-8?q?a?=")],
)
def test_a_title_stays_text_in_the_header(mailbox, member, title, subject):
    tell(member, title)
    send_due()
    recipients, message = mailbox.received.get_nowait()
    assert (recipients, message["Bcc"], message["Subject"]) == (["member@example.org"], None, f"[Nodeyard] {subject}")


@pytest.mark.parametrize(
    ("text", "minutes", "said"),
    [
        ("It is stopped at {moment}.", 30, "It is stopped at 2030-01-01 12:30 UTC (in 30 min)."),
        ("It has been idle since {moment}.", -120, "It has been idle since 2030-01-01 10:00 UTC (2 h ago)."),
    ],
)
def test_a_moment_is_worded_wherever_it_stands(mailbox, member, text, minutes, said):
    with time_machine.travel("2030-01-01T12:00Z", tick=False):
        tell(member, text=text)
        member.notifications.update(moment=timezone.now() + timedelta(minutes=minutes))
        send_due()
    assert said in mailbox.received.get_nowait()[1].get_content()


def test_a_refused_mail_is_tried_at_growing_intervals_and_then_shown_as_not_sent(mailbox, member, client_as):
    mailbox.answer, tried_at = "451 Try later", []
    with time_machine.travel(timezone.now(), tick=False) as clock:
        tell(member)
        for minute in range(100):
            send_due()
            tried_at += [minute] * (mailbox.received.qsize() - len(tried_at))
            clock.shift(timedelta(minutes=1))
    assert tried_at == [0, 1, 3, 7, 15, 31]
    assert "The e-mail was not sent: 451 Try later" in client_as(member).get("/notifications/").text


def test_a_silent_server_is_given_up_on_and_the_retry_sends_once(mailbox, member, settings):
    notification, working_port = tell(member), settings.EMAIL_PORT
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.EMAIL_PORT, settings.EMAIL_TIMEOUT = silent.getsockname()[1], 0.1
        send_due()
    notification.refresh_from_db()
    assert "timed out" in notification.mail_error
    settings.EMAIL_PORT, settings.EMAIL_TIMEOUT = working_port, 15
    with time_machine.travel(notification.due_at):
        send_due()
    notification.refresh_from_db()
    assert (mailbox.received.qsize(), notification.mail_error, notification.due_at) == (1, "", None)


def test_no_mail_goes_without_an_address_from_before_the_setting_or_for_old_news(mailbox, member, admin, settings):
    tell(admin, "no address")
    with time_machine.travel(timezone.now() - timedelta(hours=3)):
        tell(member, "old")
    settings.EMAIL_HOST = ""
    tell(member, "before the setting")
    settings.EMAIL_HOST = "127.0.0.1"
    send_due()
    assert (mailbox.received.qsize(), due(Notification.TASK)) == (0, [])


def test_a_disabled_user_gets_no_mail(mailbox, member):
    tell(member)
    member.is_active = False
    member.save()
    send_due()
    assert (mailbox.received.qsize(), due(Notification.TASK)) == (0, [])


def test_only_the_chosen_topics_are_mailed_and_all_reach_the_inbox(mailbox, member, client_as):
    page = client_as(member)
    assert page.get("/accounts/profile/").text.count('name="topics"') == len(MailTopic) - 1
    page.post("/accounts/profile/mail-topics/", {"topics": ["problem"]})
    for topic in (MailTopic.READY, MailTopic.PROBLEM, MailTopic.FLEET):  # the last was not put to a member
        tell(member, topic.value, topic=topic)
    send_due()
    subjects = [message["Subject"] for _, message in mailbox.received.queue]
    assert (sorted(subjects), member.notifications.count()) == (["[Nodeyard] fleet", "[Nodeyard] problem"], 3)


def test_what_joins_a_notification_just_as_it_is_mailed_is_named_in_a_second_mail(mailbox, member):
    def mention(name):
        news = mentions.News("{names} {is|are} stopped", "By its time limit.", "/machines/")
        mentions.tell(member.pk, news, Mention(thing_id=uuid4(), name=name, path="/machines/"))

    def mail_meanwhile(**signal):
        send_due()

    mention("one")
    post_save.connect(mail_meanwhile, sender=Mention)
    mention("two")
    post_save.disconnect(mail_meanwhile, sender=Mention)
    with time_machine.travel(timezone.now() + mentions.GATHER_FOR):
        send_due()
    subjects = [message["Subject"] for _, message in mailbox.received.queue]
    assert subjects == ["[Nodeyard] one is stopped", "[Nodeyard] one and two are stopped"]
