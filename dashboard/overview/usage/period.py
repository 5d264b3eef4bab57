"""Which days the page covers, and by what it groups them. Days are UTC's, like a budget's month."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.utils import timezone

GROUPS = ("person", "project", "source")
_DAY = timedelta(days=1)
_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_YEARS = range(2000, 3000)


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first, time(), UTC)

    @property
    def end(self) -> datetime:
        return datetime.combine(self.last + _DAY, time(), UTC)


def usual_periods() -> dict[str, Period]:
    today = timezone.now().date()
    month_before = today.replace(day=1) - _DAY
    monday = today - today.weekday() * _DAY
    return {
        "This month": Period(today.replace(day=1), today),
        "Last month": Period(month_before.replace(day=1), month_before),
        "Last week": Period(monday - 7 * _DAY, monday - _DAY),
        "Last 7 days": Period(today - 6 * _DAY, today),
    }


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    default_error_messages = {"invalid": "Enter a date such as 2030-01-31."}

    def validate(self, value: date | None) -> None:
        if value and value.year not in _YEARS:
            raise forms.ValidationError(self.error_messages["invalid"])


class UsageForm(forms.Form):
    first = DayField(label="From", required=False, input_formats=_FORMATS)
    last = DayField(label="To", required=False, input_formats=_FORMATS)
    by = forms.ChoiceField(choices={name: name for name in GROUPS}, required=False, widget=forms.HiddenInput)

    def __init__(self, given: dict[str, Any]) -> None:
        usual = usual_periods()["This month"]
        defaults = {"first": usual.first.isoformat(), "last": usual.last.isoformat(), "by": "person"}
        super().__init__({name: given.get(name) or default for name, default in defaults.items()})

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["last"] < self.cleaned_data["first"]:
            self.add_error("last", "The last day is before the first.")

    @property
    def period(self) -> Period:
        return Period(self.cleaned_data["first"], self.cleaned_data["last"])
