"""Sends a channel's alerts, oldest first, so that no recovery overtakes its incident."""

import logging
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from dashboard.alerts import services
from dashboard.alerts.models import Alert, Channel
from dashboard.background.leases import Lease, leased
from dashboard.base.encryption import decrypt
from dashboard.base.installation import site_url
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import recording_or_writing
from dashboard.live.topics import publish
from dashboard.notifications.sending import notify_admins
from scheduler_core.model.durations import duration_text

RETRY_MINUTES = (1, 2, 4, 8, 16, 32)
LATE = timedelta(minutes=2)
TOO_OLD = timedelta(hours=6)

logger = logging.getLogger(__name__)


def send(channel: Channel, alert: Alert) -> str:
    """Returns why it failed, or nothing. Never call it inside a transaction."""
    text, age = alert.text, timezone.now() - alert.created_at
    if age >= LATE:
        text += f"\nThat was {duration_text(age.total_seconds() // 60 * 60)} ago."
    try:
        address = decrypt(channel.encrypted_address)
        services.send(address, alert.title, text, site_url() + alert.path, is_trouble=not alert.is_recovery)
    except Conflict:
        return "Its address was encrypted under another secret key. Enter it again."
    except services.NotSent as error:
        return str(error)
    return ""


def deliver(channel_id: int) -> None:
    with leased(Channel, channel_id) as lease:
        if lease is None:
            return
        channel = lease.row
        alert = channel.alerts.filter(created_at__gt=timezone.now() - TOO_OLD).order_by("pk").first()
        error = send(channel, alert) if alert else ""
        _record(lease, alert, error)


@recording_or_writing
def _record(lease: Lease[Channel], alert: Alert | None, error: str) -> None:
    if not lease.lock():
        return
    channel, now = lease.row, timezone.now()
    channel.alerts.filter(created_at__lte=now - TOO_OLD).delete()
    publish("alerts")
    if alert is None:
        lease.release(now if channel.alerts.exists() else None)  # one may have been on its way in
        return
    row = channel.alerts.filter(pk=alert.pk)
    if error:
        logger.warning("An alert to the channel %s failed: %s", channel.name, error)
    if error and alert.failures < len(RETRY_MINUTES):
        row.update(failures=alert.failures + 1)
        lease.release(now + timedelta(minutes=RETRY_MINUTES[alert.failures]), error=error)
        return
    row.delete()
    if error:
        _tell_admins(channel, error)
    lease.release(now if channel.alerts.exists() else None, error=error, sent_at=channel.sent_at if error else now)


def _tell_admins(channel: Channel, error: str) -> None:
    notify_admins(
        key=f"channel:{channel.pk}:{timezone.now():%Y%m%d}",
        title=f"Alerts do not reach {channel.name}",
        text=f"One was given up after an hour of tries. {error}",
        path=reverse("alerts:list"),
    )
