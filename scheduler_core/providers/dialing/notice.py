"""Telling a virtual machine that it is about to end, through Nodeyard's login. It loads asyncssh."""

import shlex
from pathlib import PurePosixPath

from scheduler_core.providers.dialing.kept_logins import run_script
from scheduler_core.providers.guest import VM_NOTICE_FILE
from scheduler_core.providers.host.agent.state import NOTICE_WITHDRAWN
from scheduler_core.providers.host.launch import notice_line
from scheduler_core.providers.protocol import AttemptSpec, Launcher, ProviderError

SECONDS = 6
MOST_BYTES = 65_536  # for whatever the login prints first
TERMINALS = "/dev/pts/[0-9]*"
_DONE = "nodeyard-notice-done"
_SCRIPT = """
PATH=$PATH:/usr/bin:/bin
if [ "$line" != "$(cat "$file" 2>/dev/null)" ]; then
  if [ "$line" ]; then
    [ -w "$folder" ] || mkdir "$folder" || sudo -n install -d -o "$(id -u)" "$folder" || exit
    umask 022
    printf '%s\\n' "$line" >"$file.new" && mv -f "$file.new" "$file" || exit
  else
    rm -f "$file" || exit
  fi
  # Each by itself, since a terminal that nobody reads would hold up the others.
  for terminal in $terminals; do
    [ -O "$terminal" ] && printf '\\r\\n\\aNodeyard: %s\\r\\n' "${line:-$withdrawn}" >"$terminal" &
  done >/dev/null 2>&1
fi
"""


def warn_by_login(launcher: Launcher, attempt: AttemptSpec, text: str) -> None:
    given = {
        "line": notice_line(text).strip(),
        "withdrawn": NOTICE_WITHDRAWN,
        "file": VM_NOTICE_FILE,
        "folder": str(PurePosixPath(VM_NOTICE_FILE).parent),
        "terminals": TERMINALS,
    }
    lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in given.items())
    script = f"{{\n{lines}{_SCRIPT}echo {_DONE}\n}} </dev/null\n"
    if _DONE.encode() not in run_script(launcher, attempt, script, MOST_BYTES, SECONDS):
        raise ProviderError(f"{VM_NOTICE_FILE} cannot be written. Its login may have lost the right to sudo.")
