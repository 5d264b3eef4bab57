"""A form field for a date and time on the user's own clock."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django import forms
from django.core.exceptions import ValidationError

# In an address that was written by hand, the plus sign of an offset arrives as a space.
_LOST_PLUS = re.compile(r"(T[\d:.]+) (?=\d\d:?\d\d$)")


class LocalTimeInput(forms.MultiWidget):
    """Sends NAME, as the clock reads, and NAME_zone, which static/base/times.js fills in. No zone means UTC.

    The zone goes by name: today's offset would be an hour out for a day beyond a daylight-saving change. A link
    may give NAME with an offset instead, and the script then shows that moment on the browser's clock.
    """

    template_name = "components/local_time.html"
    use_fieldset = False

    def __init__(self) -> None:
        reading = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
        super().__init__({"": reading, "zone": forms.HiddenInput()})

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        moment = None
        with suppress(ValueError, OverflowError):  # the field says what is wrong with it
            if isinstance(value, list) and isinstance(value[0], str) and (reading := _read(value[0])).tzinfo:
                value = moment = reading.astimezone(UTC)
        return super().get_context(name, value, attrs) | {"moment": moment and moment.isoformat()}

    def decompress(self, value: datetime | None) -> list[Any]:
        return [value.astimezone(UTC), "UTC"] if value else [None, None]

    def id_for_label(self, id_: str) -> str:
        return f"{id_}_0"


class LocalTimeField(forms.Field):
    """Cleans to an aware datetime in UTC, or to None when left empty."""

    widget = LocalTimeInput

    def to_python(self, value: Any) -> datetime | None:
        text, zone_name = value or (None, None)
        if not text or not text.strip():
            return None
        try:
            reading = _read(text)
            return (reading if reading.tzinfo else _in_zone(reading, zone_name or "UTC")).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValidationError("Enter a date and a time, such as 2030-01-31 18:00.") from None


def _read(text: str) -> datetime:
    return datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text.strip()))


def _in_zone(reading: datetime, zone_name: str) -> datetime:
    try:
        zone = ZoneInfo(zone_name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValidationError("Your browser's time zone is not known here. Give a length of time instead.") from None
    first, second = reading.replace(tzinfo=zone), reading.replace(tzinfo=zone, fold=1)
    if first.utcoffset() != second.utcoffset():
        fate = "comes twice" if first.timestamp() < second.timestamp() else "is skipped"
        raise ValidationError(
            f"{reading:%H:%M} {fate} on that day, when the clocks change in {zone_name}. Pick an earlier or later time."
        )
    return first
