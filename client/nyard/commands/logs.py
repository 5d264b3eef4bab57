from typing import Annotated

import typer

from nyard.api import Api
from nyard.commands.parameters import Machine
from nyard.log_stream import AT_REST, Printer, follow_log
from nyard.machines import find_machine, standing
from nyard.terminal import tell


def logs(
    machine: Machine,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the machine stops.")] = False,
) -> None:
    """Print what a machine's start-up script and command printed."""
    api = Api()
    found = find_machine(api, machine, or_ended=True)
    last = follow_log(api, found, Printer(), lambda seen: not follow or seen["state"] in AT_REST)
    if follow:
        tell(standing(last))
