"""What machines have held, cost and left idle, and what was asked for in vain."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from dashboard.accounts.models import Project, User
from dashboard.machines.models.machines import Machine


class Run(models.Model):
    """A span in which a machine held its capacity on one node."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="runs")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    source_name = models.CharField(max_length=63)
    simulated = models.BooleanField()
    gpus = models.FloatField()
    usd_per_hour = models.FloatField(null=True)
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, db_index=True)
    spared_until = models.DateTimeField(null=True, db_index=True)  # its likely end, had it not been stopped as idle
    summed = models.BooleanField(default=False)  # it has ended, and its cost is part of a Spend

    class Meta:
        indexes = [
            models.Index(
                fields=["project", "simulated", "usd_per_hour", "began_at", "ended_at", "summed"],
                condition=Q(summed=False),
                name="runs_not_summed",
            )
        ]

    def __str__(self) -> str:
        return f"Run of {self.machine_id}"


class Spend(models.Model):
    """What summed runs cost in one month, so that a budget need not read them again."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    month = models.DateTimeField()  # its first moment
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    simulated = models.BooleanField()
    usd = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "month", "owner", "simulated"], name="one_spend")]

    def __str__(self) -> str:
        return f"${self.usd:,.2f} in {self.month:%B %Y}"


class GpuDay(models.Model):
    """How much of one day, in UTC, a machine's cards were watched, and how much of that they were idle."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="gpu_days", db_index=False)
    day = models.DateField(db_index=True)
    watched_gpu_hours = models.FloatField(default=0)
    idle_gpu_hours = models.FloatField(default=0)
    sampled_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["machine", "day"], name="one_gpu_day_per_machine")]

    def __str__(self) -> str:
        return f"{self.machine_id} on {self.day}"


class Shortage(models.Model):
    """A launch that found no capacity, and so was refused or had to wait."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    resources = models.JSONField()  # of each machine, as asked
    count = models.IntegerField()
    waited = models.BooleanField()

    def __str__(self) -> str:
        return f"No capacity at {self.at}"
