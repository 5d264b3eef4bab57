"""A project's limits. They are checked where capacity is claimed, under the same lock, so no race can pass one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.template.defaultfilters import pluralize

from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Forbidden
from dashboard.machines.models import TIME_LIMIT, Holding, Machine
from dashboard.machines.runs import HOUR, month_of, spent_usd
from scheduler_core.lifecycle.progress import Rules
from scheduler_core.lifecycle.states import State
from scheduler_core.model.durations import duration_text, moment_text
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import derive_scheduling
from scheduler_core.placement.fleet.timeline import LATEST_LEAVING_S
from scheduler_core.placement.schedule import Match

NAMED_USERS = 5  # of a limit, in its refusal
MOST_WAITING = 2000  # machines of one user: twice the largest launch
_SLACK = 1e-6  # shares of a card, and cents, do not add up exactly


class OverLimit(Forbidden):
    code = "over_limit"


@dataclass(frozen=True, slots=True)
class Use:
    """What one machine takes of its project's limits."""

    gpus: float
    usd_per_hour: float | None = None
    ends_at: datetime | None = None
    paid: bool = False
    starts_at: datetime | None = None  # None for now

    @classmethod
    def of(cls, placement: Match, ends_at: datetime | None = None, starts_at: datetime | None = None) -> "Use":
        return cls(placement.held.gpus or 0, placement.usd_per_hour, ends_at, placement.source.traits.paid, starts_at)

    def usd_until(self, now: datetime, horizon: datetime) -> float:
        hours = (min(self.ends_at or horizon, horizon) - max(self.starts_at or now, now)) / HOUR
        return (self.usd_per_hour or 0) * max(hours, 0)

    def is_leaving(self, now: datetime) -> bool:
        return self.ends_at is not None and 0 <= (now - self.ends_at).total_seconds() < LATEST_LEAVING_S

    def counts_at(self, moment: datetime, now: datetime) -> bool:
        """What is past its end and has not left yet still counts now."""
        return (self.starts_at or now) <= moment and (moment == now or not self.ends_at or moment < self.ends_at)


@dataclass(frozen=True, slots=True)
class Standing:
    """Where a project stands against its limits."""

    gpus: float
    spent_usd: float
    promised_usd: float
    promised_simulated_usd: float  # a part of it
    gpus_by_owner: Mapping[int, float]


def standing_of(project: Project, now: datetime) -> Standing:
    uses, (first, horizon) = _uses(project, now, {}, (), with_queue=True, with_promises=False), month_of(now)
    promised = sum(use.usd_until(now, horizon) for use in uses.values())
    gpus = defaultdict[int, float](float)
    for machine, use in uses.items():
        gpus[machine.launch.owner_id] += use.gpus if use.counts_at(now, now) else 0
    simulated = sum(use.usd_until(now, horizon) for machine, use in uses.items() if machine.simulated)
    return Standing(sum(gpus.values()), spent_usd(project, first, now), promised, simulated, gpus)


def lifetime_end(machine: Machine, now: datetime) -> datetime | None:
    """Counted from when it first ran, whether it has been stopped since or not."""
    seconds = machine.launch.project.max_lifetime_seconds
    return (machine.first_ran_at or now) + timedelta(seconds=seconds) if seconds else None


def planned_end(machine: Machine, now: datetime) -> datetime | None:
    """Of a machine that is given its capacity now."""
    limit = Rules.of(derive_scheduling(machine.launch.request), None).run_limit
    ends = [now + limit if limit else None, lifetime_end(machine, now)]
    return machine.expires_at or min(filter(None, ends), default=None)


def check_lifetime(machine: Machine, until: datetime | None, now: datetime) -> None:
    """`until` is an end that its owner chose, or that cannot be brought forward."""
    if (last := lifetime_end(machine, now)) is None or (until or now) <= last + timedelta(seconds=bool(until)):
        return
    project = machine.launch.project
    rule = f"The project {project.name} allows a machine to live {duration_text(project.max_lifetime_seconds or 0)}"
    if machine.first_ran_at is None:
        raise OverLimit(f"{rule}. Choose a time limit within that.", limit="max_lifetime", fields=[TIME_LIMIT])
    # As a length of time, which reads the same in every time zone.
    seconds = int((last - now).total_seconds())
    left = f"has {duration_text(seconds - seconds % 60 or seconds)} left" if seconds > 0 else "has used that up"
    raise OverLimit(f"{rule}, and {machine.name} {left}.", limit="max_lifetime")


