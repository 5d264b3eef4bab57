"""Spot machines give way to standard ones."""

from dataclasses import replace

import pytest

from scheduler_core.model.node import ServerGroup
from scheduler_core.placement.explain import reasons, verdict
from scheduler_core.placement.schedule import Scope, capacity_for, count_matches, plan, schedule
from scheduler_core.placement.suggest import suggest
from tests.scheduler_core.placement.busy import NO_EVICTION, SPOT, claim, claimed, spot
from tests.scheduler_core.placement.fleets import LAB, SOURCES, ask, changed, fleet_of, host, ranked, uid


def first(fleet, request, **scope):
    match = schedule(fleet, request, Scope(**scope)).matches[0]
    return match.evicts, match.awaits, match.cards


@pytest.fixture
def full():
    return claimed(
        fleet_of(host("a", 4)), [spot("big", 0, 1, since=1), spot("old", 2, since=2), spot("new", 3, since=3)]
    )


def test_the_fewest_go_and_among_equally_few_the_newest(full):
    assert first(full, ask(gpus=2)) == (("big",), ("big",), (0, 1))
    assert first(full, ask(gpus=1)) == (("new",), ("new",), (3,))
    assert first(full, ask(gpus=1), node_id=1, cards=(2,)) == (("old",), ("old",), (2,))
    assert schedule(full, ask(gpus=3)).matches[0].why.startswith("Evicts the spot machines new and big.")


def test_spot_never_evicts_and_eviction_can_be_turned_off(full):
    assert count_matches(full, ask(gpus=1, scheduling=SPOT)) == 0
    assert count_matches(full, ask(gpus=1, scheduling={"preemptible": True})) == 0
    assert count_matches(full, ask(gpus=1), NO_EVICTION) == 0


def test_eviction_ranks_after_free_capacity_and_before_paying():
    paid, searched = replace(SOURCES[3], name="paid"), SOURCES[4]
    nodes = host("two", 2), host("one", 2), (paid, host("paid", 2)), host("free", 2)
    nodes += (paid, host("paid-full", 2)), (searched, host("searched-full", 2))
    whole = [spot("x", 0, 1)]
    fleet = claimed(fleet_of(*nodes), [spot("y", 0), spot("z", 1)], whole, [], [], whole, whole)
    assert ranked(fleet, ask(gpus=2, policy="first_fit")) == ["free", "one", "two", "paid"]


def test_the_policy_judges_a_node_as_it_will_be_after_the_eviction():
    fleet = claimed(fleet_of(host("a"), host("b")), [claim("x", cpus=56), spot("y", cpus=8)], [spot("z", cpus=64)])
    assert ranked(fleet, ask(cpus=8, policy="spread")) == ["b", "a"]
    assert ranked(fleet, ask(cpus=8)) == ["a", "b"]


def test_capacity_that_is_already_on_its_way_costs_nothing_unless_it_is_promised():
    claims = [spot("going", 0, 1, leaving=True), claim("first", 0, reserved=True), spot("stays", 2)]
    fleet = claimed(fleet_of(host("a", 3)), claims)
    assert first(fleet, ask(gpus=1)) == ((), ("going",), (1,))
    assert first(fleet, ask(gpus=2)) == (("stays",), ("stays", "going"), (1, 2))


def test_a_machine_that_is_only_stopped_frees_no_disk():
    claims = [spot("stopped", disk_gib=50, keeps_disk=True, since=2), spot("deleted", disk_gib=50, since=1)]
    fleet = claimed(fleet_of(host("a", disk_gib=100)), claims)
    assert first(fleet, ask(disk_gib=50))[0] == ("deleted",)
    assert count_matches(fleet, ask(disk_gib=51)) == 0


def test_nobody_is_evicted_for_a_hint_and_a_wanted_neighbour_is_spared():
    group = ServerGroup(uid(1), "apart", "anti-affinity")
    claims = [spot(uid(2), 0, group=group.id, since=2), spot(uid(3), 1, since=1)]
    fleet = claimed(fleet_of(host("a", 2), groups=[group]), claims)
    for hints in ({"group": group.id}, {"different_hosts": [uid(2)]}, {"queries": ["<", "$num_instances", 2]}):
        assert count_matches(fleet, ask(gpus=1, hints=hints)) == 0
    assert first(fleet, ask(gpus=1, hints={"same_hosts": [uid(2)]}))[0] == (uid(3),)
    assert count_matches(fleet, ask(gpus=2, hints={"same_hosts": [uid(2)]})) == 0


