"""A real Nova on loopback, started once for a test run. NOVA_PYTHON names the Python that has nova-requirements.txt."""

import atexit
import functools
import json
import os
import subprocess
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
import requests
import yaml

from scheduler_core.model.requests.request import Request
from scheduler_core.providers.openstack import KIND, OpenStackConfig
from scheduler_core.providers.protocol import AttemptSpec, Site
from tests.programs import missing
from tests.rigs.clouds import nova_front
from tests.rigs.waiting import until
from tests.scheduler_core.providers.contract import Rig, Wire, reach

IMAGE_ID, IMAGE = "7d1e6a52-3c0b-4f7e-9a44-0b6f1f3c2d10", "Ubuntu 24.04"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl member"
START_SECONDS = 600
PATIENCE_SECONDS = 120
AT_FIRST = {"guest": {}, "token_seconds": 3600, "regions": ["RegionOne"], "options": {"reclaim_instance_interval": 0}}


def clouds_yaml(url, user="admin", project="lab", **more):
    auth = {"auth_url": f"{url}/identity", "username": user, "password": nova_front.PASSWORD, "project_name": project}
    entry = {"auth": auth | {"domain_name": "Default"}, "region_name": "RegionOne"}
    return yaml.safe_dump({"clouds": {"lab": entry | more}})


@functools.cache
def _spawn():
    """Apart from the wait, so that a slow or failed start is not followed by another for every test."""
    python = os.environ.get("NOVA_PYTHON") or missing(
        "NOVA_PYTHON, a Python with tests/rigs/clouds/nova-requirements.txt"
    )
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    port_file, log = Path(folder.name, "port"), Path(folder.name, "log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [python, Path(__file__).with_name("nova_process.py"), port_file],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={"PATH": os.environ["PATH"], "HOME": folder.name, "TMPDIR": folder.name},
        )
    atexit.register(lambda: (process.kill(), process.communicate(), folder.cleanup()))
    return process, port_file, log, time.monotonic() + START_SECONDS


def _start():
    process, port_file, log, deadline = _spawn()
    while not (port_file.exists() and port_file.read_text().endswith("\n")):
        assert process.poll() is None, log.read_text()[-3000:]
        assert time.monotonic() < deadline, "Nova did not start"
        time.sleep(0.2)
    return f"http://127.0.0.1:{port_file.read_text().strip()}"


