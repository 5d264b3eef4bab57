from datetime import datetime

import pytest

from dashboard.inventory.models import Hold
from dashboard.inventory.revisions import fleet_state
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.queue import admit_waiting
from dashboard.notifications.models import Notification
from scheduler_core.model.node import Workload
from tests.fixtures import host

HALF, WHOLE = {"cpus": 16}, {"cpus": 32}
SPOT = {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}


@pytest.fixture(autouse=True)
def _lab(load):
    load("lab", host("n0", gpus=4))


def titles():
    return [one.title for one in Notification.objects.all()]


def test_waiting_machines_start_oldest_first_and_their_owner_is_told(start, launch, end, states):
    holder = start(resources=WHOLE)
    first, second = (launch(resources=WHOLE, wait=True, machine={"name": name}) for name in ("first", "second"))
    assert (first["state"], first["node"]) == ("waiting", None)
    assert [first["place_in_line"], second["place_in_line"]] == [1, None]
    end(holder)
    assert states(first, second) == ["running", "waiting"]
    assert titles() == ["first is ready"]


def test_a_large_request_is_not_starved_by_small_ones_queued_or_not(start, launch, api, end, states):
    one, other = start(resources=HALF), start(resources=HALF)
    large, small = launch(resources=WHOLE, wait=True), launch(resources=HALF, wait=True)
    end(one)
    assert states(large, small) == ["waiting", "waiting"]
    assert api.post("/machines", json={"resources": {"cpus": 1}}).status_code == 409
    end(other)
    assert states(large, small) == ["running", "waiting"]


def test_a_waiting_request_keeps_only_what_it_needs(start, launch):
    start(resources={"gpus": 3, "cpus": 4})
    launch(resources={"gpus": 4, "cpus": 4}, wait=True)
    assert start(resources=HALF)["state"] == "running"


def test_a_request_that_can_never_fit_blocks_nobody(load, start, launch, read, end, states):
    load("lab", host("n0", workloads=(Workload("theirs", cpus=8),)))
    holder = start(resources=HALF)
    never, small = launch(resources=WHOLE, wait=True), launch(resources=HALF, wait=True)
    end(holder)
    assert states(never, small) == ["waiting", "running"]
    assert "holds up nobody" in read(never)["message"]


def test_leaving_the_queue_frees_what_was_kept(api, start, launch, end):
    start(resources=HALF)
    large = launch(resources=WHOLE, wait=True)
    assert api.post("/machines", json={"resources": HALF}).status_code == 409
    end(large)
    assert (Hold.objects.count(), api.post("/machines", json={"resources": HALF}).status_code) == (0, 202)


def test_the_wait_is_estimated_from_known_expiry_times(start, launch, read, wait):
    holders = [start(resources=HALF, scheduling={"max_run_duration": limit}) for limit in ("1h", "3h")]
    large = launch(resources=WHOLE, wait=True)

    def gap_seconds():
        return (
            datetime.fromisoformat(read(large)["expected_at"]) - datetime.fromisoformat(read(holders[1])["expires_at"])
        ).total_seconds()

    assert gap_seconds() == pytest.approx(0, abs=1)
    wait(hours=3)
    assert read(large)["state"] == "running"


def test_the_machines_of_one_request_wait_and_start_together(start, api, end, states):
    one, other = start(resources=HALF), start(resources=HALF)
    gang = api.post("/machines", json={"resources": HALF, "count": 2, "wait": True}).json()["items"]
    end(one)
    assert states(*gang) == ["waiting"] * 2
    end(other)
    assert (states(*gang), len(titles())) == (["running"] * 2, 1)


def test_a_pass_that_changes_nothing_writes_nothing(start, launch, wait):
    start(resources=WHOLE), launch(resources=WHOLE, wait=True), launch(resources=HALF, wait=True), wait()
    revision = fleet_state().revision
    admit_waiting()
    assert fleet_state().revision == revision


def test_a_machine_whose_source_was_deleted_says_why_it_waits(load, launch, api_as, admin, read, wait):
    load("small", host("s", cpus=1))
    machine = launch(resources=WHOLE, filters={"sources": ["small"]}, wait=True)
    api_as(admin).delete("/sources/small"), wait()
    assert (read(machine)["state"], "small" in read(machine)["message"]) == ("waiting", True)


def test_a_standard_machine_evicts_the_fewest_after_a_notice_and_keeps_the_capacity(
    start, launch, api, read, wait, states
):
    big, *small = (start(resources={"gpus": gpus}, scheduling=SPOT, machine={"name": "spot"}) for gpus in (2, 1, 1))
    assert api.post("/machines", json={"resources": {"gpus": 1}, "scheduling": SPOT}).status_code == 409
    assert api.post("/schedule", json={"resources": {"gpus": 2}}).json()["nodes"][0]["evicts"] == [big["id"]]
    standard = launch(resources={"gpus": 2})
    wait(seconds=29)
    assert (states(standard, big), titles()) == (["waiting", "running"], ["spot is being preempted"])
    assert api.post("/machines", json={"resources": {"gpus": 1}, "scheduling": SPOT}).status_code == 409
    wait(seconds=1)
    assert states(standard, big, *small) == ["running", "deleted", "running", "running"]
    assert (read(big)["reason"], read(standard)["gpu_cards"]) == ("preempted", big["gpu_cards"])


def test_the_newest_gives_way_first_and_a_stopped_one_keeps_its_disk(start, launch, wait, states, free):
    def spot():
        wait(seconds=1)
        return start(resources=HALF | {"disk_gib": 10}, scheduling={"provisioning_model": "SPOT"})

    old, new = spot(), spot()
    launch(resources=HALF), wait(seconds=30)
    assert (states(old, new), free()["disk_gib"]) == (["running", "stopped"], 980)


def test_two_launches_share_one_eviction(start, launch, wait, states):
    big = start(resources={"gpus": 4}, scheduling=SPOT)
    first, second = launch(resources={"gpus": 2}), launch(resources={"gpus": 2})
    wait(seconds=30)
    assert states(big, first, second) == ["deleted", "running", "running"]
    assert sorted(card for machine in Machine.objects.alive() for card in machine.card_indexes) == [0, 1, 2, 3]


def test_nothing_is_evicted_for_a_launch_that_would_still_not_fit(start, api, wait, states):
    spot = start(resources={"gpus": 2}, scheduling=SPOT)
    start(resources={"gpus": 1})
    assert api.post("/machines", json={"resources": {"gpus": 4}}).status_code == 409
    wait(minutes=1)
    assert states(spot) == ["running"]


def test_the_guest_is_warned_once(world, start, launch, wait):
    spot = start(resources={"gpus": 2}, scheduling=SPOT)
    launch(resources={"gpus": 1}), wait(seconds=10), wait(seconds=10)
    assert [machine_id for machine_id, _ in world.warnings] == [spot["attempt_id"]]
    assert "deleted, with its files" in world.warnings[0][1]
