import json

import pytest

from scheduler_core.formats.node_export import NODE_COLUMNS, READING_COLUMNS
from scheduler_core.formats.node_files import read_node_file
from tests.scheduler_core.formats.conftest import read_price_table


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


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_name_that_may_be_a_range_is_pointed_out_unless_its_neighbours_explain_it(saved, form):
    names = ["c01-12", "gpu*", "r1-2", "r1-3", "n9-1"]
    table = "name,cpus\n" + "".join(f"{name},4\n" for name in names)
    inventory = read_node_file(
        saved(table if form == "table" else json.dumps([{"name": it, "cpus": 4} for it in names]))
    )
    assert [node.name for node in inventory.nodes] == names
    (warning,) = inventory.warnings
    assert warning.startswith('These names are each read as one node: "c01-12", "gpu*".')


def test_an_unknown_second_status_is_named(saved):
    (warning,) = read_node_file(
        saved("name,cpus,Status,State\na,4,Active,Crashed\nb,4,Active,up\nc,4,Active,-")
    ).warnings
    assert warning.endswith('are not read: "Crashed".')
