"""The timeline's address: the Nodes page's filters, and a span of time."""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict
from django.utils import timezone

from dashboard.search.forms import NodesForm
from scheduler_core.model.durations import DAY, HOUR, MINUTE

PERIOD_SECONDS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}
FURTHEST_START_DAYS = 400


def iso_minute(seconds: float) -> str:
    """As an address names a time."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M}Z"


class Start(forms.Field):
    """Cleans to one spelling of the time, or to None for one that has come."""

    def to_python(self, value: Any) -> str | None:
        if not (text := (value or "").strip()):
            return None
        try:
            moment = datetime.fromisoformat(text)
            ahead_s = (moment.replace(tzinfo=moment.tzinfo or UTC) - timezone.now()).total_seconds()
        except (ValueError, OverflowError):
            raise ValidationError(
                "Give the start as a time such as 2030-01-31T09:00Z. In an address, + is %2B."
            ) from None
        if ahead_s > FURTHEST_START_DAYS * DAY:
            raise ValidationError(f"The timeline starts at most {FURTHEST_START_DAYS} days from now.")
        return iso_minute(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) if ahead_s > MINUTE else None


class PlanForm(NodesForm):
    start = Start(required=False)
    sort = view = None

    def __init__(self, params: QueryDict) -> None:
        super().__init__(params)
        self._now = timezone.now().timestamp() // MINUTE * MINUTE
        start = self.chosen.get("start")
        self.since = datetime.fromisoformat(start).timestamp() if start else self._now
        self.until = self.since + PERIOD_SECONDS[self.shown_period]

    def cleared_query(self) -> str:
        return self.query(**dict.fromkeys(self.chosen.keys() - {"period", "start"}))

    def periods(self) -> list[tuple[str, str]]:
        return [(name, self.query(period=name)) for name in PERIOD_SECONDS]

    def now_query(self) -> str:
        return self.query(start=None)

    def earlier_query(self) -> str:
        start = self.since - PERIOD_SECONDS[self.shown_period]
        return self.query(start=iso_minute(start) if start > self._now else None)

    def later_query(self) -> str:
        """Empty where there is no later."""
        start = self.until if "start" in self.chosen else self.until // HOUR * HOUR
        return self.query(start=iso_minute(start)) if start < self._now + FURTHEST_START_DAYS * DAY else ""
