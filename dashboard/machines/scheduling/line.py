"""Puts waiting machines to the planner, and makes of its answers what their rows and their owners are told."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import inf
from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.base.refusals import Forbidden
from dashboard.inventory.models import Source
from dashboard.machines import notifications
from dashboard.machines.changes import MachineChange
from dashboard.machines.limit_uses import Taken, taken_by
from dashboard.machines.models import Event, Holding, LimitUse, Machine
from dashboard.machines.runs import month_of
from dashboard.machines.scheduling import concerns, limits
from dashboard.machines.scheduling.booking import LATE
from dashboard.machines.scheduling.explaining import account_of, what_it_waits_for
from dashboard.machines.scheduling.outlooks import WAITS_FOR_CAPACITY
from dashboard.machines.scheduling.placing import FleetBehind, Placer
from dashboard.machines.scheduling.project_uses import Amendment
from dashboard.machines.scheduling.searches import Scopes, likeness_of, searches_for, searches_off_its_node
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.model.errors import InvalidInput
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S
from scheduler_core.placement.schedule import Match, Plan, Search
from scheduler_core.planning.candidates import Candidates
from scheduler_core.planning.forecast import sources_ever_of
from scheduler_core.planning.planner import Planner
from scheduler_core.planning.reach import Reach, reach_of
from scheduler_core.planning.waiting import Answer, Held, Waiting

SLIP = timedelta(hours=1)  # of an estimate, from which its owner is told
LONGEST_SLIDE_S = 60
FAULT = "Nodeyard hit a fault in placing it. The server's log has the cause."
NEVER = "No machine's end would change that, so it holds up nobody."
BEHIND_OWN = "People take turns, so it joins the line when its owner's earlier request has started."

logger = logging.getLogger(__name__)


class Line:
    """One plan for some machines. The holds of all others stand."""

    def __init__(
        self, placer: Placer, machines: Sequence[Machine], search: Search | None = None, *, is_a_pass: bool = False
    ) -> None:
        """`machines` are oldest first. One that runs is to move off its node. `search` is that of a new launch."""
        self._placer, self._search, self._is_a_pass, self._scopes = placer, search, is_a_pass, Scopes()
        self._displaced = [one for one in machines if one.node_id and one.holding != Holding.NOTHING]
        self._widest: dict[Waiting, Search] = {}
        units = defaultdict[Hashable, list[Machine]](list)
        for machine in machines:
            units[_request_of(machine)].append(machine)
        self.units = {self._waiting(unit): unit for unit in units.values()}
        self.accounts: dict[int, dict[str, Any]] = {}  # of each launch's first decision
        self.refusals: dict[Waiting, Forbidden] = {}
        self._ahead = defaultdict[int, list[Amendment]](list)  # by project, what has been promised
        self._prices: dict[Waiting, list[float | None]] = {}
        self._reaches: dict[Candidates, Reach] = {}
        self._only_simulated: dict[Candidates, bool] = {}
        self.due: list[tuple[str, float]] = []  # the concerns that time alone changes, and when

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
            pairs = {key: (before.get(key), after.get(key)) for key in waiting.names}
            placer.holds |= {
                key: new for key, (old, new) in pairs.items() if new != old and not _has_only_slid(fleet, old, new)
            }
            if answer.placements or (unit := self.units[waiting])[0].state != State.WAITING:
                continue
            if self._is_hopeless(unit[0], answer):
                self._fail(unit, answer.obstacle)
                continue
            self._note_concerns(waiting, answer, planner.known_candidates(waiting))
            if waiting.booked_for:
                self._keep_booked(waiting, answer)
            else:
                self._mark_simulated(waiting, planner.known_candidates(waiting))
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
            ahead += map(_as_promised, unit, uses)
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
            likeness=likeness_of(first, len(unit)),
        )
        return waiting

    def _searches(self, fleet: Fleet, waiting: Waiting) -> list[Search]:
        """A fault in one request must not hold up the others."""
        first = self.units[waiting][0]
        try:
            if first.node_id and first.holding != Holding.NOTHING:
                searches = searches_off_its_node(fleet, first, self._displaced, self._scopes)
            else:
                searches = [self._search] if self._search else searches_for(fleet, first, self._scopes)
        except InvalidInput:
            raise
        except Exception as error:
            if first.outlook != FAULT:
                logger.exception("The waiting machine %s could not be placed", first.id)
            raise InvalidInput(FAULT) from error
        if searches:
            self._widest[waiting] = searches[-1]
        return searches

    def _note_concerns(self, waiting: Waiting, answer: Answer, candidates: Candidates | None) -> None:
        unit, fleet = self.units[waiting], self._placer.fleet
        first, everywhere = unit[0], frozenset(fleet.sources)
        if candidates is None:  # what it names is gone, and could come back anywhere
            reach = Reach(everywhere, frozenset(), heeds_all_claims=True)
        else:
            reach = self._reaches.get(candidates) or self._reaches.setdefault(candidates, reach_of(candidates))
        if not waiting.likeness:  # it is tried wherever it may go, and its own node first
            sources = reach.by_readings | ({first.source_name} & everywhere)
            reach = reach._replace(by_readings=sources, by_claims=sources)
        names = concerns.concerns_of(first.launch, reach)
        names |= {concerns.FULL_LINE} if answer.line_is_full else set()
        stored = concerns.as_stored(names if self._is_a_pass else {*names, concerns.NEW})
        for machine in unit:
            if machine.concerns != stored:
                self._placer.change_to(machine).machine.concerns = stored
        self.due += [
            (f"{concerns.OWNER}{first.launch.owner_id}", at) for at in self._turning_points(waiting, candidates)
        ]

    def _mark_simulated(self, waiting: Waiting, candidates: Candidates | None) -> None:
        """While only simulated nodes could ever take it. One with a past keeps the mark of where it has been."""
        if not (waiting.likeness and candidates):
            return
        if candidates not in self._only_simulated:
            simulated = {name for name, source in self._placer.fleet.sources.items() if source.simulated}
            possible = sources_ever_of(candidates.decision) if simulated else set()
            self._only_simulated[candidates] = bool(possible) and possible <= simulated
        for machine in self.units[waiting]:
            if machine.simulated != self._only_simulated[candidates]:
                self._placer.change_to(machine).machine.simulated = self._only_simulated[candidates]

    def _turning_points(self, waiting: Waiting, candidates: Candidates | None) -> Iterator[float]:
        """The moments, other than the starts of holds, from which it could start though nothing else has changed."""
        ends_at = candidates.window().ends_at if candidates else None
        if waiting.booked_for:
            yield waiting.booked_for
        if ends_at:  # from then it is short enough to borrow what is kept with no start
            yield ends_at - LONGEST_LOAN_S
        refusal = self.refusals.get(waiting)
        if isinstance(refusal, limits.OverLimit) and refusal.extra["limit"] == "monthly_budget_usd":
            yield (month_ends_at := month_of(self._placer.now)[1].timestamp())
            yield min(ends_at or inf, month_ends_at) - refusal.affordable.total_seconds()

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
        words = WAITS_FOR_CAPACITY
        if len(waiting.names) > 1:
            words = f"There is no capacity for all {len(waiting.names):,} machines of its launch now."
        elif self.units[waiting][0] in self._displaced and (search := self._widest.get(waiting)):
            words = what_it_waits_for(self._placer.fleet, search)  # where it may go depends on the others in this plan
        more = BEHIND_OWN if answer.behind_own else NEVER if answer.never_fits else ""
        return f"{words} {more}".strip()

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


def _has_only_slid(fleet: Fleet, before: Held | None, after: Held | None) -> bool:
    """A start that is due keeps moving along with the time. While its source cannot be read, that is no news."""
    if not (before and after and fleet.source(fleet.known_entry(after.node_id).source).stale):
        return False
    was, hold = before.hold, after.hold
    is_same_place = before == Held(after.node_id, replace(hold, starts_at=was.starts_at, ends_at=was.ends_at))
    return is_same_place and 0 < (hold.starts_at or 0) - (was.starts_at or inf) < LONGEST_SLIDE_S


def _as_promised(machine: Machine, use: limits.Use) -> Amendment:
    starts_at, ends_at = (moment.timestamp() if moment else None for moment in (use.starts_at, use.ends_at))
    whose = machine.launch.project_id, machine.launch.owner_id, machine.simulated
    promised = Taken(*whose, LimitUse.BOOKED, use.gpus, use.usd_per_hour or 0, starts_at, ends_at)
    return Amendment(machine.name, None if machine._state.adding else taken_by(machine), promised)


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
    is_late = machine.starts_at and placer.now > machine.starts_at + LATE and not _stale_sources(placer, answer)
    return _unread_source(placer, answer) or ("The machine before it has not left yet." if is_late else "")


def _stale_sources(placer: Placer, answer: Answer) -> list[str]:
    names = (placer.fleet.known_entry(held.node_id).source for held in answer.held)
    return [name for name in names if placer.fleet.source(name).stale]


def _unread_source(placer: Placer, answer: Answer) -> str:
    # After a restart every source is stale for a moment, which is no cause for alarm.
    failing = Source.objects.filter(name__in=_stale_sources(placer, answer)).exclude(error="").first()
    return f"Its source, {failing.name}, cannot be read." if failing else ""


def _where_booked(fleet: Fleet, held: Held) -> str:
    cards, node = held.hold.cards, fleet.known_entry(held.node_id).node.name
    what = f"GPU{pluralize(cards)} {', '.join(map(str, cards))}" if cards else "Capacity"
    return f"{what} on {node} {pluralize(cards or 1, 'is,are')} kept for it."
