from dataclasses import replace

import pytest

from dashboard.inventory.models import Source
from dashboard.inventory.revisions import changing_fleet
from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.registry import KINDS
from tests.fixtures import host


class OutsideWorld:
    """A provider with a memory of its own, whose calls can be made to go wrong."""

    def __init__(self):
        self.machines, self.orders, self.creations = {}, {}, 0
        self.fail_before, self.fail_after, self.during = {}, {}, {}
        self.report = {}

    def _call(self, name, order, effect=lambda: None):
        self.orders[order.id] = order
        if error := self.fail_before.get(name):
            raise error
        effect()
        self.during.pop(name, lambda: None)()
        if self.fail_after.pop(name, None):
            raise ProviderError("The reply was lost.")
        presence = self.machines.get(order.id, "absent")
        ssh = SshAddress("192.0.2.7", 2200, "dev") if presence == "running" else None
        return Observation(presence, ssh=ssh, **self.report)

    def create(self, order):
        def effect():
            self.creations += order.id not in self.machines
            self.machines[order.id] = "running"

        return self._call("create", order, effect)

    def observe(self, order):
        return self._call("observe", order)

    def delete(self, order):
        return self._call("delete", order, lambda: self.machines.pop(order.id, None))

    def list_machines(self):
        return set(self.machines)


@pytest.fixture
def world(monkeypatch, load):
    """The source `lab`: one node with two cards, behind an OutsideWorld and not marked simulated."""
    world = OutsideWorld()
    load("lab", host("n0", gpus=2))
    with changing_fleet():
        Source.objects.update(simulated=False)
    monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], launcher=lambda config, site: world))
    return world


@pytest.fixture
def api(api_as, member):
    return api_as(member)


@pytest.fixture
def launch(api):
    def launch(**request):
        reply = api.post("/machines", json=request)
        assert reply.status_code == 202, reply.content
        return reply.json()["items"][0]

    return launch


@pytest.fixture
def read(api):
    return lambda machine: api.get(f"/machines/{machine['id']}").json()


@pytest.fixture
def free(api):
    return lambda name="n0": next(node["free"] for node in api.get("/nodes").json()["items"] if node["name"] == name)
