"""The entry point, and how a failure becomes a sentence and an exit code."""

import os
import sys

from nyard.failures import FAILED, NOT_THE_COMMANDS, Failure
from nyard.terminal import tell

INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    try:
        _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        os._exit(PIPE_CLOSED)  # a normal exit would flush to the closed pipe again
    except (Failure, OSError) as failure:
        tell(f"nyard: {failure}")
        # Any other code of these two may be the remote command's.
        sys.exit(NOT_THE_COMMANDS if sys.argv[1:2] in (["ssh"], ["run"]) else getattr(failure, "exit_code", FAILED))


def _run(arguments: list[str]) -> None:
    match arguments:
        # ssh runs these two for each connection, so they do without Typer.
        case ["tunnel", machine] if not machine.startswith("-"):
            from nyard.ssh.tunnel import tunnel

            tunnel(machine)
        case ["ssh-config", "--prepare", host]:
            from nyard.ssh.config import prepare_host

            prepare_host(host)
        case _:
            from nyard.commands.app import app

            app(prog_name="nyard")
