"""From a command's options to the fields of a request."""

import os
from collections.abc import Iterable
from typing import Any

from nyard.api import Json
from nyard.failures import Failure


def given(**fields: Any) -> Json:
    """To the API, a null would clear the template's value."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def variables(options: Iterable[str] | None) -> dict[str, str]:
    """A name alone takes its value from this shell, which keeps a secret out of the history and of `ps`."""
    env = {}
    for number, text in enumerate(options or (), 1):
        name, has_value, value = text.partition("=")
        if not has_value and name not in os.environ:  # it may be a secret that was typed in a name's place
            raise Failure(f"--env number {number} names no variable of this shell. Export it, or give NAME=value.")
        env[name] = value if has_value else os.environ[name]
    return env
