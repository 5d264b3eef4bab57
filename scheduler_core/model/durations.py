"""Lengths of time, as people and Compute Engine write them."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import AmbiguousNumber, BadNumber, read_number

MINUTE, HOUR, DAY = 60, 3600, 86_400
MOMENT_TEXT = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d) UTC")
_LONGEST_SECONDS = 36_500 * DAY
_UNIT_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for name in names.split()
}
_TERM = re.compile(r"(\d(?:[\d.,'’\s]*\d)?)\s*([a-z]+)\s*")
_ADVICE = "A duration is a number of seconds, or text such as 90s, 1h30m or 2d."


def parse_duration(value: Any) -> float:
    """Seconds, from a number, from text such as `1h30m`, or from `{"seconds": "3600", "nanos": 0}`."""
    if isinstance(value, Mapping) and value and set(value) <= {"seconds", "nanos"}:
        seconds = _number(value.get("seconds") or 0) + _number(value.get("nanos") or 0) / 1e9
    elif isinstance(value, str) and len(value) <= 60 and re.fullmatch(f"(?:{_TERM.pattern})+", value.strip().lower()):
        terms = _TERM.findall(value.lower())
        seconds = sum(_number(amount) * _UNIT_SECONDS.get(unit, math.nan) for amount, unit in terms)
    else:
        seconds = _number(value)
    if not 0 <= seconds <= _LONGEST_SECONDS:
        raise InvalidInput(_ADVICE)
    return round(float(seconds), 3)


def duration_text(seconds: float) -> str:
    """Such as "1 h 30 min". `parse_duration` reads it back exactly."""
    rest, words = round(seconds * 1000), []
    for unit, length in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        count, rest = divmod(rest, length * 1000)
        if count:
            words.append(f"{count} {unit}")
    if rest or not words:
        words.append(f"{rest / 1000:g} s")
    return " ".join(words)


def _number(value: Any) -> float:
    if isinstance(value, str):
        try:
            value = read_number(value)
        except AmbiguousNumber as error:
            raise InvalidInput(f"{value.strip()} {error}. {_ADVICE}") from None
        except BadNumber:
            raise InvalidInput(_ADVICE) from None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e18:
        return value
    raise InvalidInput(_ADVICE)


def moment_text(moment: datetime | float) -> str:
    """As messages name a time. Pages and the client find this form in a message, and show it on the reader's clock."""
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