def test_a_batch_fills_free_capacity_everywhere_and_then_evicts():
    fleet = claimed(fleet_of(host("a", 3), host("b", 1)), [spot("pair", 0, 1)])
    placements = plan(fleet, ask(gpus=1, policy="first_fit"), 4).placements
    assert [(it.node_id, it.cards, it.evicts, it.awaits) for it in placements] == [
        (1, (2,), (), ()),
        (2, (0,), (), ()),
        (1, (0,), ("pair",), ("pair",)),
        (1, (1,), (), ("pair",)),
    ]
    assert (capacity_for(fleet, ask(gpus=1)), plan(fleet, ask(gpus=1), 5)) == (4, None)


def planned(fleet, request, count):
    return [(it.node_id, it.cards, it.evicts, it.awaits) for it in plan(fleet, request, count).placements]


def test_a_batch_chooses_victims_for_all_its_machines_on_a_node():
    fleet = claimed(fleet_of(host("a", 3)), [spot("big", 0, 1, since=1), spot("small", 2, since=2)])
    assert planned(fleet, ask(gpus=1), 2) == [(1, (0,), ("big",), ("big",)), (1, (1,), (), ("big",))]


def test_a_batch_of_shares_evicts_one_large_machine_rather_than_two_small():
    small = [spot(f"small-{at}", 0, gpus=0.25, since=at) for at in (2, 3)]
    fleet = claimed(fleet_of(host("a", 1)), [spot("big", 0, gpus=0.5, since=1), *small])
    assert planned(fleet, ask(gpus=0.25), 2) == [(1, (0,), ("big",), ("big",)), (1, (0,), (), ("big",))]


def test_a_batch_spares_a_machine_when_another_nodes_victim_leaves_capacity_for_all():
    fleet = claimed(fleet_of(host("a", 1), host("b", 2)), [spot("small", 0, since=2)], [spot("big", 0, 1, since=1)])
    assert planned(fleet, ask(gpus=1), 2) == [(2, (0,), ("big",), ("big",)), (2, (1,), (), ("big",))]


@pytest.mark.parametrize("policy", ["headroom", "cheapest", "spread", "first_fit"])
def test_among_nodes_with_equally_few_victims_the_newest_give_way(policy):
    pair = [spot("x", 0, since=8), spot("y", 1, since=9)]
    wholes = ([spot(name, 0, 1, since=since)] for name, since in (("old", 1), ("new", 3), ("middle", 2)))
    fleet = claimed(fleet_of(*(host(name, 2) for name in ("pair", "old", "new", "middle"))), pair, *wholes)
    request = ask(gpus=2, policy=policy)
    assert ranked(fleet, request) == ["new", "middle", "old", "pair"]
    assert [it.evicts for it in plan(fleet, request, 2).placements] == [("new",), ("middle",)]


def test_a_group_that_stays_together_evicts_the_newest_that_make_capacity_for_all():
    group = ServerGroup(uid(1), "together", "affinity")
    fleet = fleet_of(host("a", 3), host("b", 2), groups=[group])
    claimed(fleet, [spot("old", 0, 1, since=1), spot("small", 2, since=3)], [spot("new", 0, 1, since=2)])
    request = ask(gpus=1, hints={"group": group.id}, policy="first_fit")
    assert [it.evicts for it in plan(fleet, request, 2).placements] == [("new",), ()]


def test_a_group_that_stays_together_evicts_only_if_no_node_has_capacity_for_all():
    group = ServerGroup(uid(1), "together", "affinity")
    fleet = fleet_of(host("a", 3), host("b", 3), (replace(LAB, name="other"), host("c", 2)), groups=[group])
    claimed(fleet, [spot("x", 0), spot("y", 1)], [spot("z", 0, 1, 2)])
    request = ask(gpus=1, hints={"group": group.id}, policy="first_fit")
    assert [{it.node_id for it in plan(fleet, request, count).placements} for count in (2, 3)] == [{3}, {2}]


def test_explanations_count_the_capacity_that_eviction_would_give():
    fleet, request = claimed(fleet_of(host("a", 4, busy=1)), [spot("x", 1, 2, 3)]), ask(gpus=4)
    assert reasons(fleet, request, 1)[0].text == "needs 4 GPUs, 3 free, even with spot machines gone"
    assert verdict(fleet, request).endswith("the most on one node is 3, even with spot machines gone")
    found = suggest(fleet, request, Scope(), lambda changes: count_matches(fleet, changed(request, changes)))
    assert found[0].changes == {"resources.gpus": 3}


def test_among_hundreds_of_like_machines_exactly_the_newest_go():
    fleet = claimed(fleet_of(host("a", cpus=600)), [spot(f"s{at}", cpus=1, since=at) for at in range(600)])
    for cpus in (3, 400):
        assert first(fleet, ask(cpus=cpus))[0] == tuple(f"s{599 - at}" for at in range(cpus))
