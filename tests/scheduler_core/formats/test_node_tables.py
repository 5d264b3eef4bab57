import gzip
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scheduler_core.formats import node_files
from scheduler_core.formats.tabular import raw_files
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Gpu, Node

HEADER = "name,cpus,memory_gib,gpus,gpu_model,city,usd_per_hour,status"
ROW = "zoé-1,64,1503.5,2,H100,Zürich,12.5,draining"
CLEAN = f"{HEADER}\n{ROW}\n"
NODE = Node("zoé-1", 64, 1503.5, gpus=(Gpu("H100"),) * 2, city="Zürich", usd_per_hour=12.5, status="draining")

SAVED = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "excel in europe": "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n") + ";;;;;;;\r\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "title": '[Draft] Our servers, by name\n"Name"\n\n' + CLEAN,
    "empty rows and columns": f",,\n,{HEADER},,\n\n,,,\n,{ROW},,\n  \n",
    "stray spaces": CLEAN.replace(",", " \xa0, "),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in (HEADER, ROW)),
    "separator after each row": f"{HEADER}\n{ROW},\n",
    "comment and repeated header": f"{HEADER}\n# the new one\n{ROW}\n{HEADER}\n",
    "row commented out": f"{HEADER}\n# {ROW}\n{ROW}\n# sold, or lent\n",
    "unrelated columns": f'Notes,SN,Model,{HEADER}\n"two\nlines",X1,R750,{ROW}\n',
    "headings for people": f"Host name,vCPUs,Memory (GiB),GPU count,GPU-Model,CITY,Price ($/h),Status\n{ROW}",
    "values for people": f'{HEADER}\nzoé-1,64 cores,"1,503.5 GB",2.0,H100,Zürich,$12.50,DRAINING',
}


