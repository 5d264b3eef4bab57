"""Reservations and holds: capacity that is taken from others but not in use."""

import pytest

from scheduler_core.model.durations import HOUR
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import ServerGroup
from scheduler_core.placement.explain import reasons, verdict
from scheduler_core.placement.schedule import Scope, count_matches, plan
from scheduler_core.reports.totals import GpuCounts, allocation, totals
from tests.scheduler_core.placement.busy import SPOT, claim, claimed, holding, kept, spot
from tests.scheduler_core.placement.fleets import ask, fleet_of, host, uid


def test_reserved_capacity_is_neither_free_nor_in_use():
    fleet = claimed(fleet_of(host("a", 4)), [claim("old", 0, cpus=8), claim("new", 0, 1, cpus=16, reserved=True)])
    view = fleet.view(1)
    assert (view.used.gpus, view.used.cpus, view.free.gpus, view.free.cpus) == (1, 8, 2, 40)
    assert [card.state for card in view.cards] == ["in_use", "blocked", "obtainable", "obtainable"]
    assert view.note == "Kept for a waiting machine"
    assert totals(fleet).real.gpus == GpuCounts(in_use=1, obtainable=2, blocked=1, ours=1)
    assert [(row.ours, row.others, row.cpus_used) for row in allocation(fleet)] == [(1, 0, 8)]
    assert plan(fleet, ask(gpus=2)).placements[0].cards == (2, 3)


def test_idle_cards_say_so_when_all_the_cpus_are_kept():
    fleet = claimed(fleet_of(host("a", 1)), [claim("old", cpus=8), claim("new", cpus=64, reserved=True)])
    assert (fleet.view(1).free.cpus, fleet.view(1).note) == (0, "Kept for a waiting machine")


def test_kept_capacity_is_blamed_only_when_it_is_the_cause():
    fleet = claimed(fleet_of(host("a", 4, busy=1)), [claim("new", 1, 2, reserved=True)])
    assert (
        reasons(fleet, ask(gpus=3), 1)[0].text
        == "needs 3 GPUs, 1 free; capacity is kept for a machine that starts later"
    )
    assert verdict(fleet, ask(gpus=3)).endswith(
        "the most on one node is 1; capacity is kept for a machine that starts later"
    )
    assert "kept" not in reasons(fleet, ask(gpus=4), 1)[0].text + verdict(fleet, ask(gpus=4))


def test_a_bare_count_does_not_hide_behind_a_reservation_when_the_victim_has_gone():
    reserved = claim("new", 0, reserved=True)
    for claims in ([claim("victim", 0, leaving=True), reserved], [reserved]):
        view = claimed(fleet_of(host("a", 2, busy=1)), claims).view(1)
        assert (view.workloads[0].cards, view.free.gpus) == ((1,), 0)


def test_a_bare_share_is_not_pushed_off_its_card_by_a_reservation():
    claims = [claim("victim", 0, gpus=0.5, leaving=True), claim("new", 0, gpus=0.5, reserved=True)]
    view = claimed(fleet_of(host("a", 2, busy=0.5)), claims).view(1)
    assert (view.workloads[0].cards, view.free.gpus) == ((0,), 1)


def test_a_reservation_is_placed_and_a_hold_is_not():
    fleet = holding(
        claimed(fleet_of(host("a")), [claim(uid(2), cpus=1, reserved=True)]), [kept(uid(3), starts_at=HOUR)]
    )
    assert count_matches(fleet, ask(hints={"same_hosts": [uid(2)], "queries": ["=", "$num_instances", 1]})) == 1
    with pytest.raises(InvalidInput, match="no machine or workload"):
        count_matches(fleet, ask(hints={"same_hosts": [uid(3)]}))


def limited(hours, **parts):
    return ask(scheduling={"max_run_duration": hours * HOUR} | parts.pop("scheduling", {}), **parts)


def test_a_hold_is_lent_to_what_ends_before_it_and_to_spot():
    fleet = holding(fleet_of(host("a", 2)), [kept("later", 1, starts_at=2 * HOUR, ends_at=3 * HOUR)])
    asked = [limited(2, gpus=2), limited(3, gpus=2), ask(gpus=2), ask(gpus=2, scheduling=SPOT)]
    assert [count_matches(fleet, request) for request in asked] == [1, 0, 0, 1]
    assert fleet.view(1).free.gpus == 2
    assert verdict(fleet, ask(gpus=2)).endswith("is 1; capacity is kept for a machine that starts later")


