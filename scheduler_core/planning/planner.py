"""Says which waiting machines start now, and keeps capacity for the others.

A promised start is kept from plan to plan, and only ever moves earlier unless its capacity is lost. So nobody starves,
and capacity that comes free early can go to the smallest requests first, which is what shortens the mean wait.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import inf, nextafter
from typing import Any

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Hold
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.schedule import first_plan
from scheduler_core.planning import giving_way, promises, slots, starting
from scheduler_core.planning.board import Board
from scheduler_core.planning.candidates import Candidates
from scheduler_core.planning.slots import Place, Slot
from scheduler_core.planning.waiting import Answer, Gate, Held, Waiting

MOST_IN_LINE = 200  # requests with capacity kept for them. The rest start when they fit, and join as these leave


class Planner:
    """One plan, at `fleet.now`. It leaves the Fleet with the new claims and holds, so to only ask, suppose first.

    Holds that belong to none of the waiting are left as they are. `known` may be handed from plan to plan for as long
    as the nodes and sources stay the same.
    """

    def __init__(self, fleet: Fleet, gate: Gate | None = None, known: dict[Hashable, Candidates] | None = None) -> None:
        self._fleet, self._gate, self._board = fleet, gate, Board(fleet)
        self._known = {} if known is None else known
        self._soonest: dict[tuple[Candidates, int], list[tuple[float, int]]] = {}
        self._answers: dict[Waiting, Answer] = {}
        self._in_line_since: dict[Waiting, float] = {}
        self._promised_before: dict[Waiting, list[Held]] = {}
        # What like requests were told, by likeness. Capacity only shrinks as the plan goes on.
        self._given_nothing: dict[Hashable, str] = {}
        self._not_now: dict[Hashable, str] = {}

    def plan(self, everyone: Sequence[Waiting]) -> dict[Waiting, Answer]:
        """`everyone` is oldest first."""
        self._answers = {waiting: Answer() for waiting in everyone}
        self._take_up_holds(everyone)
        bookings = [it for it in everyone if it.booked_for is not None]
        queued = [it for it in everyone if it.booked_for is None]
        # Of two that an overruled extension has made overlap, the later gives way.
        kept = set(filter(self._keep_promise, sorted(bookings, key=lambda it: it.booked_for or 0)))
        for booking in [it for it in bookings if it not in kept]:
            self._book(booking)
        promised = [it for it in queued if it in self._promised_before]
        for waiting in sorted(promised, key=lambda it: self._promised_before[it][0].hold.starts_at or 0):
            self._keep_promise(waiting)
        for booking in bookings:
            self._start_booking(booking)
        # A spot machine that started first would only be evicted by a standard one.
        self._work_through([it for it in queued if not it.spot], spot=False)
        for waiting in everyone if self._fleet.yielding else ():
            self._spare_spot_machines(waiting)
        self._work_through([it for it in queued if it.spot], spot=True)
        self._board.fleet()
        return self._answers

    def place_in_line(self, waiting: Waiting) -> int:
        """From 1, among the requests that have capacity kept on a node that this one could use."""
        mine, candidates = self._answers[waiting].held[0].hold, self._candidates(waiting)
        rivals = (
            it for node_id, it in self._board if it.kind == "planned" and candidates and candidates.suits(node_id)
        )
        return 1 + len({(it.owner, it.since, it.starts_at) for it in rivals if _line_key(it) < _line_key(mine)})

    def known_candidates(self, waiting: Waiting) -> Candidates | None:
        """Those that the plan went by, if it could work them out."""
        return self._known.get(waiting.likeness or waiting)

    def _take_up_holds(self, everyone: Sequence[Waiting]) -> None:
        standing = {held.hold.id: held for held in self._board}
        for waiting in everyone:
            if not (held := [standing[it] for it in waiting.names if it in standing]):
                continue
            self._board.lift(held)
            first = held[0].hold
            self._in_line_since[waiting] = first.since
            is_firm = first.starts_at is not None and not first.spot and waiting.booked_for in (None, first.starts_at)
            if first.owner != waiting.owner:  # it has been handed over, or its owner renamed
                held = [Held(node_id, replace(hold, owner=waiting.owner)) for node_id, hold in held]
            if is_firm and len(held) == len(waiting.names):
                self._promised_before[waiting] = held

    def _candidates(self, waiting: Waiting) -> Candidates | None:
        key = waiting.likeness or waiting
        if key not in self._known:
            try:
                if not (searches := waiting.searches(self._fleet)):
                    return None
                self._known[key] = Candidates(self._fleet, searches[-1])
            except InvalidInput as error:  # what it names has been deleted since
                self._answers[waiting].obstacle = str(error)
                return None
        return self._known[key]

    def _keep_promise(self, waiting: Waiting) -> bool:
        answer, held = self._answers[waiting], self._promised_before.get(waiting)
        if not held or not (candidates := self._candidates(waiting)):
            return False
        window = candidates.window().at(max(held[0].hold.starts_at or 0, self._fleet.now))
        seating = self._fleet, self._board, candidates, held, window
        answer.held = promises.seat(*seating)
        if not answer.held:
            answer.setback = promises.why_broken(*seating)
        if not answer.held and waiting.booked_for is None:
            answer.held = promises.seat_soon_after(*seating)
            answer.setback = promises.RUNS_LATE if answer.held else answer.setback
        return bool(answer.held)

    def _book(self, booking: Waiting) -> None:
        """On time wherever that can be, and otherwise as early as can be."""
        if candidates := self._candidates(booking):
            start = candidates.window().start
            slot = (
                slots.by_placement(self._board, candidates, len(booking.names), start)
                if start > self._fleet.now
                else None
            )
            if slot := slot or self._earliest(booking, candidates, inf):
                on_time = slot._replace(start=booking.booked_for) if slot.start == start else slot
                self._answers[booking].held = self._holds_for(booking, candidates, on_time)
                self._board.add(self._answers[booking].held)

    def _start_booking(self, booking: Waiting) -> None:
        answer = self._answers[booking]
        held, answer.held = answer.held, []
        self._board.lift(held)
        if (booking.booked_for or 0) > self._fleet.now or not (self._start(booking, held) or answer.obstacle):
            self._hold(booking, held)

    def _spare_spot_machines(self, waiting: Waiting) -> None:
        answer = self._answers[waiting]
        if answer.held and (candidates := self._candidates(waiting)):
            answer.held = [giving_way.step_aside(self._board, candidates, held) for held in answer.held]

    def _work_through(self, queued: list[Waiting], spot: bool) -> None:
        """Each person has one request in line for a node. Their next joins, at the back, when that one starts."""
        if not queued:
            return
        in_line = [it for it in queued if it in self._in_line_since or not it.takes_turns]
        in_line.sort(key=lambda it: self._in_line_since.get(it, it.since))
        for waiting in self._smallest_first(in_line):
            self._consider(waiting)
        without_turn = {key for it in in_line if not it.takes_turns for key in it.names}
        turns = defaultdict[str, set[int]](set)  # by owner, the nodes on which their requests in line are planned
        for node_id, hold in self._board:
            if hold.kind == "planned" and hold.spot == spot and hold.id not in without_turn:
                turns[hold.owner].add(node_id)
        planned = (it for _, it in self._board if it.kind == "planned" and (spot or not it.spot))
        room = MOST_IN_LINE - len({(it.owner, it.since) for it in planned})
        done, behind = set(in_line), []
        served = {it.owner for it in in_line if self._answers[it].placements}
        for waiting in self._by_turns([it for it in queued if it not in done], served):
            answer, candidates = self._answers[waiting], self._candidates(waiting)
            answer.behind_own = bool(candidates and any(map(candidates.suits, turns[waiting.owner])))
            if answer.behind_own or room <= 0:
                behind.append(waiting)
                answer.line_is_full = not answer.behind_own
            elif self._consider(waiting):
                turns[waiting.owner].update(node_id for node_id, _ in answer.held)
                room -= 1
        for waiting in self._by_turns(behind, set()):
            self._fill_gap(waiting)

    def _by_turns(self, queued: list[Waiting], served: set[str]) -> Iterator[Waiting]:
        """Oldest first, except that whoever is `served`, or starts a machine now, goes behind those who have not."""
        of_owner = defaultdict[str, deque[Waiting]](deque)
        for waiting in queued:
            of_owner[waiting.owner].append(waiting)
        people = deque(sorted(of_owner.values(), key=lambda theirs: theirs[0].owner in served))
        while people:
            yield (waiting := (theirs := people.popleft()).popleft())
            if theirs:
                (people.append if self._answers[waiting].placements else people.appendleft)(theirs)

    def _smallest_first(self, in_line: list[Waiting]) -> Iterator[Waiting]:
        """Nobody passes a request that has no promised start, since nothing else would stop that from going on.

        Only one whose own start has come does, before capacity is kept from it for the other.
        """
        is_due = {it: (at := self._answers[it].at) is not None and at <= self._fleet.now for it in in_line}
        yield from filter(is_due.get, in_line)
        for is_promised, some in groupby(
            (it for it in in_line if not is_due[it]), lambda it: bool(self._answers[it].held)
        ):
            yield from sorted(some, key=self._gpu_seconds if is_promised else lambda _: 0)

    def _gpu_seconds(self, waiting: Waiting) -> float:
        first = self._answers[waiting].held[0].hold
        length_s = inf if first.ends_at is None else round(first.ends_at - (first.starts_at or 0))
        return length_s * (first.gpus or 1) * len(waiting.names)

    def _fill_gap(self, waiting: Waiting) -> None:
        """One that is not in line still starts where that delays nobody."""
        answer, candidates = self._answers[waiting], self._candidates(waiting)
        if waiting.likeness in self._not_now:
            answer.obstacle = self._not_now[waiting.likeness]
        elif candidates and self._may_fit_now(waiting, candidates) and self._start(waiting):
            answer.behind_own = False
        elif waiting.likeness:
            self._not_now[waiting.likeness] = answer.obstacle

    def _may_fit_now(self, waiting: Waiting, candidates: Candidates) -> bool:
        return candidates.has_offers or bool(self._earliest(waiting, candidates, nextafter(self._fleet.now, inf)))

    def _consider(self, waiting: Waiting) -> bool:
        """Start it, or else keep for it the earliest capacity that it can have. Says whether any is kept."""
        answer, now = self._answers[waiting], self._fleet.now
        held, answer.held = answer.held, []
        if not held and waiting.likeness in self._given_nothing:
            answer.obstacle = self._given_nothing[waiting.likeness]
            answer.never_fits = not answer.obstacle
            return False
        self._board.lift(held)
        if not (candidates := self._candidates(waiting)):
            return False
        if held and candidates.heeds_company and (held[0].hold.starts_at or 0) <= now:
            held = []  # its capacity is there, but what is beside it may no longer do
        promised_at = (held[0].hold.starts_at or 0) if held else inf
        slot = self._earliest(waiting, candidates, promised_at) if waiting.may_wait else None
        is_due = (slot.start or 0) <= now if slot else promised_at <= now
        # Offers, and a machine's own node, are places that no promise is made for.
        if (is_due or candidates.has_offers or not waiting.likeness) and self._start(waiting, () if slot else held):
            return False
        if not (slot or held) and waiting.may_wait and not answer.obstacle:
            slot = slots.some_day(self._board, candidates, len(waiting.names))
            answer.never_fits = slot is None
        if not answer.obstacle:
            self._hold(waiting, self._holds_for(waiting, candidates, slot) if slot else held)
        if answer.obstacle and held:  # a limit that rules out a start now, or an earlier one, may allow its own
            answer.obstacle = ""
            self._hold(waiting, held)
        if not answer.held and waiting.likeness:
            self._given_nothing[waiting.likeness] = answer.obstacle
        return bool(answer.held)

    def _earliest(self, waiting: Waiting, candidates: Candidates, before: float) -> Slot | None:
        if (key := (candidates, len(waiting.names))) not in self._soonest:
            self._soonest[key] = candidates.soonest_first(key[1])
        return slots.earliest(self._board, candidates, self._soonest[key], key[1], before)

    def _holds_for(self, waiting: Waiting, candidates: Candidates, slot: Slot) -> list[Held]:
        window = candidates.window().at(slot.start or 0)
        since = waiting.since if waiting.booked_for else self._in_line_since.setdefault(waiting, self._next_in_line())
        common = partial(
            Hold,
            kind="booked" if waiting.booked_for else "planned",
            starts_at=slot.start,
            ends_at=None if slot.start is None or window.end == inf else window.end,
            owner=waiting.owner,
            group=candidates.search.request.hints.group or "",
            spot=waiting.spot,
            keeps_disk=window.keeps_disk,
            since=since,
        )
        return [
            Held(node_id, common(key, name=name, cards=cards, **_amounts(amounts)))
            for (key, name), (node_id, cards, amounts, _) in zip(waiting.names.items(), slot.places, strict=True)
        ]

    def _next_in_line(self) -> float:
        """Those that join in one plan keep their order."""
        return self._fleet.now + len(self._in_line_since) * 1e-6

    def _hold(self, waiting: Waiting, held: list[Held]) -> None:
        answer = self._answers[waiting]
        if held and self._gate and (candidates := self._candidates(waiting)):
            places = [Place.kept_by(*it) for it in held]
            at, cut_end = held[0].hold.starts_at, promises.cut_end(held, candidates.window())
            answer.obstacle = self._gate.hold(waiting, slots.matches_of(candidates, places), at, cut_end)
        answer.held = [] if answer.obstacle else held
        self._board.add(answer.held)

    def _start(self, waiting: Waiting, due: Sequence[Held] = ()) -> bool:
        """With its whole time limit wherever that fits, before it is cut short."""
        candidates = self._candidates(waiting) if due and (due[0].hold.starts_at or 0) <= self._fleet.now else None
        cut_end = promises.cut_end(due, candidates.window()) if candidates else None
        return self._start_until(waiting, due, None) or bool(cut_end and self._start_until(waiting, due, cut_end))

    def _start_until(self, waiting: Waiting, due: Sequence[Held], cut_end: float | None) -> bool:
        answer, fleet = self._answers[waiting], self._board.fleet()
        try:
            searches = waiting.searches(fleet)
            if cut_end:
                searches = [it._replace(scope=replace(it.scope, ends_at=cut_end)) for it in searches]
            found = starting.where_promised(fleet, searches[-1], due) if due and len(searches) == 1 else None
            found = found or first_plan(fleet, searches, len(waiting.names))
        except InvalidInput as error:
            answer.obstacle, found = str(error), None
        if found and self._gate:
            answer.obstacle = self._gate.start(waiting, found, cut_end)
        if not found or answer.obstacle:
            return False
        answer.placements = found.placements
        if not any(map(fleet.knows, waiting.names)):  # Headroom learns of each machine once
            fleet.demand = found.demand
        self._board.fleet(starting.claims_after(fleet, waiting, found, searches[-1]))
        return True


def _amounts(held: Amounts) -> dict[str, Any]:
    return {"cpus": held.cpus, "memory_gib": held.memory_gib or 0, "disk_gib": held.disk_gib or 0, "gpus": held.gpus}


def _line_key(hold: Hold) -> tuple[bool, float, float]:
    return hold.spot, inf if hold.starts_at is None else hold.starts_at, hold.since
