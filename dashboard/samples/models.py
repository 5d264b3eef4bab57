from django.db import models

from dashboard.inventory.models import Source


class Series(models.Model):
    """The use of one node's cards, or of one machine. `store` describes the JSON."""

    subject = models.TextField(unique=True)  # see `subjects`
    source = models.ForeignKey(Source, models.CASCADE, related_name="series")
    sampled_at = models.FloatField()  # Unix seconds, like every time in this app
    latest = models.JSONField()
    sums = models.JSONField()  # of the periods that are not over yet

    def __str__(self) -> str:
        return self.subject


class Sample(models.Model):
    """The means of a series during the `seconds` that begin at `at`."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="samples", db_index=False)
    seconds = models.IntegerField()
    at = models.BigIntegerField()
    means = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "seconds", "at"], name="one_sample_per_period")]

    def __str__(self) -> str:
        return f"Series {self.series_id} at {self.at}"
