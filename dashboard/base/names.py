"""The names of sources, projects and alert channels, each of which can stand in an address as it is."""

import re

from dashboard.base.refusals import Invalid

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_\-]{0,62}"  # browsers check it too


def is_name(text: str) -> bool:
    return re.fullmatch(NAME_PATTERN, text) is not None


def require_name(text: str, of: str) -> None:
    if not is_name(text):
        raise Invalid(
            f"A {of}'s name is up to 63 letters, digits, hyphens and underscores, and starts with a letter or digit.",
            fields=["name"],
        )
