"""Fixtures for tests that need nodes and machines."""

import socket
import threading
import time
from types import SimpleNamespace

import pytest
import uvicorn
from django.utils import timezone

from dashboard.background import dispatching
from dashboard.fleet import cache
from dashboard.inventory.importing import import_nodes
from dashboard.inventory.models import Source
from dashboard.live import topics
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.measuring import LAST_MEASUREMENTS
from dashboard.machines.reconciling.orphan_scan import FAILURES, due_sources, scan_for_orphans
from dashboard.machines.reconciling.reconcile import reconcile
from dashboard.machines.reconciling.watching import LAST_WATCHES, due_watches, watch
from dashboard.machines.scheduling.queue import admit_waiting
from dashboard.operations.management.commands.serve import server_config
from scheduler_core.model.node import Gpu, Node
from scheduler_core.model.source import Inventory

# PostgreSQL does not roll its sequences back, so earlier tests can bring a row to any smaller id.
NO_SUCH_ID = 2**31 - 1


def host(name, gpus=0, model="A100", gpu_memory_gib=80, **fields):
    cards = (Gpu(model, memory_gib=gpu_memory_gib),) * gpus
    return Node(name, **{"cpus": 32, "memory_gib": 128, "disk_gib": 1000, "gpus": cards} | fields)


def orphan_scan():
    """Set every source's listing against our records now."""
    Source.objects.update(orphan_scan_due_at=None)
    for source in due_sources():
        scan_for_orphans(source.pk)


def watch_all():
    return [watch(work.key) for work in due_watches()]


def work_a_round():
    """As a worker that has just started, and so looks at every real machine."""
    LAST_WATCHES.clear()
    watch_all()
    admit_waiting()
    waiting = Machine.objects.exclude(due_at=None)
    waiting.update(due_at=timezone.now())
    for machine_id in waiting.values_list("id", flat=True):
        reconcile(machine_id)


@pytest.fixture(autouse=True)
def _fresh_fleet():
    """Each test's database starts its revisions again, which the process's copy cannot know."""
    cache.forget()
    for memory in (LAST_WATCHES, LAST_MEASUREMENTS, FAILURES):
        memory.clear()


@pytest.fixture
def load(db):
    """`load("lab", host("a", gpus=8), host("b"))` makes or replaces a source, simulated unless told otherwise."""

    def load(name, *nodes, groups=(), simulate=True):
        return import_nodes(name, Inventory(nodes, groups), simulate=simulate)

    return load


@pytest.fixture
def step(db):
    """Does one round of background work on every machine that has any ahead, however far off."""
    return work_a_round


@pytest.fixture
def dispatched(db, monkeypatch, django_capture_on_commit_callbacks):
    """`dispatched(action)` lists the tasks that the action starts, each with its key and its delay in whole seconds."""

    def dispatched(action):
        booked = []
        engine = SimpleNamespace(book=lambda task, works: booked.extend((task.name, work) for work in works))
        with monkeypatch.context() as patch:
            patch.setattr(dispatching, "embedded", engine)
            with django_capture_on_commit_callbacks(execute=True):
                action()
        return [(name, work.key, round(work.delay_seconds)) for name, work in booked]

    return dispatched


@pytest.fixture
def published(db, django_capture_on_commit_callbacks):
    """`published(action)` gives the topics of which open pages hear."""

    def published(action):
        heard = set()
        topics.listeners.add(heard_by := lambda some: heard.update(some))
        try:
            with django_capture_on_commit_callbacks(execute=True):
                action()
        finally:
            topics.listeners.remove(heard_by)
        return heard

    return published


@pytest.fixture
def site(transactional_db, settings, monkeypatch):
    """The address of a running Nodeyard, background work included."""
    monkeypatch.setattr("dashboard.gateway.passes.CHECK_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings.SITE_URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(server_config())
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive(), "the server did not start"
            time.sleep(0.01)
        yield settings.SITE_URL
        server.should_exit = True
        thread.join()
