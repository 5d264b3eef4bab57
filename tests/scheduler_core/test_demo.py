import ipaddress
import re
import uuid
from collections import Counter

import pytest

from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.source import Traits
from scheduler_core.providers.demo import demo_inventory, demo_load

FLEET = demo_inventory()
UP = [node for node in FLEET.nodes if node.status == "up"]
CARDS = [card for node in FLEET.nodes for card in node.gpus]
WORKLOADS = [workload for node in FLEET.nodes for workload in node.workloads]


def free(node, resource):
    return getattr(node, resource) - sum(getattr(workload, resource) for workload in node.workloads)


def idle_cards(node):
    held = {index for workload in node.workloads for index in workload.cards}
    return [card for index, card in enumerate(node.gpus) if card.condition == "ok" and index not in held]


def test_the_fleet_is_the_same_every_time():
    assert demo_inventory() == FLEET
    assert FLEET.traits == Traits()


def test_three_hundred_nodes_have_their_own_names_and_documentation_addresses():
    ranges = [ipaddress.ip_network(f"{start}.0/24") for start in ("192.0.2", "198.51.100", "203.0.113")]
    assert len({node.name for node in FLEET.nodes}) == len({node.ip for node in FLEET.nodes}) == len(FLEET.nodes) == 300
    assert all(any(ipaddress.ip_address(node.ip) in network for network in ranges) for node in FLEET.nodes)


def test_workloads_have_their_own_uuids_and_an_owner():
    assert len({uuid.UUID(workload.id) for workload in WORKLOADS}) == len(WORKLOADS)
    assert all(workload.owner for workload in WORKLOADS)


def test_no_node_is_overfull_and_no_card_is_held_twice():
    for node in FLEET.nodes:
        assert min(free(node, "cpus"), free(node, "memory_gib")) >= 0, node.name
        assert node.disk_gib is None or free(node, "disk_gib") >= 0, node.name
        held = [index for workload in node.workloads for index in workload.cards]
        assert len(held) == len(set(held))
        assert all(node.gpus[index].condition == "ok" for index in held)


def test_every_state_of_a_node_and_a_card_is_there():
    assert {node.status for node in FLEET.nodes} == {"up", "draining", "standby", "down"}
    assert len(UP) > 260
    assert {card.condition for node in UP for card in node.gpus} == {"ok", "blocked", "offline"}
    assert any(0 < workload.gpus < 1 for workload in WORKLOADS)


def test_spellings_of_one_card_come_out_as_one_model():
    assert {gpu_label(card) for card in CARDS} == {
        *("H100 80 GB", "A100 80 GB", "A100 40 GB", "L40S 48 GB", "L4 24 GB", "T4 16 GB"),
        *("RTX 4090 24 GB", "RTX 3090 24 GB", "MI300X 192 GB"),
    }
    assert len({card.model for card in CARDS if gpu_label(card) == "A100 80 GB"}) == 3
    assert all(re.fullmatch(r"0000:\w\w:00\.0/(10de|1002)/\w{4}", card.device_id) for card in CARDS)


@pytest.mark.parametrize("field", ["disk_gib", "usd_per_hour", "instance_type", "grid"])
def test_some_nodes_report_a_field_and_some_do_not(field):
    assert {getattr(node, field) is None for node in UP} == {True, False}


@pytest.mark.parametrize(
    "fact",
    ["classic", "ipv4", "ipv6", "domain", "dedicated", "rentable", "rented", "free_ips", "free_hdd_gib"],
)
def test_each_grid_fact_holds_on_some_grid_nodes_only(fact):
    assert {bool(getattr(node.grid, fact)) for node in UP if node.grid} == {True, False}


def test_starter_sizes_fit_and_eight_h100s_do_not():
    h100 = [node for node in UP if node.gpus and "H100" in node.gpus[0].model]
    assert any(
        len(idle_cards(node)) >= 4 and free(node, "cpus") >= 64 and free(node, "memory_gib") >= 512 for node in h100
    )
    assert max(len(idle_cards(node)) for node in h100) < 8
    assert any(free(node, "cpus") >= 64 and free(node, "memory_gib") >= 256 for node in UP if not node.gpus)


def test_groups_of_every_policy_keep_their_own_rule():
    host_of = {workload.id: node for node in UP for workload in node.workloads}
    assert len({group.policy for group in FLEET.server_groups}) == 4
    for group in FLEET.server_groups:
        per_host = Counter(host_of[member].name for member in group.members)
        if group.policy == "affinity":
            assert len(per_host) == 1
            assert free(host_of[group.members[0]], "cpus") >= 8
        if group.policy == "anti-affinity":
            assert max(per_host.values()) <= group.max_server_per_host


@pytest.mark.parametrize("key", ["H100 80 GB", "T4 16 GB", ""])
def test_load_is_exactly_one_now_and_swings_by_day_and_by_week(key):
    week = [demo_load(hour, key) for hour in range(168)]
    days = [week[start : start + 24] for start in range(0, 168, 24)]
    assert week[0] == 1
    assert 0.4 < min(week) < max(week) < 1.2
    assert all(max(day) - min(day) > 0.08 for day in days)
    assert min(map(sum, days)) < 0.9 * max(map(sum, days))
    assert week == [demo_load(hour, key) for hour in range(168)] != [demo_load(hour, "L4") for hour in range(168)]
