"""A machine's variables. Their values are secrets, so no message here repeats one."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from scheduler_core.model.text import UNSTORABLE

MAX_VARIABLES = 100
MAX_ENV_BYTES = 65_536
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_OURS = re.compile(r"NODEYARD_(INDEX|COUNT|NOTICE|MACHINE|IMAGE_PATH|APP_FOLDER)|HOME|USER|LOGNAME")


def _checked(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ValueError("must be an object of names and values")
    if len(given) > MAX_VARIABLES:
        raise ValueError(f"must have at most {MAX_VARIABLES} variables")
    env = {_name(name): _value(_name(name), value) for name, value in given.items()}
    if len("".join([*env, *env.values()]).encode()) > MAX_ENV_BYTES:
        raise ValueError(f"must be at most {MAX_ENV_BYTES:,} bytes")
    return env


def _name(given: Any) -> str:
    if not NAME.fullmatch(name := str(given).strip()):
        raise ValueError("must have names of letters, digits and _ that start with no digit, such as HF_TOKEN")
    if _OURS.fullmatch(name):
        raise ValueError(f"cannot set {name}, which Nodeyard sets")
    return name


def _value(name: str, given: Any) -> str:
    if isinstance(given, int):  # as YAML reads 4 and true
        return str(given).lower()
    if not isinstance(given, str):
        raise ValueError(f"must give {name} a text, in quotes")
    if UNSTORABLE.search(given):
        raise ValueError(f"must give {name} a text without NUL or broken characters")
    return given


Env = Annotated[dict[str, str], BeforeValidator(_checked)]
