"""Starting a machine's programs and reading their output, through Nodeyard's login. It loads asyncssh.

What is secret travels as the input of a shell, so it is in no process's arguments and the provider never has it.
"""

import shlex
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

from scheduler_core.model.output import READ_BYTES, Output, Program
from scheduler_core.providers.dialing.kept_logins import run_script
from scheduler_core.providers.guest import RUN_AT_HOME, read_output, with_interpreter
from scheduler_core.providers.protocol import AttemptSpec, Launcher, ProviderError

_SCRIPT = files(__package__).joinpath("programs.sh").read_text()
_MOST_BYTES = 2 * READ_BYTES  # for base64, and whatever the login prints first
_SECONDS, _LAST_LOOK_SECONDS = 15, 3


def follow_by_login(
    launcher: Launcher,
    attempt: AttemptSpec,
    program: Program,
    offset: int,
    *,
    may_start: bool,
    logins_read: Literal["nothing", "profile", "sshd_environment"],
) -> Output:
    """`logins_read` says what must be written so that logins get the variables too. The last includes the profile."""
    env = attempt.env if may_start else {}
    given = {
        "machine": attempt.id,
        "program": program,
        "run": attempt.job_run if program == "command" else 0,
        # A script runs once ever, and a command once for each start of its machine.
        "try": f"{attempt.started_at:%Y%m%d%H%M%S%f}" if program == "command" and attempt.started_at else 0,
        "offset": offset,
        "most_bytes": READ_BYTES,
        "may_start": "yes" if may_start else "",
        "text": _text_of(attempt, program) if may_start else "",
        "run_at_home": RUN_AT_HOME,
        "env": "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items()),
        "profiles": "" if logins_read == "nothing" else ".bashrc .profile .zshenv .bash_profile",
        "sshd_env": _for_sshd(env) if logins_read == "sshd_environment" else "",
    }
    lines = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in given.items())
    script = f"{{\n{lines}{_SCRIPT}}} </dev/null\n"
    said = run_script(launcher, attempt, script, _MOST_BYTES, _LAST_LOOK_SECONDS if attempt.is_leaving else _SECONDS)
    if (output := read_output(said.decode(errors="replace"))) is None:
        raise ProviderError("The machine gave no report. It needs sh and base64, and a home folder with free space.")
    return output


def _text_of(attempt: AttemptSpec, program: Program) -> str:
    if program == "command":
        return attempt.command.replace("\r\n", "\n")
    return with_interpreter(script) if (script := attempt.script_text) else ""


def _for_sshd(env: Mapping[str, str]) -> str:
    """For a shell that reads no file before a command. sshd takes a line for each variable."""
    return "".join(f"{name}={value}\n" for name, value in env.items() if value.isprintable())
