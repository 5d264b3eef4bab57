"""Nobody is evicted needlessly, and a reservation always ends."""

from dashboard.inventory.models import Claim
from scheduler_core.providers.protocol import ProviderError
from tests.fixtures import host

HALF, WHOLE = {"cpus": 16}, {"cpus": 32}
SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}


def test_a_victim_that_is_stopped_during_its_notice_does_not_overfill_the_disk(load, start, launch, act, wait):
    load("lab", host("n0"))
    spot = start(resources={"cpus": 1, "disk_gib": 800}, scheduling=SPOT)
    launch(resources={"cpus": 1, "disk_gib": 800})
    assert act(spot, "stop").status_code == 202
    wait(), wait(seconds=31)
    assert sum(claim.disk_gib for claim in Claim.objects.filter(reserved=False)) <= 1000


def test_a_notice_is_withdrawn_when_its_launch_is_deleted(load, start, launch, end, wait, states):
    load("lab", host("n0"))
    spot = start(resources=WHOLE, scheduling=SPOT)
    standard = launch(resources=WHOLE)
    wait(seconds=2)
    end(standard), wait(seconds=30)
    assert states(spot) == ["running"]


def test_launch_again_takes_a_free_node_before_it_evicts(load, start, end, act, wait, states):
    load("lab", host("n0"), host("n1"))
    earlier = start(resources=WHOLE, policy="first_fit")
    end(earlier)
    spot = start(resources=WHOLE, scheduling=SPOT, policy="first_fit")
    assert act(earlier, "launch-again").status_code == 202
    wait(seconds=30)
    assert states(spot) == ["running"]


def test_a_launch_of_two_evicts_the_fewest(load, api, start, wait, states):
    load("lab", host("n0", gpus=3))
    big = start(resources={"gpus": 2}, scheduling=SPOT)
    wait(seconds=1)
    small = start(resources={"gpus": 1}, scheduling=SPOT)
    assert api.post("/machines", json={"resources": {"gpus": 1}, "count": 2}).status_code == 202
    wait(seconds=30)
    assert states(big, small) == ["deleted", "running"]


def test_the_newest_gives_way_across_nodes(load, start, launch, wait, states):
    load("lab", host("n0"), host("n1"))
    old = start(resources=WHOLE, scheduling=SPOT, policy="first_fit")
    wait(days=3)
    new = start(resources=WHOLE, scheduling=SPOT, policy="first_fit")
    launch(resources=WHOLE), wait(seconds=30)
    assert states(old, new) == ["running", "deleted"]


def test_a_spot_machine_that_is_being_deleted_gives_way_before_a_running_one(world, api, start, launch, wait, states):
    old = start(resources=HALF, scheduling=SPOT)
    wait(seconds=1)
    new = start(resources=HALF, scheduling=SPOT)
    api.delete(f"/machines/{old['id']}")
    launch(resources=HALF), wait(), wait(seconds=30)
    assert states(new) == ["running"]


def test_the_queue_does_not_start_a_spot_machine_only_to_evict_it(load, start, launch, end, wait, states):
    load("lab", host("n0"))
    holder = start(resources=WHOLE)
    spot = launch(resources=WHOLE, scheduling=SPOT, wait=True)
    wait(seconds=1)
    standard = launch(resources=WHOLE, wait=True)
    end(holder), wait(seconds=30)
    assert states(spot, standard) == ["waiting", "running"]


def test_a_launch_without_wait_does_not_queue_for_ever_when_its_reservation_is_lost(
    load, start, launch, on_node, wait, states
):
    load("lab", host("n0"))
    start(resources=WHOLE, scheduling=SPOT)
    standard = launch(resources=WHOLE)
    on_node("fail"), wait(days=1)
    assert states(standard) == ["failed"]


def test_a_reservation_behind_a_stuck_victim_does_not_wait_for_ever(real_nodes, start, launch, end, wait, states):
    world = real_nodes(host("n0"), host("n1"))
    start(resources=WHOLE, scheduling={"provisioning_model": "SPOT"}, policy="first_fit")
    holder = start(resources=WHOLE)
    world.fail_before["stop"] = ProviderError("Busy.")
    standard = launch(resources=WHOLE, machine={"timeouts": {"create": "5m"}})
    wait(seconds=30), end(holder), wait(days=1)
    assert states(standard) != ["waiting"]
