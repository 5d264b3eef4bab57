"""For how long cards stay free, who holds them meanwhile, and that placement agrees."""

import random
from math import inf

import pytest

from scheduler_core.model.durations import DAY, HOUR
from scheduler_core.model.node import Hold
from scheduler_core.placement.fleet.usage import Limited
from scheduler_core.placement.schedule import Scope, count_matches, schedule
from scheduler_core.reports.node_filter import EVERY_NODE, NodeFilter, Selection
from scheduler_core.reports.occupancy import Stretch, free_gpus_ahead, occupancy_of
from scheduler_core.reports.totals import gpus_by_model, totals
from tests.scheduler_core.placement.busy import claim, claimed, holding, kept, spot
from tests.scheduler_core.placement.fleets import ask, fleet_of, host

NOW = 1000 * DAY


def hours(count):
    return NOW + count * HOUR


def node_with(claims=(), holds=(), gpus=4, **fields):
    fleet = holding(claimed(fleet_of(host("a", gpus, **fields)), claims), holds)
    fleet.set_time(NOW)
    return fleet


def limits(fleet):
    return [(card.free_until, card.free_for_s) for card in fleet.view(1).cards]


def test_a_free_card_is_free_until_its_first_hold():
    holds = [kept("late", 0, 1, starts_at=hours(9)), kept("soon", 1, starts_at=hours(2), ends_at=hours(3))]
    fleet = node_with([claim("running", 3)], holds)
    assert limits(fleet) == [(hours(9), None), (hours(2), None), (None, None), (None, None)]
    assert (totals(fleet).real.gpus.obtainable, totals(fleet).real.limited) == (3, Limited(2, hours(2), False))
    assert gpus_by_model(fleet)[0].limited.gpus == 2
    assert totals(fleet, NodeFilter(q="elsewhere")).real.limited.gpus == 0
    assert schedule(fleet, ask(gpus=1)).matches[0].view.cards[2].is_limited is False


@pytest.mark.parametrize(
    ("hold", "expected"),
    [
        (Hold("window", "maintenance", hours(5), hours(6)), [(hours(5), None)] * 2),
        (kept("every-cpu", starts_at=hours(5), cpus=64), [(hours(5), None)] * 2),
        (kept("undated", 0, starts_at=None), [(None, DAY), (None, None)]),
        (kept("estimate", 0, starts_at=hours(5), spot=True), [(None, None)] * 2),
    ],
)
def test_what_limits_a_card(hold, expected):
    assert limits(node_with(holds=[hold], gpus=2)) == expected


def test_a_hold_on_the_share_that_ends_first_leaves_the_rest_free():
    holds = [kept("next", 0, starts_at=hours(1), gpus=0.5)]
    assert limits(node_with([claim("half", 0, gpus=0.5, ends_at=hours(1))], holds, gpus=1)) == [(None, None)]


def test_work_without_an_end_stays_and_a_spot_machine_gives_way():
    claims = [claim("limited", 1, ends_at=hours(2)), claim("endless", 2), spot("cheap", 3)]
    fleet = node_with(claims, [kept("booking", 1, 3, kind="booked", starts_at=hours(4), ends_at=hours(6))], busy=1)
    found = occupancy_of(fleet, 0, NOW, hours(24))
    ends = [("other", inf), ("running", hours(2)), ("running", inf), ("running", hours(4)), ("booked", hours(6))]
    assert [(bar.kind, bar.end) for bar in found.bars] == ends
    assert found.stretches == [Stretch((1,), hours(2), hours(4), False), Stretch((1, 3), hours(6), inf, False)]
    assert [bar.work.id for bar in occupancy_of(fleet, 0, hours(7), hours(8)).bars][1:] == ["endless"]


def test_a_node_comes_back_from_maintenance_but_not_from_a_drain():
    window = Hold("window", "maintenance", hours(-1), hours(3))
    fleet = node_with(holds=[window], gpus=2, status="draining")
    assert occupancy_of(fleet, 0, NOW, hours(24)).stretches == [Stretch((0, 1), hours(3), inf, False)]
    assert free_gpus_ahead(Selection(fleet, EVERY_NODE), hours(24))[0].steps == [(NOW, 0), (hours(3), 2)]
    assert occupancy_of(node_with(status="draining"), 0, NOW, hours(24)).stretches == []


@pytest.mark.parametrize("seed", range(20))
def test_stretches_and_the_chart_agree_with_placement(seed):
    dice, claims, holds = random.Random(seed), [], []
    for card in range(4):
        at = dice.randrange(4)
        claims += [claim(f"c{card}", card, ends_at=hours(at))] if at else []
        for number in range(dice.randrange(3)):
            start = at + 1 + dice.randrange(3)
            at = start + 1 + dice.randrange(3)
            holds.append(kept(f"h{card}{number}", card, kind="booked", starts_at=hours(start), ends_at=hours(at)))
    fleet = node_with(claims, [*holds, Hold("window", "maintenance", hours(17), hours(18))])
    stretches = occupancy_of(fleet, 0, NOW, hours(20)).stretches
    [model] = free_gpus_ahead(Selection(fleet, EVERY_NODE), hours(20))
    for at in map(hours, range(20)):
        empty = sum(len(it.cards) for it in stretches if it.start <= at < it.end)
        assert [free for since, free in model.steps if since <= at][-1] == empty
        scope = Scope(starts_at=at, ends_at=at + HOUR)
        fitting = [count_matches(fleet, ask(gpus=gpus), scope) for gpus in range(1, 5)]
        assert sum(fitting) == empty
