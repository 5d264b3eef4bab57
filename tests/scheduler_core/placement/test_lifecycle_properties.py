"""Eviction and forecasts against trying every possibility, on seeded random fleets."""

import random
from dataclasses import replace
from itertools import combinations

import pytest

from scheduler_core.placement.eviction import victims
from scheduler_core.placement.explain import near_misses, verdict
from scheduler_core.placement.schedule import Scope, capacity_for, count_matches, plan, schedule
from scheduler_core.placement.suggest import suggest
from scheduler_core.planning.forecast import forecast
from scheduler_core.planning.starting import claim_for
from tests.rounds import rounds
from tests.scheduler_core.placement.busy import (
    NO_EVICTION,
    OUR_RACK,
    SPOT,
    capacity_request,
    crowded_entry,
    crowded_fleet,
    fits_as_it_is,
    is_within_capacity,
    without,
)
from tests.scheduler_core.placement.fleets import (
    GROUPS,
    LAB,
    changed,
    fleet_from,
    random_fleet,
    random_request,
    random_scope,
)


@pytest.fixture(params=range(rounds(3)))
def dice(request):
    return random.Random(request.param)


def by_brute_force(fleet, entry, request):
    """Whom it evicts and whom it awaits, or None."""
    if fits_as_it_is(without(fleet, entry, ()), request):
        return (), set()
    leaving = {claim.id for claim in entry.claims if claim.leaving}
    newest_first = sorted(entry.claims, key=lambda claim: -claim.since)
    spot = [claim.id for claim in newest_first if claim.spot and not claim.reserved and not claim.leaving]

    def works(evicted):
        return fits_as_it_is(without(fleet, entry, {*evicted, *leaving}), request)

    if not works(spot):
        return None
    evicted = next(ids for size in range(len(spot) + 1) for ids in combinations(spot, size) if works(ids))
    return evicted, {*evicted, *leaving}


def test_the_victims_are_the_fewest_and_then_the_newest_of_all_sets_that_would_do(dice):
    several = 0
    for _ in range(12):
        fleet, request = crowded_fleet(dice, 8), capacity_request(dice)
        result = schedule(fleet, request)
        expected = {entry.id: found for entry in fleet.entries if (found := by_brute_force(fleet, entry, request))}
        assert {match.node_id: (match.evicts, set(match.awaits)) for match in result.matches} == expected
        assert result.count == count_matches(fleet, request) == len(expected)
        assert {view.id for view, why in near_misses(fleet, request) if why} == set(range(8)) - set(expected)
        assert bool(verdict(fleet, request)) == (not expected)
        evictions = [len(match.evicts) for match in result.matches]
        assert evictions == sorted(evictions)
        several += sum(count > 1 for count in evictions)
    assert several


