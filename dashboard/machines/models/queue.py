"""What the queue keeps between its passes, so that each need not work it out again."""

from django.db import models

from dashboard.accounts.models import Project, User
from dashboard.machines.models.machines import Machine


class LimitUse(models.Model):
    """What one machine takes of its project's limits, in a row that is quick to sum. Times are in Unix seconds."""

    HELD, BOOKED, QUEUED = "held", "booked", "queued"

    machine = models.OneToOneField(Machine, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    simulated = models.BooleanField()
    kind = models.CharField(max_length=6)
    gpus = models.FloatField()
    usd_per_hour = models.FloatField()
    starts_at = models.FloatField(null=True)  # booked, or promised in the queue
    ends_at = models.FloatField(null=True)
    run_s = models.FloatField(null=True)  # its time limit, while its clock has yet to start
    first_ran_at = models.FloatField(null=True)  # of one in the queue, for its project's lifetime

    class Meta:
        # All that the sums read, in the order in which they group.
        indexes = [
            models.Index(
                fields=[
                    "project",
                    "simulated",
                    "kind",
                    "owner",
                    "starts_at",
                    "gpus",
                    "usd_per_hour",
                    "ends_at",
                    "run_s",
                ],
                name="limit_uses_to_sum",
            )
        ]

    def __str__(self) -> str:
        return f"Use of {self.machine_id}"


class QueueState(models.Model):
    """The one row that says what the queue's last pass had seen. See `scheduling/concerns.py`."""

    revision = models.BigIntegerField(default=-1)  # of the fleet
    chances = models.BigIntegerField(default=-1)  # how many of its revisions did more than take capacity
    planned_at = models.FloatField(default=0)  # in Unix seconds
    marks = models.JSONField(default=dict)  # by concern, how it stood
    due = models.JSONField(default=dict)  # by concern, when time alone changes it

    def __str__(self) -> str:
        return f"Pass at revision {self.revision}"