class Nova(Rig):
    """Hosts host1 to host3, each with 10 CPUs at a ratio of 4, 8 GiB of which 0.5 are reserved, and 1,028 GiB."""

    def __init__(self, url):
        self.url, self.wire, self.pins = url, Wire(), {}
        self.settings = {"clouds_yaml": clouds_yaml(url), "default_image": IMAGE}
        self.sent = []  # the provider's requests
        self.intercept = lambda request, send: send()
        self.undo = []
        self.http = httpx.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False, verify=False)
        self.control(**AT_FIRST, image={"id": IMAGE_ID, "name": IMAGE, "is_public": True})

    def config(self, **changes):
        return OpenStackConfig(**self.settings | changes)

    def launcher(self, installation="ours", **changes):
        return KIND.launcher(self.config(**changes), Site(installation, Path(), pins=self.pins))

    def reader(self, **changes):
        return KIND.reader(self.config(**changes), Site("ours", Path(), pins=self.pins))

    def nodes(self, **changes):
        return {node.name: node for node in self.reader(**changes).read().nodes}

    def attempt(self, node="host1", flavor="m1.tiny", hints=None, **fields):
        attempt = AttemptSpec(
            str(uuid.uuid4()), "train", node, instance_type=flavor, public_keys=(KEY,), owner="member"
        )
        return replace(attempt, request=Request(hints=hints), **fields)

    def run(self, *place, **fields):
        return replace(reach(self, "create", self.attempt(*place, **fields), "running"), has_run=True)

    def machines_of(self, attempt):
        return len(self.servers(tags=f"nodeyard-machine={attempt.id}"))

    def objects(self):
        found = self.control()
        held = [self.call("GET", f"/resource_providers/{host}/allocations") for host in self.host_ids.values()]
        consumers = {consumer for part in held for consumer in part["allocations"]}
        return {*(server["id"] for server in self.servers()), *found["ports"], *found["images"], *consumers}

    def tick(self):
        time.sleep(0.3)

    def control(self, **wish):
        return self.http.post("/rig", json=wish).json()

    def call(self, method, path, body=None, project="lab", **params):
        """As the cloud's admin, and not over the provider's wire."""
        user = {"name": "admin", "password": nova_front.PASSWORD, "domain": {"name": "Default"}}
        login = {"identity": {"password": {"user": user}}, "scope": {"project": {"name": project}}}
        token = self.http.post("/identity/v3/auth/tokens", json={"auth": login}).headers["X-Subject-Token"]
        to_placement = path.startswith(("/resource_", "/allocations", "/traits"))
        root, version = ("/placement", "placement 1.36") if to_placement else ("/compute/v2.1", "compute 2.100")
        headers = {"X-Auth-Token": token, "OpenStack-API-Version": version}
        reply = self.http.request(method, root + path, json=body, params=params, headers=headers)
        assert reply.is_success or (method, reply.status_code) == ("DELETE", 404), reply.text
        return reply.json() if reply.content else None

    def make(self, path, key, **fields):
        """Something that is removed after the test."""
        made = self.call("POST", path, {key: fields})[key]
        self.undo.append(lambda: self.call("DELETE", f"{path}/{made['id']}"))
        return made["id"]

    @functools.cached_property
    def host_ids(self):
        listed = self.call("GET", "/resource_providers")["resource_providers"]
        return {each["name"]: each["uuid"] for each in listed if each["name"] in nova_front.ADDRESSES}

    def servers(self, **filters):
        return self.call("GET", "/servers", all_tenants=1, **filters)["servers"]

    def server(self, server_id):
        return self.call("GET", f"/servers/{server_id}")["server"]

    def settled(self, server_id):
        def look():
            server = self.server(server_id)
            return server["status"] != "BUILD" and not server["OS-EXT-STS:task_state"] and server

        return until(look)

    def act(self, server_id, action, details=None):
        self.call("POST", f"/servers/{server_id}/action", {action: details})
        return self.settled(server_id)

    def boot(self, host, flavor="1", project="lab", hints=None, **fields):
        """Somebody else's server, once Nova is done with it. With no host, Nova chooses."""
        server = {"name": "web", "flavorRef": flavor, "imageRef": IMAGE_ID, "networks": "none"} | fields
        body = {"server": server | ({"hypervisor_hostname": host} if host else {}), "os:scheduler_hints": hints or {}}
        return self.settled(self.call("POST", "/servers", body, project)["server"]["id"])

    def set_stock(self, provider_id, **stock):
        """Changes classes of a provider's inventory for this test. None removes one."""
        path = f"/resource_providers/{provider_id}/inventories"
        before = self.call("GET", path)["inventories"]

        def put(inventories):
            self.call("PUT", path, self.call("GET", path) | {"inventories": inventories})

        changed = {name: part and before.get(name, {}) | part for name, part in stock.items()}
        put({name: part for name, part in (before | changed).items() if part})
        self.undo.append(lambda: put(before))

    def add_provider(self, name, parent=None, traits=(), **totals):
        body = {"name": name, "parent_provider_uuid": parent and self.host_ids[parent]}
        made = self.call("POST", "/resource_providers", body)["uuid"]
        self.undo.append(lambda: self.call("DELETE", f"/resource_providers/{made}"))
        for path, names in (("/resource_classes", totals), ("/traits", traits)):
            for custom in (name for name in names if name.startswith("CUSTOM_")):
                self.call("PUT", f"{path}/{custom}")
        self.set_stock(made, **{kind: {"total": total} for kind, total in totals.items()})
        path = f"/resource_providers/{made}/traits"
        self.call("PUT", path, self.call("GET", path) | {"traits": list(traits)})
        return made

    def allocate(self, provider_id, **amounts):
        """Capacity that Placement counts as used, with no server behind it."""
        consumer = str(uuid.uuid4())
        owner = {"consumer_generation": None, "project_id": "other", "user_id": "other"}
        self.call("PUT", f"/allocations/{consumer}", owner | {"allocations": {provider_id: {"resources": amounts}}})
        self.undo.append(lambda: self.call("DELETE", f"/allocations/{consumer}"))
        return consumer

    def add_flavor(self, name, specs=None, **sizes):
        made = self.make("/flavors", "flavor", name=name, **{"vcpus": 1, "ram": 512, "disk": 10} | sizes)
        self.call("POST", f"/flavors/{made}/os-extra_specs", {"extra_specs": specs or {}})
        return made

    def posted(self):
        """The bodies of the provider's creates."""
        return [json.loads(request.body) for request in self.sent if is_create(request)]

    def clear(self):
        self.control(**AT_FIRST)
        for server in self.servers():
            self.call("DELETE", f"/servers/{server['id']}")
        until(lambda: not self.servers())
        while self.undo:
            self.undo.pop()()
        self.http.close()


def is_create(request):
    return request.method == "POST" and request.url.endswith("/servers")


def answer(request, status, body=None, **headers):
    """A reply for `Nova.intercept` to give in place of the real one."""
    reply = requests.Response()
    reply.status_code, reply.request, reply.url = status, request, request.url
    reply._content = body.encode() if isinstance(body, str) else json.dumps(body or {}).encode()
    reply.headers.update({name.replace("_", "-"): value for name, value in headers.items()})
    return reply


@pytest.fixture
def rig(monkeypatch):
    nova, send = Nova(_start()), requests.adapters.HTTPAdapter.send

    def carry(adapter, request, **options):
        assert options["timeout"], "every call needs a time limit"
        nova.sent.append(request)
        real = functools.partial(send, adapter, request, **options)
        return nova.wire.carry(lambda: nova.intercept(request, real), requests.ConnectionError("cut"))

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", carry)
    yield nova
    nova.clear()
