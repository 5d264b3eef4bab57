"""Each change starts the work that follows from it. The sweep is only for what was lost."""

import pytest

from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.models import Machine
from tests.fixtures import host
from tests.rigs.waiting import until


@pytest.fixture(autouse=True)
def _only_the_first_sweep(monkeypatch):
    monkeypatch.setattr("dashboard.background.embedded.SWEEP_SECONDS", 3600)


def test_a_machine_starts_and_is_deleted_and_the_next_leaves_the_queue(site, load, member):
    def states():
        return list(Machine.objects.order_by("launch_id").values_list("state", flat=True))

    load("lab", host("n0", gpus=1))
    for _ in range(2):
        launch(member, LaunchRequest({"resources": {"gpus": 1}}, wait=True))
    until(lambda: states() == ["running", "waiting"], "the first runs")
    delete_machine(member, Machine.objects.get(state="running").id)
    until(lambda: states() == ["deleted", "running"], "the second runs")
