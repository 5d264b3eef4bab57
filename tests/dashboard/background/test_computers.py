"""A source of the kind local belongs to one computer."""

import pytest
from django.db import connection
from django.utils import timezone

from dashboard.background import health
from dashboard.background.computers import this_computer
from dashboard.background.registry import TASKS
from dashboard.base.refusals import Conflict
from dashboard.inventory.models import Source
from dashboard.inventory.providers import launcher_for
from dashboard.inventory.sources import add_source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from dashboard.operations.first_start import add_this_computer, set_up_once
from scheduler_core.providers.protocol import ProviderError
from tests.fixtures import host


@pytest.fixture
def on_gpu_1(db, settings):
    settings.COMPUTER = "gpu-1"
    return add_source("local", "local", {})


def test_a_name_outlasts_the_host_name_and_is_never_given_twice(db, settings, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "laptop")
    names = []
    for _ in range(2):
        settings.DATA_DIR = tmp_path_factory.mktemp("data")
        names.append(this_computer())
    monkeypatch.setattr("socket.gethostname", lambda: "renamed")
    assert [*names, this_computer()] == ["laptop", "laptop-2", "laptop-2"]


def test_each_computer_may_have_one(on_gpu_1, settings):
    with pytest.raises(Conflict, match="same hardware"):
        add_source("again", "local", {})
    settings.COMPUTER = "gpu-2.example.org"
    add_this_computer()
    add_this_computer()
    assert dict(Source.objects.values_list("name", "computer")) == {
        "local": "gpu-1",
        "local-gpu-2-example-org": "gpu-2.example.org",
    }


def test_only_its_own_computer_reads_it_and_drives_its_machines(on_gpu_1, settings, admin, load):
    load("lab", host("n0"))
    launch(admin, LaunchRequest({}))
    Machine.objects.update(source=on_gpu_1, simulated=False)
    Source.objects.update(synced_at=timezone.now())
    theirs = [TASKS[name] for name in ("read_source", "reconcile", "watch", "scan_for_orphans")]
    assert [work.computer for task in theirs for work in task.find()] == ["gpu-1"] * 4
    settings.COMPUTER = "gpu-2"
    with pytest.raises(ProviderError, match="belongs to the computer gpu-1"):
        launcher_for(on_gpu_1)


def test_the_page_says_when_no_worker_runs_there(on_gpu_1, settings, client_as, admin):
    def is_warned():
        return "No worker is running on gpu-1" in client_as(admin).get("/sources/").text

    settings.COMPUTER = "gpu-2"
    health.beat()
    assert is_warned()
    settings.COMPUTER = "gpu-1"
    health.beat()
    assert not is_warned()


def test_it_follows_a_sqlite_file_but_stays_put_on_postgres(on_gpu_1, settings):
    settings.COMPUTER = "gpu-2"
    set_up_once()
    assert Source.objects.get().computer == ("gpu-2" if connection.vendor == "sqlite" else "gpu-1")
