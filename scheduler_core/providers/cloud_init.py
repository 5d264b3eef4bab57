"""The user data of a virtual machine: who logs in, and the script that runs once."""

from collections.abc import Sequence
from typing import Any

import yaml

from scheduler_core.model.errors import InvalidInput
from scheduler_core.providers.dialing.key_file import marked
from scheduler_core.providers.guest import VM_NOTICE_FILE, script_starter, with_interpreter

# cloud-init runs what lies here at an instance's first boot, and at no later one.
_STARTER_PATH = "/var/lib/cloud/scripts/per-instance/nodeyard-startup"
_SCRIPT_PATH = "/var/lib/nodeyard-startup"


def user_data(public_keys: Sequence[str], script: str, *, login: str, max_bytes: int) -> str:
    """Raises InvalidInput if it is larger than the cloud allows."""
    config: dict[str, Any] = {"ssh_authorized_keys": list(map(marked, public_keys))} if public_keys else {}
    programs = {_SCRIPT_PATH: script, _STARTER_PATH: script_starter(_SCRIPT_PATH, login)} if script else {}
    config["write_files"] = [
        *({"path": path, "permissions": "0700", "content": with_interpreter(text)} for path, text in programs.items()),
        {"path": "/etc/environment", "append": True, "content": f"\nNODEYARD_NOTICE={VM_NOTICE_FILE}\n"},  # for logins
    ]
    text = "#cloud-config\n" + yaml.safe_dump(config, allow_unicode=True, default_style='"', width=2**30)
    if (size := len(text.encode())) > max_bytes:
        raise InvalidInput(
            f"machine.startup_script and the login keys come to {size:,} bytes, and this cloud takes {max_bytes:,}. "
            "Have a short script fetch the rest.",
            "machine.startup_script",
        )
    return text
