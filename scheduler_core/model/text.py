"""One spelling for text that looks the same, whether it comes in a file, a form or a request."""

import re
import unicodedata

UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")  # in PostgreSQL, or in UTF-8
# What comes along when text is pasted from a page. Joiners stay, since they change how Persian and emoji look.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_HYPHEN = re.compile("[\u2010\u2011]")
_ACCENT = re.compile("[\u0300-\u036f]")
# Unicode does not take these apart into a letter and an accent.
_PLAIN_LETTERS = str.maketrans(dict(zip("øłđðħ\u0131’", "olddhi'", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})


def plain_text(text: str) -> str:
    """With ordinary spaces and hyphens, composed accents, nothing invisible, and no blanks at its ends."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _HYPHEN.sub("-", _SPACE.sub(" ", _INVISIBLE.sub("", text))))
    return text.strip(" \t\r\n")


def folded(text: str) -> str:
    """For finding text: in lower case and without accents, as Zürich and Łódź are typed on any keyboard."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", plain_text(text)).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)
