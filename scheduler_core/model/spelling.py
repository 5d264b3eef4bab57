"""Which known name a mistyped one was meant to be."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SHORT_WORD_LETTERS = 6


def nearest_name(typed: str, known: Iterable[str]) -> str | None:
    """Among names in lower case. Sharing one long word is not enough: `different_cells` is no `different_hosts`."""
    typed = typed[:100]
    words = [word.lower() for word in _WORD.findall(typed) if word.isalpha()]
    close = get_close_matches(typed.lower(), list(known), n=5)
    return next((name for name in close if all(_has_word(name, word) for word in words)), None)


def _has_word(name: str, word: str) -> bool:
    parts = _WORD.findall(name)
    least = 0.8 if len(word) > _SHORT_WORD_LETTERS else 0.6  # one wrong letter is a third of a short word
    joined = "".join(parts)
    return word in joined or any(SequenceMatcher(None, word, part).ratio() >= least for part in (*parts, joined))
