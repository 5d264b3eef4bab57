from django.db import models


class Leased(models.Model):
    """A row that background work looks after, one worker at a time. See `leases`."""

    due_at = models.DateTimeField(null=True, db_index=True, editable=False)
    lease_until = models.DateTimeField(null=True, db_index=True, editable=False)
    epoch = models.BigIntegerField(default=0, editable=False)  # the fencing number: rises with every lease

    class Meta:
        abstract = True


class Heartbeat(models.Model):
    """The one row that says when background work last ran."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.at.isoformat()
