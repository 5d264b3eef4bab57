"""A project's limits. They are checked where capacity is claimed, under the same lock, so no race can pass one."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.template.defaultfilters import pluralize

from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Forbidden
from dashboard.machines.models import Holding, Launch, Machine
from dashboard.machines.runs import HOUR, month_of, spent_by
from dashboard.machines.scheduling.project_uses import DIGITS, Amendment, Counting, ProjectUses, sums_of
from scheduler_core.lifecycle.progress import Rules
from scheduler_core.model.durations import duration_text, moment_text
from scheduler_core.model.requests.query import MAX_TERMS, count_terms
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import TIME_LIMIT, derive_scheduling
from scheduler_core.placement.schedule import Match

NAMED_USERS = 5  # of a limit, in its refusal
MOST_WAITING = 2000  # machines of one user: twice the largest launch
MOST_WAITING_TERMS = 4 * MAX_TERMS  # in the queries of one user's waiting launches
_SLACK = 1e-6  # shares of a card, and cents, do not add up exactly


class OverLimit(Forbidden):
    code = "over_limit"
    affordable = timedelta(0)  # under a budget: how long a run what is left of it would pay for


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


@dataclass(frozen=True, slots=True)
class Standing:
    """Where a project stands against its limits. Dollars are by whether they are simulated."""

    gpus_by_owner: Mapping[int, float]
    spent: Mapping[bool, float]
    promised: Mapping[bool, float]

    @property
    def gpus(self) -> float:
        return sum(self.gpus_by_owner.values())

    @property
    def spent_usd(self) -> float:
        return sum(self.spent.values())

    @property
    def promised_usd(self) -> float:
        return sum(self.promised.values())


def standings_of(projects: Collection[Project], now: datetime) -> dict[Project, Standing]:
    spent, sums = spent_by(projects, month_of(now)[0], now), sums_of(projects, now)
    return {project: Standing(sums[project.pk][0], spent[project], sums[project.pk][1]) for project in projects}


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


def check_use(machine: Machine, use: Use, now: datetime) -> None:
    """For a machine that has its capacity, or a booking, and is to take this instead. The queue does not count."""
    others = ProjectUses(machine.launch.project, now)
    if has_sums_to_keep(others.project):
        others.leave_out([machine.id])
    RemainingQuota(others, machine.launch.owner, Counting(queue=False)).check([use])


def has_sums_to_keep(project: Project) -> bool:
    return project.limits_gpus or project.monthly_budget_usd is not None


def check_waiting(launch: Launch, more: int) -> None:
    """A pass of the queue works through all who wait for the same nodes, so nobody may make it as long as they like."""
    owner = launch.owner
    theirs = Machine.objects.waiting().exclude(holding=Holding.RESERVED).filter(launch__owner=owner)
    if (waiting := theirs.count()) + more > MOST_WAITING:
        raise OverLimit(
            f"One user may have {MOST_WAITING:,} machines waiting, and {owner.username} has {waiting:,}. "
            f"This needs {more:,} more. Delete some, or launch when they have started.",
            limit="waiting_machines",
        )
    if not (wanted := count_terms(launch.request.hints.queries or [])):
        return
    launches = Launch.objects.filter(pk__in=theirs.values("launch")).exclude(pk=launch.pk or 0)
    terms = sum(count_terms(query or []) for query in launches.values_list("document__hints__queries", flat=True))
    if terms + wanted > MOST_WAITING_TERMS:
        raise OverLimit(
            f"The queries of one user's waiting launches may have {MOST_WAITING_TERMS:,} terms in all, and those of "
            f"{owner.username} have {terms:,}. This has {wanted:,}. Shorten it, delete one that waits, or launch "
            "machines that share a query at once, which counts it once.",
            limit="waiting_query_terms",
            fields=["hints.queries"],
        )


@dataclass(frozen=True)
class RemainingQuota:
    """What a project's other machines leave to one of its members. Nothing is read unless a limit is set."""

    others: ProjectUses
    owner: User
    counting: Counting
    supposed: Sequence[Amendment] = ()  # for this check alone

    def check(self, uses: Sequence[Use]) -> None:
        """For machines that start and end together."""
        project, wanted = self.others.project, sum(use.gpus for use in uses)
        if wanted and project.max_gpus_per_member is not None:
            self._check_gpus("max_gpus_per_member", wanted, uses[0], self.owner.pk)
        if wanted and project.max_gpus is not None:
            self._check_gpus("max_gpus", wanted, uses[0], None)
        if project.monthly_budget_usd is not None:
            self._check_budget(project.monthly_budget_usd, uses)

    def _check_gpus(self, name: str, wanted: float, during: Use, owner_id: int | None) -> None:
        others, project = self.others, self.others.project
        limit = getattr(project, name)
        start, end = (moment.timestamp() if moment else None for moment in (during.starts_at, during.ends_at))
        peak = others.peak(start, end, self.counting, self.supposed, owner_id, harmless_gpus=limit - wanted)
        if (used := sum(peak.gpus_by_owner.values())) + wanted <= limit + _SLACK:
            return
        whom = "in all" if owner_id is None else "for each member"
        rule = f"The project {project.name} allows {limit:g} GPU{pluralize(limit)} {whom}"
        taken = "in use or waited for"
        if peak.at > others.now.timestamp():
            taken = f"planned, booked or still in use at {moment_text(peak.at)}"
        if owner_id is None:
            holders = {others.usernames[pk]: gpus for pk, gpus in peak.gpus_by_owner.items()}
        else:
            holders = others.gpus_by_name(owner_id, peak.at, start is not None, self.counting, self.supposed)
        usage = f", and {used:g} {'is' if used == 1 else 'are'} {taken}: {_largest(holders, '{:g}')}"
        need = f"{usage}. This needs {wanted:g} more" if used else f". This needs {wanted:g}"
        advice = "Ask for fewer" if wanted > limit else "Free some"
        raise OverLimit(f"{rule}{need}. {advice}, or ask an admin to raise the limit.", limit=name)

    def _check_budget(self, budget: float, uses: Sequence[Use]) -> None:
        """A booking is held against the month in which it starts."""
        others = self.others
        first, horizon = month_of(max(uses[0].starts_at or others.now, others.now))
        now = max(first, others.now)
        rule = f"The project {others.project.name} has a monthly budget of ${budget:,.2f}"
        if any(use.paid and use.usd_per_hour is None for use in uses):
            raise OverLimit(
                f"{rule}, and this offer's price is unknown. An admin can add a price list under Sources.",
                limit="monthly_budget_usd",
            )
        if not (wanted := sum(use.usd_until(now, horizon) for use in uses)):
            return
        span = now.timestamp(), horizon.timestamp()
        spent = others.spent_usd if now == others.now else 0
        promised = sum(others.promised_usd(*span, self.supposed).values())
        if spent + promised + wanted <= budget + _SLACK:
            return
        named = _largest(others.usd_by_name(*span, self.supposed), "${:,.2f}")
        if now == others.now:
            so_far = f"It has spent ${spent:,.2f}"
            so_far += f", and its machines will spend ${promised:,.2f} more: {named}" if promised else ""
        else:  # the Projects page has this month's figures, which are others
            so_far = f"In {first:%B} its other machines will spend ${promised:,.2f}{f': {named}' if promised else ''}"
        until = "its end" if all(use.ends_at and use.ends_at < horizon for use in uses) else "the month's end"
        refusal = OverLimit(
            f"{rule}. {so_far}. This would cost ${wanted:,.2f} until {until}; a shorter time limit costs less.",
            limit="monthly_budget_usd",
        )
        hours = max(budget - spent - promised, 0) / sum(use.usd_per_hour or 0 for use in uses)
        refusal.affordable = HOUR * hours
        raise refusal


def _largest(amounts: Mapping[str, float], form: str) -> str:
    ranked = [(-rounded, name) for name, amount in amounts.items() if (rounded := round(amount, DIGITS))]
    named = ", ".join(f"{name} ({form.format(-amount)})" for amount, name in heapq.nsmallest(NAMED_USERS, ranked))
    return f"{named} and {len(ranked) - NAMED_USERS:,} more" if len(ranked) > NAMED_USERS else named
