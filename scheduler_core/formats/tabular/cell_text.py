"""How text and labels are written in one cell, and read back."""

import json
import re
from collections.abc import Mapping

# A spreadsheet runs a cell that starts like a formula. One set to semicolons or tabs also starts a cell after those.
# An apostrophe counts too, so that the escape can be undone, and a leading #, which an import takes for a comment.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA_AHEAD = r"""(?=[ "]*[-=+@'\t\r])"""
# It also turns 007, 1e5, 1-2, mar1 and true into numbers, dates and truth values. An IPv4 address is safe unless its
# dots could group thousands.
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?|oct(?:ober)?"
    "|(?:nov|dec)(?:ember)?"
)
_SAFE_ADDRESS = r"(?=.*\.\d\d?\b)\d{1,3}(?:\.\d{1,3}){3}$"
_VALUE_PART = rf"[-+\d .,:/%$€£¥()]|(?<=[\d.])e|(?<=[\d ])[ap]m|{_MONTH}"
_VALUE_AHEAD = rf"(?!{_SAFE_ADDRESS})(?=(?:true|false|(?=.*\d)(?>(?:{_VALUE_PART})+))$)"
_RISKY = re.compile(f"{_CELL_START}{_FORMULA_AHEAD}|^(?=#)|^{_VALUE_AHEAD}", re.IGNORECASE)
_DEFUSED = re.compile(f"{_CELL_START}'{_FORMULA_AHEAD}|^'(?=#)|^'{_VALUE_AHEAD}", re.IGNORECASE)

_PLAIN = r'[^=,;"\r\n]*+'
_QUOTED = r'"(?>(?:[^"\\]|\\.)*)"'
_LABEL = re.compile(rf"({_QUOTED}|{_PLAIN}) *+= *+({_QUOTED}|{_PLAIN}) *+(?:[,;\r\n][,;\s]*+|$)")


def defuse(text: str) -> str:
    return _RISKY.sub(r"\1'", text)


def undo_defusing(text: str) -> str:
    return _DEFUSED.sub(r"\1", text) if "'" in text else text


def format_labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{_quoted_if_needed(key)}={_quoted_if_needed(value)}" for key, value in labels.items())


def parse_labels(text: str) -> list[tuple[str, str]]:
    """Reads `team=vision, note="a, b"`. Anything else is a ValueError."""
    pairs, position = [], 0
    while position < len(text):
        if (match := _LABEL.match(text, position)) is None:
            raise ValueError(text[position:])
        pairs.append((_unquoted(match[1]), _unquoted(match[2])))
        position = match.end()
    return pairs


def _quoted_if_needed(text: str) -> str:
    return text if re.fullmatch(_PLAIN, text) else json.dumps(text, ensure_ascii=False)


def _unquoted(text: str) -> str:
    return str(json.loads(text)) if text.startswith('"') else text
