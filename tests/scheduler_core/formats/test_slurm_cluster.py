import re

import pytest

from scheduler_core.formats.slurm.cluster import open_partitions, read_cluster
from scheduler_core.formats.slurm.nodes import read_slurm
from scheduler_core.formats.tabular.faults import Faults
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.usage import Entry, view_of
from tests.rigs.slurm import LISTINGS, SUBMITTED_AT

NODES, JOBS = LISTINGS["nodes"], LISTINGS["jobs"]
SHARED = "GresUsed=gpu:l4:1(IDX:1),shard:l4:1(IDX:0)"


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)


def without(*ids):
    return "".join(job for job in re.split("(?m)^(?=JobId=)", JOBS) if not job.startswith(ids))


def views(inventory):
    return {node.name: view_of(Entry(1, "lab", 0, node), SourceInfo("lab")) for node in inventory.nodes}


def cluster(nodes=NODES, jobs=JOBS):
    return views(read_cluster(nodes, jobs, open_partitions(LISTINGS["partitions"])))


def holders(view):
    return [(it.owner, it.name, it.cpus, it.memory_gib, it.gpus, it.cards) for it in view.workloads]


def free_shares(view):
    return [card.free_share if card.state == "obtainable" else 0 for card in view.cards]


def test_each_node_has_its_part_of_each_job_that_runs():
    found = cluster()
    two_nodes = "ben", "two nodes (job 2)", 4, 8, 2
    assert holders(found["gpu-1"]) == [("ada", "train <b> (job 1)", 2, 2, 1, (0,)), (*two_nodes, (1, 2))]
    assert holders(found["gpu-2"]) == [(*two_nodes, (0, 1)), ("ada", "work (job 9)", 1, 1, 1, (2,))]
    # It counts cores, and its jobs list threads.
    assert holders(found["cpu-1"]) == [("ada", f"work (job 6_{task})", 2, 2, 0, ()) for task in (1, 2)]


def test_a_job_ends_at_its_limit_and_without_one_never():
    assert [it.ends_at for it in cluster()["gpu-1"].workloads] == [SUBMITTED_AT + 3600, None]


def test_nodes_that_a_job_uses_alike_share_a_line():
    jobs = changed(JOBS, "Nodes=gpu-2 CPU_IDs=0-3", "Nodes=cpu-7,gpu-[2-3,8] CPU_IDs=0-3")
    assert holders(cluster(jobs=jobs)["gpu-2"]) == holders(cluster()["gpu-2"])


@pytest.mark.parametrize("hidden", [("JobId=",), ("JobId=2 ",), ("JobId=5 ",), ("JobId=4 ", "JobId=7 ")])
def test_what_a_hidden_job_holds_is_not_free(hidden):
    seen, found = cluster(), cluster(jobs=without(*hidden))
    assert {name: view.free for name, view in found.items()} == {name: view.free for name, view in seen.items()}
    assert any(it.owner == "Slurm" and it.ends_at is None for view in found.values() for it in view.workloads)


def test_a_job_that_has_ended_since_its_listing_holds_nothing():
    idle = re.sub(r"GresUsed=\S+", "GresUsed=gpu:0,shard:0", re.sub(r"(CPUAlloc|AllocMem)=\d+", r"\1=0", NODES))
    assert [view.workloads for view in cluster(idle).values()] == [()] * 5


@pytest.mark.parametrize(
    "lines",
    [
        "Nodes=gpu-[1-2] CPU_IDs=0-999999 Mem=999999999 GRES=gpu:4(IDX:0-3)",
        "Nodes=gpu-[1-999999999] CPU_IDs=9-1 Mem=1 GRES=shard:1(IDX:0-999999)",
        "Nodes=gpu-[2-1],[ CPU_IDs=x Mem=1 GRES=gpu:::(",
        "Nodes=shared-1 CPU_IDs=0 Mem=1 GRES=gpu:h100:2(IDX:7-8)",
        "x\n\nJobId=\n\nJobId=1 JobName=",
    ],
)
def test_what_users_write_in_a_job_changes_no_free_figure(lines):
    found = cluster(jobs=changed(JOBS, "Command=(null)", f"Command=x\n     {lines}"))
    assert [view.free for view in found.values()] == [view.free for view in cluster().values()]


def test_a_suspended_job_keeps_its_card_and_has_no_end():
    nodes = changed(NODES, "CPUAlloc=5 ", "CPUAlloc=0 ")
    view = cluster(nodes, changed(JOBS, "=RUNNING", "=SUSPENDED"))["gpu-2"]
    assert [(it.cpus, it.cards, it.ends_at) for it in view.workloads] == [(0, (0, 1), None), (0, (2,), None)]
    assert free_shares(views(read_slurm(nodes, Faults()))["gpu-2"]) == [0, 0, 0, 1]


def test_shards_hold_their_part_of_the_card_that_they_are_on():
    view = cluster()["shared-1"]
    assert [(it.gpus, it.cards) for it in view.workloads] == [(0.75, (0,)), (1, (1,)), (0.25, (0,))]
    assert free_shares(view) == [0, 0, 1]


def test_the_rest_of_a_card_is_free_only_if_no_hidden_job_can_have_it():
    jobs = without("JobId=5 ")
    nodes = changed(changed(NODES, "CPUAlloc=3 ", "CPUAlloc=2 "), "AllocMem=3072", "AllocMem=2048")
    assert free_shares(cluster(nodes, jobs)["shared-1"]) == [0.25, 0, 1]
    assert free_shares(cluster(NODES, jobs)["shared-1"]) == [0, 0, 1]


@pytest.mark.parametrize(
    ("used", "free"),
    [
        (SHARED, [0, 0, 1]),
        ("GresUsed=gpu:l4:1(IDX:2),shard:l4:1(IDX:1)", [1, 0, 0]),
        ("GresUsed=gpu:l4:0(IDX:N/A),shard:(null):3(0/4,0/4,3/4)", [1, 1, 0]),  # as later versions write it
        ("GresUsed=gpu:l4:1(IDX:0),shard:(null):3(3/4,0/4)", [0, 0, 0]),
        ("GresUsed=gpu:l4:0(IDX:N/A),shard:3", [0, 0, 0]),
    ],
)
def test_a_file_shows_the_cards_in_use_that_slurm_names(used, free):
    assert free_shares(views(read_slurm(changed(NODES, SHARED, used), Faults()))["shared-1"]) == free


def test_types_that_alternate_on_a_node_are_counted_by_type():
    used = "gpu:A100:2(IDX:0-1),gpu:t4:1(IDX:2)"
    view = cluster(changed(NODES, used, "gpu:A100:1(IDX:2),gpu:t4:2(IDX:1,3)"), "")["gpu-2"]
    assert [card.label for card in view.cards if card.state == "obtainable"] == ["A100"]


def test_a_node_offers_nothing_through_a_partition_that_is_down():
    found = cluster()
    assert (found["old-1"].free.cpus, found["old-1"].free.gpus) == (0, 0)
    assert list(found["cpu-1"].node.labels) == ["partition/short", "partition/long"]


def test_a_node_that_is_kept_for_one_user_offers_no_card():
    assert cluster(changed(NODES, "Owner=N/A", "Owner=ada(2001)"))["gpu-1"].free.gpus == 0


def test_a_node_that_cannot_be_read_goes_down_alone():
    inventory = read_cluster(changed(NODES, "State=IDLE", "State=SLEEPY"), JOBS, None)
    assert len(inventory.nodes) == 4
    assert inventory.unreachable == {"old-1": 'cannot be read: "SLEEPY" is not a state that Slurm gives a node'}
