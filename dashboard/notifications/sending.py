"""How the other apps tell a user something."""

from contextlib import AbstractContextManager

from django.conf import settings
from django.utils import timezone

from dashboard.accounts.models import MailTopic, Role, User
from dashboard.base.transactions import recording
from dashboard.live.topics import publish
from dashboard.notifications.models import Notification


def changing_inbox(user_id: int) -> AbstractContextManager[None]:
    """Around every change to what a user's notifications say, or to which there are."""
    return recording(f"inbox {user_id}")


def announce_change(user_id: int) -> None:
    publish(f"notifications:{user_id}")


def admin_ids() -> list[int]:
    return list(User.objects.filter(role=Role.ADMIN, is_active=True).values_list("pk", flat=True))


def notify(
    user_id: int,
    *,
    key: str,
    title: str,
    text: str,
    path: str,
    action: str = "Open",
    urgent: bool = False,
    simulated: bool = False,
    topic: MailTopic = MailTopic.PROBLEM,
) -> None:
    """Tell a user once per `key`, with a link named `action` to the site path `path`.

    It only writes a row, so it belongs inside the transaction of the change that it reports.
    """
    if Notification.objects.filter(user=user_id, key=key).exists():  # so that a repeat takes no lock
        return
    content = {"title": title, "text": text, "path": path, "action": action, "urgent": urgent, "simulated": simulated}
    mail = {"topic": topic, "due_at": timezone.now() if settings.EMAIL_HOST else None}
    with changing_inbox(user_id):
        _, is_new = Notification.objects.get_or_create(user_id=user_id, key=key, defaults=content | mail)
        if is_new:
            announce_change(user_id)


def notify_admins(*, key: str, title: str, text: str, path: str, urgent: bool = True) -> None:
    """Of the fleet, as `notify` tells one user."""
    for user_id in admin_ids():
        notify(user_id, key=key, title=title, text=text, path=path, urgent=urgent, topic=MailTopic.FLEET)
