"""Gives machines their capacity: at launch, at a start, from the queue, or off a draining node.

Everything is decided against the Fleet first and written afterwards, since the Fleet may read only what is committed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.template.defaultfilters import pluralize
from django.utils import timezone

from dashboard.accounts.models import Project
from dashboard.base.timings import DECISION_SECONDS
from dashboard.fleet.cache import current_fleet, fleet_to_claim
from dashboard.inventory import claims, holds
from dashboard.inventory.models import Claim, FleetState, Hold, sources_named
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.held_claims import held_amounts
from dashboard.machines.limit_uses import taken_by
from dashboard.machines.models import ACTIVE, Holding, Launch, Machine
from dashboard.machines.notifications import next_reminder
from dashboard.machines.scheduling import concerns, limits
from dashboard.machines.scheduling.booking import check_booking_caps
from dashboard.machines.scheduling.explaining import check_ever_open
from dashboard.machines.scheduling.privileges import require_standing
from dashboard.machines.scheduling.project_uses import Amendment, Counting, ProjectUses
from scheduler_core.lifecycle.idling import granted_idle_timeout
from scheduler_core.lifecycle.progress import PREEMPTIBLE_LIMIT, has_fixed_limit
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.requests.scheduling import derive_scheduling
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Match, Plan, Search, first_plan
from scheduler_core.planning.forecast import cheapest_ever
from scheduler_core.planning.waiting import Held

SHORTEST_LIMIT_SECONDS = 30  # that a request, and Compute Engine, take

T = TypeVar("T")


class FleetBehind(Exception):
    """The answer depends on a source that is still being loaded. Roll back, wait for it, and ask again."""


class Placer:
    def __init__(self, fleet: Fleet, behind: frozenset[str]) -> None:
        self.fleet, self.behind, self.now = fleet, behind, timezone.now()
        fleet.set_time(self.now.timestamp())
        self.demand = fleet.demand
        self.changes: dict[UUID, MachineChange] = {}
        self.holds: dict[str, Held | None] = {}  # by machine id, those that have changed
        self._sources: dict[str, dict[str, Any]] = {}
        self._uses: dict[int, ProjectUses] = {}  # by project
        self._touched = defaultdict[int, set[UUID]](set)  # by project, the changes since its limits were last asked
        self._in_good_standing: set[tuple[int, int]] = set()  # owners and their projects

    def change_to(self, machine: Machine) -> MachineChange:
        if machine.id not in self.changes:
            self.changes[machine.id] = MachineChange(machine, self.now)
        self._touched[machine.launch.project_id].add(machine.id)
        return self.changes[machine.id]

    def suppose(self, removed: Sequence[Claim | None] = (), added: Sequence[Claim | None] = ()) -> None:
        """Let the decisions that follow see claims that are not written yet."""
        gone = {str(claim.id) for claim in [*removed, *added] if claim}
        by_node: dict[int, list[Claim]] = {claim.node_id: [] for claim in [*removed, *added] if claim}
        for claim in filter(None, added):
            by_node[claim.node_id].append(claim)
        self.fleet.put(
            replace(entry, claims=(*(old for old in entry.claims if old.id not in gone), *map(claims.as_workload, new)))
            for node_id, new in by_node.items()
            if (entry := self.fleet.entry(node_id))
        )

    def find(self, searches: Sequence[Search], count: int = 1) -> Plan | None:
        """The first search that free capacity meets, or else the first that evicting does."""
        if self.behind and any(_names_other_work(search) for search in searches):
            raise FleetBehind
        ready = [
            Search(request, replace(scope, without_sources=scope.without_sources | self.behind))
            for request, scope in searches
        ]
        with DECISION_SECONDS.labels("launch").time():
            found = first_plan(self.fleet, ready, count)
        if self.behind and not found:
            raise FleetBehind
        return found

    def place(self, machines: Sequence[Machine], found: Plan, cut_end: datetime | None = None) -> None:
        """Give each its capacity and start it, or have it wait for those that it evicts.

        Raises Forbidden, as for a limit, before it changes anything.
        """
        self.check_limits(machines, [limits.Use.of(placement) for placement in found.placements], cut_end=cut_end)
        if not machines[0].has_run and not machines[0].refused_by:
            self.demand = found.demand
        planned_end = cut_end or limits.planned_end(machines[0], self.now)
        for machine, placement in zip(machines, found.placements, strict=True):
            change = self.change_to(machine)
            self.put_on_node(machine, placement)
            self._bind_to_lifetime(change, placement.source.traits.can_stop)
            machine.due_at, where = self.now, _capacity_text(machine)
            if placement.awaits:
                change.move_to(machine.progress.to(State.WAITING, self.now), "Waiting")
                machine.holding, machine.awaits, machine.waited = Holding.RESERVED, list(placement.awaits), True
                machine.expected_at = self._gone_at(placement.awaits)
                machine.concerns = concerns.CLAIMS + machine.source_name
                machine.outlook = "Its capacity is reserved. Spot machines there have notice to leave."
                change.note("Reserved", f"{where}, once spot machines have left")
            else:
                change.move_to(machine.progress.to(State.STARTING, self.now), "Reserved", where)
            machine.planned_end = planned_end
            machine.remind_at = next_reminder(machine.expires_at, self.now) if machine.starts_at else machine.remind_at
        self.give_notice([victim for placement in found.placements for victim in placement.evicts])

    def check_limits(
        self,
        machines: Sequence[Machine],
        uses: Sequence[limits.Use],
        start: datetime | None = None,
        ahead: Sequence[Amendment] = (),
        cut_end: datetime | None = None,
        *,
        only_waits: bool = False,
    ) -> Sequence[limits.Use]:
        """A request counts against a limit while it waits, but those in the queue do not hold each other up.

        A sweep and a new booking take only what promised starts leave.

        Returns the uses with their times.
        """
        first, planned_for, start = machines[0], start, start or self.now
        is_queued = first.state == State.WAITING and not first._state.adding
        if is_queued and not (first.has_run and first.launch.owner.is_active):
            self._require_standing(first.launch)
        if is_queued and first.is_booked:  # it has counted against them since it was accepted
            if not _takes_more(machines, uses):
                return uses
        else:
            if first.is_booked:
                check_booking_caps(machines, sum(use.gpus for use in uses), self.now)
            limits.check_lifetime(first, _fixed_end(first, start), start)
        ends_at = cut_end or limits.planned_end(first, start)
        uses = [replace(use, starts_at=planned_for, ends_at=ends_at) for use in uses]
        if limits.has_sums_to_keep(project := first.launch.project):
            with_queue = first.launch.together and not (is_queued or first.is_booked)
            with_promises = not (only_waits or (is_queued and first.launch.together and not first.is_booked))
            without = [Amendment(one.name, taken_by(one), None) for one in machines if not one._state.adding]
            others, counting = self._uses_of(project, machines), Counting(with_queue, with_promises)
            limits.RemainingQuota(others, first.launch.owner, counting, [*without, *ahead]).check(uses)
        return uses

    def _require_standing(self, launch: Launch) -> None:
        if (key := (launch.owner_id, launch.project_id)) not in self._in_good_standing:
            require_standing(launch)
            self._in_good_standing.add(key)

    def _uses_of(self, project: Project, asking: Sequence[Machine]) -> ProjectUses:
        """With the changes so far. Those that are asking may have been changed since they were fetched."""
        uses = self._uses.get(project.pk) or self._uses.setdefault(project.pk, ProjectUses(project, self.now))
        for key in self._touched.pop(project.pk, set()).union(one.id for one in asking):
            if (change := self.changes.get(key)) and not change.is_new:
                uses.amend(key, Amendment(change.machine.name, change.taken_before, taken_by(change.machine)))
        return uses

    def check_may_wait(self, machines: Sequence[Machine], search: Search) -> None:
        """Refuses what the project could never start: a limit is asked about the nodes where it takes the least."""
        launch = machines[0].launch
        limits.check_waiting(launch, len(machines))
        check_ever_open(self.fleet, search, launch.project.name)
        machines = machines if launch.together else machines[:1]
        uses = [limits.Use(machine.resources["gpus"]) for machine in machines]
        self.check_limits(machines, uses, only_waits=True)
        if not limits.has_sums_to_keep(launch.project):
            return
        if placements := cheapest_ever(self.fleet, search.request, len(machines), search.scope):
            self.check_limits(machines, [limits.Use.of(placement) for placement in placements], only_waits=True)

    def _bind_to_lifetime(self, change: MachineChange, can_stop: bool) -> None:
        """The project's max_lifetime becomes the time limit of this run, where that is shorter than its own."""
        machine, last = change.machine, limits.lifetime_end(change.machine, self.now)
        if last is None or last != limits.planned_end(machine, self.now):
            return
        action = machine.scheduling["instance_termination_action"] or ("STOP" if can_stop else "DELETE")
        seconds = max(round((last - self.now).total_seconds()), SHORTEST_LIMIT_SECONDS)
        machine.scheduling = {**machine.scheduling, "max_run_duration": seconds, "instance_termination_action": action}
        if machine.first_ran_at:
            change.move_to(replace(machine.progress, expires_at=last))

    def put_on_node(self, machine: Machine, placement: Match) -> None:
        node, held = placement.entry.node, held_amounts(placement)
        if machine.holding == Holding.DISK and machine.node_id == placement.node_id:
            held["disk_gib"] = machine.resources["disk_gib"]  # it never let go of that, so it did not ask for it
        for name, value in self._from_source(machine, placement.source.name).items():
            setattr(machine, name, value)
        machine.node_id, machine.node_name = placement.node_id, node.name
        machine.region, machine.instance_type = node.region or "", placement.instance_type or ""
        machine.resources, machine.usd_per_hour, machine.why = held, placement.usd_per_hour, placement.why
        machine.take_cards(node, placement.cards)

    def _from_source(self, machine: Machine, name: str) -> dict[str, Any]:
        key = f"{name}/{machine.launch_id}"
        if key not in self._sources:
            (source,) = sources_named(name)
            derived = derive_scheduling(machine.launch.request, can_stop=source.traits.can_stop)
            most_seconds = machine.launch.project.max_idle_seconds
            idle_timeout = granted_idle_timeout(derived, self.fleet.source(name), most_seconds)
            self._sources[key] = {
                "source": source,
                "source_name": name,
                "simulated": source.simulated,
                "runtime": source.traits.runtime,
                "caveats": list(source.traits.caveats),
                "scheduling": derived.model_dump(mode="json") | {"idle_timeout": idle_timeout},
            }
        return self._sources[key]

    def _gone_at(self, machine_ids: Sequence[str]) -> datetime:
        """When the last of their notices runs out, if those that have none get theirs now."""
        leaving = Machine.objects.filter(pk__in=machine_ids).select_related("launch")
        return max((one.reclaim_at or self.now + one.rules.notice for one in leaving), default=self.now)

    def give_notice(self, victim_ids: Collection[str]) -> None:
        stored = Machine.objects.filter(pk__in=victim_ids).select_related("launch__owner") if victim_ids else []
        for victim in stored:
            # One that this very pass admitted is in the journals, with newer facts than its row.
            if (change := self.change_to(victim)).machine.state in ACTIVE:
                change.give_notice(Reason.PREEMPTED)

    @property
    def has_changed_anything(self) -> bool:
        return bool(self.holds) or any(change.changed_fields for change in self.changes.values())

    @property
    def has_started_or_released(self) -> bool:
        """After which others may fare better than this plan told them."""
        moves = ({"state", "holding", "node_id"} & change.changed_fields.keys() for change in self.changes.values())
        return None in self.holds.values() or any(moves)

    def write(self, state: FleetState) -> None:
        save_changes(list(self.changes.values()), state)
        if self.holds:
            holds.release(state, Hold.objects.filter(pk__in=self.holds))
            holds.keep(state, filter(None, self.holds.values()))
        state.demand = self.demand.to_json()


