"""Any sequence of wishes, against a provider that fails, stalls and loses replies, on a fake clock.

FAULT_SEEDS=200 runs more sequences than the suite does.
"""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest
from django.db.models import Q

from dashboard.inventory.models import Claim, Node
from dashboard.machines.held_claims import claim_for
from dashboard.machines.models import Holding, Machine
from scheduler_core.model.node import Gpu
from scheduler_core.providers.protocol import ProviderError, Refused
from tests.fixtures import host, orphan_scan
from tests.rounds import rounds

CPUS, CARDS, STEPS = 8, 2, 70
CHANGING = ("starting", "stopping", "deleting")
SCHEDULINGS = [
    {},
    {"max_run_duration": "2m"},
    {"max_run_duration": "1m", "instance_termination_action": "DELETE"},
    {"provisioning_model": "SPOT"},
    {"provisioning_model": "SPOT", "instance_termination_action": "DELETE"},
    {"on_host_maintenance": "TERMINATE", "automatic_restart": False},
]


class Yard:
    """Two real nodes behind the faulty provider, and two simulated ones."""

    def __init__(self, dice, world, api, wait):
        self.dice, self.world, self.api, self.wait = dice, world, api, wait
        self.group = api.post("/server-groups", json={"name": "apart", "policy": "anti-affinity"}).json()["id"]
        world.after_each_call = self.check_provider

    def post(self, path, **body):
        assert self.api.post(path, json=body).status_code in (202, 409)

    def some_machine(self):
        alive = Machine.objects.alive().order_by("launch_id", "number").values_list("id", flat=True)
        return self.dice.choice(alive) if alive else None

    def launch(self):
        choose = self.dice.choice
        self.post(
            "/machines",
            resources={"cpus": choose([2, 4, 8]), "gpus": choose([0, 1, 1, 2]), "disk_gib": choose([0, 300])},
            scheduling=choose(SCHEDULINGS),
            hints=choose([{}, {}, {"group": self.group}]),
            count=choose([1, 1, 1, 2]),
            wait=choose([True, False]),
        )

    def act(self):
        if machine_id := self.some_machine():
            action = self.dice.choice(["stop", "start", "start", "extend", "delete"])
            body = {"start": {"wait": self.dice.random() < 0.5}, "extend": {"by": "1m"}}.get(action, {})
            self.api.delete(f"/machines/{machine_id}") if action == "delete" else self.post(
                f"/machines/{machine_id}/{action}", **body
            )

    def upset_a_node(self):
        node = self.dice.choice(Node.objects.order_by("pk"))
        self.post(f"/nodes/{node.pk}/{self.dice.choice(['drain', 'undrain', 'undrain', 'fail', 'recover'])}")

    def upset_the_provider(self):
        world, call = self.world, self.dice.choice(["create", "observe", "stop", "delete"])
        match self.dice.randrange(7):
            case 0:
                world.fail_before[call] = ProviderError("No answer.")
            case 1:
                world.fail_before["create"] = Refused("No.")
            case 2:
                world.fail_after[call] = True
            case 3:
                world.stalled.add(call)
            case 4 if running := [key for key, presence in world.machines.items() if presence == "running"]:
                world.machines[self.dice.choice(running)] = "stopped"
            case 5:
                world.during[call] = self.act  # a user gets in between the call and its record
            case _:
                world.mend()

    def pass_time(self):
        self.wait(seconds=self.dice.choice([1, 1, 10, 31, 90]))

    def check_provider(self):
        """By the provider's own count, not ours."""
        running = [self.world.created_as[key] for key, presence in self.world.machines.items() if presence == "running"]
        assert_within_capacity(
            [(attempt.node_name, attempt.cpus, [card.device_id for card in attempt.cards]) for attempt in running]
        )

    def check_records(self):
        machines = list(Machine.objects.select_related("launch__owner"))
        using = [machine for machine in machines if machine.holding == Holding.ALL]
        assert_within_capacity([(one.node_name, one.resources["cpus"], one.card_indexes) for one in using])
        assert all(one in using for one in machines if one.state in ("starting", "running"))
        stored = {claim.id: (claim.node_id, claim.cpus, claim.cards) for claim in Claim.objects.all()}
        assert stored == {
            claim.id: (claim.node_id, claim.cpus, claim.cards) for claim in map(claim_for, machines) if claim
        }
        members = Counter(one.node_id for one in using if one.launch.request.hints.group)
        assert max(members.values(), default=0) <= 1
        self.check_provider()
        assert not self.world.broken_checks


def assert_within_capacity(placed):
    cpus, cards = Counter(), Counter()
    for node, held_cpus, held_cards in placed:
        cpus[node] += held_cpus
        cards.update((node, card) for card in held_cards)
    assert max(cpus.values(), default=0) <= CPUS
    assert max(cards.values(), default=0) <= 1


def node(name):
    return replace(host(name, cpus=CPUS), gpus=tuple(Gpu("T4", device_id=f"{name}-{index}") for index in range(CARDS)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", rounds(6)))))
def test_no_node_is_ever_over_capacity_and_every_machine_settles(real_nodes, load, api_as, admin, wait, seed):
    world = real_nodes(node("r0"), node("r1"))
    load("made-up", node("s0"), node("s1"))
    yard = Yard(random.Random(seed), world, api_as(admin), wait)
    moves = [yard.launch] * 3 + [yard.act, yard.upset_the_provider] * 2 + [yard.pass_time] * 3 + [yard.upset_a_node]
    for _ in range(STEPS):
        yard.dice.choice(moves)()
        yard.check_records()

    world.mend()
    for pk in Node.objects.values_list("pk", flat=True):
        yard.post(f"/nodes/{pk}/undrain"), yard.post(f"/nodes/{pk}/recover")
    for _ in range(40):
        wait(seconds=100)
        if not Machine.objects.filter(
            Q(expires_at__isnull=False) | Q(state__in=CHANGING) | Q(holding=Holding.RESERVED)
        ).alive():
            break
    yard.check_records()
    assert not Machine.objects.filter(state__in=CHANGING)
    on_real_nodes = Machine.objects.filter(simulated=False, state="running")
    assert {key for key, presence in world.machines.items() if presence == "running"} == {
        str(one.attempt_id) for one in on_real_nodes
    }

    for machine in Machine.objects.alive():
        yard.api.delete(f"/machines/{machine.id}")
    wait(seconds=100), orphan_scan()
    assert (Machine.objects.alive().count(), Claim.objects.count(), world.machines) == (0, 0, {})
