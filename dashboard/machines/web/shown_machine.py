"""One machine in the pages' words, and what a user may do to it."""

from datetime import datetime
from functools import cached_property

from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.inventory.models import Hold
from dashboard.machines.actions import extending, lifecycle
from dashboard.machines.models import ACTIVE, Holding, Machine
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.notifications import fate, fate_at_limit, notice_text
from dashboard.machines.reconciling.maintenance import window_on
from dashboard.machines.runs import HOUR
from dashboard.machines.scheduling.prices import Quote, quote_for
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.progress import NodeCondition, has_fixed_limit
from scheduler_core.lifecycle.states import State
from scheduler_core.lifecycle.steps import on_maintenance
from scheduler_core.model.durations import duration_text

_ON_MAINTENANCE = {
    "move": "Moves, still running",
    "block": "Runs on, and blocks the drain",
    "restart": "Stops, then restarts",
    "stop": "Stops",
}


class ShownMachine:
    def __init__(self, machine: Machine, user: User) -> None:
        self.machine, state = machine, machine.state
        self.may_change = user.may_launch and machine.is_managed_by(user)
        self.can_start = self.may_change and state == State.STOPPED
        self.can_launch_again = self.may_change and (machine.has_ended or state == State.STOPPED)
        self.can_delete = self.may_change and not self.why_not_delete()
        self.has_files = bool(machine.node_name) and not machine.simulated
        self.shows_price = bool(machine.node_name) or (machine.is_booked and machine.usd_per_hour is not None)
        self.holds_capacity = machine.holding in (Holding.ALL, Holding.RESERVED)
        self.is_reserved = state == State.WAITING and machine.holding == Holding.RESERVED
        self.is_under_notice = state in ACTIVE and machine.reclaim_at is not None
        self.is_under_way = state in (State.WAITING, *ACTIVE)
        self.has_terminal = state in ACTIVE and not machine.simulated and machine.lets_in(user)
        self.is_counting_down = self.is_under_way and machine.expires_at is not None and not machine.is_booked

    def _is_heading_for_good(self, state: State) -> bool:
        """As opposed to passing through it on the way back to the queue."""
        return self.machine.state == state and self.machine.then != "wait"

    def can_stop(self) -> bool:
        return self.may_change and not self.why_not_stop()

    def why_not_stop(self) -> str:
        is_stopped = self.machine.state == State.STOPPED or self._is_heading_for_good(State.STOPPING)
        return f"Already {self.machine.state}." if is_stopped else lifecycle.why_not_stop(self.machine)

    def why_not_start(self) -> str:
        return "" if self.machine.state == State.STOPPED else f"{self.machine.state.capitalize()}, not stopped."

    def why_not_delete(self) -> str:
        is_gone = self.machine.has_ended or self._is_heading_for_good(State.DELETING)
        return f"Already {self.machine.state}." if is_gone else ""

    def if_stopped(self) -> str:
        """What it loses besides its running programs."""
        if self.machine.state == State.WAITING or self.machine.then == "wait":
            return "It gives up its wait for capacity."
        if self.machine.job_state in (JobState.PREPARING, JobState.RUNNING):
            return "Its command is cut off, and begins anew at the next start."
        return "Its start-up script is cut off, and is not run again." if self.machine.script_running else ""

    def if_deleted(self) -> str:
        """What it loses besides its running programs and its files."""
        if self.machine.is_booked:
            return "Its booking is cancelled."
        if self.machine.state == State.WAITING:
            return "It gives up its wait for capacity."
        is_at_work = self.machine.state in ACTIVE and self.machine.job_state == JobState.RUNNING
        return "Its command is cut off." if is_at_work else ""

    def kept_for(self) -> str:
        return self.time_limit() if self.machine.state in ACTIVE and not self.machine.enforced_end else ""

    def if_kept(self) -> str:
        machine = self.machine
        if machine.state == State.WAITING:
            return "Keeping it puts it back in line, with any others of its launch."
        if machine.state == State.STOPPED:
            return "Keeping it leaves it stopped, with its files."
        if machine.enforced_end:
            return f"Keeping it lets it run until {machine.source_name} ends its time limit. It is then {self.fate()}."
        if limit := self.time_limit():
            return f"Keeping it gives it up to {limit} from now. Unless it is extended, it is then {self.fate()}."
        return "Keeping it lets it run on."

    def why_not_extend(self) -> str:
        return extending.why_not_extend(self.machine)

    def can_extend(self) -> bool:
        return self.may_change and not self.why_not_extend_now()

    def why_not_extend_now(self) -> str:
        return "It has had its notice, and ends when that runs out." if self.is_under_notice else self.why_not_extend()

    def fate(self) -> str:
        return fate(self.machine)

    def fate_at_limit(self) -> str:
        return fate_at_limit(self.machine)

    def notice_title(self) -> str:
        return "Preempted" if self.machine.is_being_evicted else "Stopped"

    def notice_text(self) -> str:
        return notice_text(self.machine, "Then")

    def time_limit(self) -> str:
        """A limit made from an end date has odd seconds, which say nothing beside hours."""
        if not (limit := self.machine.rules.run_limit):
            return ""
        seconds = limit.total_seconds()
        return duration_text(round(seconds / 60) * 60 if limit > HOUR else seconds)

    @cached_property
    def quote(self) -> Quote:
        return quote_for(self.machine) if self.machine.node_id or self.can_launch_again else Quote()

    @property
    def usd_per_hour(self) -> float | None:
        return self.quote.usd_per_hour

    def usd_in_all(self) -> float | None:
        """Of one whole run."""
        price, limit = self.usd_per_hour, self.machine.rules.run_limit
        return price * (limit / HOUR) if price and limit else None

    def clock_started_at(self) -> datetime | None:
        """An automatic restart moves `started_at`, but not the clock."""
        machine, limit = self.machine, self.machine.rules.run_limit
        unextended = machine.expires_at - limit if machine.expires_at and limit else None
        return min(filter(None, (machine.started_at, unextended)), default=None)

    @cached_property
    def _condition(self) -> NodeCondition:
        return condition_of(self.machine)

    @cached_property
    def maintenance(self) -> Hold | None:
        """The window that is planned on its node, if it would still be running then."""
        machine = self.machine
        if machine.state not in ACTIVE:
            return None
        ahead = window_on(machine.node_id or 0).filter(starts_at__gt=timezone.now().timestamp())
        return (ahead.filter(starts_at__lt=machine.expires_at.timestamp()) if machine.expires_at else ahead).first()

    def blocks_drain(self) -> bool:
        is_on_draining_node = self.machine.state in ACTIVE and self._condition.draining
        return is_on_draining_node and on_maintenance(self.machine.rules, self._condition) in ("block", "move")

    def rules(self) -> list[tuple[str, str]]:
        machine, rules = self.machine, self.machine.rules
        kind = "Standard, never preempted"
        if machine.scheduling["preemptible"]:
            name = "Preemptible" if has_fixed_limit(machine.launch.request.scheduling) else "Spot"
            kind = f"{name}: gives way to standard machines"
        ends = machine.scheduling["preemptible"] or rules.run_limit
        return [
            ("Kind", kind),
            ("Time limit at launch", self.time_limit() or "None"),
            *([("At its end", self.fate().capitalize())] if ends else []),
            ("When idle", self._when_idle()),
            ("Notice of an ending", duration_text(rules.notice.total_seconds()) if rules.notice else "None"),
            ("After a failure", "Restarts by itself" if rules.automatic_restart else "Stays stopped"),
            *([("In a drain", _ON_MAINTENANCE[on_maintenance(rules, self._condition)])] if machine.source_id else []),
        ]

    def _when_idle(self) -> str:
        machine = self.machine
        if machine.idle_timeout:
            return f"Stops after {duration_text(machine.idle_timeout.total_seconds())}"
        if not (machine.launch.request.scheduling.idle_timeout or machine.launch.project.max_idle_seconds):
            return "Runs on"
        if machine.simulated:
            return "Runs on, being simulated"
        return "Runs on" if machine.can_be_stopped or not machine.source_id else "Runs on, since it cannot be stopped"

    def metadata(self) -> list[tuple[str, str]]:
        """As pairs: a template would take a key named "items" for the method."""
        return list((self.machine.launch.request.machine.metadata or {}).items())
