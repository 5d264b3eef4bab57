"""Arguments and options that several commands take."""

from typing import Annotated

import typer

from nyard.api import Api
from nyard.failures import Failure
from nyard.machines import PLAIN_NAME


def _machine_names(incomplete: str) -> list[str]:
    try:
        machines = Api().listing("/machines", owner="me", alive=True)
    except Failure:
        return []
    names = {machine["name"] if PLAIN_NAME.fullmatch(machine["name"]) else machine["id"] for machine in machines}
    return sorted(name for name in names if name.startswith(incomplete))


Machine = Annotated[str, typer.Argument(help="Its name or id.", autocompletion=_machine_names)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with the API's fields.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return once the server has accepted it.")]
Queue = Annotated[bool, typer.Option("--queue", help="With no capacity, join the queue instead of failing.")]
Cpus = Annotated[float | None, typer.Option("--cpus", help="CPUs.")]
Memory = Annotated[float | None, typer.Option("--memory", metavar="GIB", help="Memory in GiB.")]
Gpus = Annotated[float | None, typer.Option("--gpus", help="Cards, or a share of one such as 0.5.")]
GpuModels = Annotated[list[str] | None, typer.Option("--gpu-model", help="Such as A100. Repeat it to allow several.")]
Template = Annotated[str | None, typer.Option("--template", "-t", help="The other options change it.")]
Disk = Annotated[float | None, typer.Option("--disk", metavar="GIB", help="Disk in GiB.")]
Image = Annotated[str | None, typer.Option("--image", help="A container's or a cloud's image.")]
Duration = Annotated[str | None, typer.Option("--for", metavar="TIME", help="A time limit, such as 8h.")]
Sources = Annotated[list[str] | None, typer.Option("--source", help="Only on this source.")]
Project = Annotated[str | None, typer.Option("--project", help="One of your projects.")]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="A variable. A name alone takes this shell's value."),
]
