import pytest
import yaml

from scheduler_core.formats.pulumi.write import request_values, write_request
from scheduler_core.model.requests.paths import PATHS


def program(document):
    return yaml.safe_load(write_request(request_values(document)).text)


def properties(document, name):
    return program(document)["resources"][name]["properties"]


def test_the_scheduler_keeps_its_snake_case():
    resources = program({"filters": {"farm_ids": [1], "mru": 8}})["resources"]
    assert resources == {"scheduler": {"type": "threefold:Scheduler", "properties": {"farm_ids": [1], "mru": 8}}}


def test_a_machine_takes_the_disk_and_spot_under_its_own_names_and_text_stays_text():
    machine = {"cloud": "az", "startup_script": "echo ${HOME} $$ $1\n", "timeouts": {"create": "1h"}}
    document = {"machine": machine, "resources": {"disk_gib": 50}, "scheduling": {"provisioning_model": "spot"}}
    assert list(program(document)["resources"]) == ["machine"]
    assert properties(document, "machine") == {
        "cloud": "azure",
        "startupScript": "echo $${HOME} $$$ $1\n",
        "timeouts": {"create": "3600s"},
        "instanceHddSize": 50,
        "spot": True,
    }


def test_what_no_resource_holds_is_in_a_variable_and_what_a_provider_needs_is_asked_for():
    written = program({"resources": {"gpus": 2}, "policy": "spread"})
    assert written["variables"] == {"nodeyard": {"request": {"resources": {"gpus": 2}, "policy": "spread"}}}
    assert written["config"] == {"cloud": {"type": "string"}, "instanceType": {"type": "string"}}
    assert written["resources"]["machine"]["properties"] == {"cloud": "${cloud}", "instanceType": "${instanceType}"}


def test_a_query_with_numbers_or_not_is_written_as_nova_can_run_it():
    hints = properties({"hints": {"queries": ["and", ["not", ["<", "$vcpus_used", 4]]]}}, "instance")["schedulerHints"]
    assert hints == [{"additionalProperties": {"query": '["and", ["=", ["<", "$vcpus_used", 4], false]]'}}]
    flat = properties({"hints": {"queries": ["=", "$host", "a"]}}, "instance")["schedulerHints"]
    assert flat == [{"queries": ["=", "$host", "a"]}]


def test_spot_gets_the_settings_that_compute_engine_demands():
    document = {"scheduling": {"provisioning_model": "SPOT", "max_run_duration": "1h"}}
    scheduling = properties(document, "instanceTemplate")["scheduling"]
    assert scheduling["maxRunDuration"] == {"seconds": 3600}
    assert scheduling["automaticRestart"] == "${nodeyard.derived.automaticRestart}"
    assert program(document)["variables"]["nodeyard"]["derived"] == {
        "automaticRestart": False,
        "instanceTerminationAction": "STOP",
        "onHostMaintenance": "TERMINATE",
        "preemptible": True,
    }


@pytest.mark.parametrize(
    ("words", "warned", "unwarned"),
    [
        ("ignores gpu_available", {"gpu_available": True}, {"gpu_available": True, "rented": True}),
        ("busy GPU", {"rented": True}, {"gpu_available": True, "rented": True}),
        ("sru against hard disks", {"sru": 10}, {"mru": 10}),
        ("English name, such as Belgium", {"country": "BE"}, {"country": "belgium"}),
        ("light nodes only", {"mru": 1}, {"ygg": True}),
        ("No resource applies filters.mru", {"mru": 1.5}, {"mru": 2}),
        ("enables SameHostFilter", {"same_hosts": ["0" * 32]}, {"group": "0" * 32}),
        ("works only outermost", {"queries": ["not", ["=", "$host", "a"]]}, {"queries": ["=", "$host", "a"]}),
        ("Only Nodeyard has $free_gpus", {"queries": [">", "$free_gpus", 1]}, {"queries": [">", "$vcpus_used", 1]}),
        ("number written as text", {"queries": [">", "$vcpus_used", "1"]}, {"queries": [">", "$vcpus_used", 1]}),
        ("reads targetCell", {"target_cell": "a"}, {"group": "0" * 32}),
        ("prefix length", {"build_near_host_ip": "192.0.2.7"}, {"build_near_host_ip": "192.0.2.7/25"}),
        ("the region us-west", {"cloud": "aws"}, {"cloud": "aws", "region": "eu-west"}),
        ("Google has removed", {"cloud": "gcp"}, {"cloud": "gcp", "image": "a/b"}),
        ("all traffic", {"cloud": "aws"}, {"cloud": "aws", "aws_security_group": "sg-1"}),
        ("silently gives none", {"instance_gpu": "a100"}, {"instance_gpu": "t4"}),
        ("24 hours", {"cloud": "gcp", "spot": True}, {"cloud": "aws", "spot": True}),
    ],
)
def test_it_warns_just_where_the_provider_would_differ(words, warned, unwarned):
    def warnings(fields):
        part = next(part for part in ("filters", "hints", "machine") if f"{part}.{next(iter(fields))}" in PATHS)
        return " ".join(note.text for note in write_request(request_values({part: fields})).warnings)

    assert words in warnings(warned)
    assert words not in warnings(unwarned)
