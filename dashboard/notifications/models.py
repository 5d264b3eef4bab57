from django.db import models
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.background.models import Leased


class Notification(Leased):
    """One thing told to one user. It is due for as long as its e-mail is still to be sent."""

    user = models.ForeignKey(User, models.CASCADE, related_name="notifications")
    key = models.TextField()
    title = models.TextField()
    text = models.TextField()
    path = models.TextField()
    action = models.TextField()  # the word on the link to `path`
    urgent = models.BooleanField()
    simulated = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    read = models.BooleanField(default=False)
    mail_attempts = models.PositiveSmallIntegerField(default=0)
    mail_error = models.TextField(blank=True)  # why the last attempt failed

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_notification_per_key")]

    def __str__(self) -> str:
        return self.title
