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
from dashboard.machines.runs import HOUR, month_of, priced_runs, spent_usd
from dashboard.notifications.models import Notification
from dashboard.notifications.sending import admin_ids, notify
from scheduler_core.lifecycle.states import Reason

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
    costing = [one for one in _active().filter(launch__project=project) if one.usd_per_hour or one.is_paid]
    ends = {one: min(one.expires_at or one.rules.limit_from(now) or horizon, horizon) for one in costing}
    times: dict[Machine, datetime] = {}
    for simulated in (False, True):
        spending = {machine: end for machine, end in ends.items() if simulated or not machine.simulated}
        left_usd = budget_usd - spent_usd(project, first, now, real_only=not simulated)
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


def _over_budget(project: Project, now: datetime) -> list[Machine]:
    budget_usd = project.monthly_budget_usd
    if budget_usd is None or spent_usd(project, month_of(now)[0], now) < budget_usd:  # so no machine is read
        return []
    return [machine for machine, at in stop_times(project, budget_usd, now).items() if at == now]


def enforce_budgets() -> None:
    now = timezone.now()
    for project in Project.objects.exclude(monthly_budget_usd=None):
        _warn(project, project.monthly_budget_usd or 0, now)
    if any(change.changed_fields for change in _changes(now)):  # so that a quiet round takes no lock
        with writing():
            save_changes(list(_changes(timezone.now())))


def _active() -> MachineQuerySet:
    return Machine.objects.filter(state__in=ACTIVE).select_related("launch__owner", "source")


def _changes(now: datetime) -> Iterator[MachineChange]:
    budgeted = Project.objects.exclude(monthly_budget_usd=None)
    over = [machine for project in budgeted for machine in _over_budget(project, now)]
    for machine in over:
        yield _ending(MachineChange(machine, now))
    told = Q(reclaim_at__isnull=False, notice_reason=Reason.BUDGET) | Q(outlook=CANNOT_STOP)
    for machine in set(_active().filter(told)).difference(over):
        change, machine.outlook = MachineChange(machine, now), ""
        if machine.reclaim_at and machine.notice_reason == Reason.BUDGET:
            change.withdraw_notice("Its project has budget again.")
        yield change


def _ending(change: MachineChange) -> MachineChange:
    machine = change.machine
    if machine.reclaim_at or machine.undecided or machine.is_unchecked or machine.outlook == CANNOT_STOP:
        return change
    if not machine.can_be_stopped:
        machine.outlook = CANNOT_STOP
        change.notifications.append(notifications.of_alert(machine, CANNOT_STOP, "outlook"))
    elif machine.restored:
        change.move_to(replace(machine.progress, undecided="stop", message=IN_DOUBT))
    else:
        change.give_notice(Reason.BUDGET)
    return change


def _warn(project: Project, budget_usd: float, now: datetime) -> None:
    """Once for each month and amount."""
    first = month_of(now)[0]
    key, spent = f"budget:{project.pk}:{first:%Y%m}:{budget_usd}", spent_usd(project, first, now)
    if not spent or spent < WARN_AT_SHARE * budget_usd:
        return
    owners = priced_runs(project, first).values_list("owner", flat=True).distinct()
    untold = {*admin_ids(), *owners}.difference(Notification.objects.filter(key=key).values_list("user", flat=True))
    for user_id in untold:
        with writing():
            notify(
                user_id,
                key=key,
                title=f"The project {project.name} has spent {WARN_AT_SHARE:.0%} of its budget",
                text=f"${spent:,.2f} of ${budget_usd:,.2f} so far this month. "
                "When all is spent, its machines that cost money get notice and stop. They keep their files.",
                path=reverse("teams:projects"),
                urgent=True,
                topic=MailTopic.BUDGET,
                simulated=spent_usd(project, first, now, real_only=True) < WARN_AT_SHARE * budget_usd,
            )
