"""Running a command as a job, or as a sweep of jobs."""

import shlex
import sys
from typing import Annotated

import typer

from nyard.api import Api, Json, polls
from nyard.commands import parameters as option
from nyard.commands.listings import say_machines
from nyard.failures import FAILED, Failure
from nyard.log_stream import AT_REST, ExactPrinter, Printer, follow_log, patiently
from nyard.machines import standing
from nyard.requests import given, variables
from nyard.terminal import one_line, progress, say, tell


def run(
    command: Annotated[list[str], typer.Argument(help="After --. A single word is taken as shell text.")],
    name: Annotated[str | None, typer.Option(help="What to call it.")] = None,
    template: option.Template = None,
    cpus: option.Cpus = None,
    memory: option.Memory = None,
    gpus: option.Gpus = None,
    gpu_models: option.GpuModels = None,
    disk: option.Disk = None,
    image: option.Image = None,
    env: option.Env = None,
    duration: option.Duration = None,
    sources: option.Sources = None,
    project: option.Project = None,
    count: Annotated[int | None, typer.Option(help="Make it a sweep. Each job gets NODEYARD_INDEX.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the machine, with its files, at the end.")] = False,
    detach: option.Detach = False,
) -> None:
    """Run a command as a job: wait in line, print its output, and exit as it does."""
    text = command[0] if len(command) == 1 else shlex.join(command)
    if not text.strip():
        raise Failure("The command is empty.")
    request = given(
        template=template,
        resources=given(cpus=cpus, memory_gib=memory, disk_gib=disk, gpus=gpus, gpu_models=gpu_models),
        filters=given(sources=sources),
        scheduling=given(max_run_duration=duration, instance_termination_action="DELETE" if delete else None),
        machine=given(name=name, image=image, command=text, env=variables(env)),
        project=project,
        count=count,
        wait=True,
        together=False if count else None,
    )
    api = Api()
    jobs = api.call("POST", "/machines", request)["items"]
    if detach:
        say_machines(jobs, as_json=False)
        return
    try:
        raise typer.Exit(_await_sweep(api, jobs[0]["sweep_id"]) if jobs[0]["sweep_id"] else _await_job(api, jobs[0]))
    except KeyboardInterrupt:
        _leave_or_end(api, jobs[0])
        raise


def _await_job(api: Api, job: Json) -> int:
    with progress() as show:
        for _ in polls():
            if job["job_state"] not in ("pending", "preparing") or job["state"] in AT_REST:
                break
            is_preparing = job["job_state"] == "preparing" and job["state"] == "running"
            show(f"{job['name']} is running its start-up script." if is_preparing else standing(job))
            job = patiently(api.call, "GET", f"/machines/{job['id']}")
    if job["script_exit_code"]:
        tell(one_line(f"Its start-up script ended with {job['script_exit_code']}. See: nyard logs {job['id']}"))
    told = "running"

    def is_over(seen: Json) -> bool:
        nonlocal told
        has_ended = seen["exit_code"] is not None or seen["job_state"] == "finished" or seen["state"] in AT_REST
        if not has_ended and seen["state"] != told:  # it was cut off, and is on its way to run again
            told = seen["state"]
            tell(standing(seen))
        return has_ended

    job = follow_log(api, job, Printer() if sys.stdout.isatty() else ExactPrinter(), is_over, only="command")
    if job["exit_code"] is None:
        raise Failure(standing(job))
    return int(job["exit_code"])


def _await_sweep(api: Api, sweep_id: int) -> int:
    tell(f"Its page is {api.account.url}/sweeps/{sweep_id}/")
    with progress() as show:
        for _ in polls():
            sweep = patiently(api.call, "GET", f"/sweeps/{sweep_id}")
            jobs = sweep["jobs"]
            counts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in jobs.items() if count)
            if not (jobs["waiting"] or jobs["running"]):
                break
            show(counts)
    say(counts)
    return 0 if jobs["succeeded"] == sweep["count"] else FAILED


def _leave_or_end(api: Api, job: Json) -> None:
    """With nobody to ask it runs on, which loses no work."""
    what = "the sweep" if job["sweep_id"] else one_line(job["name"])
    if not sys.stdin.isatty() or typer.confirm(f"\nLeave {what} running?", default=True, err=True):
        tell("It runs on." if job["sweep_id"] else f"It runs on. Follow it with: nyard logs -f {job['id']}")
    elif job["sweep_id"]:
        api.call("POST", f"/sweeps/{job['sweep_id']}/cancel")
        tell("The rest of it is cancelled.")
    else:
        tell(standing(_end(api, api.call("GET", f"/machines/{job['id']}"))))


def _end(api: Api, job: Json) -> Json:
    """As it would end with its command. One that is still in line has no files."""
    if job["state"] in AT_REST:
        return job
    is_in_line = job["node"] is None or (job["state"], job["job_state"]) == ("waiting", "pending")
    if is_in_line or job["scheduling"]["instance_termination_action"] == "DELETE":
        return api.call("DELETE", f"/machines/{job['id']}")
    return api.call("POST", f"/machines/{job['id']}/stop")
