import random
from dataclasses import replace
from math import inf

import pytest

from scheduler_core.model.durations import DAY, HOUR
from scheduler_core.model.node import Workload
from scheduler_core.planning.planner import Planner
from tests.rounds import rounds
from tests.scheduler_core.placement.fleets import host
from tests.scheduler_core.planning.lab import Lab


def test_a_small_request_starts_in_the_gap_before_a_large_one():
    lab = Lab(host("a", 8))
    lab.ask(2 * HOUR, gpus=1)
    large, long, short = lab.ask(HOUR, gpus=8), lab.ask(3 * HOUR, gpus=1), lab.ask(HOUR, gpus=1)
    lab.run_until(DAY)
    assert list(map(lab.start_of, (short, large, long))) == [0, 2 * HOUR, 3 * HOUR]


def test_capacity_that_comes_free_early_goes_to_the_smallest_but_no_promise_slips():
    lab = Lab(host("a", 1))
    holder, long, short = (lab.ask(hours * HOUR, gpus=1) for hours in (4, 8, 1))
    lab.run_until(HOUR), lab.cancel(holder), lab.run_until(DAY)
    assert list(map(lab.start_of, (short, long))) == [HOUR, 2 * HOUR]


def test_nobody_passes_a_request_whose_start_has_just_become_known():
    lab = Lab(host("a", 2))
    endless, limited = lab.ask(gpus=1), lab.ask(HOUR, gpus=1)
    large, small = lab.ask(DAY, gpus=2), lab.ask(HOUR, gpus=1)
    assert (lab.answers[large].at, lab.answers[small].at) == (None, HOUR)
    lab.cancel(endless), lab.cancel(limited), lab.run_until(2 * DAY)
    assert lab.start_of(large) <= 2 * HOUR


def test_people_take_turns_also_with_spot_machines():
    for spot in (False, True):
        lab = Lab(host("a", 1))
        lab.ask(HOUR, gpus=1)
        asked = [lab.ask(HOUR, gpus=1, owner=owner, spot=spot) for owner in "aaabb"]
        lab.run_until(DAY)
        assert [it.owner for it in sorted(asked, key=lab.start_of)] == list("ababa")


def test_a_request_waits_for_its_owners_turn_only_where_both_want_the_same_node():
    lab = Lab(host("a", 1, "T4"), host("b", 1, "H100"))
    asked = [lab.ask(HOUR, gpus=1, gpu_models=[model], owner="ada") for model in ("T4", "H100") * 3][2:]
    assert [lab.answers[it].behind_own for it in asked] == [False, False, True, True]


def test_a_place_in_line_counts_only_requests_for_the_same_nodes():
    lab = Lab(host("a", 1, "T4"), host("b", 1, "H100"))
    asked = [lab.ask(HOUR, gpus=1, gpu_models=[model]) for model in ("T4", "H100", "T4", "T4", "H100")][2:]
    (planner := Planner(lab.fleet)).plan(lab.queue)
    assert list(map(planner.place_in_line, asked)) == [1, 2, 1]


def test_a_machine_that_ends_a_little_late_pushes_the_line_along_in_order():
    lab = Lab(host("a", 1))
    holder, first, second = (lab.ask(hours * HOUR, gpus=1) for hours in (1, 4, 1))
    entry = lab.fleet.entry(1)
    lab.fleet.put([replace(entry, claims=(replace(entry.claims[0], ends_at=HOUR + 60),))])
    answers = lab.plan()
    assert (holder in answers, answers[first].at, answers[second].at) == (False, HOUR + 60, 5 * HOUR + 60)


