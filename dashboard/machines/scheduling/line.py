"""Puts waiting machines to the planner, and makes of its answers what their rows and their owners are told."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.base.refusals import Forbidden
from dashboard.inventory.models import Source
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange
from dashboard.machines.models import Event, Holding, Machine
from dashboard.machines.scheduling import limits
from dashboard.machines.scheduling.booking import LATE
from dashboard.machines.scheduling.explaining import account_of, what_it_waits_for
from dashboard.machines.scheduling.placing import FleetBehind, Placer
from dashboard.machines.scheduling.searches import searches_for, searches_off_its_node
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.errors import InvalidInput
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Match, Plan, Search
from scheduler_core.planning.planner import Planner
from scheduler_core.planning.waiting import Answer, Held, Waiting

SLIP = timedelta(hours=1)  # of an estimate, from which its owner is told
NAMING_FIELDS = ("name", "machine_id", "metadata")
FAULT = "Nodeyard hit a fault in placing it. The server's log has the cause."
NEVER = "No machine's end would change that, so it holds up nobody."
BEHIND_OWN = "People take turns, so it joins the line when its owner's earlier request has started."

logger = logging.getLogger(__name__)


class Line:
    """One plan for some machines. The holds of all others stand."""

    def __init__(self, placer: Placer, machines: Sequence[Machine], search: Search | None = None) -> None:
        """`machines` are oldest first. One that runs is to move off its node. `search` is that of a new launch."""
        self._placer, self._search = placer, search
        self._displaced = [one for one in machines if one.node_id and one.holding != Holding.NOTHING]
        self._widest: dict[Waiting, Search] = {}
        units = defaultdict[Hashable, list[Machine]](list)
        for machine in machines:
            units[_request_of(machine)].append(machine)
        self.units = {self._waiting(unit): unit for unit in units.values()}
        self.accounts: dict[int, dict[str, Any]] = {}  # of each launch's first decision
        self.refusals: dict[Waiting, Forbidden] = {}
        self._ahead = defaultdict[int, dict[Machine, limits.Use]](dict)  # by project, what has been promised
        self._prices: dict[Waiting, list[float | None]] = {}
        self._outlooks: dict[Hashable, str] = {}

    def plan(self) -> dict[Waiting, Answer]:
        placer = self._placer
        if placer.behind:
            raise FleetBehind
        fleet = placer.fleet
        before = {it.id: Held(at, it) for at in fleet.holding for it in fleet.known_entry(at).holds}
        planner = Planner(fleet, self)
        answers = planner.plan(list(self.units))
        for waiting, answer in answers.items():
            after = {held.hold.id: held for held in answer.held}
            placer.holds |= {it: after.get(it) for it in waiting.names if after.get(it) != before.get(it)}
            if answer.placements or (unit := self.units[waiting])[0].state != State.WAITING:
                continue
            if self._is_hopeless(unit[0], answer):
                self._fail(unit, answer.obstacle)
            elif waiting.booked_for:
                self._keep_booked(waiting, answer)
            else:
                self._keep_waiting(waiting, answer, planner.place_in_line(waiting) if answer.held else None)
        return answers

    def start(self, waiting: Waiting, plan: Plan, cut_end: float | None) -> str:
        placer, unit = self._placer, self.units[waiting]
        first = unit[0]
        if first.state != State.WAITING:
            _move(placer, first, plan.placements[0])
            return ""
        try:
            placer.place(unit, plan, _moment(cut_end))
        except Forbidden as refusal:
            self.refusals[waiting] = refusal
            return str(refusal)
        if not first.launch.decision and first.launch_id not in self.accounts:
            self.accounts[first.launch_id] = account_of(placer.fleet, self._widest[waiting])
        return ""

    def hold(self, waiting: Waiting, placements: Sequence[Match], at: float | None, cut_end: float | None) -> str:
        """Only where they could start, after those of their project that were promised capacity before them."""
        unit, wanted = self.units[waiting], list(map(limits.Use.of, placements))
        ahead = self._ahead[unit[0].launch.project_id]
        try:
            uses = self._placer.check_limits(unit, wanted, _moment(at), ahead, _moment(cut_end))
        except Forbidden as refusal:
            self.refusals[waiting] = refusal
            return f"{refusal} Meanwhile no capacity is kept for it."
        if not (waiting.booked_for or waiting.spot):
            ahead.update(zip(unit, uses, strict=True))
        self._prices[waiting] = [use.usd_per_hour for use in uses]
        return ""

    def _waiting(self, unit: list[Machine]) -> Waiting:
        first = unit[0]
        is_displaced = first.has_run and first.reason in (Reason.HOST_FAILED, Reason.MAINTENANCE)
        runs = first.state != State.WAITING
        waiting = Waiting(
            {str(one.id): one.name for one in unit},
            first.launch.owner.username,
            (self._placer.now if runs else first.queued_at).timestamp(),
            lambda fleet: self._searches(fleet, waiting),
            spot=bool(first.scheduling["preemptible"]),
            booked_for=first.starts_at.timestamp() if first.is_booked and first.starts_at else None,
            takes_turns=not (runs or is_displaced or first.refused_by),
            may_wait=not runs and (first.has_run or first.launch.may_wait),
            likeness=_likeness(unit),
        )
        return waiting

    def _searches(self, fleet: Fleet, waiting: Waiting) -> list[Search]:
        """A fault in one request must not hold up the others."""
        first = self.units[waiting][0]
        try:
            if first.node_id and first.holding != Holding.NOTHING:
                searches = searches_off_its_node(fleet, first, self._displaced)
            else:
                searches = [self._search] if self._search else searches_for(fleet, first)
        except InvalidInput:
            raise
        except Exception as error:
            if first.outlook != FAULT:
                logger.exception("The waiting machine %s could not be placed", first.id)
            raise InvalidInput(FAULT) from error
        if searches:
            self._widest[waiting] = searches[-1]
        return searches

    def _is_hopeless(self, machine: Machine, answer: Answer) -> bool:
        if machine.has_run or machine.is_booked:
            return False
        # A source that is overdue a reading may have a node yet for one that all the others have refused.
        is_unsure = any(one.stale and one.launchable for one in self._placer.fleet.sources.values())
        has_no_node_left = bool(machine.refused_by) and not (answer.held or answer.obstacle or is_unsure)
        return has_no_node_left or not machine.launch.may_wait

    def _fail(self, unit: list[Machine], obstacle: str) -> None:
        for machine in unit:
            message = f"{machine.message} {obstacle}".strip()
            failed = machine.progress.to(State.FAILED, self._placer.now, message=message, expires_at=None)
            self._placer.change_to(machine).move_to(failed)

    def _keep_waiting(self, waiting: Waiting, answer: Answer, place_in_line: int | None) -> None:
        placer, expected_at, outlook = self._placer, _moment(answer.at), self._outlook(waiting, answer)
        cause = answer.obstacle or answer.setback or _USUAL_SETBACKS[waiting.spot]
        if expected_at and (answer.at or 0) <= placer.fleet.now and (unread := _unread_source(placer, answer)):
            expected_at, cause = None, unread  # it keeps its place, but "now" would be said again every hour
        for machine in self.units[waiting]:
            now = machine.outlook, machine.expected_at, machine.place_in_line, machine.waited
            if now == (outlook, expected_at, place_in_line, True):
                continue
            change = placer.change_to(machine)
            if not machine.waited and machine.has_run and not waiting.takes_turns:
                change.notifications.append(notifications.of_displacement(machine))
            machine.outlook, machine.expected_at, machine.place_in_line = outlook, expected_at, place_in_line
            machine.waited = True
            if expected_at or not self._awaits_a_reading:
                _tell_of_slip(change, cause)

    @cached_property
    def _awaits_a_reading(self) -> bool:
        """As after a restart, when no start can be worked out for a moment."""
        stale = [it.name for it in self._placer.fleet.sources.values() if it.stale and it.launchable]
        return Source.objects.filter(name__in=stale, error="").exists()

    def _outlook(self, waiting: Waiting, answer: Answer) -> str:
        if answer.obstacle:
            return answer.obstacle
        if (key := waiting.likeness or waiting) not in self._outlooks:
            search = self._widest.get(waiting) or self._searches(self._placer.fleet, waiting)[-1]
            self._outlooks[key] = what_it_waits_for(self._placer.fleet, search, len(waiting.names))
        more = BEHIND_OWN if answer.behind_own else NEVER if answer.never_fits else ""
        return f"{self._outlooks[key]} {more}".strip()

    def _keep_booked(self, booking: Waiting, answer: Answer) -> None:
        unit, placer = self.units[booking], self._placer
        nodes = {held.hold.id: held for held in answer.held}
        prices = self._prices.get(booking) or [machine.usd_per_hour for machine in unit]
        for machine, usd_per_hour in zip(unit, prices, strict=True):
            change, doubt = placer.change_to(machine), _doubt_about(placer, machine, booking, answer)
            held = nodes.get(str(machine.id))
            outlook = _where_booked(placer.fleet, held) if held else "No capacity is kept for it now."
            if held and machine.outlook not in ("", outlook):
                change.note("Booked elsewhere", f"{answer.setback} {outlook}".strip())
            machine.outlook, machine.expected_at, machine.waited = outlook, _moment(answer.at), True
            machine.usd_per_hour = usd_per_hour
            if held:  # a shape may have more than was asked for, and limits count what is kept
                machine.resources = machine.resources | {"gpus": held.hold.gpus}
            if bool(doubt) != bool(machine.doubt):
                machine.doubt = doubt
                change.note(
                    "In doubt" if doubt else "No longer in doubt",
                    doubt,
                    Event.Kind.PROBLEM if doubt else Event.Kind.STEP,
                )
                change.notifications.append(notifications.of_doubt(machine))


_USUAL_SETBACKS = {
    False: "The capacity that was kept for it is gone.",
    True: "A spot machine gets only what others leave, and they have taken more.",
}


def _request_of(machine: Machine) -> Hashable:
    """Once placed, each machine of a launch is on its own. So is one of a booking that has been extended."""
    is_whole = machine.launch.together and machine.node_id is None and not machine.refused_by
    return (machine.launch_id, machine.is_booked and machine.expires_at) if is_whole else machine.id


def _likeness(unit: list[Machine]) -> str | None:
    """None for a machine with a past, which is like no other."""
    first, launch = unit[0], unit[0].launch
    if first.node_id is not None or first.refused_by or not launch.may_wait:
        return None
    asked = {part: value for part, value in launch.document.items() if part != "machine"}
    unnamed = {key: value for key, value in launch.document.get("machine", {}).items() if key not in NAMING_FIELDS}
    who = launch.owner_id, launch.owner_was_admin, launch.project_id
    where_and_when = launch.pinned_node_id, launch.only_sources, first.starts_at, first.expires_at
    return repr((asked, unnamed, len(unit), who, where_and_when))


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _move(placer: Placer, machine: Machine, placement: Match) -> None:
    change, left = placer.change_to(machine), machine.node_name
    placer.put_on_node(machine, placement)
    change.note(f"Moved to {machine.node_name}", f"{left} is being drained. It kept running.")
    change.notifications.append(notifications.of_move(machine))


def _tell_of_slip(change: MachineChange, cause: str) -> None:
    machine = change.machine
    promised, expected = machine.promised_at, machine.expected_at
    if promised and (expected is None or expected > promised + SLIP):
        machine.promised_at = expected
        change.note("Expected later", cause, Event.Kind.PROBLEM)
        change.notifications.append(notifications.of_slip(machine, cause))
    elif expected and (promised is None or expected < promised - timedelta(minutes=1)):
        machine.promised_at = expected


def _doubt_about(placer: Placer, machine: Machine, booking: Waiting, answer: Answer) -> str:
    if answer.at != booking.booked_for:
        return answer.obstacle or answer.setback or machine.message or "The node on which it was booked is gone."
    is_late = machine.starts_at and placer.now > machine.starts_at + LATE
    return _unread_source(placer, answer) or ("The machine before it has not left yet." if is_late else "")


def _unread_source(placer: Placer, answer: Answer) -> str:
    sources = (placer.fleet.source(placer.fleet.known_entry(held.node_id).source) for held in answer.held)
    # After a restart every source is stale for a moment, which is no cause for alarm.
    failing = Source.objects.filter(name__in=[it.name for it in sources if it.stale]).exclude(error="").first()
    return f"Its source, {failing.name}, cannot be read." if failing else ""


def _where_booked(fleet: Fleet, held: Held) -> str:
    cards, node = held.hold.cards, fleet.known_entry(held.node_id).node.name
    what = f"GPU{pluralize(cards)} {', '.join(map(str, cards))}" if cards else "Capacity"
    return f"{what} on {node} {pluralize(cards or 1, 'is,are')} kept for it."
