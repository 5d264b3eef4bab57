"""One call for a source, and a look only at the machines that have changed."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.inventory.models import Source
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.watching import due_watches, watch
from scheduler_core.providers.protocol import Busy, ProviderError, Sighting
from tests.fixtures import watch_all


@pytest.fixture
def looked_at(world):
    """The attempts that were observed since it was last called."""

    def looked_at():
        found = set(world.attempts)
        world.attempts.clear()
        return found

    return looked_at


@pytest.fixture
def resting(world, launch, wait, looked_at):
    launch(count=3, resources={"cpus": 1})
    wait(), wait(seconds=1), looked_at()
    return list(world.machines)


def test_machines_at_rest_cost_no_write_and_no_look(resting, wait, looked_at):
    [work] = due_watches()
    with CaptureQueriesContext(connection) as queries:
        watch(work.key)
    assert [query["sql"].split()[0] for query in queries] == ["SELECT"] * 3
    wait(minutes=30)
    assert looked_at() == set()


def test_only_the_machine_that_changed_is_looked_at(resting, world, wait, looked_at):
    del world.machines[resting[1]]
    wait(seconds=1)
    assert looked_at() == {resting[1]}
    assert Machine.objects.get(attempt=resting[1]).reason == "lost"


def test_a_start_and_a_crash_between_two_watches_are_not_missed(world, start, act, wait, read):
    machine = start(scheduling={"automatic_restart": False})
    act(machine, "stop"), wait(), wait(seconds=1)
    act(machine, "start"), wait()
    world.machines = dict.fromkeys(world.machines, "stopped")
    wait(seconds=1)
    assert (read(machine)["state"], read(machine)["reason"]) == ("stopped", "host_failed")


def test_a_look_that_could_not_read_inside_is_repeated(world, start, wait, looked_at):
    world.watch = lambda node_name: dict.fromkeys(world.machines, Sighting("same", sees_inside=True))
    world.report = {"is_partial": True}
    start(), wait(seconds=1)
    world.report = {"script_exit_code": 3}
    wait(seconds=1), looked_at(), wait(minutes=1)
    assert (Machine.objects.get().script_exit_code, looked_at()) == (3, set())


def test_a_script_that_the_watch_cannot_see_is_looked_at_until_it_ends(world, start, wait, looked_at):
    world.watch = lambda node_name: dict.fromkeys(world.machines, Sighting("same"))
    world.report = {"script_running": True}
    start(), wait(seconds=1), wait(seconds=1)
    world.report = {"script_exit_code": 0}
    wait(seconds=1), wait(seconds=1), looked_at(), wait(minutes=1)
    assert (Machine.objects.get().script_exit_code, looked_at()) == (0, set())


def test_while_the_watch_fails_each_machine_is_looked_at_but_not_at_a_first_busy(resting, world, wait, looked_at):
    world.fail_before["watch"] = Busy("Slow down.")
    wait(seconds=1)
    assert looked_at() == set()
    world.fail_before["watch"] = ProviderError("Listing is not allowed.")
    wait(seconds=30)
    assert looked_at() == set(resting)


def test_one_that_the_watch_does_not_show_is_still_looked_at(resting, world, wait):
    world.watch = lambda node_name: {}
    wait(seconds=1)
    del world.machines[resting[0]]
    wait(minutes=1)
    assert Machine.objects.get(attempt=resting[0]).reason == "lost"


def test_other_settings_earn_a_look(resting, wait, looked_at):
    Source.objects.update(declared_traits={"launches": True, "can_stop": False})
    wait(seconds=5)
    assert looked_at() == set(resting)


def test_the_next_watch_is_later_while_it_fails_and_no_sooner_than_the_provider_asks(resting, world, clock):
    [at_rest] = watch_all()
    world.fail_before["watch"] = Busy("Slow down.", wait_seconds=100)
    [failing] = watch_all()
    world.mend(), clock.shift(40)
    [too_soon] = watch_all()
    assert [work.delay_seconds for work in (at_rest, failing, too_soon)] == [15, 100, 60]
    assert at_rest.waits_on != failing.waits_on


def test_with_no_machines_nothing_is_due(world, django_assert_num_queries):
    with django_assert_num_queries(1):
        assert watch_all() == []