def test_a_short_machine_takes_the_lent_card_and_leaves_the_free_one():
    fleet = holding(fleet_of(host("a", 2)), [kept("later", 1, starts_at=2 * HOUR)])
    assert [plan(fleet, limited(hours, gpus=1)).placements[0].cards for hours in (1, 3)] == [(1,), (0,)]


def test_a_hold_takes_only_what_the_machines_before_it_do_not_hand_over():
    fleet = claimed(fleet_of(host("a")), [claim("old", cpus=40, ends_at=HOUR)])
    holding(fleet, [kept("next", cpus=48, starts_at=HOUR)])
    assert [count_matches(fleet, ask(cpus=cpus)) for cpus in (16, 17)] == [1, 0]


def test_a_disk_that_outlasts_its_machine_is_not_lent():
    fleet = holding(fleet_of(host("a", disk_gib=100)), [kept("later", disk_gib=60, starts_at=2 * HOUR)])
    actions = [{"instance_termination_action": action} for action in ("DELETE", "STOP")]
    assert [count_matches(fleet, limited(1, disk_gib=60, scheduling=it)) for it in actions] == [1, 0]


def test_a_hold_with_no_known_start_is_lent_for_a_day():
    fleet = holding(fleet_of(host("a", 1)), [kept("some day", 0, starts_at=None)])
    assert [count_matches(fleet, limited(hours, gpus=1)) for hours in (24, 25)] == [1, 0]


def test_spot_is_not_lent_what_it_could_not_leave_in_time():
    fleet = holding(fleet_of(host("a", 1)), [kept("soon", 0, starts_at=300)])
    assert [count_matches(fleet, ask(gpus=1, scheduling=SPOT | {"notice": it})) for it in (30, 600)] == [1, 0]


def test_evicting_a_borrower_does_not_open_what_is_kept_behind_it():
    fleet = holding(claimed(fleet_of(host("a", 1)), [spot("borrower", 0)]), [kept("later", 0, starts_at=2 * HOUR)])
    assert [count_matches(fleet, limited(hours, gpus=1)) for hours in (1, 3)] == [1, 0]


def test_a_borrower_is_not_evicted_early_for_the_cpus_that_it_hands_to_a_hold():
    fleet = holding(claimed(fleet_of(host("a")), [spot("borrower", cpus=32)]), [kept("later", cpus=24, starts_at=HOUR)])
    found = [plan(fleet, ask(cpus=cpus)) for cpus in (32, 40, 41)]
    assert [it and it.placements[0].evicts for it in found] == [(), ("borrower",), None]


def test_maintenance_keeps_out_what_would_run_into_it_and_says_when():
    fleet = holding(fleet_of(host("a")), [kept("Fans", kind="maintenance", starts_at=2 * HOUR, ends_at=3 * HOUR)])
    assert verdict(fleet, limited(3)) == "a has maintenance from 1970-01-01 02:00 UTC until 1970-01-01 03:00 UTC"
    assert (count_matches(fleet, limited(2)), count_matches(fleet, limited(9), Scope(starts_at=3 * HOUR))) == (1, 1)


def test_a_group_member_that_starts_later_counts_for_those_that_would_still_be_there():
    group = ServerGroup(uid(1), "apart", "anti-affinity")
    fleet = holding(fleet_of(host("a"), groups=[group]), [kept("later", group=group.id, starts_at=2 * HOUR)])
    endings = ((1, "DELETE"), (3, "DELETE"), (1, "STOP"))  # one that is stopped stays a member there
    asked = [{"max_run_duration": hours * HOUR, "instance_termination_action": action} for hours, action in endings]
    assert [count_matches(fleet, ask(scheduling=one, hints={"group": group.id})) for one in asked] == [1, 0, 0]


def test_a_machine_that_restarts_gets_its_own_cards_or_is_told_who_has_them():
    fleet = claimed(fleet_of(host("a", 4), host("b", 4)), [claim("trainer", 1), claim("new", 0, reserved=True)])

    def told(*cards):
        return verdict(fleet, ask(gpus=len(cards)), Scope(node_id=1, cards=cards))

    assert plan(fleet, ask(gpus=1), 1, Scope(node_id=1, cards=(3,))).placements[0].cards == (3,)
    assert plan(fleet, ask(gpus=1), 2, Scope(node_id=1, cards=(3,))) is None
    assert told(1, 2) == "a: needs GPU 1, which is in use by trainer"
    assert told(0) == "a: needs GPU 0, which is taken; capacity is kept for a machine that starts later"
    assert told(9) == "a has no GPU 9"
