from dashboard.notifications.models import Notification
from dashboard.notifications.sending import notify


def tell(user, title="train expires in an hour", **fields):
    fields = {"key": title, "text": "Its files are deleted with it.", "path": "/machines/", "action": "Extend"} | fields
    notify(user.pk, title=title, **fields)
    return Notification.objects.get(user=user, key=fields["key"])
