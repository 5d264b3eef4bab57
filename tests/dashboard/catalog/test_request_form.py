from urllib.parse import urlencode

import pytest
from django.http import QueryDict
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.request_form import CONTROLS, FIELD_NAMES, SECRET_FIELDS, RequestForm
from dashboard.catalog.resolving import resolve_request
from scheduler_core.model.requests.paths import PATHS, flatten
from scheduler_core.model.requests.request import CLOUDS
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.model.text import plain_text

pytestmark = pytest.mark.django_db

ID = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"
FLAGS = "dedicated domain gpu_available has_gpu ipv4 ipv6 rentable rented wireguard ygg"
WORDS = "certification_type city country farm_name gpu_device_id gpu_device_name gpu_vendor_id gpu_vendor_name"
EVERYTHING = {
    "template": "base",
    "resources": {
        "cpus": 8,
        "memory_gib": 1.125,
        "disk_gib": 1000,
        "gpus": 0.125,
        "gpu_models": ["T4"],
        "gpu_memory_gib": 16,
    },
    "filters": {"sources": ["lab", "gone"], "max_usd_per_hour": 0, "farm_ids": [1, 42]}
    | dict.fromkeys(FLAGS.split(), True)
    | dict.fromkeys(WORDS.split(), "Zürich, 1")
    | dict.fromkeys(["free_ips", "hru", "mru", "sru", "node_id", "twin_id"], 3),
    "hints": {
        "additional_properties": {"a": ""},
        "build_near_host_ip": "192.0.2.7/25",
        "different_hosts": [ID],
        "group": ID,
        "queries": ["not", ["in", "$labels.team", "é", "b"]],
        "same_hosts": [ID, ID],
        "target_cell": "east",
    },
    "scheduling": {
        "automatic_restart": False,
        "instance_termination_action": "DELETE",
        "max_run_duration": 5400.5,
        "notice": 90.0,
        "idle_timeout": 14400.0,
        "min_node_cpus": 4,
        "node_affinities": [{"key": "team", "operator": "NOT_IN", "values": ["a", "b"]}],
        "on_host_maintenance": "TERMINATE",
        "preemptible": True,
        "provisioning_model": "SPOT",
    },
    "machine": {
        "apps": [{"name": "jupyter"}, {"name": "my board", "port": 6006, "command": "board --port 6006"}],
        "aws_security_group": "sg-1",
        "aws_subnet_id": "subnet-1",
        "cloud": "aws",
        "image": "ubuntu:24.04",
        "instance_gpu": "T4",
        "instance_permission_set": "ci@example.com,scopes=a,b",
        "instance_type": "g4dn.xlarge",
        "kubernetes_node_selector": {"disk": "nvme"},
        "machine_id": "job-1",
        "metadata": {"a": "b=c"},
        "name": "train",
        "region": "eu-west",
        "spot_price": 0.5,
        "ssh_private": generate_key()[0],
        "command": "python train.py \\\n  --seed $NODEYARD_INDEX",
        "env": {"TOKEN": "a b=#$c", "KEY": "two\nlines ", "QUOTED": "'x'", "EMPTY": ""},
        "startup_script": "\n#!/bin/sh\n  echo 1\n",
        "timeouts": {"create": 1200, "delete": 90},
    },
    "policy": "spread",
}


def through_the_form(document):
    form = RequestForm(QueryDict(urlencode(RequestForm.initial_from(document), doseq=True)))
    assert form.is_valid(), form.errors
    return form.document()


def test_every_field_of_a_request_has_a_control_with_words():
    assert set(FIELD_NAMES) == set(PATHS)
    assert all(control.label and control.help_text for control in CONTROLS.values())
    assert len({control.label for control in CONTROLS.values()}) == len(CONTROLS)
    assert {CONTROLS[name].path for name in SECRET_FIELDS} == {
        f"machine.{name}" for name in ("startup_script", "command", "env", "ssh_private")
    }
    assert [value for value, _ in CONTROLS["cloud"].widget.choices] == ["", *CLOUDS]


def test_a_request_with_every_field_comes_back_unchanged():
    MachineTemplate.objects.create(name="base")
    assert set(flatten(EVERYTHING)) == {control.path for control in CONTROLS.values()}
    assert through_the_form(EVERYTHING) == EVERYTHING


def test_other_spellings_fill_the_canonical_controls():
    assert through_the_form({"machine": {"spot": True, "instance_hdd_size": 50}}) == {
        "resources": {"disk_gib": 50},
        "scheduling": {"provisioning_model": "SPOT"},
    }


def test_clearing_a_templates_fields_survives_the_form():
    request = {"resources": {"cpus": 2, "gpus": 1, "gpu_models": ["T4"]}, "filters": {"has_gpu": True, "city": "Ghent"}}
    MachineTemplate.objects.create(name="base", request=request)
    cleared = {
        "template": "base",
        "resources": {"gpus": 0, "gpu_models": []},
        "filters": {"has_gpu": False, "city": None},
    }
    assert resolve_request(through_the_form(cleared)).document() == {"template": "base", "resources": {"cpus": 2}}