@pytest.mark.parametrize("style", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(nodes_in, style):
    assert nodes_in(SAVED[style]) == [NODE]


def test_the_columns_of_the_openb_trace_are_understood(nodes_in):
    nodes = nodes_in("sn,cpu_milli,memory_mib,gpu,model\na,32500,262144,0,\nb,96000,1536,2,G2\nc,1000,1024,2,G2\n")
    assert nodes[:2] == [Node("a", 32.5, 256), Node("b", 96, 1.5, gpus=(Gpu("G2"),) * 2)]
    assert nodes[1].gpus is nodes[2].gpus


@pytest.mark.parametrize("unknown", ["", " ", "-", "n/a", "N/A", "#N/A", "NULL"])
def test_an_unknown_value_is_none_and_never_zero(nodes_in, unknown):
    assert nodes_in("name,cpus,memory_gib,disk_gib,gpus,ip,labels,status\na,4" + f",{unknown}" * 6) == [Node("a", 4)]


@pytest.mark.parametrize(
    ("heading", "written", "gib"),
    [
        ("memory_gib", "2 TB", 2048),
        ("memory_gib", "512Mi", 0.5),
        ("Memory (MB)", "2048", 2),
        ("Memory (MB)", "4 GiB", 4),
        ("RAM [TiB]", "1,5", 1536),
        ("memory", "1 024", 1024),
        ("memory", "1'024.5", 1024.5),
        ("memory", "1.024,5", 1024.5),
        ("memory", "1,048,576 MiB", 1024),
        ("memory_mib", "2,048", 2),
        ("Memory (GB)", "0,125", 0.125),
        ("memory", "1.5E+3", 1500),
    ],
)
def test_a_size_is_read_in_its_own_unit_or_its_headings(nodes_in, heading, written, gib):
    assert nodes_in(f"name;cpus;{heading}\na;64;{written}")[0].memory_gib == gib


@pytest.mark.parametrize(
    ("written", "price", "gib"), [("1,024", "2.5", 1024), ("1,024", "2,5", 1.024), ("1.024", "2,5", 1024)]
)
def test_other_numbers_settle_one_that_reads_two_ways(nodes_in, written, price, gib):
    assert nodes_in(f"name;cpus;memory_gib;usd_per_hour\na;1;{written};\nb;1;1;{price}")[0].memory_gib == gib


def test_a_point_is_a_decimal_point_in_plain_csv(nodes_in):
    assert nodes_in("name,cpus,usd_per_hour\na,1,2.125")[0].usd_per_hour == 2.125


def test_pasted_text_equals_typed_text(nodes_in):
    assert nodes_in("name,cpus,city\n\u200ba,1,Sa\u0303o\xa0Paulo") == [Node("a", 1, city="São Paulo")]


def test_gpu_memory_from_a_driver_becomes_nominal(nodes_in):
    assert nodes_in("name,cpus,gpus,GPU memory (MiB)\na,1,1,81559")[0].gpus == (Gpu(memory_gib=80),)


def test_labels_read_with_any_spacing_and_with_quoted_commas(nodes_in):
    node = nodes_in('name\tcpus\tlabels\na\t1\tteam = vision;rack=a, note="x, y", empty=,')[0]
    assert node.labels == {"team": "vision", "rack": "a", "note": "x, y", "empty": ""}


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("memory_gib", "many", "is not a number"),
        ("memory_gib", "NaN", "is not a number"),
        ("memory_gib", "inf", "is not a number"),
        ("memory_gib", "1,23,4", "is not a number"),
        ("memory_gib", "16 32", "is not a number"),
        ("memory_gib", "1e999", "is too large"),
        ("memory_gib", "-4", "is negative"),
        ("memory_gib", "1,024", "can be read two ways. Write 1024 or 1,0240"),
        ("memory_gib", "3.500", "can be read two ways. Write 3500 or 3.5"),
        ("usd_per_hour", "4 EUR", "is not a number in a unit that fits"),
        ("gpus", "1.5", "is not a whole number"),
        ("gpus", "1000000", "is more than the limit"),
        ("ip", "192.0.2.256", "is not an IP address"),
        ("status", "purple", "is not one of up, standby, draining, down"),
        ("labels", "vision", "does not read as labels"),
        ("labels", "a=1 b=2", "does not read as labels"),
        ("labels", "a=1, a=2", 'has the label "a" twice'),
    ],
)
def test_a_bad_value_is_named_with_its_row_and_column(refusal, column, value, problem):
    message = refusal(f'sep=;\n"Our\nservers"\n\nname;cpus;{column}\na;4;\nb;4;{value}\n')
    assert message.startswith(f'Row 5, column "{column}": "{value}" {problem}')


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "The file is empty"),
        ("a,4\nb,4", "No header was found"),
        ("name,cpus\n,\n", "no nodes"),
        ("name,memory_gib\na,4", 'Row 1, the header: "cpus" is missing'),
        ("name,cpus\na,", 'Row 2, column "cpus": an empty value'),
        ("name,cpus\n,4", 'Row 2, column "name": an empty value'),
        ("name,cpus\na,4\na ,4", 'Row 3, column "name": "a " is also the name'),
        ("name,cpus\na,4\nTotal (1 node),4", "looks like a row of totals"),
        ("name,cpus,CPUs\na,4,4", '"cpus (column 2)" and "CPUs (column 3)" both give cpus'),
        ("name,cpus,memory_gib,memory_mib\na,4,1,1", "both give memory_gib"),
        ("name,cpus,memroy_gib\na,4,1", 'did you mean "memory_gib"'),
        ("name,cpus,gups\na,4,1", 'did you mean "gpus"'),
        ("nmae,cpus\na,4", 'did you mean "name"'),
        ("name,cpus,Disk (blocks)\na,4,1", 'did you mean "disk_gib"'),
        ("name,cpus,memory_gib\na,4,503,5", 'Row 2 ("a,4,503,5") has more values than the header'),
        ("name,cpus,memory_gib,gpus\na,4,8,\nb,4,503,5,", "Row 3"),
        ("name,cpus,memory_gib,disk_gib\na,4,100", "has fewer values than the header's 4 columns"),
        ('name,cpus,notes\na,4,"old\nb,4,new', "Row 2: a quote"),
        ("name;cpus;disk_gib\na;1,5;1,024\nb;1.5;1", "two ways"),
        ("name,cpus,gpus,gpu_model\na,4,3,T4|L4", "one for each of the node's cards"),
        ("name,cpus\n\x1b[32ma,4", r'"\x1b[32ma" holds a line break or another control character'),
        (f"name,cpus\n{'a' * 201},4", "limit of 200 characters"),
        ("name,cpus\na,4" + "," * 2000, "1,024 columns"),
        ("name,cpus\na,4" + "," * 200_000, "Line 2 is longer than the limit"),
        ("name,cpus\na,4\n#b,4", 'Row 3, column "name": "#b" may be commented out'),
        (CLEAN.encode("cp1252"), 'Save it as "CSV UTF-8"'),
        (CLEAN.encode("utf-16"), 'Save it as "CSV UTF-8"'),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_table_is_refused_with_its_cause(refusal, content, words):
    assert words in refusal(content)


def test_a_node_whose_name_only_starts_like_a_total_is_kept(nodes_in):
    assert [node.name for node in nodes_in("name,cpus\ntotal-1,4\nsummit,4\n#3,4")] == ["total-1", "summit", "#3"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"Cannot read .*gone\.csv: No such file"):
        node_files.read_node_file(tmp_path / "gone.csv")


def test_the_limit_on_nodes_is_exact(nodes_in, refusal, monkeypatch):
    monkeypatch.setattr(node_files, "MAX_NODES", 2)
    assert len(nodes_in("name,cpus\na,1\n\nb,1")) == 2
    assert "limit of 2 nodes" in refusal("name,cpus\na,1\nb,1\nc,1")


def test_the_limit_on_size_holds_for_packed_files_too(refusal, monkeypatch):
    monkeypatch.setattr(raw_files, "MAX_FILE_BYTES", 2**20)
    large = b"\n" * (2**20 + 1)
    assert "is more than the limit of 1 MiB" in refusal(large)
    assert "unpacks to more than the limit of 1 MiB" in refusal(gzip.compress(large))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text('0123456789.,;-+e$ \t"\n|=', max_size=4))
def test_a_damaged_table_is_refused_or_gives_sound_nodes(nodes_in, start, length, junk):
    with suppress(InvalidInput):
        nodes = nodes_in(CLEAN[:start] + junk + CLEAN[start + length :])
        assert nodes
        assert all(node.name and 0 <= node.cpus <= 10**9 for node in nodes)
