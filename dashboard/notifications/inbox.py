"""A user's notifications after they were sent: reading them, and forgetting old ones."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.notifications.models import Notification
from dashboard.notifications.sending import announce_change, changing_inbox

KEPT_DAYS = 30


def newest_first(user: User) -> QuerySet[Notification]:
    return Notification.objects.filter(user=user).order_by("-pk")


def unread(user: User) -> QuerySet[Notification]:
    return newest_first(user).filter(read=False)


def mark_read(user: User, **which: int) -> None:
    with changing_inbox(user.pk):
        if unread(user).filter(**which).update(read=True):
            announce_change(user.pk)


def prune_notifications() -> None:
    old = Notification.objects.filter(created_at__lt=timezone.now() - timedelta(days=KEPT_DAYS))
    for user_id in old.values_list("user", flat=True).distinct():
        with changing_inbox(user_id):
            old.filter(user=user_id).delete()