@contextmanager
def deciding(state: FleetState) -> Iterator[Placer]:
    """Inside `changing_fleet`, before its first write. The Fleet is as it was afterwards."""
    with fleet_to_claim(state) as (fleet, behind), fleet.supposing():
        yield Placer(fleet, behind)


@contextmanager
def only_asking() -> Iterator[Placer]:
    """For decisions that are shown and never written."""
    with current_fleet() as fleet, fleet.supposing():
        yield Placer(fleet, frozenset())


def claiming(work: Callable[[FleetState], T]) -> T:
    """Run `work` as a change to the fleet, again if it needs a source that is still being loaded."""
    while True:
        try:
            with changing_fleet() as state:
                return work(state)
        except FleetBehind:
            with current_fleet():
                pass


def _fixed_end(machine: Machine, now: datetime) -> datetime | None:
    """The end that a new machine asks for. One that starts again gets what is left, unless its limit cannot change."""
    asked = machine.launch.request.scheduling
    if machine.expires_at or has_fixed_limit(asked):
        return machine.expires_at or now + PREEMPTIBLE_LIMIT
    return now + timedelta(seconds=asked.max_run_duration) if asked.max_run_duration and not machine.has_run else None


def _takes_more(booked: Sequence[Machine], uses: Sequence[limits.Use]) -> bool:
    """As on the node to which a booking has been moved."""
    return any(
        round(use.gpus - machine.resources["gpus"], 6) > 0
        or round((use.usd_per_hour or 0) - (machine.usd_per_hour or 0), 6) > 0
        for machine, use in zip(booked, uses, strict=True)
    )


def _names_other_work(search: Search) -> bool:
    hints = search.request.hints
    return bool(hints.group or hints.same_hosts or hints.different_hosts)


def _capacity_text(machine: Machine) -> str:
    indexes = ", ".join(map(str, machine.card_indexes))
    what = f"GPU{pluralize(machine.cards)} {indexes}" if indexes else "Capacity"
    return f"{what} on {machine.node_name}"
