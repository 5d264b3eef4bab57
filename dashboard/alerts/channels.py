"""What an admin does to the team's alert channels."""

from collections.abc import Collection

from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.audit import State, record, record_addition, record_change
from dashboard.alerts.delivery import send
from dashboard.alerts.models import Alert, Channel, Topic
from dashboard.alerts.services import checked_address
from dashboard.background.models import start_when_due
from dashboard.base.encryption import encrypt
from dashboard.base.names import is_name, require_name
from dashboard.base.refusals import Conflict, NotFound
from dashboard.base.transactions import lock_row, recording
from dashboard.live.topics import publish

MAX_CHANNELS = 20


def channel_named(name: str) -> Channel:
    if is_name(name) and (channel := Channel.objects.filter(name__iexact=name).first()):
        return channel
    raise NotFound(f"There is no alert channel named {name[:63]}.")


def _locked_channel(name: str) -> Channel:
    lock_row(Channel, channel_named(name).pk)
    return channel_named(name)


def sealed(address: str) -> dict[str, str]:
    """A channel's fields for this address. Call it before a transaction, since loading Apprise takes a second."""
    address, scheme = checked_address(address)
    return {"encrypted_address": encrypt(address), "scheme": scheme}


def add_channel(name: str, address: dict[str, str], topics: Collection[str]) -> Channel:
    """`address` is `sealed`."""
    name = name.strip().removeprefix("#")
    require_name(name, of="channel")
    with recording("alert channels"):
        if taken := Channel.objects.filter(name__iexact=name).first():
            raise Conflict(f"There is a channel named {taken} already.", fields=["name"])
        if Channel.objects.count() >= MAX_CHANNELS:
            raise Conflict(f"There are {MAX_CHANNELS} channels already. Delete one first.", fields=["name"])
        channel = Channel.objects.create(name=name, topics=_in_order(topics), **address)
        record_addition("added alert channel", name, _state_of(channel), shown=["topics"])
        publish("alerts")
    return channel


def change_channel(name: str, address: dict[str, str], topics: Collection[str]) -> Channel:
    """`address` is `sealed`, or empty to keep it. A new one is at once sent what waits."""
    with recording():
        before = _locked_channel(name)
        fresh_start = {"error": "", "due_at": timezone.now()} if address else {}
        Channel.objects.filter(pk=before.pk).update(topics=_in_order(topics), **address, **fresh_start)
        start_when_due([channel := channel_named(name)])
        record_change("changed alert channel", channel.name, _state_of(before), _state_of(channel), shown=["topics"])
        publish("alerts")
    return channel


def delete_channel(name: str) -> None:
    with recording():
        channel = _locked_channel(name)
        channel.delete()
        record("deleted alert channel", channel.name)
        publish("alerts")


def send_test(name: str) -> str:
    """Returns why it failed, or nothing."""
    channel = channel_named(name)
    text = f"An admin is trying the channel {channel.name}. Nothing is wrong."
    return send(channel, Alert(title="A test from Nodeyard", text=text, path=reverse("alerts:list"), is_recovery=True))


def _in_order(topics: Collection[str]) -> list[str]:
    return [topic for topic in Topic.values if topic in topics]


def _state_of(channel: Channel) -> State:
    return {"address": channel.encrypted_address, "topics": set(channel.topics)}