awkward = st.text(' ,;"=!()/|\\aé\u00a0in', min_size=1, max_size=8).map(plain_text).filter(bool)


@settings(max_examples=80)
@given(st.dictionaries(awkward, awkward | st.just(""), min_size=1, max_size=3))
def test_any_text_in_a_list_map_or_rule_comes_back_unchanged(labels):
    rules = [{"key": key, "operator": "IN", "values": list(labels)} for key in labels]
    document = {
        "resources": {"gpu_models": list(labels)},
        "machine": {"metadata": labels},
        "scheduling": {"node_affinities": rules},
    }
    assert through_the_form(document) == document


def rule(operator, *values):
    return {"key": "team", "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("memory_gib", " 1,5 ", 1.5),
        ("memory_gib", "32 GiB", 32),
        ("disk_gib", "1,5 TB", 1536),
        ("memory_gib", "512MiB", 0.5),
        ("gpu_models", 'h100 OR a100/L4, A10 1/6, "a/b"', ["h100", "a100", "L4", "A10 1/6", "a/b"]),
        ("gpus", "0,125", 0.125),
        ("max_usd_per_hour", "$2.50/h", 2.5),
        ("gpu_models", "A100;  H100,", ["A100", "H100"]),
        ("farm_ids", "1 2,3", [1, 2, 3]),
        ("same_hosts", ID.upper(), [ID]),
        ("metadata", "team = vision;rack=a,", {"team": "vision", "rack": "a"}),
        ("max_run_duration", "1 H 30 min", 5400),
        ("provisioning_model", "spot", "SPOT"),
        ("node_affinities", "team in vision, speech\r\n\r\n", [rule("IN", "vision", "speech")]),
        ("node_affinities", "team NOT IN a\nteam notin (b,c)", [rule("NOT_IN", "a"), rule("NOT_IN", "b", "c")]),
        ("node_affinities", "team=a\nteam != b", [rule("IN", "a"), rule("NOT_IN", "b")]),
        ("startup_script", "#!/bin/sh\r\necho\r\n", "#!/bin/sh\necho\n"),
    ],
)
def test_values_are_read_as_people_type_them(name, typed, value):
    form = RequestForm({name: typed})
    assert form.is_valid(), form.errors
    assert flatten(form.document()) == {CONTROLS[name].path: value}


@pytest.mark.parametrize(
    ("name", "typed", "words"),
    [
        ("disk_gib", "1,000", "can be read two ways. Write 1000 or 1,"),
        ("cpus", "many", "Enter a number"),
        ("cpus", "nan", "“nan” is not a number"),
        ("gpus", "1.5", "“GPUs” must be a whole number"),
        ("metadata", "team", "team=vision"),
        ("metadata", "a=1, a=2", "two values"),
        ("gpu_models", '"A100', "not closed"),
        ("node_affinities", "team in a\nnonsense", "Line 2"),
        ("node_affinities", "team in", "must not be empty"),
        ("queries", '[">", ', "line 1, column 7"),
        ("queries", "[" * 100_000, "nested too deeply"),
        ("queries", '[">", "$free_gpu", 1]', "$free_gpus"),
        ("machine_name", "a\0b", "control characters"),
        ("max_run_duration", "8", "such as 8 min or 8 h"),
        ("create_timeout", "soon", "1h30m"),
        ("template", "nope", "no template named nope"),
        ("ssh_private", "words", "BEGIN"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_shown_at_its_field_alone(name, typed, words):
    errors = RequestForm({name: typed}).errors
    assert list(errors) == [name]
    assert words in errors[name][0]


def test_a_clash_is_shown_at_both_fields_by_their_labels():
    errors = RequestForm({"gpus": "1", "on_host_maintenance": "MIGRATE"}).errors
    assert set(errors) == {"gpus", "on_host_maintenance"}
    assert errors["gpus"][0].startswith("“During maintenance” conflicts with “GPUs”")


def test_choices_are_drawn_and_an_unlisted_value_is_kept():
    choices = {"sources": ["lab"], "gpu_models": ["<A100>"], "group": [(ID, "db")]}
    page = str(RequestForm(QueryDict("sources=gone"), choices=choices))
    assert all(text in page for text in ('value="lab"', 'value="gone"', "&lt;A100&gt;", ">db</option>"))
    assert 'value="lab"' not in str(RequestForm()), "one form's choices must not reach the next"


def test_a_folded_section_opens_only_when_it_holds_something():
    sections = RequestForm({"farm_name": "north"}).sections()
    assert [section.title for section in sections if section.folded and section.starts_open] == ["Farm and rental"]
