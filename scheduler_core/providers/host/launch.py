"""What is the same for every runtime: how the agent is started and briefed."""

import ipaddress
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from scheduler_core.providers.host.agent.state import NOTICE
from scheduler_core.providers.protocol import AttemptSpec

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
GREETING = b"SSH-2.0-"
ANSWER_SECONDS = 3


def agent_environment() -> dict[str, str]:
    """Enough for our own Python to start and to find `agent` and our packages, however they were installed."""
    folders = [str(Path(__file__).parent), *(entry for entry in sys.path if Path(entry).is_absolute())]
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    return {"PYTHONPATH": os.pathsep.join(folders), **kept}


def own_address(listen_address: str) -> str:
    """Where a computer finds its own machine."""
    if ipaddress.ip_address(listen_address).is_unspecified:
        return "::1" if ":" in listen_address else "127.0.0.1"
    return listen_address


def login_environment(base: Mapping[str, str], login: str, home: str, agent_folder: str) -> dict[str, str]:
    ours = {"HOME": home, "USER": login, "LOGNAME": login, "NODEYARD_NOTICE": f"{agent_folder}/{NOTICE}"}
    return {"PATH": SYSTEM_PATH, **base, **ours}


def notice_line(text: str) -> str:
    """It may quote a user's words, and a terminal would obey control characters in them."""
    return "".join(character if character.isprintable() else " " for character in text).strip() + "\n"


def keys_text(attempt: AttemptSpec) -> str:
    """Each ends in its owner's name, so that to the agent a hand-over takes every line away, whatever keys stay."""
    return json.dumps([f"{key.strip()} {quote(attempt.owner)}" for key in attempt.public_keys])
