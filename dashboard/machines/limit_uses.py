"""What a machine takes of its project's limits follows from its row, as its claim does, so the two cannot disagree."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from dashboard.base.bulk import delete_where, insert_many, update_where
from dashboard.machines.models import Holding, LimitUse, Machine
from scheduler_core.lifecycle.progress import Rules
from scheduler_core.lifecycle.states import State
from scheduler_core.model.requests.request import Scheduling
from scheduler_core.model.requests.scheduling import derive_scheduling


class Taken(NamedTuple):
    """The columns of a LimitUse."""

    project_id: int
    owner_id: int
    simulated: bool
    kind: str
    gpus: float
    usd_per_hour: float = 0
    starts_at: float | None = None
    ends_at: float | None = None
    run_s: float | None = None
    first_ran_at: float | None = None


def taken_by(machine: Machine) -> Taken | None:
    if machine.has_ended or machine.state == State.STOPPED:
        return None
    launch, price, ends_at = machine.launch, machine.usd_per_hour or 0, _seconds(machine.expires_at)
    held = Taken(launch.project_id, launch.owner_id, machine.simulated, LimitUse.HELD, machine.resources["gpus"])
    if machine.holding in (Holding.ALL, Holding.RESERVED):
        if not price or machine.state in (State.STOPPING, State.DELETING):
            return held._replace(ends_at=ends_at or _seconds(machine.planned_end))
        # A lifetime that its project has set since does not end it.
        run_s = None if ends_at else _run_s(machine.derived_scheduling)
        return held._replace(usd_per_hour=price, ends_at=ends_at, run_s=run_s)
    if machine.is_booked:
        starts_at = _seconds(machine.starts_at)
        return held._replace(kind=LimitUse.BOOKED, usd_per_hour=price, starts_at=starts_at, ends_at=ends_at)
    if machine.state != State.WAITING or not launch.together:  # a sweep takes what is left
        return None
    if machine.expected_at is None or machine.scheduling["preemptible"]:
        return held._replace(kind=LimitUse.QUEUED)
    return held._replace(
        kind=LimitUse.QUEUED,
        starts_at=_seconds(machine.expected_at),
        ends_at=ends_at,
        run_s=_run_s(derive_scheduling(launch.request)),
        first_ran_at=_seconds(machine.first_ran_at),
    )


def save(machines: Sequence[tuple[Machine, Taken | None]]) -> None:
    """Each with what it took before."""
    added, gone = [], []
    for machine, before in machines:
        if (taken := taken_by(machine)) == before:
            continue
        if taken and before:
            update_where(LimitUse, {"pk": machine.id}, **taken._asdict())
        elif taken:
            added.append(LimitUse(machine_id=machine.id, **taken._asdict()))
        else:
            gone.append(machine.id)
    insert_many(added)
    delete_where(LimitUse, {"pk": gone})


def _run_s(scheduling: Scheduling) -> float | None:
    limit = Rules.of(scheduling, None).run_limit
    return limit.total_seconds() if limit else None


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
