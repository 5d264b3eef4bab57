from django.db import models

from dashboard.inventory.models import Source


class Snapshot(models.Model):
    """How one source was allocated, on average, during the `seconds` that begin at `at`."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="snapshots", db_index=False)
    at = models.DateTimeField(db_index=True)
    seconds = models.IntegerField()
    rows = models.JSONField()  # GPU label ("" for nodes without GPUs) -> the figures of history.Level, in its order

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "at"], name="one_snapshot_per_source_and_time")]

    def __str__(self) -> str:
        return f"Source {self.source_id} at {self.at:%Y-%m-%d %H:%M}"
