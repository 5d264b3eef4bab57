from django.db import models
from django.utils import timezone

from dashboard.background.models import Leased
from dashboard.background.registry import Work


class Topic(models.TextChoices):
    NODE = "node", "A node is down, or back"
    GPU = "gpu", "A GPU is down, or back"
    SOURCE = "source", "A source cannot be read, or can again"
    ORPHAN = "orphan", "An orphan is found"
    BUDGET = "budget", "A budget is nearly or wholly spent"
    WAIT = "wait", "A launch has waited for an hour"


class Channel(Leased):
    """Where alerts go. It is due for as long as it has alerts to send."""

    name = models.TextField(unique=True)
    encrypted_address = models.TextField()
    scheme = models.TextField()  # all that is ever shown of the address: even its host may be the secret
    topics = models.JSONField()
    sent_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)  # why the last try failed

    TASK = "deliver_alert"

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def work(self) -> Work:
        return Work(self.pk, waits_on=str(self.pk))

    @property
    def masked_address(self) -> str:
        return f"{self.scheme}://…"


class Alert(models.Model):
    """One message that a channel has yet to send."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="alerts")
    title = models.TextField()
    text = models.TextField()
    path = models.TextField()
    is_recovery = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)
    failures = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return self.title


class Incident(models.Model):
    """One thing that is wrong, from when it was first seen until it has stayed right for a while."""

    topic = models.CharField(max_length=10, choices=Topic)
    key = models.TextField()
    name = models.TextField()
    cause = models.TextField()
    path = models.TextField()
    began_at = models.DateTimeField()
    is_told = models.BooleanField(default=False)
    over_since = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "key"], name="one_incident_per_key")]

    def __str__(self) -> str:
        return self.name
