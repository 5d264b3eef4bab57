"""A loopback relay in front of moto. It imitates what moto lacks: refusals, lost replies and listings that lag."""

import base64
import http.client
import threading
import uuid
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import derive_scheduling
from scheduler_core.providers.aws import KIND, api
from scheduler_core.providers.protocol import AttemptSpec, Site
from scheduler_core.providers.tags import ATTEMPT_TAG
from tests.rigs.clouds.moto_server import moto_client, moto_port
from tests.scheduler_core.providers.contract import Rig, Wire

NO_INSTANCES = (200, b"<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>")


def error(code, status=400, message="Not this time"):
    body = f"<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>"
    return lambda send: (status, body.encode())


def lose_reply(send):
    send()
    raise ConnectionError


def lose_request(send):
    raise ConnectionError


def hide(send):
    return NO_INSTANCES


def reword(old, new):
    def answer(send):
        status, body = send()
        return status, body.replace(old.encode(), new.encode())

    return answer


def console(text):
    output = base64.b64encode(text.encode())
    return lambda send: (200, b"<GetConsoleOutputResponse><output>%s</output></GetConsoleOutputResponse>" % output)


def user_data_in(call):
    return base64.b64decode(call["UserData"])


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key, _, region = self.headers["Authorization"].partition("Credential=")[2].split("/")[:3]
        call = dict(parse_qsl(body.decode()), key=key, region=region)
        try:
            status, reply = self.server.rig.carry(call, lambda: self._pass(body))
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)
        except ConnectionError:
            self.close_connection = True

    def _pass(self, body):
        connection = http.client.HTTPConnection("127.0.0.1", moto_port())
        try:
            connection.request("POST", "/", body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def log_message(self, *_):
        pass


class Ec2Rig(Rig):
    def __init__(self, url):
        self.url, self.ec2, self.wire = url, moto_client(), Wire()
        self.calls, self.pins, self._rules, self._accepted = [], {}, [], {}
        # moto makes an instance for every call, so without this only a look by tag prevents a second one.
        self.honours_tokens = False
        self.installation = uuid.uuid4().hex
        self.settings = {
            "regions": ["us-east-1"],
            "instance_types": ["t3.small"],
            "endpoint_url": url,
            "access_key_id": "the-sources-key",
            "secret_access_key": "not-a-real-secret",
        }

    def answer(self, action, reply, times=1000):
        """The next calls of this action get `reply(send)`. Rules are used up in the order given."""
        self._rules += [(action, reply)] * times

    def mend(self):
        self._rules.clear()

    def sent(self, action):
        return [call for call in self.calls if call["Action"] == action]

    def carry(self, call, send):
        self.calls.append(call)
        token = call.get("ClientToken") if self.honours_tokens else None

        def deliver():
            if token and token not in self._accepted:
                self._accepted[token] = send()
            return self._accepted[token] if token else send()

        if rule := next((rule for rule in self._rules if rule[0] == call["Action"]), None):
            self._rules.remove(rule)
            return rule[1](deliver)
        return self.wire.carry(deliver, ConnectionError())

    def _build(self, make, installation):
        site = Site(self.installation if installation == "ours" else installation, Path(), pins=self.pins)
        return make(KIND.config(**self.settings), site)

    def launcher(self, installation="ours"):
        return self._build(KIND.launcher, installation)

    def reader(self):
        return self._build(KIND.reader, "ours")

    def new_order(self, machine=None, scheduling=None, **fields):
        request = Request.model_validate({"machine": machine, "scheduling": scheduling})
        attempt = AttemptSpec(
            str(uuid.uuid4()), "train", "", region="us-east-1a", instance_type="t3.small", request=request
        )
        return replace(attempt, scheduling=derive_scheduling(request), **fields)

    def attempt(self, **fields):
        """Past its first create, which only plans, so that the next one calls RunInstances."""
        self.wire.mend()
        attempt = self.new_order(**fields)
        return replace(attempt, handle=self.launcher().create(attempt).handle)

    def instances(self, attempt_id, region="us-east-1"):
        found = moto_client(region).describe_instances(Filters=[{"Name": f"tag:{ATTEMPT_TAG}", "Values": [attempt_id]}])
        everything = [instance for group in found["Reservations"] for instance in group["Instances"]]
        return [instance for instance in everything if instance["State"]["Name"] != "terminated"]

    def machines_of(self, attempt):
        return len(self.instances(attempt.id))

    def objects(self):
        """Every instance has a volume, so these stand for instances too."""
        return {
            *(volume["VolumeId"] for volume in self.ec2.describe_volumes()["Volumes"]),
            *(one["NetworkInterfaceId"] for one in self.ec2.describe_network_interfaces()["NetworkInterfaces"]),
            *(key["KeyName"] for key in self.ec2.describe_key_pairs()["KeyPairs"]),
            *(address["PublicIp"] for address in self.ec2.describe_addresses()["Addresses"]),
        }

    def terminate_all(self):
        """What one test leaves would slow every listing of the next."""
        found = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running", "stopped"]}])
        if ids := [instance["InstanceId"] for group in found["Reservations"] for instance in group["Instances"]]:
            self.ec2.terminate_instances(InstanceIds=ids)

    def tick(self):
        pass


@cache
def _relay():
    """One address for all tests, so that the provider keeps its clients, which are slow to make."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Relay)
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    return server


@contextmanager
def ec2_rig():
    api._account_of.cache_clear()
    _relay().rig = rig = Ec2Rig(f"http://127.0.0.1:{_relay().server_port}")
    try:
        yield rig
    finally:
        rig.terminate_all()
