import pytest

from scheduler_core.model.node import Workload
from tests.fixtures import host


def share(page):
    return page.value("cpus"), page.value("memory_gib")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("gpus=2&gpu_models=A100", ("32", "256")),
        ("gpus=1", ("8", "32")),  # by the T4 node, which has the least per card
        ("gpus=0.5&gpu_models=T4", ("4", "16")),
        ("gpus=1&cpus=3", ("3", "32")),
        ("gpus=1&clear=cpus", (None, "32")),
        ("gpus=9", (None, None)),
        ("gpus=0", (None, None)),
        ("gpus=1&instance_type=m", (None, None)),
        ("", (None, None)),
    ],
)
def test_gpus_bring_their_share_of_the_matching_nodes(compose, query, expected):
    assert share(compose(query)) == expected


def test_the_share_follows_the_gpus_until_the_user_types(compose):
    page = compose("gpu_models=A100").submit(gpus="1").submit(gpus="2")
    assert share(page) == ("32", "256")
    page = page.submit(cpus="5").submit(gpus="3")
    assert share(page) == ("5", "384")
    assert share(page.submit(gpus="")) == ("5", None)
    assert share(page.submit(memory_gib="").submit(gpus="1")) == ("5", None)


def test_the_share_shrinks_to_what_is_free(compose, load):
    load("lab", host("busy", gpus=4, cpus=64, memory_gib=None, workloads=(Workload("w", cpus=59),)))
    page = compose("gpus=2")
    assert share(page) == ("5", None)
    assert "1 node fits now" in page.text


def test_the_share_leaves_room_for_all_the_machines(compose, load):
    load("lab", host("busy", gpus=4, cpus=64, workloads=(Workload("w", cpus=32),)))
    page = compose("gpus=1&count=4")
    assert share(page) == ("8", "16")
    assert "All 4 machines fit" in page.text


@pytest.mark.parametrize(("spot_gpus", "expected"), [(1, ("4", "64")), (2, ("16", "64"))])
def test_the_share_evicts_only_if_the_gpus_already_do(compose, load, api_as, member, spot_gpus, expected):
    load("lab", host("n", gpus=2))
    api_as(member).post("/machines", json={"resources": {"gpus": spot_gpus, "cpus": 28}, "machine": {"spot": True}})
    assert share(compose("gpus=1")) == expected
