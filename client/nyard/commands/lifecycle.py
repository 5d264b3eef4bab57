"""Launching a machine and changing its state. Each waits for the outcome, and fails if it is another."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from nyard.api import Api, Json
from nyard.commands.listings import say_machines
from nyard.commands.parameters import (
    AsJson,
    Cpus,
    Detach,
    Disk,
    Duration,
    Env,
    GpuModels,
    Gpus,
    Image,
    Machine,
    Memory,
    Project,
    Queue,
    Sources,
    Template,
)
from nyard.failures import Failure
from nyard.machines import find_machine, settled, standing
from nyard.requests import given, variables
from nyard.terminal import one_line, tell
from nyard.times import UnclearTime, read_moment


def launch(
    name: Annotated[str | None, typer.Argument(help="What to call it.")] = None,
    template: Template = None,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    gpu_models: GpuModels = None,
    disk: Disk = None,
    image: Image = None,
    script: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A start-up script.")] = None,
    env: Env = None,
    duration: Duration = None,
    sources: Sources = None,
    node: Annotated[int | None, typer.Option(metavar="ID", help="Only on this node.")] = None,
    project: Project = None,
    count: Annotated[int | None, typer.Option(help="How many, all or none.")] = None,
    one_by_one: Annotated[bool, typer.Option("--one-by-one", help="Of --count, start each as it fits.")] = False,
    starts_at: Annotated[str | None, typer.Option(metavar="WHEN", help="Book it from then: 'tuesday 09:00'.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="An end in place of --for: '18:00'.")] = None,
    queue: Queue = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Launch a machine, and wait until it runs. Or book one for later."""
    if until and duration:
        raise typer.BadParameter("Give --for or --until, not both.")
    if starts_at and one_by_one:
        raise typer.BadParameter("The machines of a booking start together. Leave out --one-by-one.")
    start = _moment(starts_at, "--starts-at")
    end = _moment(until, "--until", after=start)
    request = given(
        template=template,
        resources=given(cpus=cpus, memory_gib=memory, disk_gib=disk, gpus=gpus, gpu_models=gpu_models),
        filters=given(sources=sources),
        scheduling=given(max_run_duration=duration),
        machine=given(name=name, image=image, env=variables(env), startup_script=script and _text_of(script)),
        node=node,
        project=project,
        count=count,
        wait=queue,
        together=not one_by_one,
        starts_at=start and start.isoformat(),
        ends_at=end and end.isoformat(),
    )
    api = Api()
    _see_through(api, api.call("POST", "/machines", request)["items"], "running", detach or start is not None, as_json)


def stop(machine: Machine, detach: Detach = False, as_json: AsJson = False) -> None:
    """Stop a machine, and keep its files."""
    api = Api()
    stopping = api.call("POST", f"/machines/{find_machine(api, machine)['id']}/stop")
    _see_through(api, [stopping], "stopped", detach, as_json)


def start(
    machine: Machine,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    queue: Queue = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Start a stopped machine, at another size if you give one."""
    api, body = Api(), given(wait=queue, resources=given(cpus=cpus, memory_gib=memory, gpus=gpus))
    starting = api.call("POST", f"/machines/{find_machine(api, machine)['id']}/start", body)
    _see_through(api, [starting], "running", detach, as_json)


def extend(
    machine: Machine,
    by: Annotated[str, typer.Argument(help="Such as 2h or 1h30m.")],
    force: Annotated[bool, typer.Option("--force", help="For admins: even if it delays a planned start.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move a machine's time limit later."""
    api = Api()
    say_machines(
        [api.call("POST", f"/machines/{find_machine(api, machine)['id']}/extend", {"by": by, "force": force})], as_json
    )


def delete(
    machine: Machine,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first. Only a terminal is asked.")] = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Delete a machine and its files."""
    api = Api()
    found = find_machine(api, machine)
    if sys.stdin.isatty() and not yes:
        typer.confirm(one_line(f"Delete {found['name']} of {found['owner']}, with its files?"), abort=True, err=True)
    _see_through(api, [api.call("DELETE", f"/machines/{found['id']}")], "deleted", detach, as_json)


def _moment(text: str | None, option: str, after: datetime | None = None) -> datetime | None:
    if text is None:
        return None
    try:
        return read_moment(text, after)
    except UnclearTime as error:
        raise typer.BadParameter(one_line(f"'{text[:80]}' {error}"), param_hint=option) from None


def _text_of(script: Path) -> str:
    try:
        return script.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(f"{script} is not UTF-8 text.") from None


def _see_through(api: Api, machines: list[Json], state: str, detach: bool, as_json: bool) -> None:
    if detach:
        say_machines(machines, as_json)
        return
    try:
        machines = settled(api, machines)
    except (KeyboardInterrupt, Failure):
        tell("No longer waiting, but the server carries on. nyard list shows how far it is.")
        raise
    say_machines(machines, as_json)
    if astray := [standing(machine) for machine in machines if machine["state"] != state]:
        raise Failure("\n".join(astray))
