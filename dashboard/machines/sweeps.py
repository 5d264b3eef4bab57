"""A sweep is a launch of several jobs. This counts how they stand, and tells their owner once."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

from django.urls import reverse

from dashboard.accounts.models import MailTopic
from dashboard.machines.models import ACTIVE, Launch, Machine
from dashboard.notifications.sending import notify
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import ENDED, Reason, State

Standing = Literal["waiting", "running", "succeeded", "failed", "cancelled", "not_run"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)
UNDER_WAY = ("waiting", "running")
LABELS = {name: name.capitalize() for name in STANDINGS} | {"not_run": "Simulated, not run"}
_COUNTED_BY = ("launch", "number", "state", "then", "reason", "job_state", "job_run", "exit_code", "simulated")


def standing_of(job: Machine) -> Standing:
    if job.job_state in (JobState.EXITED, JobState.FINISHED):
        return "not_run" if job.exit_code is None else "failed" if job.exit_code else "succeeded"
    if job.state == State.WAITING or job.then == "wait":
        return "waiting"
    if job.state in ACTIVE:
        return "running"
    return "cancelled" if job.reason == Reason.USER else "failed"


def jobs_of(sweep: Launch) -> list[Machine]:
    """By index, the machine that stands for it now: one that was deleted may have been replaced."""
    latest: dict[int, Machine] = {}
    for job in sweep.machines.only(*_COUNTED_BY).order_by("number", "job_run"):
        latest[job.number] = job
    return list(latest.values())


def count_jobs(jobs: Iterable[Machine]) -> dict[Standing, int]:
    counts = Counter(map(standing_of, jobs))
    return {name: counts[name] for name in STANDINGS}


def sweep_name(sweep: Launch) -> str:
    return sweep.request.machine.name or f"Sweep {sweep.pk}"


def is_told_with_its_sweep(job: Machine) -> bool:
    """A finished job that was started again is a machine like any other."""
    is_just_over = job.reason == Reason.FINISHED and job.state not in (State.WAITING, *ACTIVE)
    return job.launch.is_sweep and (job.job_state != JobState.FINISHED or is_just_over)


def tell_when_over(changed: Iterable[Machine]) -> None:
    """For machines whose new state has just been saved. Whoever cancels a sweep needs no word of that."""
    at_rest = (one for one in changed if one.state in (State.STOPPED, *ENDED) and one.reason != Reason.USER)
    for sweep in {one.launch for one in at_rest if one.launch.is_sweep}:
        unfinished = sweep.machines.exclude(job_state__in=(JobState.EXITED, JobState.FINISHED))
        if unfinished.filter(state__in=(State.WAITING, *ACTIVE)).exists():
            continue
        counts = count_jobs(jobs := jobs_of(sweep))
        if counts["waiting"]:
            continue
        text = ", ".join(f"{count:,} {LABELS[name].lower()}" for name, count in counts.items() if count)
        notify(
            sweep.owner_id,
            key=f"sweep {sweep.pk} {sum(job.job_run for job in jobs)} {text}",
            title=f"{sweep_name(sweep)} has finished",
            text=f"Of its {len(jobs):,} jobs: {text}.",
            path=reverse("machines:sweep", args=[sweep.pk]),
            urgent=bool(counts["failed"]),
            simulated=all(job.simulated for job in jobs),
            topic=MailTopic.ENDED,
        )
