"""The kinds of value that a request holds, each with its limits.

A check raises ValueError with words that follow the field's path ("must be…"), or InvalidInput with whole sentences.
"""

import ipaddress
import re
import uuid
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from scheduler_core.model.durations import DAY, MINUTE, duration_text, parse_duration
from scheduler_core.model.numbers import CPU_UNITS, NO_UNITS, PRICE_UNITS, SIZE_UNITS, Units, read_number
from scheduler_core.model.text import plain_text

MAX_TEXT_CHARACTERS = 255
MAX_LIST_ITEMS = 100
MAX_MAP_ENTRIES = 50
MAX_SCRIPT_BYTES = 65_536
MAX_CPUS = 100_000
MAX_GIB = 10_000_000
MAX_GPUS = 1024

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_IMAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/@+*?() -]*")
# Podman reads these from the host's own disk instead of a registry.
_LOCAL_TRANSPORT = re.compile(
    r"(containers-storage|dir|docker-archive|docker-daemon|oci|oci-archive|ostree|sif|tarball):", re.IGNORECASE
)


def _numeric(units: Units, *, whole: bool = False) -> BeforeValidator:
    def read(value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("must be a number, not true or false")
        return read_number(value, units, whole=whole) if isinstance(value, str) else value

    return BeforeValidator(read)


def _as_plain_text(value: Any) -> Any:
    """A GPU model such as 4090 or a label such as 3 is often written without quotes."""
    if isinstance(value, str):
        return plain_text(value)
    return str(value) if type(value) is int and abs(value) < 10**18 else value


def _one_line(text: str) -> str:
    if _CONTROL_CHARACTER.search(text):
        raise ValueError("must be one line of text, without control characters")
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _gpu_count(count: float) -> float:
    if count >= 1 and not count.is_integer():
        raise ValueError("must be a whole number, or under 1 for a share of one card")
    if abs(count - round(count, 3)) > 1e-9:
        raise ValueError("must be a share in thousandths, such as 0.25 or 0.125")
    return round(count, 3)


def _uuid(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise ValueError("must be an id such as 3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b") from None


def _subnet(text: str) -> str:
    try:
        address = ipaddress.ip_interface(text)
    except ValueError:
        raise ValueError("must be an IP address with an optional prefix length, such as 192.0.2.7/25") from None
    return address.with_prefixlen if "/" in text else str(address.ip)


def _image(text: str) -> str:
    if not _IMAGE.fullmatch(text) or _LOCAL_TRANSPORT.match(text):
        raise ValueError("must name an image in a registry or cloud, such as ubuntu:24.04")
    return text


def _script(text: str) -> str:
    if len(text) <= 2 * MAX_SCRIPT_BYTES:  # a longer one is too long with any line ends
        text = re.sub(r"(?<!\r)\r+\n", "\n", text.lstrip("\ufeff"))
    if "\0" in text:
        raise ValueError("must be text, without NUL characters")
    if len(text.encode()) > MAX_SCRIPT_BYTES:
        raise ValueError(f"must be at most {MAX_SCRIPT_BYTES:,} bytes ({MAX_SCRIPT_BYTES // 1024} KiB)")
    return text


def _duration(shortest: int, longest: int) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        seconds = parse_duration(value)
        if not shortest <= seconds <= longest:
            raise ValueError(f"must be between {duration_text(shortest)} and {duration_text(longest)}")
        return seconds

    return check


def _spelt(change_case: Callable[[str], str]) -> BeforeValidator:
    """Reads `Not in` as NOT_IN, and `First-fit` as first_fit."""
    return BeforeValidator(
        lambda word: re.sub("[ -]", "_", change_case(plain_text(word))) if type(word) is str else word
    )


UPPER_CASE, LOWER_CASE = _spelt(str.upper), _spelt(str.lower)
NUMERIC = _numeric(NO_UNITS, whole=True)
ONE_LINE = AfterValidator(_one_line)
_PLAIN = BeforeValidator(_as_plain_text)
_DURATION_SCHEMA = WithJsonSchema({"type": ["number", "string", "object"], "examples": [3600, "1h30m"]})

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_CHARACTERS), ONE_LINE, _PLAIN
]
TextOrBlank = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_CHARACTERS), ONE_LINE, _PLAIN]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=63), ONE_LINE, _PLAIN]
LongText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048), ONE_LINE]
Uuid = Annotated[Text, AfterValidator(_uuid)]
Subnet = Annotated[Text, AfterValidator(_subnet)]
Image = Annotated[Text, AfterValidator(_image)]
Script = Annotated[str, StringConstraints(min_length=0), AfterValidator(_script)]  # so that it is checked to be Unicode

Cpus = Annotated[float, Field(ge=0, le=MAX_CPUS), _numeric(CPU_UNITS)]
Gib = Annotated[float, Field(ge=0, le=MAX_GIB), _numeric(SIZE_UNITS)]
Gpus = Annotated[float, Field(ge=0, le=MAX_GPUS), _numeric(NO_UNITS), AfterValidator(_gpu_count)]
Usd = Annotated[float, Field(ge=0, le=1_000_000), _numeric(PRICE_UNITS)]
Whole = Annotated[int, Field(ge=0, le=2**31 - 1), NUMERIC]
MAX_RUN_DAYS = 120
TimeLimit = Annotated[float, BeforeValidator(_duration(30, MAX_RUN_DAYS * DAY)), _DURATION_SCHEMA]
IdleTimeout = Annotated[float, BeforeValidator(_duration(MINUTE, MAX_RUN_DAYS * DAY)), _DURATION_SCHEMA]
Timeout = Annotated[float, BeforeValidator(_duration(1, DAY)), _DURATION_SCHEMA]
MAX_NOTICE_SECONDS = 15 * MINUTE
NoticePeriod = Annotated[float, BeforeValidator(_duration(0, MAX_NOTICE_SECONDS)), _DURATION_SCHEMA]

_Item = TypeVar("_Item")
Several = Annotated[list[_Item], Field(max_length=MAX_LIST_ITEMS), BeforeValidator(_listed)]
Labels = Annotated[dict[Text, TextOrBlank], Field(max_length=MAX_MAP_ENTRIES)]
