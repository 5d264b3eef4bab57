from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from dashboard.background.leases import is_due
from dashboard.inventory.models import Node, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.maintenance import run_windows
from dashboard.machines.reconciling.reconcile import reconcile
from dashboard.machines.scheduling.queue import admit_waiting
from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.providers.protocol import Launcher, Listed, ProviderError, Refused, Sighting
from scheduler_core.providers.registry import KINDS
from tests.fixtures import host, watch_all


class OutsideWorld(Launcher):
    """A provider with a memory of its own, whose calls can be made to go wrong."""

    def __init__(self):
        self.machines, self.attempts, self.created_as, self.creations = {}, {}, {}, 0
        self.report, self.warnings, self.broken_checks = {}, [], []
        self.after_each_call = lambda: None
        self.mend()

    def mend(self):
        self.fail_before, self.fail_after, self.during = {}, {}, {}
        self.stalled, self.refusing = set(), set()

    def _call(self, name, attempt, effect=lambda: None):
        self.attempts[attempt.id] = attempt
        if error := self.fail_before.get(name):
            raise error
        if name not in self.stalled:
            effect()
        try:
            self.during.pop(name, lambda: None)()
            self.after_each_call()
        except Exception as error:  # the reconciler would take it for the provider's own fault
            self.broken_checks.append(error)
        if self.fail_after.pop(name, None):
            raise ProviderError("The reply was lost.")
        presence = self.machines.get(attempt.id, "absent")
        ssh = SshAddress("192.0.2.7", 2200, "dev") if presence == "running" else None
        return Observation(presence, ssh=ssh, **self.report)

    def create(self, attempt):
        def effect():
            if attempt.node_name in self.refusing:
                raise Refused(f"{attempt.node_name} has no capacity on its disk.")
            self.creations += attempt.id not in self.machines
            self.machines[attempt.id], self.created_as[attempt.id] = "running", attempt

        return self._call("create", attempt, effect)

    def observe(self, attempt):
        return self._call("observe", attempt)

    def stop(self, attempt):
        stopped = {attempt.id: "stopped"} if attempt.id in self.machines else {}
        return self._call("stop", attempt, lambda: self.machines.update(stopped))

    def authorize(self, attempt):
        self.created_as[attempt.id] = attempt

    def warn(self, attempt, text):
        self._call("warn", attempt, lambda: self.warnings.append((attempt.id, text)))

    def delete(self, attempt):
        return self._call("delete", attempt, lambda: self.machines.pop(attempt.id, None))

    def list_machines(self):
        return dict.fromkeys(self.machines, Listed())

    def measure(self, attempts):
        return {attempt.id: meter for attempt in attempts if (meter := self.meter(attempt))}

    def meter(self, attempt):
        return None

    def watch(self, node_name):
        if error := self.fail_before.get("watch") or self.fail_before.get("observe"):
            raise error
        return {key: Sighting(f"{presence} {self.report}", sees_inside=True) for key, presence in self.machines.items()}


@pytest.fixture
def real_nodes(monkeypatch, load):
    """Makes the source `lab` of these nodes, behind an OutsideWorld and not marked simulated."""

    def real_nodes(*nodes):
        world = OutsideWorld()
        source = load("lab", *nodes)
        with changing_fleet():
            Source.objects.filter(pk=source.pk).update(simulated=False, declared_traits={"launches": True})
        monkeypatch.setitem(KINDS, "file", replace(KINDS["file"], launcher=lambda config, site: world))
        return world

    return real_nodes


@pytest.fixture
def world(real_nodes):
    return real_nodes(host("n0", gpus=2))


@pytest.fixture
def clock(db):
    with time_machine.travel(timezone.now(), tick=False) as clock:
        yield clock


@pytest.fixture
def wait(clock):
    """Stops the clock. `wait(seconds=30)` moves it on, and does the background work that is then due, and no other."""

    def wait(**length):
        clock.shift(timedelta(**length))
        if length:
            watch_all()
        for _ in range(10):
            run_windows(), admit_waiting()
            due = list(Machine.objects.filter(is_due()).order_by("launch_id", "number").values_list("id", flat=True))
            if not due:
                return
            for machine_id in due:
                reconcile(machine_id)
        raise AssertionError("background work goes round in circles")

    return wait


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
def start(launch, read, wait):
    def start(**request):
        machine = launch(**request)
        wait()
        return read(machine)

    return start


@pytest.fixture
def act(api):
    return lambda machine, action, **body: api.post(f"/machines/{machine['id']}/{action}", json=body or None)


@pytest.fixture
def end(api, wait):
    return lambda machine: (api.delete(f"/machines/{machine['id']}"), wait())


@pytest.fixture
def read(api):
    return lambda machine: api.get(f"/machines/{machine['id']}").json()


@pytest.fixture
def free(api):
    return lambda name="n0": next(node["free"] for node in api.get("/nodes").json()["items"] if node["name"] == name)


@pytest.fixture
def states(read):
    return lambda *machines: [read(machine)["state"] for machine in machines]


@pytest.fixture
def on_node(api_as, admin, wait):
    def on_node(action, name="n0"):
        assert api_as(admin).post(f"/nodes/{Node.objects.get(name=name).pk}/{action}").status_code == 202
        wait()

    return on_node


@pytest.fixture
def group(api):
    return lambda policy: {"group": api.post("/server-groups", json={"name": "g", "policy": policy}).json()["id"]}
