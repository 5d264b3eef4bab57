"""What the census removes while its machine lives, and what it must leave."""

import pytest

from dashboard.inventory.models import Node, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.leftovers import is_leftover
from dashboard.machines.models import Machine
from scheduler_core.providers.protocol import Listed, by_machine
from tests.fixtures import census, host


@pytest.fixture
def moved_on(load, start):
    """A machine that runs on the source `home`, in us-east-1a, after the source `first` refused it."""

    def moved_on(first_kind, home_kind):
        load("home", host("n0", region="us-east-1a"))
        machine = Machine.objects.filter(pk=start()["id"])
        load("first", host("n1"))
        with changing_fleet():
            Source.objects.filter(name="first").update(kind=first_kind)
            Source.objects.filter(name="home").update(kind=home_kind)
            machine.update(simulated=False, refused_by=[Node.objects.get(name="n1").pk])
        return Source.objects.get(name="first"), machine.get()

    return moved_on


@pytest.mark.parametrize(
    ("first_kind", "home_kind", "found", "is_removed"),
    [
        ("kubernetes", "aws", Listed(), True),
        ("ssh", "aws", Listed("n1"), True),
        ("aws", "aws", Listed(delete_covers="us-west-2"), True),
        ("aws", "aws", Listed(delete_covers="us-east-1"), False),
        ("kubernetes", "kubernetes", Listed(), False),
        ("ssh", "ssh", Listed("n1"), False),
        ("local", "ssh", Listed(), False),
        ("ssh", "local", Listed("n1"), False),
    ],
)
def test_a_copy_on_another_source_goes_only_if_its_delete_cannot_reach_the_machine(
    moved_on, first_kind, home_kind, found, is_removed
):
    assert is_leftover(*moved_on(first_kind, home_kind), found) is is_removed


@pytest.mark.parametrize("older_record", [{"has_run": False}, {"refused_by": []}, {"refused_by": [0]}])
def test_a_record_that_may_be_from_before_the_machine_moved_removes_nothing(moved_on, older_record):
    source, machine = moved_on("kubernetes", "aws")
    vars(machine).update(older_record)
    assert not is_leftover(source, machine, Listed())


@pytest.mark.parametrize("nodes", [("n0", "n1"), ("n1", "n0")])
def test_a_late_create_is_found_whether_it_is_listed_before_or_after_the_machine(real_nodes, start, wait, read, nodes):
    world, deleted_on = real_nodes(host("n0"), host("n1")), []
    world.refusing = {"n0"}
    machine = start(policy="first_fit")
    wait(seconds=1), wait(seconds=1)
    assert (read(machine)["state"], read(machine)["node"]["name"]) == ("running", "n1")
    world.list_machines = lambda: by_machine((machine["id"], Listed(name)) for name in nodes)
    world.during["delete"] = lambda: deleted_on.append(world.orders[machine["id"]].node_name)
    census()
    assert deleted_on == ["n0"]
