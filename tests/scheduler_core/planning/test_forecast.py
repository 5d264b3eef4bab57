"""When a waiting request will fit, and where capacity is kept for it."""

from scheduler_core.model.node import ServerGroup
from scheduler_core.placement.schedule import Scope
from scheduler_core.planning.forecast import forecast, latest_end, next_bookable
from tests.scheduler_core.placement.busy import SPOT, claim, claimed, holding, kept, spot
from tests.scheduler_core.placement.fleets import ask, fleet_of, host, uid


def foreseen(fleet, request, count=1, **scope):
    found = forecast(fleet, request, count, Scope(**scope))
    return found and (found.at, [(it.node_id, it.cards) for it in found.placements])


def test_it_names_the_node_that_comes_free_soonest():
    fleet = fleet_of(host("a", 2), host("b", 2))
    claimed(fleet, [claim("w", 0, ends_at=10), claim("x", 1, ends_at=40)], [claim("y", 0, 1, ends_at=30)])
    assert foreseen(fleet, ask(gpus=2)) == (30, [(2, (0, 1))])
    assert foreseen(fleet, ask(gpus=1), 2) == (30, [(1, (0,)), (2, (0,))])
    assert foreseen(fleet, ask(gpus=1), node_id=1, cards=(1,)) == (40, [(1, (1,))])


def test_with_no_known_end_it_keeps_the_idle_cards_where_least_has_to_leave():
    fleet = claimed(fleet_of(host("a", 4), host("b", 4)), [claim("x", 0, 1, 2, 3)], [claim("y", 0), claim("z", 1)])
    assert foreseen(fleet, ask(gpus=3)) == (None, [(2, (0, 2, 3))])


def test_a_request_that_other_peoples_work_shuts_out_has_no_forecast():
    assert foreseen(claimed(fleet_of(host("a", 4, busy=1)), [claim("x", 1, ends_at=10)]), ask(gpus=4)) is None


def test_it_comes_after_what_is_promised_unless_it_fits_in_a_gap():
    fleet = holding(
        claimed(fleet_of(host("a", 1)), [claim("x", 0, ends_at=10)]), [kept("ahead", 0, starts_at=70, ends_at=99)]
    )
    assert [foreseen(fleet, ask(gpus=1), longest_run_s=seconds)[0] for seconds in (60, 61)] == [10, 99]


def test_a_machine_that_is_stopped_at_its_end_leaves_its_disk():
    fleet = claimed(fleet_of(host("a", disk_gib=100)), [claim("x", cpus=64, disk_gib=60, keeps_disk=True, ends_at=10)])
    assert [foreseen(fleet, ask(cpus=1, disk_gib=gib))[0] for gib in (40, 41)] == [10, None]


def test_a_request_for_a_stopped_machines_disk_has_no_forecast():
    claims = [claim("stopped", disk_gib=60), claim("running", cpus=1, disk_gib=30, keeps_disk=True)]
    fleet = claimed(fleet_of(host("a", disk_gib=100)), claims)
    assert [foreseen(fleet, ask(cpus=1, disk_gib=gib)) for gib in (40, 41)] == [(None, [(1, ())]), None]


def test_a_stopped_machine_keeps_its_place_in_its_server_group():
    apart, together = ServerGroup(uid(1), "apart", "anti-affinity"), ServerGroup(uid(2), "together", "affinity")
    fleet = fleet_of(host("a"), host("b", 1), groups=[apart, together])
    claimed(fleet, [claim("x", group=together.id)], [claim(uid(3), group=apart.id)])
    for hints in ({"group": together.id}, {"group": apart.id}, {"different_hosts": [uid(3)]}):
        assert foreseen(fleet, ask(gpus=1, hints=hints)) is None


def test_only_a_standard_request_counts_on_evicting():
    fleet = claimed(fleet_of(host("a", 2)), [claim("x", 0, ends_at=10), spot("y", 1, ends_at=99)])
    assert [foreseen(fleet, ask(gpus=2, scheduling=kind))[0] for kind in ({}, SPOT)] == [10, 99]


def test_members_and_neighbours_block_only_until_they_go():
    apart, together = ServerGroup(uid(1), "apart", "anti-affinity"), ServerGroup(uid(2), "together", "affinity")
    fleet = fleet_of(host("a"), host("b", 1), groups=[apart, together])
    claimed(fleet, [claim("x", group=together.id, ends_at=10)], [claim(uid(3), group=apart.id, ends_at=20)])
    assert foreseen(fleet, ask(gpus=1, hints={"group": together.id})) == (10, [(2, (0,))])
    assert foreseen(fleet, ask(gpus=1, hints={"group": apart.id})) == (20, [(2, (0,))])
    assert foreseen(fleet, ask(gpus=1, hints={"different_hosts": [uid(3)]})) == (20, [(2, (0,))])
    assert foreseen(fleet, ask(hints={"group": apart.id}), 3) is None


def test_a_large_fleet_gives_the_same_answer_as_a_small_one():
    fleet = fleet_of(*(host(f"n{number}", 1) for number in range(100)))
    claimed(fleet, *([claim(f"x{number}", 0, ends_at=500 - number)] for number in range(100)))
    assert foreseen(fleet, ask(gpus=1)) == (401, [(100, (0,))])
    assert foreseen(fleet, ask(gpus=1), 60)[0] == 460


def test_the_latest_end_that_would_do_is_that_of_the_hold_that_closes_the_last_node():
    fleet = holding(
        fleet_of(host("a", 1), host("b", 1)), [kept("x", 0, starts_at=3630)], [kept("y", 0, starts_at=7230)]
    )
    assert [latest_end(fleet, ask(gpus=1), count) for count in (1, 2, 3)] == [7200, 3600, None]


def test_the_next_bookable_start_is_a_whole_minute_that_fits():
    holds = [kept("x", 0, starts_at=0, ends_at=130), kept("y", 0, starts_at=740, ends_at=1000)]
    fleet, asked = holding(fleet_of(host("a", 1)), holds), Scope(starts_at=60, ends_at=660)
    assert next_bookable(fleet, ask(gpus=1), 1, asked) == 1020
