"""The source kind that talks to `provider`."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.model.observation import Observation
from scheduler_core.model.output import Output
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.config import SourceConfig
from scheduler_core.providers.kind import Kind
from scheduler_core.providers.protocol import Launcher, Listed, ProviderError, Refused, Sighting
from tests.chaos.provider import CARDS, CPUS, NODES


def ask(port, call, attempt=None):
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
            connection.request("POST", f"/{call}", json.dumps(attempt))
            return json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError) as error:
        raise ProviderError("The provider did not answer.") from error


class Config(SourceConfig):
    port: int


class Provider(Launcher):
    def __init__(self, config, site):
        self.port = config.port

    def read(self):
        machines = ask(self.port, "listing")
        return Inventory([_node(name, machines) for name in NODES], traits=Traits(launches=True, can_stop=False))

    def _call(self, call, attempt):
        place = {"id": attempt.id, "machine": attempt.name, "node": attempt.node_name, "number": attempt.number}
        answer = ask(
            self.port, call, place | {"cpus": attempt.cpus, "cards": [card.device_id for card in attempt.cards]}
        )
        if answer == "refused":
            raise Refused("The provider will not run it on this node.")
        return Observation(answer)

    def create(self, attempt):
        return self._call("create", attempt)

    def observe(self, attempt):
        return self._call("observe", attempt)

    def delete(self, attempt):
        return self._call("delete", attempt)

    def follow(self, attempt, program, offset, *, may_start):
        """A command is `exit N`, and prints its machine's name."""
        if program == "script":
            return Output("unstarted")
        if not (phase := ask(self.port, "follow", {"id": attempt.id, "may_start": may_start})):
            raise ProviderError("The machine is gone.")
        if phase != "exited":
            return Output(phase)
        return Output(phase, int(attempt.command.split()[1]), attempt.name.encode()[offset:], offset)

    def list_machines(self):
        return {one["id"]: Listed(one["node"]) for one in ask(self.port, "listing")}

    def watch(self, node_name):
        return {one["id"]: Sighting(str(one)) for one in ask(self.port, "listing")}


def _node(name, machines):
    workloads = [
        Workload(one["id"], cpus=one["cpus"], gpus=len(one["cards"]), cards=tuple(map(int, one["cards"])))
        for one in machines
        if one["node"] == name
    ]
    cards = tuple(Gpu(NODES[name], memory_gib=24, device_id=str(index)) for index in range(CARDS))
    return Node(name, CPUS, gpus=cards, workloads=tuple(workloads))


KIND = Kind("Chaos", Config, Provider, Provider, sync_seconds=5)
