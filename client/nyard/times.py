"""Moments on the user's own clock: as they type them, and as the client shows them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

_IN_MESSAGE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d) UTC")  # as the server names a time
_TIME_OF_DAY = re.compile(r"\d:\d\d|\d\s*[ap]m\b", re.IGNORECASE)
_NEAR_DAY = re.compile(r"\b(today|tomorrow)\b", re.IGNORECASE)
_ADVICE = "Write it like 'tuesday 09:00', 'tomorrow 9am', '12 March 18:00' or 2030-03-12T18:00+01:00."


class UnclearTime(Exception):
    """Its text follows what was typed."""


def clock_text(moment: datetime) -> str:
    return f"{moment.astimezone():%a %b %d %H:%M}"


def with_clocks(message: str) -> str:
    def as_clock(found: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):  # someone's own words, which only look like a time
            return clock_text(datetime.fromisoformat(found[1]).replace(tzinfo=UTC))
        return found[0]

    return _IN_MESSAGE.sub(as_clock, message)


def read_moment(text: str, after: datetime | None = None) -> datetime:
    """What it leaves out of the date is that of the first such moment after `after`, or from now."""
    if not _TIME_OF_DAY.search(text):
        raise UnclearTime(f"has no time of day. {_ADVICE}")
    try:
        reading = _exact(text) or _in_words(text, (after or datetime.now(UTC)).astimezone().replace(tzinfo=None))
        if not reading.tzinfo and reading.timestamp() != reading.replace(fold=1).timestamp():
            raise UnclearTime("is skipped or comes twice, as the clocks change then. Give it with an offset.")
        return reading.astimezone(UTC)
    except (ValueError, OverflowError):
        raise UnclearTime(f"is not understood. {_ADVICE}") from None


def _exact(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    return None


def _in_words(text: str, after: datetime) -> datetime:
    from dateutil.parser import parse, parserinfo
    from dateutil.relativedelta import relativedelta

    today = datetime.now(UTC).astimezone().date()
    if near := _NEAR_DAY.search(text):
        text = f"{today + timedelta(days=near[1].lower() == 'tomorrow')} {_NEAR_DAY.sub('', text, count=1)}"

    def read(default: date, *, dayfirst: bool = False) -> datetime:
        found: datetime = parse(text, default=datetime.combine(default, time()), dayfirst=dayfirst, tzinfos=_only_utc)
        return found

    if not re.search(r"\d{4}[-/.]\d", text) and read(after) != read(after, dayfirst=True):
        raise UnclearTime("could have the day or the month first. Write the month's name.")
    in_january, in_march = read(date(2000, 1, 1)), read(date(2000, 3, 8))
    if in_january.month == in_march.month and in_january.day != in_march.day:
        raise UnclearTime(f"has a month and no day. {_ADVICE}")
    steps = relativedelta(), relativedelta(days=1), relativedelta(months=1), relativedelta(years=1)
    readings = [read(after + step) for step in steps]
    reading = next((it for it in readings if it.timestamp() > after.timestamp()), readings[0])
    weekdays = {parserinfo().weekday(word) for word in re.findall("[A-Za-z]+", text)} - {None}
    if weekdays - {reading.weekday()}:
        raise UnclearTime(f"has the wrong weekday: {reading:%d %B %Y} is a {reading:%A}.")
    if weekdays and reading.date() == today and readings[1] != reading:
        raise UnclearTime("could be today or in a week. Write 'today', or the date.")
    return reading


def _only_utc(name: str | None, offset: int | None) -> tzinfo | None:
    """An abbreviation may mean several zones, and UTC+2 is read with either sign."""
    if offset or (name and offset is None):
        raise UnclearTime("has a time zone. Leave it out for your own, or write it like 2030-03-12T18:00+01:00.")
    return UTC if name else None
