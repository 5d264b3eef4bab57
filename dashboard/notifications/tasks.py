from django.conf import settings

from dashboard.background.leases import due_work
from dashboard.background.registry import Queue, Task, Work, every, register
from dashboard.notifications import inbox, mail
from dashboard.notifications.models import Notification


def _due_mail() -> list[Work]:
    return due_work(Notification.objects.all()) if settings.EMAIL_HOST else []


register(Task(Notification.TASK, Queue.DELIVERIES, mail.send, _due_mail))
every(3600, inbox.prune_notifications)
