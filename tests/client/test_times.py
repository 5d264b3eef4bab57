from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine

from nyard.times import UnclearTime, read_moment, with_clocks

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def _a_monday_noon_in_berlin():
    with time_machine.travel(datetime(2030, 12, 30, 12, tzinfo=BERLIN), tick=False):  # which sets the local zone too
        yield


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tuesday 09:00", "2030-12-31 09:00"),
        ("Fri at 5pm", "2031-01-03 17:00"),
        ("monday 9:00", "2031-01-06 09:00"),
        ("tomorrow 9:00", "2030-12-31 09:00"),
        ("9am Tomorrow", "2030-12-31 09:00"),
        ("today 9:00", "2030-12-30 09:00"),
        ("18:00", "2030-12-30 18:00"),
        ("9:00", "2030-12-31 09:00"),
        ("2 jan 9:00", "2031-01-02 09:00"),
        ("Thu Jan 02 09:00", "2031-01-02 09:00"),
        ("15.01.2031 09:00", "2031-01-15 09:00"),
        ("2031-01-02 9:00", "2031-01-02 09:00"),
        ("2031-04-02T09:00", "2031-04-02 09:00"),
        (" 2031-01-02T09:00-05:00 ", "2031-01-02 15:00"),
        ("2031-01-02 09:00 UTC", "2031-01-02 10:00"),
    ],
)
def test_a_time_is_read_on_the_users_own_clock(typed, meant):
    assert read_moment(typed) == datetime.fromisoformat(meant).replace(tzinfo=BERLIN)


def test_an_end_is_the_first_such_time_after_the_start():
    start = read_moment("friday 09:00")
    assert [read_moment(end, start).astimezone(BERLIN).day for end in ("18:00", "8:00", "tuesday 9:00")] == [3, 4, 7]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("tuesday", "no time of day"),
        ("2031-01-02", "no time of day"),
        ("2h", "no time of day"),
        ("monday 18:00", "today or in a week"),
        ("03/04 09:00", "the day or the month first"),
        ("march 09:00", "a month and no day"),
        ("monday 2 jan 09:00", "is a Thursday"),
        ("next tuesday 09:00", "not understood"),
        ("25:00", "not understood"),
        ("tuesday 09:00 CST", "has a time zone"),
        ("tuesday 09:00 UTC+2", "has a time zone"),
        ("2031-03-30 02:30", "clocks change"),
        ("26 oct 2031 02:30", "clocks change"),
    ],
)
def test_what_could_mean_two_times_is_refused(typed, said):
    with pytest.raises(UnclearTime, match=said):
        read_moment(typed)


def test_a_message_names_its_times_on_that_clock():
    assert with_clocks("By 2031-01-02 08:00 UTC, 2031-13-02 08:00 UTC") == "By Thu Jan 02 09:00, 2031-13-02 08:00 UTC"
