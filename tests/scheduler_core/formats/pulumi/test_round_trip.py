"""Import after export gives the same request, whatever it holds."""

import json
import random

import pytest
import yaml

from scheduler_core.formats.pulumi.read import read
from scheduler_core.formats.pulumi.write import request_values, write_node_template, write_request
from scheduler_core.model.node_templates.node_template import NodeTemplate
from scheduler_core.model.requests.paths import PATHS, nest
from scheduler_core.model.requests.request import Request

ID = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"
UNSPACED = "lab ${cloud} $$ $${x} $ ${ } fn::join Fn::Secret << ~ null No y on 1e04 0o7 1.10 010 12:30 2026-01-01"
WORDS = [
    *UNSPACED.split(),
    *["a: b", "# c", "- d", "'", '"', "\\", "*a", "&a", "!x", "é🙂", "infer", "camelCase", "${nodeyard.derived.x}"],
]
SCRIPTS = ["#!/bin/sh\necho ${HOME} $$ $(id)\n", "  indented\n\n\n", "a\tb \n\x85\u2028\x1b\x7f\rc", "x", "\n---\n..."]
QUERIES = [
    [],
    ["=", "$host", "a${a}"],
    [">=", "$free_ram_mb", "1024"],
    [">=", "$free_ram_mb", 1e-07],
    ["not", ["in", "$labels.team", "é🙂$$", "b"]],
    ["and", ["not", ["not", ["<", "$usd_per_hour", 2.5]]], ["or", ["=", "$labels.rack", 3]]],
]
ONE_OF = {
    "policy": ["spread", "first_fit"],
    "resources.gpus": [0, 0.125, 2],
    "hints.build_near_host_ip": ["192.0.2.7", "192.0.2.7/25", "2001:db8::1/64"],
    "hints.group": [ID],
    "hints.same_hosts": [[], [ID]],
    "hints.different_hosts": [[ID, ID]],
    "hints.queries": QUERIES,
    "filters.farm_ids": [[], [1, 42]],
    "scheduling.instance_termination_action": ["STOP", "DELETE"],
    "scheduling.on_host_maintenance": ["MIGRATE", "TERMINATE"],
    "scheduling.provisioning_model": ["SPOT", "STANDARD"],
    "scheduling.max_run_duration": [30, 90.001, 10_368_000],
    "scheduling.idle_timeout": [60, 14400],
    "scheduling.notice": [0, 90.5, 900],
    "machine.timeouts.create": [1, 90.5],
    "machine.timeouts.delete": [86_400],
    "machine.apps": [[], [{"name": "jupyter"}, {"name": "1.10", "port": 80, "command": "run ${HOME} $$ # c"}]],
    "machine.cloud": ["aws", "gcp", "azure", "k8s", "openstack", "local"],
    "machine.image": ["ubuntu:24.04", "22.04", "ubuntu/* (x)"],
    "machine.startup_script": SCRIPTS,
    "machine.command": SCRIPTS,
    "machine.env": [{"TOKEN": "never exported"}],
    "machine.ssh_private": ["never exported"],
    "machine.spot": [True, False],
}
BY_TYPE = {"boolean": [True, False], "integer": [0, 4, 2**31 - 1], "number": [0, 8, 1.5, 1e-05]}
TYPES = {
    name: field["anyOf"][0].get("type")
    for part in Request.model_json_schema()["$defs"].values()
    for name, field in part["properties"].items()
    if "anyOf" in field
}


def labels(rng):
    return {rng.choice(WORDS): rng.choice([*WORDS, ""]) for _ in range(rng.randrange(3))}


def value_for(path, rng):
    name = path.rpartition(".")[2]
    if path in ONE_OF:
        return rng.choice(ONE_OF[path])
    if values := BY_TYPE.get(TYPES.get(name)):
        return rng.choice(values)
    if name in ("gpu_models", "sources"):
        return rng.sample(WORDS, rng.randrange(3))
    if name in ("additional_properties", "kubernetes_node_selector", "metadata"):
        return labels(rng)
    if name == "node_affinities":
        return [{"key": rng.choice(WORDS), "operator": "NOT_IN", "values": rng.sample(WORDS, 2)}]
    return rng.choice(WORDS)


def some_request(rng):
    share = rng.choice([0.04, 0.2, 0.9])
    given = {path: value_for(path, rng) if rng.random() < 0.9 else None for path in PATHS if rng.random() < share}
    for spelling, path in (("spot", "scheduling.provisioning_model"), ("instance_hdd_size", "resources.disk_gib")):
        if f"machine.{spelling}" in given:
            given.pop(path, None)
    return given


def test_every_field_of_every_request_comes_back():
    rng, seen = random.Random(6), set()
    for _ in range(200):
        given = some_request(rng)
        seen |= given.keys()
        values = request_values(nest(given))
        text = write_request(values).text
        imported = read(text)
        assert (imported.request, imported.left_out, imported.warnings) == (nest(values), [], []), text
        assert "never exported" not in text
    assert seen == set(PATHS)


def test_our_json_comes_back():
    rng = random.Random(7)
    for _ in range(200):
        document = nest(request_values(nest(some_request(rng))))
        imported = read(json.dumps(document, ensure_ascii=rng.random() < 0.5))
        assert (imported.request, imported.left_out) == (document, [])


def test_a_templates_name_description_and_locks_come_back():
    own = {"name": "1.10", "description": "Costs $$ ${a}", "locked": ["resources", "machine.image"]}
    program = write_request({"resources.gpus": 1}, own)
    assert read(program.text).machine_template == own
    assert any("the locks" in note.text for note in program.warnings)


@pytest.mark.parametrize(
    "fields",
    [
        {"node_type": "n2-node-80-640", "description": "two\nlines $$ ${x}", "node_affinity_labels": {"a_B": "${x}"}},
        {"node_type_flexibility": {"memory": "640", "local_ssd": "any"}, "region": "us-east1", "project": "p"},
        {
            "accelerators": [{"accelerator_type": "nvidia-l4", "accelerator_count": 8}],
            "disks": [{"disk_count": 16}],
            "cpu_overcommit_type": "ENABLED",
            "server_binding": {"type": "RESTART_NODE_ON_MINIMAL_SERVERS"},
        },
    ],
)
def test_a_node_template_comes_back(fields):
    template = NodeTemplate(name="pool", **fields)
    program = write_node_template(template).text
    assert yaml.safe_load(program)["resources"]["nodeTemplate"]["type"] == "google-native:compute/v1:NodeTemplate"
    for text in (program, template.model_dump_json()):
        imported = read(text)
        assert (NodeTemplate(**imported.node_template), imported.left_out) == (template, [])
