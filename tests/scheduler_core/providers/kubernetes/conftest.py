import time
import uuid
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest

from scheduler_core.providers.kubernetes import KIND
from scheduler_core.providers.protocol import AttemptSpec, Site
from tests.rigs.kubernetes import JOBS, SECRETS, cluster  # noqa: F401
from tests.scheduler_core.providers.contract import Rig, Wire, reach


class KubernetesRig(Rig):
    """Its user has exactly the rights that the manual lists."""

    def __init__(self, control_plane):
        self.cluster, self.wire, self.requests = control_plane, Wire(), []
        self.configure()

    def configure(self, **settings):
        self.config = KIND.config(**{"kubeconfig": self.cluster.kubeconfig()} | settings)
        self.can_stop = bool(self.config.storage_class)

    def launcher(self, installation="ours"):
        return KIND.launcher(self.config, Site(installation, Path()))

    def reader(self, **site):
        return KIND.reader(self.config, Site("ours", Path(), **site))

    def nodes(self):
        return {node.name: node for node in self.reader().read().nodes}

    def attempt(self, **fields):
        small = {"node_name": "n1", "cpus": 1, "memory_gib": 1, "public_keys": ("ssh-ed25519 AAAA",), "owner": "member"}
        return AttemptSpec(str(uuid.uuid4()), "train", **small | fields)

    def run(self, **fields):
        return replace(reach(self, "create", self.attempt(**fields), "running"), has_run=True)

    def machines_of(self, attempt):
        return len(self.cluster.items(JOBS, labelSelector=f"nodeyard-machine={attempt.id}"))

    def notice_in(self, attempt):
        [secret] = self.cluster.items(SECRETS, labelSelector=f"nodeyard-machine={attempt.id}")
        return b64decode(secret["data"]["notice"]).decode() if "notice" in secret["data"] else None

    def objects(self):
        return self.cluster.objects()

    def tick(self):
        time.sleep(0.02)
        self.cluster.play_kubelet()


@pytest.fixture
def rig(cluster, monkeypatch):  # noqa: F811
    rig, send = KubernetesRig(cluster), httpx2.HTTPTransport.handle_request

    def over_the_wire(transport, request):
        if request.method in ("POST", "PATCH"):  # a misspelt field would be dropped without a word
            request.url = request.url.copy_add_param("fieldValidation", "Strict")
        rig.requests.append(request)
        return rig.wire.carry(lambda: send(transport, request), httpx2.ConnectError("the connection broke"))

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", over_the_wire)
    cluster.add_node("n1")
    return rig
