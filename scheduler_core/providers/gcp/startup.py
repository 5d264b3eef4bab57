"""Running a start-up script once, and reading from the serial console how it went.

Google's guest agent runs `startup-script` at every boot. It is in all of Google's images, and cloud-init is not.
"""

import base64
import re

from scheduler_core.providers.gcp.metadata_keys import LOGIN
from scheduler_core.providers.guest import script_starter, with_interpreter

STATE_FOLDER = "/var/lib/nodeyard"
_BEGAN = "nodeyard: the start-up script began"
_ENDED = "nodeyard: the start-up script ended with"
_SKIPPED = "nodeyard: the start-up script has run before"


def run_once(script: str, attempt_id: str, folder: str = STATE_FOLDER) -> str:
    """The mark has the machine's id, so an image made from this machine's disk still runs the next one's script."""
    starter = script_starter('"$script"', LOGIN)
    return f"""#!/bin/sh
script={folder}/{attempt_id}
if [ -e "$script" ]; then echo "{_SKIPPED}"; exit 0; fi
mkdir -p -m 700 {folder}
base64 -d > "$script" <<'END'
{base64.encodebytes(with_interpreter(script).encode()).decode()}END
chmod 700 "$script"
sync "$script"
echo "{_BEGAN}"
# The guest agent may still be making the login.
for _ in $(seq 30); do id {LOGIN} >/dev/null 2>&1 && break; sleep 1; done
({starter})
echo "{_ENDED} $?"
"""


def script_state(log: str) -> str:
    """One of "running", "over" (at an earlier boot), an exit code, or "" if the log does not say."""
    if ended := re.findall(rf"{_ENDED} (\d{{1,3}})", log):
        return str(ended[-1])
    return "over" if _SKIPPED in log else "running" if _BEGAN in log else ""
