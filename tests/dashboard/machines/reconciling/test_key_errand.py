"""The keys of a virtual machine, which only Nodeyard's login can change."""

from dataclasses import replace

import pytest

from dashboard.base.refusals import Conflict
from dashboard.gateway.routes import NotRunningYet, route_to
from dashboard.machines.actions.handing_over import why_not_hand_over
from dashboard.machines.logging_in import keys_that_log_in, why_nodeyard_cannot_log_in
from dashboard.machines.models import Event, Machine
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.registry import KINDS
from tests.fixtures import work_a_round

HOST_KEY = generate_key()[1]


@pytest.fixture
def world(world, monkeypatch):
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], keys_by_login=True))
    world.visits, world.is_reachable, world.report = [], True, {"handle": {"server": "1"}}

    def authorize(attempt):
        world.visits.append(attempt)
        if not world.is_reachable:
            raise ProviderError("No answer.")
        return HOST_KEY

    world.authorize = authorize
    return world


def row():
    return Machine.objects.get()


def save_key(user):
    return user.ssh_keys.create(name="laptop", public_key=generate_key()[1]).public_key


def test_it_is_visited_once_for_each_run_and_change_and_keeps_its_host_key(world, start, act, wait, member):
    machine = start()
    wait(seconds=10), wait(seconds=10)
    assert (len(world.visits), why_nodeyard_cannot_log_in(row())) == (1, "")
    act(machine, "stop"), wait()
    key = save_key(member)
    act(machine, "start"), wait(seconds=1)
    assert key not in row().authorized_keys
    wait(seconds=10), wait(seconds=10)
    assert [(visit.ssh.host_key, visit.handle) for visit in world.visits] == [
        ("", {"server": "1"}),
        (HOST_KEY, {"server": "1"}),
    ]
    assert row().authorized_keys == list(world.visits[-1].public_keys) == keys_that_log_in(row())


def test_one_out_of_reach_is_tried_ever_less_and_noted_once(world, start, wait, member):
    world.is_reachable = False
    start()
    key = save_key(member)
    for _ in range(60):
        wait(minutes=1)
    assert 5 < len(world.visits) < 20
    assert [event.title for event in Event.objects.filter(kind=Event.Kind.PROBLEM)] == ["Nodeyard cannot log in"]
    assert (row().problem, key in row().authorized_keys) == ("", False)
    assert ["No answer." in why(row()) for why in (why_nodeyard_cannot_log_in, why_not_hand_over)] == [True, True]
    world.is_reachable = True
    wait(minutes=15)
    assert (key in row().authorized_keys, why_nodeyard_cannot_log_in(row()), why_not_hand_over(row())) == (True, "", "")


def test_a_lost_reply_to_its_create_does_not_make_it_an_older_machine(world, start, wait):
    world.fail_after["create"] = True
    start(), wait(seconds=10), wait(seconds=10)
    assert why_nodeyard_cannot_log_in(row()) == ""


def test_an_older_machine_says_why_it_has_no_terminal_until_its_source_adds_the_key(
    world, start, act, wait, member, monkeypatch
):
    machine, first = start(), [generate_key()[1]]
    Machine.objects.update(authorized_keys=first)
    save_key(member), act(machine, "stop"), wait(), act(machine, "start"), wait(), wait(seconds=10)
    assert (row().state, world.visits, row().authorized_keys) == ("running", [], first)
    assert "launched without Nodeyard's key" in why_nodeyard_cannot_log_in(row())
    assert "cannot change hands" in why_not_hand_over(row())
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], adds_own_key=True))
    work_a_round()
    assert why_nodeyard_cannot_log_in(row()) == why_not_hand_over(row()) == ""


def test_a_terminal_waits_while_it_boots_and_then_says_why_it_cannot_open(world, start, wait):
    world.is_reachable, world.dialer = False, lambda attempt, address: None
    start()
    with pytest.raises(NotRunningYet, match="still booting"):
        route_to(row()).log_in()
    wait(minutes=5)
    with pytest.raises(Conflict, match="no terminal and no apps"):
        route_to(row()).log_in()


def test_a_guest_who_saved_no_key_still_takes_one_away_on_leaving(world, start, admin):
    start()
    alone = keys_that_log_in(row())
    row().guests.add(admin)
    with_guest = keys_that_log_in(row())
    assert set(alone) < set(with_guest)
    save_key(admin)
    assert set(with_guest) < set(keys_that_log_in(row()))
