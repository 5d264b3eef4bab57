from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.parsing import parse_request, parse_values
from scheduler_core.model.requests.paths import PATHS, nest
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.resolve import resolve

ID = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"


@pytest.mark.parametrize(
    ("path", "written", "value"),
    [
        ("resources.cpus", "8", 8),
        ("resources.gpus", 0.1 + 0.2, 0.3),
        ("resources.gpu_models", 4090, ["4090"]),
        ("filters.city", " ", None),
        ("filters.sources", " lab ", ["lab"]),
        ("hints.group", ID.upper(), ID),
        ("hints.build_near_host_ip", "2001:DB8::1/48", "2001:db8::1/48"),
        ("scheduling.provisioning_model", "Spot", "SPOT"),
        ("scheduling.max_run_duration", "2d", 172_800),
        ("machine.cloud", "AZ", "azure"),
        ("machine.cloud", "k8s", "kubernetes"),
        ("machine.spot_price", -1, None),
        ("machine.image", "registry.example:5000/a/b@sha256:0f", "registry.example:5000/a/b@sha256:0f"),
        ("machine.startup_script", "\ufeff#!/bin/sh\r\necho\r\n", "#!/bin/sh\necho\n"),
        ("policy", "First-Fit", "first_fit"),
    ],
)
def test_a_value_is_put_in_its_one_spelling(path, written, value):
    assert parse_values(nest({path: written})) == {path: value}


@pytest.mark.parametrize(
    ("path", "written", "words"),
    [
        ("resources.cpus", True, "not true or false"),
        ("resources.cpus", -1, "at least 0"),
        ("resources.cpus", 1e9, "at most 100,000"),
        ("resources.memory_gib", float("inf"), "finite"),
        ("resources.gpus", 1.5, "whole number"),
        ("resources.gpus", 0.0004, "thousandths"),
        ("resources.gpu_models", ["a"] * 101, "at most 100 entries"),
        ("filters.farm_ids", [True], "not true or false"),
        ("filters.city", "a\0", "control characters"),
        ("filters.city", "a" * 256, "at most 255 characters"),
        ("hints.same_hosts", ["web-1"], "must be an id"),
        ("hints.additional_properties", {"Cidr": "/8"}, "key cidr"),
        ("hints.build_near_host_ip", "192.0.2.63/43", "IP address"),
        ("hints.queries", ["!=", "$host", "a"], "operators"),
        ("scheduling.max_run_duration", "29s", "between 30 s and 120 d"),
        ("scheduling.max_run_duration", "121d", "between 30 s and 120 d"),
        ("scheduling.node_affinities", [{"key": "a", "operator": "IN", "values": []}], "not be empty"),
        ("scheduling.node_affinities", [{"key": "a", "operator": "OPERATOR_UNSPECIFIED", "values": ["b"]}], "'IN'"),
        ("machine.cloud", "lab", "filters.sources"),
        ("machine.image", "--privileged", "must name an image"),
        ("machine.image", "docker-archive:/tmp/image.tar", "must name an image"),
        ("machine.metadata", {"": "a"}, "Each key"),
        ("machine.startup_script", "secret-é" * 8000, "65,536 bytes"),
        pytest.param("machine.startup_script", "secret" * 200_000, r"65,536 bytes \(64 KiB\)", id="a megabyte"),
        ("machine.command", "secret\ud800", "must be text"),
        ("machine.startup_script", "secret-\0", "NUL"),
        ("machine.ssh_private", ["secret-key"], "must be text"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_value_is_refused_by_its_path_and_never_repeated(path, written, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        parse_request(nest({path: written}))
    assert refusal.value.fields == (path,)
    assert path in str(refusal.value)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("document", "meant"),
    [({"resources": {"gpu": 1}}, "resources.gpus"), ({"cpus": 1}, "resources.cpus"), ({"filter": {}}, "filters")],
)
def test_an_unknown_field_is_answered_with_the_nearest(document, meant):
    with pytest.raises(InvalidInput, match=rf"Did you mean {meant}\?"):
        parse_request(document)


@pytest.mark.parametrize("name", ["differentCells", "different_cells", "differentcells", "same_rack"])
def test_a_field_with_another_meaning_is_not_offered_as_the_nearest(name):
    with pytest.raises(InvalidInput, match=rf"^There is no field hints.{name}\.$"):
        parse_request({"hints": {name: ["a"]}})


def test_a_null_part_is_an_empty_one():
    assert parse_request({"resources": None, "machine": None}) == Request()


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from([*PATHS, "machine", "machine.timeouts"]), json_values)
def test_any_json_is_either_refused_or_resolves_to_a_document_that_reads_back(path, value):
    resolved = None
    with suppress(InvalidInput):
        resolved = resolve(nest({path: value}), None, {})
    assert resolved is None or resolve(resolved.document(), None, {}).request == resolved.request
