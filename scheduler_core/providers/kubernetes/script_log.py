"""What a pod's log says of its start-up script. The machine's user can print anything there, so it is only text."""

import re
from typing import NamedTuple

from scheduler_core.providers.guest import end_of_log

_BEGAN = "nodeyard: the start-up script is running\n"
_ENDED = re.compile(r"(?:\A|\n)nodeyard: the start-up script ended: (?:([0-9]{1,3})|interrupted)\s*\Z")


class ScriptLog(NamedTuple):
    text: str
    has_ended: bool
    exit_code: int | None  # None too when a stop interrupted it


def read_script_log(printed: str) -> ScriptLog:
    ended = _ENDED.search(printed)
    text = (printed[: ended.start()] if ended else printed).removeprefix(_BEGAN)
    return ScriptLog(end_of_log(text), bool(ended), int(ended[1]) if ended and ended[1] else None)
