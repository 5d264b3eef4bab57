"""The commands, in the order of the help."""

from collections.abc import Callable

import typer

from nyard.commands import apply, entering, lifecycle, listings, login, logs, run

app = typer.Typer(
    help="Launch machines on a Nodeyard and log in to them. Begin with: nyard login URL",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's help takes longer to load than all the rest
    pretty_exceptions_enable=False,  # which could print the token among the local variables
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "login": login.login,
    "nodes": listings.nodes,
    "list": listings.machines,
    "launch": lifecycle.launch,
    "run": run.run,
    "stop": lifecycle.stop,
    "start": lifecycle.start,
    "extend": lifecycle.extend,
    "delete": lifecycle.delete,
    "logs": logs.logs,
    "ssh": entering.ssh,
    "forward": entering.forward,
    "ssh-config": entering.ssh_config,
    "tunnel": entering.tunnel,
    "apply": apply.apply,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
