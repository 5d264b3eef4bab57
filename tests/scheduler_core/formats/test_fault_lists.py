"""A file's faults are all told at once."""

import json

from scheduler_core.formats.request_tables import read_request_table
from scheduler_core.formats.tabular.faults import MAX_GROUPS
from tests.scheduler_core.formats.conftest import read_price_table


def places(message):
    return [line.partition(": ")[0] for line in message.splitlines()]


def test_the_faults_of_the_header_of_rows_and_of_each_cell_are_listed_together(refusal):
    rows = [
        "name,cpus,memory,dsik,ip,status",
        "a,many,-1,,here,purple",
        "b,4,8,5,,,",
        "a,4,8,,,",
        "Total,8,,,,",
        'c,"4',
    ]
    assert places(refusal("\n".join(rows))) == [
        "Row 1, the header",
        'Row 3 ("b,4,8,5,,,") has more values than the header\'s 6 columns. Put quotes around a value that holds ",".',
        "Row 5",
        "Row 6",
        *(f'Row 2, column "{heading}"' for heading in ("cpus", "memory", "status", "ip")),
        'Row 4, column "name"',
    ]


def test_a_missing_column_is_one_fault_and_hides_no_other(refusal):
    assert places(refusal("cpus,ip\n4,\n4,here")) == ["Row 1, the header", 'Row 3, column "ip"']


def test_one_fault_in_thousands_of_rows_is_one_line_and_hides_no_later_one(refusal):
    rows = "".join(f"n{number},4,{20000 + number},\n" for number in range(3000))
    first, second = refusal(f"name,cpus,RAM,ip\n{rows}last,4,8,here").splitlines()
    assert first.startswith('Row 2, column "RAM": "20000" has no unit')
    assert first.endswith('row 10 ("20008"), row 11 ("20009") and 2,990 more.')
    assert second.startswith('Row 3002, column "ip"')


def test_the_kinds_of_fault_that_are_listed_are_bounded(refusal):
    headings = ",".join(f"name{letter}" for letter in map(chr, range(0x4E00, 0x4E00 + MAX_GROUPS + 5)))
    lines = refusal(f"cpus,gpus,{headings}\n4,1{',' * (MAX_GROUPS + 5)}").splitlines()
    assert (len(lines), lines[-1]) == (MAX_GROUPS + 1, "And 5 more.")


def test_reading_stops_at_the_limit_on_faults_and_says_so(refusal, monkeypatch):
    monkeypatch.setattr("scheduler_core.formats.tabular.faults.MAX_FAULTS", 2)
    listed, rest = refusal("name,cpus\na,x\nb,y\nc,z").splitlines()
    assert listed.endswith('Also in row 3 ("y").')
    assert rest == "After 2 faults, the rest of the file was not checked."


def test_repeated_ranges_count_towards_the_limit_on_nodes(refusal, monkeypatch):
    monkeypatch.setattr("scheduler_core.formats.node_records.MAX_NODES", 25)
    assert "more nodes than the 5 that are left" in refusal("name,cpus\n" + "n[1-10],4\n" * 3)


def test_json_lists_the_faults_of_nodes_workloads_and_groups(refusal):
    nodes = [{"name": "a", "cpus": "many", "ip": "here"}, 7, {"name": "c", "cpus": 1, "workloads": [{"gpus": 1.5}]}]
    assert places(refusal(json.dumps({"nodes": nodes, "server_groups": [{"name": "db", "policy": "apart"}]}))) == [
        'nodes[0].cpus (in "a")',
        'nodes[0].ip (in "a")',
        "nodes[1]",
        'nodes[2].workloads[0].gpus (in "c")',
        'server_groups[0].policy (in "db")',
    ]


def test_price_and_request_tables_list_theirs(refusal):
    prices = refusal("name,cpus,price\nbox,,€2\nbig,4,-1", read_price_table)
    assert places(prices) == [
        "Row 1, the header",
        'Row 2, column "cpus"',
        'Row 2, column "price"',
        'Row 3, column "price"',
    ]
    requests = refusal("name,gpus,limit_s\na,2.5,0\nb,x,", read_request_table)
    assert places(requests) == ['Row 2, column "gpus"', 'Row 2, column "limit_s"', 'Row 3, column "gpus"']
