"""A small fleet with a clock, a queue and people who use it, driven through the planner alone."""

from dataclasses import replace
from itertools import count
from math import inf

from scheduler_core.placement.fleet.card_assignment import share_of
from scheduler_core.placement.fleet.ledger import end_of
from scheduler_core.placement.fleet.units import CARD
from scheduler_core.placement.schedule import Scope, Search
from scheduler_core.planning.extension import holds_beside, try_extension
from scheduler_core.planning.giving_way import notices_due
from scheduler_core.planning.planner import Planner
from scheduler_core.planning.waiting import Waiting
from tests.scheduler_core.placement.busy import SPOT
from tests.scheduler_core.placement.fleets import ask, fleet_of


class Lab:
    def __init__(self, *nodes):
        self.fleet, self.queue, self.answers, self.started = fleet_of(*nodes), [], {}, {}
        self._numbers = count()
        self.after_each_plan = lambda: None

    def ask(self, limit_s=None, *, owner=None, machines=1, booked_for=None, wait=True, spot=False, **resources):
        """Returns the request, or None if it was refused."""
        name, scheduling = f"r{next(self._numbers)}", {"max_run_duration": limit_s} | (SPOT if spot else {})
        scope = Scope(starts_at=booked_for, ends_at=booked_for + limit_s) if booked_for else Scope()
        searches = [Search(ask(**resources, scheduling=scheduling), scope)]
        names = {f"{name}-{number}": name for number in range(machines)}
        waiting = Waiting(names, owner or name, self.fleet.now, lambda _: searches, spot, booked_for, wait, wait)
        self.queue.append(waiting)
        answer = self.plan([waiting])[waiting]
        if answer.placements or (answer.at == booked_for if booked_for else wait):
            return waiting
        self.cancel(waiting)
        return None

    def plan(self, some=None):
        answers = Planner(self.fleet).plan(self.queue if some is None else some)
        self.answers |= answers
        self.queue = [it for it in self.queue if not self.answers[it].placements]
        due = {key for key, at in notices_due(self.fleet).items() if at <= self.fleet.now}
        due |= {claim.id for claim in self.claims() if claim.leaving}
        self._change(lambda it: self._under_notice(it) if it.id in due else it)
        for entry in list(self.fleet.entries):
            if not any(it.leaving for it in entry.claims):
                self.fleet.put([replace(entry, claims=tuple(replace(it, reserved=False) for it in entry.claims))])
        for claim in self.claims():
            if not claim.reserved:
                self.started.setdefault(claim.id, self.fleet.now)
        self.after_each_plan()
        return answers

    def _under_notice(self, claim):
        return replace(claim, leaving=True, ends_at=min(end_of(claim), self.fleet.now + claim.notice_s))

    def _change(self, change):
        for entry in list(self.fleet.entries):
            claims, holds = (tuple(filter(None, map(change, some))) for some in (entry.claims, entry.holds))
            if (claims, holds) != (entry.claims, entry.holds):
                self.fleet.put([replace(entry, claims=claims, holds=holds)])

    def claims(self):
        return [claim for entry in self.fleet.entries for claim in entry.claims]

    def cancel(self, waiting):
        """Or end it early."""
        self.queue = [it for it in self.queue if it is not waiting]
        self._end(waiting.names)
        self.plan()

    def _end(self, ids):
        self._change(lambda it: None if it.id in ids else it)

    def extend(self, key, until):
        beside = {hold.id for hold in holds_beside(self.fleet, key)}
        outcome = try_extension(self.fleet, key, until, [it for it in self.queue if beside & it.names.keys()])
        if not outcome.in_the_way:
            self._change(
                lambda it: None if it.id in outcome.moved else replace(it, ends_at=until) if it.id == key else it
            )
            for node_id, hold in outcome.moved.values():
                self.fleet.put([replace(entry := self.fleet.entry(node_id), holds=(*entry.holds, hold))])
            self.plan()
        return outcome

    def run_until(self, moment):
        fleet = self.fleet
        while fleet.now < moment:
            starts = (hold.starts_at or 0 for entry in fleet.entries for hold in entry.holds)
            events = (*starts, *map(end_of, self.claims()), *notices_due(fleet).values(), moment)
            fleet.set_time(min(at for at in events if at > fleet.now))
            self._end({claim.id for claim in self.claims() if end_of(claim) <= fleet.now})
            self.plan()

    def start_of(self, waiting):
        return max(self.started.get(key, inf) for key in waiting.names)

    def assert_nothing_is_promised_twice(self):
        """Spot machines aside, which give way, and which must not overlap what runs."""
        now = self.fleet.now
        for entry in self.fleet.entries:
            firm = [(now, it) for it in entry.claims if not it.spot]
            firm += [(it.starts_at, it) for it in entry.holds if it.starts_at is not None and not it.spot]
            moments = {max(start, now) for start, _ in firm}
            sets = [[it for start, it in firm if start <= moment < end_of(it)] for moment in moments]
            for together in (*sets, [it for it in entry.claims if not it.reserved]):
                assert sum(it.cpus for it in together) <= entry.node.cpus
                for card in range(len(entry.node.gpus)):
                    assert sum(share_of(it) for it in together if card in it.cards) <= CARD
