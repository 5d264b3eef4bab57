"""Nodes that are set aside in a node group."""

from dataclasses import replace

from scheduler_core.model.node import Tenancy
from scheduler_core.placement.explain import reasons
from scheduler_core.placement.schedule import capacity_for, plan, schedule
from tests.scheduler_core.placement.busy import claim, claimed, spot
from tests.scheduler_core.placement.fleets import LAB, ask, fleet_of, host, ranked

DEV = {"tier": "dev"}
GROUP_KEY, PROJECT_KEY = "compute.googleapis.com/node-group-name", "compute.googleapis.com/project"


def rule(key="tier", value="dev", operator="IN"):
    return {"key": key, "operator": operator, "values": [value]}


def asking(*rules, min_node_cpus=None, **resources):
    return ask(scheduling={"node_affinities": list(rules or [rule()]), "min_node_cpus": min_node_cpus}, **resources)


def test_a_node_in_a_group_takes_only_machines_that_ask_for_it():
    fleet = fleet_of(host("open"), host("sole", 1, labels=DEV, tenancy=Tenancy("team", "vision")))
    assert ranked(fleet, ask()) == ranked(fleet, asking(rule(value="prod", operator="NOT_IN"))) == ["open"]
    for wanted in (rule(), rule(GROUP_KEY, "team"), rule(PROJECT_KEY, "vision")):
        assert ranked(fleet, asking(wanted)) == ["sole"]
    assert ranked(fleet, asking(rule(), rule(GROUP_KEY, "team", "NOT_IN"))) == []
    assert ("tenancy", 1) in [(step.requirement, step.remaining) for step in schedule(fleet, ask()).funnel]
    assert reasons(fleet, ask(), 2)[0].text.startswith("is set aside for the node group team")
    assert fleet.view(2).cards[0].state == "obtainable"


def test_the_limit_on_machines_counts_no_stopped_machines():
    fleet = fleet_of(host("sole", labels=DEV, tenancy=Tenancy("team", max_machines=2)))
    claimed(
        fleet,
        [
            claim("x", cpus=1),
            claim("stopped", disk_gib=5),
            claim("stopped with no disk"),
        ],
    )
    assert capacity_for(fleet, asking(cpus=1)) == 1
    claimed(fleet, [claim("x", cpus=1), claim("y", cpus=1, reserved=True)])
    assert reasons(fleet, asking(cpus=1), 1)[0].text.startswith("is at its limit of 2 machines")
    claimed(fleet, [claim("x", cpus=1), spot("y", cpus=1)])
    assert plan(fleet, asking(cpus=1)).placements[0].evicts == ("y",)


def test_an_overcommitted_node_counts_a_machine_as_its_least_cpus():
    dense = host("dense", cpus=80, labels=DEV, tenancy=Tenancy("dense", overcommit=True))
    fleet = fleet_of(dense, host("plain", labels=DEV, tenancy=Tenancy("plain")), host("open", labels=DEV))
    request = asking(cpus=8, min_node_cpus=4)
    assert {(it.node_id, it.held.cpus) for it in plan(fleet, request, 20).placements} == {(1, 4)}
    assert plan(fleet, request, 21) is None
    assert [it.text for it in reasons(fleet, asking(cpus=96, min_node_cpus=48), 1)] == ["needs 96 CPUs, has only 80"]


def test_a_scope_narrows_to_one_node_group_or_some_sources():
    nodes = [host(name, labels=DEV, tenancy=Tenancy(name)) for name in ("a", "b")]
    fleet = fleet_of(*nodes, (replace(LAB, name="other"), host("c", labels=DEV)))
    assert ranked(fleet, asking(), node_group="b") == ["b"]
    assert ranked(fleet, asking(), only_sources=frozenset({"other"})) == ["c"]
    assert ranked(fleet, asking(), only_sources=frozenset()) == []
