from datetime import UTC, datetime

import pytest
from django import forms

from dashboard.base.local_time import LocalTimeField


class UntilForm(forms.Form):
    until = LocalTimeField(required=False)


@pytest.mark.parametrize(
    ("reading", "zone", "meant"),
    [
        ("2030-03-30T18:00", "Europe/Berlin", datetime(2030, 3, 30, 17, tzinfo=UTC)),
        ("2030-03-31T18:00", "Europe/Berlin", datetime(2030, 3, 31, 16, tzinfo=UTC)),
        ("2030-03-31T18:00", "Asia/Calcutta", datetime(2030, 3, 31, 12, 30, tzinfo=UTC)),
        (" 2030-03-31 18:00 ", "", datetime(2030, 3, 31, 18, tzinfo=UTC)),
        ("", "Europe/Berlin", None),
    ],
)
def test_a_reading_is_taken_in_its_zone_as_it_stands_on_that_day(reading, zone, meant):
    form = UntilForm({"until": reading, "until_zone": zone})
    assert form.is_valid()
    assert form.cleaned_data["until"] == meant


@pytest.mark.parametrize(
    ("reading", "zone", "cause"),
    [
        ("2030-03-31T02:30", "Europe/Berlin", "02:30 is skipped"),
        ("2030-10-27T02:30", "Europe/Berlin", "02:30 comes twice"),
        ("2030-10-27T12:00", "Europe", "time zone is not known"),
        ("2030-10-27T12:00", "../Berlin", "time zone is not known"),
        ("Friday", "Europe/Berlin", "Enter a date and a time"),
        ("9999-12-31T23:00", "America/New_York", "Enter a date and a time"),
    ],
)
def test_a_reading_that_is_not_one_instant_is_refused_with_the_cause(reading, zone, cause):
    assert cause in UntilForm({"until": reading, "until_zone": zone}).errors["until"][0]


def test_the_field_says_utc_until_a_browser_names_its_zone():
    assert "<span data-zone-name>UTC</span>" in str(UntilForm())
    assert "<span data-zone-name>Asia/Tokyo</span>" in str(UntilForm({"until_zone": "Asia/Tokyo"}))