def test_a_greedy_choice_makes_capacity_and_evicts_nobody_who_could_stay(dice, monkeypatch):
    monkeypatch.setattr(victims, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(victims, "_MOST_TRIES", 0)
    fleet, tried = crowded_fleet(dice, 12), 0
    for request in (capacity_request(dice) for _ in range(12)):
        for match in (match for match in schedule(fleet, request).matches if match.evicts):
            gone = set(match.awaits)
            assert fits_as_it_is(without(fleet, match.entry, gone), request)
            assert not any(fits_as_it_is(without(fleet, match.entry, gone - {it}), request) for it in match.evicts)
            tried += 1
    assert tried > 3


def test_no_plan_puts_a_node_over_capacity_once_its_awaits_are_gone(dice):
    fleet, evicting = crowded_fleet(dice, 8), 0
    for _ in range(40):
        request = capacity_request(dice, policy=dice.choice([None, "spread", "first_fit"]))
        capacity, free = capacity_for(fleet, request), capacity_for(fleet, request, NO_EVICTION)
        assert plan(fleet, request, capacity + 1) is None
        placements = (
            plan(fleet, request, dice.choice([capacity, dice.randint(1, capacity)])).placements if capacity else []
        )
        assert not any(placement.awaits for placement in placements[:free])
        evicted = [victim for placement in placements for victim in placement.evicts]
        assert len(evicted) == len(set(evicted))
        evicting += bool(evicted)
        for at, placement in enumerate(placements):
            here = [earlier for earlier in placements[: at + 1] if earlier.node_id == placement.node_id]
            assert {victim for earlier in here for victim in earlier.evicts} <= set(placement.awaits)
            entry = without(fleet, placement.entry, placement.awaits)
            if entry.node.gpus or not any(work.gpus for work in entry.node.workloads):
                new = (claim_for(earlier, "new") for earlier in here)
                assert is_within_capacity(replace(entry, claims=(*entry.claims, *new))), request
    assert evicting > 10


def slots_without(fleet, entry, request, evicted):
    gone = {*evicted, *(claim.id for claim in entry.claims if claim.leaving)}
    return capacity_for(fleet_from([LAB], [without(fleet, entry, gone)]), request, NO_EVICTION)


@pytest.mark.parametrize("exact", [True, False])
def test_a_batch_evicts_nobody_who_could_stay_and_on_each_node_the_fewest(dice, monkeypatch, exact):
    if not exact:
        monkeypatch.setattr(victims, "ALWAYS_EXACT", 0)
        monkeypatch.setattr(victims, "_MOST_TRIES", 0)
    several = 0
    for _ in range(20):
        fleet, request = crowded_fleet(dice, 3), capacity_request(dice)
        free, capacity = capacity_for(fleet, request, NO_EVICTION), capacity_for(fleet, request)
        if capacity < free + 2:
            continue
        placements = plan(fleet, request, count := dice.randint(free + 2, capacity)).placements
        evicted = {victim for placement in placements for victim in placement.evicts}
        assert len(placements) == count
        for victim in evicted:
            assert sum(slots_without(fleet, entry, request, evicted - {victim}) for entry in fleet.entries) < count
        for entry in fleet.entries if exact else ():
            here = sum(placement.node_id == entry.id for placement in placements)
            newest_first = sorted(entry.claims, key=lambda claim: -claim.since)
            spot = [claim.id for claim in newest_first if claim.spot and not claim.reserved and not claim.leaving]
            sets = (ids for size in range(len(spot) + 1) for ids in combinations(spot, size))
            fewest = next(ids for ids in sets if slots_without(fleet, entry, request, ids) >= here)
            assert evicted.intersection(spot) == set(fewest)
        several += len(evicted) > 1
    assert several


def test_suggestions_count_on_eviction_as_the_search_does(dice):
    fleet, tried = crowded_fleet(dice, 6), 0
    for request in (capacity_request(dice, cpus=dice.choice([12, 40])) for _ in range(15)):
        if not count_matches(fleet, request):
            found = suggest(fleet, request, Scope(), lambda it, base=request: count_matches(fleet, changed(base, it)))
            assert found
            tried += 1
    assert tried


def by_stepping(fleet, request, count):
    """The first end at which it fits, None if it takes more than the known ends, or "never"."""
    for at in (10, 20, 30, 40, 50):
        ended = {claim.id for entry in fleet.entries for claim in entry.claims if (claim.ends_at or 99) <= at}
        later = fleet_from([LAB], [without(fleet, entry, ended) for entry in fleet.entries], GROUPS)
        if plan(later, request, count):
            return at, later
    stopped = [
        replace(without(fleet, entry, ()), claims=tuple(claim for claim in entry.claims if not claim.memory_gib))
        for entry in fleet.entries
    ]
    cleared = fleet_from([LAB], stopped, GROUPS)
    return (None if plan(cleared, request, count) else "never"), cleared


def with_some_stopped(dice, fleet):
    for entry in list(fleet.entries):
        stopping = {claim.id for claim in entry.claims if claim.keeps_disk and dice.random() < 0.3}
        fleet.put([without(fleet, entry, stopping)])
    return fleet


def test_a_forecast_is_what_stepping_through_the_ends_finds(dice):
    seen = set()
    for _ in range(12):
        fleet = with_some_stopped(dice, crowded_fleet(dice, dice.choice([2, 5])))
        for _ in range(8):
            hints = [{}, {}, {"queries": ["<", "$num_instances", 3]}, *({"group": GROUPS[at].id} for at in (0, 2, 3))]
            request = capacity_request(dice, hints=dice.choice(hints), scheduling=OUR_RACK | dice.choice([{}, SPOT]))
            count = capacity_for(fleet, request) + dice.choice([1, 1, 2])
            before, found = list(fleet.entries), forecast(fleet, request, count)
            at, then = by_stepping(fleet, request, count)
            assert (found.at if found else "never") == at, (request, count)
            assert fleet.entries == before
            seen.add(at)
            if found:
                assert places(found) == places(forecast(fleet_from([LAB], before[::-1], GROUPS), request, count))
                assert len(found.placements) == count
                assert_there_is_capacity(then, request, found.placements)
    assert seen > {None, "never"}


def test_every_kind_of_request_agrees_with_itself_on_every_kind_of_source(dice):
    fleet = random_fleet(dice, 40)
    lives = [{"spot": True}, {"spot": True, "ends_at": 10}, {"ends_at": 20}, {"leaving": True}, {"reserved": True}]
    fleet.put(
        [replace(it, claims=tuple(replace(claim, **dice.choice(lives)) for claim in it.claims)) for it in fleet.entries]
    )
    for _ in range(60):
        request, scope = random_request(dice, fleet), random_scope(dice)
        matches, count = schedule(fleet, request, scope).matches, dice.choice([1, 3, 30])
        assert all(match.launchable and not match.source.traits.paid for match in matches if match.awaits)
        assert all(match.why.endswith(".") and "nan" not in match.why for match in matches)
        assert len(near_misses(fleet, request, scope, 40)) == 40 - len(matches)
        found, fits = forecast(fleet, request, count, scope), capacity_for(fleet, request, scope) >= count
        assert bool(plan(fleet, request, count, scope)) == fits == bool(found and found.at == 0), (request, scope)


def places(found):
    return [(match.node_id, match.cards, match.held) for match in found.placements]


def assert_there_is_capacity(fleet, request, placements):
    request = changed(request, {"hints.group": None, "hints.queries": None})
    for at, placement in enumerate(placements):
        assert count_matches(fleet, request, Scope(node_id=placement.node_id, cards=placement.cards))
        entry = fleet.entry(placement.node_id)
        fleet.put([replace(entry, claims=(*entry.claims, claim_for(placement, f"new-{at}")))])


def test_a_fleet_is_as_it_was_after_any_supposing(dice):
    fleet, requests = crowded_fleet(dice, 10), [capacity_request(dice) for _ in range(8)]

    def answers(fleet):
        found = [[(it.view, it.evicts, it.cards) for it in schedule(fleet, request).matches] for request in requests]
        return found, sorted(fleet.entries, key=lambda entry: entry.id)

    before = answers(fleet)
    with fleet.supposing():
        fleet.put(crowded_entry(dice, number) for number in (1, 2, 3, 77))
        outer = answers(fleet)
        assert outer == answers(fleet_from([LAB], fleet.entries, GROUPS)) != before
        with pytest.raises(LookupError), fleet.supposing():  # noqa: PT012
            fleet.remove([2, 5, 77])
            fleet.put([crowded_entry(dice, 5), crowded_entry(dice, 78)])
            answers(fleet)
            raise LookupError
        assert answers(fleet) == outer
    assert answers(fleet) == before