def test_a_booking_whose_card_a_stranger_takes_is_placed_again_or_says_why_not():
    lab = Lab(host("a", 1), host("b", 1))
    booking = lab.ask(HOUR, gpus=1, booked_for=DAY)
    for node_id, at in ((1, DAY), (2, None)):
        entry = lab.fleet.entry(node_id)
        lab.fleet.put([replace(entry, node=replace(entry.node, workloads=(Workload("theirs", gpus=1, cards=(0,)),)))])
        assert lab.plan()[booking].at == at
    assert lab.answers[booking].setback == "Work that was not launched here has taken its place on b."


def test_an_extension_moves_a_booking_aside_and_stops_where_it_cannot():
    lab = Lab(host("a", 1), host("b", 1))
    lab.ask(HOUR, gpus=1)
    first = lab.ask(HOUR, gpus=1, booked_for=2 * HOUR)
    assert not lab.extend("r0-0", 4 * HOUR).in_the_way
    assert [held.node_id for held in lab.answers[first].held] == [2]
    lab.ask(HOUR, gpus=1, booked_for=6 * HOUR, machines=2)
    refused = lab.extend("r0-0", DAY)
    assert (refused.latest_end, refused.in_the_way.kind) == (6 * HOUR, "booked")


def test_a_loan_of_capacity_with_no_known_start_is_extended_only_a_day_ahead():
    lab = Lab(host("a", 2))
    lab.ask(gpus=1), lab.ask(gpus=2), lab.ask(HOUR, gpus=1)
    assert lab.extend("r2-0", 2 * DAY).latest_end == DAY


@pytest.mark.parametrize("seed", range(rounds(6)))
def test_whatever_people_do_no_card_is_promised_twice_and_no_promise_is_broken(seed):
    dice, lab = random.Random(seed), Lab(host("a", 4, cpus=16), host("b", 2, "T4", cpus=16), host("c", 4, cpus=8))
    promised, asked = {}, []

    def check():
        lab.assert_nothing_is_promised_twice()
        for waiting in (it for it in lab.queue if not it.spot):
            at = inf if lab.answers[waiting].at is None else lab.answers[waiting].at
            assert at <= promised.get(waiting, inf), "a planned start has slipped"
            promised[waiting] = at

    lab.after_each_plan = check
    for _ in range(70):
        request = {
            "gpus": dice.choice([0, 0.5, 1, 1, 2, 4]),
            "cpus": dice.choice([1, 2, 8]),
            "owner": dice.choice("abcdef"),
        }
        request |= {"machines": dice.choice([1, 1, 1, 3]), "limit_s": dice.choice([1, 2, 4, 30]) * HOUR}
        running = [claim for claim in lab.claims() if claim.ends_at and not (claim.spot or claim.reserved)]
        match dice.choice(["wait", "wait", "wait", "now", "spot", "endless", "book", "end", "extend", "time", "time"]):
            case "wait" | "now" | "spot" as how:
                asked.append(lab.ask(**request, wait=how != "now", spot=how == "spot"))
            case "endless":
                asked.append(lab.ask(**request | {"limit_s": None}, wait=False))
            case "book":
                asked.append(lab.ask(**request, booked_for=lab.fleet.now + dice.randrange(1, 20) * HOUR))
            case "end" if started := [it for it in asked if it and lab.start_of(it) < inf]:
                lab.cancel(dice.choice(started[-8:]))
            case "extend" if running:
                claim = dice.choice(running)
                if (outcome := lab.extend(claim.id, claim.ends_at + 5 * HOUR)).in_the_way:
                    assert not lab.extend(claim.id, outcome.latest_end).in_the_way
            case "time":
                lab.run_until(lab.fleet.now + dice.choice([600, HOUR, 3 * HOUR]))
    lab.run_until(max(at for at in promised.values() if at < inf) + 60)
    kept = {waiting: at for waiting, at in promised.items() if at < lab.fleet.now - 30 and waiting in asked}
    # One that moves up into the place of a spot machine waits for its notice.
    for waiting, at in kept.items():
        assert lab.start_of(waiting) == at if waiting.booked_for else lab.start_of(waiting) <= at + 30
    assert kept