def check_template(project: Project, request: Request) -> None:
    if project.templates_only and not request.template:
        message = f"The project {project.name} launches only from templates. Choose one."
        raise OverLimit(message, limit="templates_only", fields=["template"])


def check_uses(
    machines: Sequence[Machine],
    uses: Sequence[Use],
    now: datetime,
    unsaved: Mapping[UUID, Machine],
    *,
    with_queue: bool = True,
    with_promises: bool = True,
    ahead: Mapping[Machine, Use] | None = None,
) -> None:
    """For machines of one launch."""
    launch = machines[0].launch
    without = {machine.id for machine in machines}
    RemainingQuota(launch.project, launch.owner, now, unsaved, without, with_queue, with_promises, ahead or {}).check(
        uses
    )


def check_waiting(owner: User, more: int) -> None:
    """Every pass of the queue works through all who wait, so nobody may make it as long as they like."""
    waiting = Machine.objects.waiting().exclude(holding=Holding.RESERVED).filter(launch__owner=owner).count()
    if waiting + more > MOST_WAITING:
        raise OverLimit(
            f"One user may have {MOST_WAITING:,} machines waiting, and {owner.username} has {waiting:,}. "
            f"This needs {more:,} more. Delete some, or launch when they have started.",
            limit="waiting_machines",
        )


@dataclass(frozen=True)
class RemainingQuota:
    """What a project's other machines leave to one of its members. Nothing is read unless a limit is set."""

    project: Project
    owner: User
    now: datetime
    unsaved: Mapping[UUID, Machine] = field(default_factory=dict)  # changed by this transaction, and not yet written
    without: Collection[UUID] = ()
    with_queue: bool = True  # what waits counts now
    with_promises: bool = True  # otherwise it still counts from its promised start
    ahead: Mapping[Machine, Use] = field(default_factory=dict)  # waiting, and counted as if they had started

    @cached_property
    def others(self) -> dict[Machine, Use]:
        uses = _uses(self.project, self.now, self.unsaved, self.without, self.with_queue, self.with_promises)
        return {**uses, **self.ahead}

    @cached_property
    def spent_usd(self) -> float:
        return spent_usd(self.project, month_of(self.now)[0], self.now)

    def check(self, uses: Sequence[Use]) -> None:
        """For machines that start and end together."""
        project, wanted = self.project, sum(use.gpus for use in uses)
        if wanted and project.max_gpus_per_member is not None:
            own = [(one.name, use) for one, use in self.others.items() if one.launch.owner_id == self.owner.pk]
            _check_gpus(project, "max_gpus_per_member", wanted, *self._at_peak(own, uses[0]))
        if wanted and project.max_gpus is not None:
            everyone = [(one.launch.owner.username, use) for one, use in self.others.items()]
            _check_gpus(project, "max_gpus", wanted, *self._at_peak(everyone, uses[0]))
        if project.monthly_budget_usd is not None:
            _check_budget(self, project.monthly_budget_usd, uses)

    def _at_peak(self, named: Sequence[tuple[str, Use]], during: Use) -> tuple[dict[str, float], datetime | None]:
        """Who has how many GPUs when they have the most, and when that is unless it is now."""
        start = max(during.starts_at or self.now, self.now)
        if during.starts_at:  # a planned start counts on those that are leaving, as the plan does
            named = [(name, use) for name, use in named if not use.is_leaving(self.now)]
        later = {use.starts_at for _, use in named if use.starts_at and use.starts_at > start}
        moments = [start, *sorted(moment for moment in later if during.counts_at(moment, self.now))]
        peak = max(moments, key=lambda moment: sum(use.gpus for _, use in named if use.counts_at(moment, self.now)))
        holders = _summed((name, use.gpus) for name, use in named if use.counts_at(peak, self.now))
        return holders, peak if peak > self.now else None


