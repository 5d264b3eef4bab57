"""Holds a project to its monthly budget. A launch is checked against it too, but a machine may outlast the month."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.models import MailTopic, Project
from dashboard.base.transactions import writing
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import ACTIVE, Machine, MachineQuerySet
from dashboard.machines.runs import HOUR, month_of, spender_ids, spent_by, sum_ended_runs
from dashboard.notifications.models import Notification
from dashboard.notifications.sending import admin_ids, notify
from scheduler_core.lifecycle.states import Reason
from scheduler_core.providers.registry import KINDS

WARN_AT_SHARE = 0.8
CANNOT_STOP = "Its project has spent this month's budget, but it cannot be stopped. It is billed until it is deleted."
IN_DOUBT = "By the restored backup its project has spent this month's budget, but that may have been raised since."


def stop_times(project: Project, budget_usd: float | None, now: datetime) -> dict[Machine, datetime]:
    """When that budget would stop each machine this month, if all run until their time limits; `now` if it is spent.

    Simulated spend stops only simulated machines.
    """
    if budget_usd is None:
        return {}
    first, horizon = month_of(now)
    costing, spent = _costing(project), spent_by([project], first, now)[project]
    ends = {one: min(one.expires_at or one.rules.limit_from(now) or horizon, horizon) for one in costing}
    times: dict[Machine, datetime] = {}
    for simulated in (False, True):
        spending = {machine: end for machine, end in ends.items() if simulated or not machine.simulated}
        left_usd = budget_usd - (sum(spent.values()) if simulated else spent[False])
        if at := _runs_out_at(left_usd, spending, now):
            times |= {
                one: at for one, end in spending.items() if one.simulated == simulated and (at == now or at < end)
            }
    return times


def _runs_out_at(left_usd: float, ends: Mapping[Machine, datetime], now: datetime) -> datetime | None:
    if left_usd <= 0:
        return now
    at, usd_per_hour = now, sum(machine.usd_per_hour or 0 for machine in ends)
    for machine, end in sorted(ends.items(), key=lambda pair: pair[1]):
        until_then_usd = usd_per_hour * max((end - at) / HOUR, 0)
        if until_then_usd > left_usd:
            return at + HOUR * (left_usd / usd_per_hour)
        at, left_usd = max(at, end), left_usd - until_then_usd
        usd_per_hour -= machine.usd_per_hour or 0
    return None


def enforce_budgets() -> None:
    sum_ended_runs()
    spent = _spent(now := timezone.now())
    for project, spent_as in spent.items():
        _warn(project, project.monthly_budget_usd or 0, spent_as, now)
    if any(change.changed_fields for change in _changes(spent, now)):  # so that a quiet round takes no lock
        with writing():
            save_changes(list(_changes(_spent(now := timezone.now()), now)))


def _spent(now: datetime) -> dict[Project, dict[bool, float]]:
    return spent_by(list(Project.objects.exclude(monthly_budget_usd=None)), month_of(now)[0], now)


def _active() -> MachineQuerySet:
    return Machine.objects.filter(state__in=ACTIVE).select_related("launch__owner", "source")


def _costing(project: Project) -> MachineQuerySet:
    paid_kinds = [name for name, kind in KINDS.items() if kind.paid]
    return _active().filter(Q(usd_per_hour__gt=0) | Q(source__kind__in=paid_kinds), launch__project=project)


def _changes(spent: Mapping[Project, Mapping[bool, float]], now: datetime) -> Iterator[MachineChange]:
    """A machine is read only if it has to be told something."""
    real_too = [it for it, usd in spent.items() if usd[False] >= (it.monthly_budget_usd or 0)]
    simulated = [it for it, usd in spent.items() if sum(usd.values()) >= (it.monthly_budget_usd or 0)]
    for project in simulated:
        untold = _costing(project).filter(reclaim_at=None).exclude(outlook=CANNOT_STOP)
        for machine in untold if project in real_too else untold.filter(simulated=True):
            yield _ending(MachineChange(machine, now))
    is_over = Q(launch__project__in=real_too) | Q(launch__project__in=simulated, simulated=True)
    told = [
        *Machine.objects.under_notice(Reason.BUDGET).exclude(is_over).select_related("launch__owner"),
        *_active().exclude(outlook="").filter(outlook=CANNOT_STOP).exclude(is_over).order_by(),
    ]
    for machine in set(told):
        change, machine.outlook = MachineChange(machine, now), ""
        if machine.reclaim_at and machine.notice_reason == Reason.BUDGET:
            change.withdraw_notice("Its project has budget again.")
        yield change


def _ending(change: MachineChange) -> MachineChange:
    machine = change.machine
    if machine.undecided or machine.is_unchecked:
        return change
    if not machine.can_be_stopped:
        machine.outlook = CANNOT_STOP
        change.notifications.append(notifications.of_alert(machine, CANNOT_STOP, "outlook"))
    elif machine.restored:
        change.move_to(replace(machine.progress, undecided="stop", message=IN_DOUBT))
    else:
        change.give_notice(Reason.BUDGET)
    return change


def _warn(project: Project, budget_usd: float, spent_as: Mapping[bool, float], now: datetime) -> None:
    """Once for each month and amount."""
    first = month_of(now)[0]
    key, spent = f"budget:{project.pk}:{first:%Y%m}:{budget_usd}", sum(spent_as.values())
    if not spent or spent < WARN_AT_SHARE * budget_usd:
        return
    owners = spender_ids(project, first)
    untold = {*admin_ids(), *owners}.difference(Notification.objects.filter(key=key).values_list("user", flat=True))
    for user_id in untold:
        notify(
            user_id,
            key=key,
            title=f"The project {project.name} has spent {WARN_AT_SHARE:.0%} of its budget",
            text=f"${spent:,.2f} of ${budget_usd:,.2f} so far this month. "
            "When all is spent, its machines that cost money get notice and stop. They keep their files.",
            path=reverse("teams:projects"),
            urgent=True,
            topic=MailTopic.BUDGET,
            simulated=spent_as[False] < WARN_AT_SHARE * budget_usd,
        )
