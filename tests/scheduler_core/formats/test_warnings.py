import json

import pytest

from scheduler_core.formats.node_export import NODE_COLUMNS, READING_COLUMNS
from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.price_tables import read_price_table

UNCOUNTED = 'These nodes describe a GPU but have no number in "gpus", so they have no GPUs: a, b.'


@pytest.mark.parametrize(
    "content",
    [
        "name,cpus,gpus,gpu_model,vram\na,4,,A100,\nb,4,n/a,,80\nc,4,0,A100,\nd,4,,None,0\ne,4,2,T4,\nf,4,,-,",
        json.dumps([{"name": "a", "cpus": 4, "gpu_model": "A100"}, {"name": "b", "cpus": 4, "gpu_memory_gib": 80}]),
    ],
)
def test_a_gpu_without_a_count_is_warned_of(saved, content):
    assert list(read_node_file(saved(content)).warnings) == [UNCOUNTED]


def test_columns_that_are_not_read_are_named(saved):
    warnings = ['These columns are not read: "Owner", "No. of cards".']
    assert read_node_file(saved("name,Owner,cpus,,No. of cards\na,lab,4,,2")).warnings == warnings
    prices = "provider,name,cpus,price,Owner,No. of cards\naws,t3.micro,2,0.01,lab,0"
    assert read_price_table(saved(prices)).warnings == warnings


def test_keys_that_are_not_read_are_named_once(saved):
    nodes = [{"name": name, "cpus": 4, "cards": 2, "workloads": [{"gpu_milli": 500}]} for name in "ab"]
    inventory = read_node_file(saved(json.dumps({"nodes": nodes, "groups": []})))
    assert inventory.warnings == ('These keys are not read: "groups", "cards", "gpu_milli".',)


def test_our_own_export_has_no_column_to_warn_of(saved):
    header = [*NODE_COLUMNS, *READING_COLUMNS]
    assert read_node_file(saved(f"{','.join(header)}\na,4{',' * (len(header) - 2)}")).warnings == []


@pytest.mark.parametrize(
    ("printed", "command"),
    [
        ("NAME    STATUS   ROLES    AGE   VERSION\ngpu-1   Ready    <none>   9d    v1.34.1", "kubectl get nodes,pods"),
        ("\ufeff\napiVersion: v1\nitems: []", "kubectl get nodes,pods"),
        ("PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\ngpu* up infinite 2 idle g[1-2]", "scontrol show nodes"),
    ],
)
def test_other_output_of_a_known_tool_is_told_the_right_command(refusal, printed, command):
    assert command in refusal(printed)