def _summed(amounts: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums = defaultdict[str, float](float)
    for name, amount in amounts:
        sums[name] += amount
    return sums


def _uses(
    project: Project,
    now: datetime,
    unsaved: Mapping[UUID, Machine],
    without: Collection[UUID],
    with_queue: bool,
    with_promises: bool,
) -> dict[Machine, Use]:
    stored = Machine.objects.alive().filter(launch__project=project).exclude(state=State.STOPPED).for_lists()
    uses = {}
    for machine in (unsaved.get(row.id, row) for row in stored):
        holds = machine.holding in (Holding.ALL, Holding.RESERVED)
        if machine.id in without:
            continue
        if holds:
            price = None if machine.state in (State.STOPPING, State.DELETING) else machine.usd_per_hour
            ends_at = _settled_end(machine, now) if price else machine.expires_at or machine.planned_end
            uses[machine] = Use(machine.resources["gpus"], price, ends_at)
        elif machine.is_booked:
            price, ends_at = machine.usd_per_hour, machine.expires_at
            uses[machine] = Use(machine.resources["gpus"], price, ends_at, starts_at=machine.starts_at)
        elif machine.state != State.WAITING or not machine.launch.together:  # a sweep takes what is left
            continue
        elif with_queue:
            uses[machine] = Use(machine.resources["gpus"], ends_at=now)
        elif with_promises and (start := machine.expected_at) and not machine.scheduling["preemptible"]:
            uses[machine] = Use(machine.resources["gpus"], ends_at=planned_end(machine, start), starts_at=start)
    return uses


def _settled_end(machine: Machine, now: datetime) -> datetime | None:
    """Of one that has its capacity. A lifetime that its project has set since does not end it."""
    limit = machine.rules.run_limit
    return machine.expires_at or (now + limit if limit else None)


def _check_gpus(project: Project, name: str, wanted: float, holders: Mapping[str, float], at: datetime | None) -> None:
    limit, used = getattr(project, name), sum(holders.values())
    if used + wanted <= limit + _SLACK:
        return
    whom = "for each member" if name == "max_gpus_per_member" else "in all"
    rule = f"The project {project.name} allows {limit:g} GPU{pluralize(limit)} {whom}"
    taken = f"planned, booked or still in use at {moment_text(at)}" if at else "in use or waited for"
    usage = f", and {used:g} {'is' if used == 1 else 'are'} {taken}: {_largest(holders, '{:g}')}"
    need = f"{usage}. This needs {wanted:g} more" if used else f". This needs {wanted:g}"
    advice = "Ask for fewer" if wanted > limit else "Free some"
    raise OverLimit(f"{rule}{need}. {advice}, or ask an admin to raise the limit.", limit=name)


def _check_budget(quota: RemainingQuota, budget: float, uses: Sequence[Use]) -> None:
    """A booking is held against the month in which it starts."""
    first, horizon = month_of(max(uses[0].starts_at or quota.now, quota.now))
    now = max(first, quota.now)
    rule = f"The project {quota.project.name} has a monthly budget of ${budget:,.2f}"
    if any(use.paid and use.usd_per_hour is None for use in uses):
        raise OverLimit(
            f"{rule}, and this offer's price is unknown. An admin can add a price list under Sources.",
            limit="monthly_budget_usd",
        )
    if not (wanted := sum(use.usd_until(now, horizon) for use in uses)):
        return
    promises = _summed((machine.name, use.usd_until(now, horizon)) for machine, use in quota.others.items())
    spent, promised = quota.spent_usd if now == quota.now else 0, sum(promises.values())
    if spent + promised + wanted > budget + _SLACK:
        largest = _largest(promises, "${:,.2f}")
        ahead = f", and its machines will spend ${promised:,.2f} more: {largest}" if promised else ""
        until = "its end" if all(use.ends_at and use.ends_at < horizon for use in uses) else "the month's end"
        raise OverLimit(
            f"{rule}. It has spent ${spent:,.2f}{ahead}. This would cost ${wanted:,.2f} until {until}; "
            "a shorter time limit costs less.",
            limit="monthly_budget_usd",
        )


def _largest(amounts: Mapping[str, float], form: str) -> str:
    ranked = sorted(
        ((amount, name) for name, amount in amounts.items() if amount), key=lambda pair: (-pair[0], pair[1])
    )
    named = ", ".join(f"{name} ({form.format(amount)})" for amount, name in ranked[:NAMED_USERS])
    return f"{named} and {len(ranked) - NAMED_USERS:,} more" if len(ranked) > NAMED_USERS else named
