"""Plain processes on this computer, launched by the running site."""

from dataclasses import replace

import pytest
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.base.transactions import writing
from dashboard.inventory.models import Node
from dashboard.inventory.providers import site_for
from dashboard.inventory.sources import add_source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.models import Machine
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.local.folder import MachineFolder
from tests.rigs.waiting import until


def reach(machine, state):
    return until(lambda: Machine.objects.filter(pk=machine.id, state=state).first(), f"it is {state}")


def expect_another_host_key(machine):
    """Its record on the computer names a key that its ssh server does not have, and Nodeyard has read that."""
    folder, other = MachineFolder(site_for(machine.source), str(machine.attempt.id), run=None), generate_key()[1]
    folder.save(replace(folder.record(), public_host_key=other))

    def has_been_read():
        with writing():
            Machine.objects.filter(pk=machine.id).update(due_at=timezone.now())
        return Machine.objects.get(pk=machine.id).ssh.host_key == other

    until(has_been_read, "the other host key is on record")


@pytest.fixture
def real_machine(site, admin, monkeypatch):
    """`real_machine(**options)` is the admin's, and runs."""
    add_source("local", "local", {})
    until(Node.objects.exists)

    def real_machine(**options):
        request = {"resources": {"cpus": 0.1, "memory_gib": 0.1}, "machine": {"name": "box"} | options}
        return reach(launch(admin, LaunchRequest(request))[0], "running")

    yield real_machine
    monkeypatch.setattr("scheduler_core.providers.local.processes.GRACE_SECONDS", 0)  # an open shell would use it all
    caretaker = ensure_user("caretaker", "admin")
    for machine in Machine.objects.alive():
        delete_machine(caretaker, machine.id)
    until(lambda: not Machine.objects.alive().exists(), "no machine is left behind")


@pytest.fixture
def colleague(db):
    """An admin, since a plain process takes no other guest."""
    return ensure_user("colleague", "admin")
