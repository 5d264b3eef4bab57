from django.db import models
from django.utils import timezone

from dashboard.accounts.models import MailTopic, User
from dashboard.background.models import Leased
from dashboard.background.registry import Work

MOMENT = "{moment}"


class Notification(Leased):
    """One thing told to one user. It is due for as long as its e-mail is still to be sent."""

    user = models.ForeignKey(User, models.CASCADE, related_name="notifications")
    key = models.TextField()
    title = models.TextField()
    text = models.TextField()
    moment = models.DateTimeField(null=True)  # stands for {moment} in the text, on the reader's own clock
    path = models.TextField()
    action = models.TextField()  # the word on the link to `path`
    urgent = models.BooleanField()
    simulated = models.BooleanField()
    topic = models.CharField(max_length=10, choices=MailTopic, default=MailTopic.PROBLEM)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # For one that may name several things: its title with "{names}" and "{is|are}" still in it, and its link then.
    title_pattern = models.TextField(blank=True, default="")
    path_for_many = models.TextField(blank=True, default="")
    read = models.BooleanField(default=False)
    mail_attempts = models.PositiveSmallIntegerField(default=0)
    mail_error = models.TextField(blank=True)  # why the last attempt failed

    TASK = "send_mail"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_notification_per_key")]

    def __str__(self) -> str:
        return self.title

    def work(self) -> Work:
        return Work(self.pk, waits_on="mail")

    @property
    def text_parts(self) -> list[str]:
        """What comes before and after its moment."""
        return self.text.split(MOMENT, 1) if self.moment else [self.text]


class Mention(models.Model):
    """One of the things that a notification names."""

    notification = models.ForeignKey(Notification, models.CASCADE, related_name="mentions")
    thing_id = models.UUIDField(db_index=True)
    name = models.TextField()
    path = models.TextField()
    fact = models.TextField(blank=True)  # which is retracted when it changes; empty for something that has happened

    def __str__(self) -> str:
        return self.name
