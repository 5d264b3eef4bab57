"""Sends a notification to its user's e-mail address."""

import logging
from datetime import datetime, timedelta
from smtplib import SMTPResponseException

from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone
from django.utils.encoding import force_str
from django.utils.text import Truncator

from dashboard.background.leases import Lease, leased
from dashboard.base.installation import site_url
from dashboard.notifications.mentions import NAMES_IN_TITLE
from dashboard.notifications.models import MOMENT, Notification
from dashboard.notifications.sending import announce_change
from scheduler_core.model.durations import duration_text, moment_text

RETRY_MINUTES = (1, 2, 4, 8, 16)
# After a long pause of the server or of its mail setting, old news would only mislead.
TOO_OLD = timedelta(hours=2)
SUBJECT_LENGTH = 150

logger = logging.getLogger(__name__)


def send(notification_id: int) -> None:
    with leased(Notification, notification_id) as lease:
        if not lease:
            return
        notification, user = lease.row, lease.row.user
        is_wanted = user.email and user.is_active and notification.topic not in user.unmailed_topics
        if not is_wanted or timezone.now() - notification.created_at > TOO_OLD:
            lease.release(None)
            return
        try:
            _message(notification).send()
        except SMTPResponseException as error:
            _note_failure(lease, f"{error.smtp_code} {force_str(error.smtp_error, errors='replace')}")
        except (OSError, ValueError) as error:  # smtplib's other errors, and ssl's, are OSErrors
            _note_failure(lease, str(error))
        else:
            lease.release(None, mail_attempts=notification.mail_attempts + 1, mail_error="")
        announce_change(user.pk)


def _note_failure(lease: Lease[Notification], cause: str) -> None:
    earlier = lease.row.mail_attempts
    retry_at = timezone.now() + timedelta(minutes=RETRY_MINUTES[earlier]) if earlier < len(RETRY_MINUTES) else None
    logger.warning("Mail to %s failed and %s tried again: %s", lease.row.user, "is" if retry_at else "is not", cause)
    lease.release(retry_at, mail_attempts=earlier + 1, mail_error=cause)


def _text(notification: Notification) -> list[str]:
    """A mail has no clock of its reader's, so it also says how far off the moment is."""
    text = notification.text
    if notification.moment:
        text = text.replace(MOMENT, f"{moment_text(notification.moment)} ({_from_now(notification.moment)})", 1)
    names = list(notification.mentions.order_by("pk").values_list("name", flat=True))
    return [text, f"All of them: {', '.join(names)}"] if len(names) > NAMES_IN_TITLE else [text]


def _from_now(moment: datetime) -> str:
    ahead = (moment - timezone.now()).total_seconds()
    seconds = max(abs(ahead), 1)
    length = duration_text(round(seconds / 60) * 60 if seconds > 90 else round(seconds))
    return f"in {length}" if ahead >= 0 else f"{length} ago"


def _message(notification: Notification) -> EmailMessage:
    title = f"Simulated: {notification.title}" if notification.simulated else notification.title
    site = site_url()
    paragraphs = [
        title,
        *_text(notification),
        f"{notification.action}: {site}{reverse('notifications:follow', args=[notification.pk])}",
        f"To choose which e-mails you get, open {site}{reverse('accounts:profile')}",
    ]
    # Mail programs decode what follows "=?" in a header.
    subject = Truncator(" ".join(title.split()).replace("=?", "= ?")).chars(SUBJECT_LENGTH)
    return EmailMessage(
        f"[Nodeyard] {subject}",
        "\n\n".join(paragraphs),
        to=[notification.user.email],
        headers={"Auto-Submitted": "auto-generated"},  # so that no out-of-office reply comes back
    )
