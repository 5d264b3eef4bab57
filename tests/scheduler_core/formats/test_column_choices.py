"""What a person says of a table's columns, now and for the next file."""

from datetime import date

import pytest

from scheduler_core.formats.node_files import examine_node_file
from scheduler_core.formats.price_tables import examine_price_table
from scheduler_core.formats.tabular.choices import Choices, Remembered, parse_uses
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Gpu, Node
from tests.scheduler_core.formats.test_workbooks import TABLE, workbook, xlsx

GERMAN = "Unsere Rechner\n\nRechner;Typ;Kerne;Speicher\na;Server;64;524288\n"
IN_GERMAN = ("Rechner=name", "Kerne=cpus", "Speicher=memory_mib")


@pytest.fixture
def examine(saved):
    """`after` is the report of the last file."""

    def report(content, *uses, after=None, sheet="", read=examine_node_file):
        return read(
            saved(content), Choices(parse_uses(uses), sheet, after.table.to_remember if after else Remembered())
        )

    return report


def taken_for(report):
    return {column.heading: column.use and column.use.title for column in report.table.columns}


def questions(report):
    return [(group.first.question, *group.first.headings) for group in report.faults.groups]


def test_each_column_is_reported_with_what_it_was_taken_for(examine):
    report = examine("Server name,CPU,Cores,RAM,GPU,No. of GPUs,Owner\n,,,MB,,,\na,2x Xeon,64,524288,H100,4,Ada")
    assert taken_for(report) == {
        "Server name": "Name",
        "CPU": "Not kept; checks the CPUs",
        "Cores": "CPUs",
        "RAM (MB)": "Memory, in MB",
        "GPU": "GPU model",
        "No. of GPUs": "Number of GPUs",
        "Owner": None,
    }
    assert report.inventory().nodes == [Node("a", 64, 512, gpus=(Gpu("H100"),) * 4)]


@pytest.mark.parametrize(
    ("table", "uses", "node"),
    [
        (GERMAN, IN_GERMAN, Node("a", 64, 512)),
        ("Rechner,Kerne,Speicher\n,,MB\na,64,2048", (*IN_GERMAN[:2], "Speicher (MB)=memory_mib"), Node("a", 64, 2)),
        ("Rechner;Typ;Rolle;Kerne\na;Server;Storage;64", IN_GERMAN[:2], Node("a", 64)),
        ("a,64\n", ("Column 1=name", "Column 2=cpus"), Node("a", 64)),
        ("name,cpus,RAM\na,16,65536", ("ram=Memory (MB)",), Node("a", 16, 64)),
        ("name,cpus,RAM\na,128,2", ("RAM=memory_tib",), Node("a", 128, 2048)),
        ("name,cpus,RAM\na,2,2048", ("RAM=memory_gib",), Node("a", 2, 2048)),
        ("name,cpus,RAM\na,8,68719476736", ("RAM=memory_bytes",), Node("a", 8, 64)),
        ("name,cpus,RAM\n,,Mo\na,8,2048", ("RAM (Mo)=memory_mib",), Node("a", 8, 2)),
        ("name,cpu\na,32000", ("cpu=cpu_milli",), Node("a", 32)),
        ("name,CPUs,Cores\na,2,64", ("CPUs=ignore",), Node("a", 64)),
        ("name,CPUs,Cores\na,2,64", ("Cores=cpus",), Node("a", 64)),
        ("name,CPU,CPU\na,Xeon,64", ("CPU (column 2)=ignore",), Node("a", 64)),
        ("name,cpus,Qty\na,8,2", ("Qty=gpus",), Node("a", 8, gpus=(Gpu(),) * 2)),
        ("name,cpus,gups\na,8,2", ("gups=ignore",), Node("a", 8)),
        ("name,cpus,GPU config\na,8,2x T4", ("GPU config=gpus",), Node("a", 8, gpus=(Gpu("T4"),) * 2)),
        ("name,cpus,gpus,Model\na,8,1,R760", ("Model=label",), Node("a", 8, gpus=(Gpu(),), labels={"model": "R760"})),
        (
            "name,cpus,gpu,vram\na,8,4x T4,64",
            ("vram=all_cards_memory_gib",),
            Node("a", 8, gpus=(Gpu("T4", "", 16),) * 4),
        ),
        ("name,cpus,status\na,8,In use", ("status=label",), Node("a", 8, labels={"status": "In use"})),
        ("name,cpus,ram\nStorage,,\na,8,", ("Section titles=label",), Node("a", 8, labels={"section": "Storage"})),
        ("name,cpus\na,8\nTotal,8", ("Rows of totals=ignore",), Node("a", 8)),
    ],
)
def test_a_table_that_is_refused_is_read_once_its_columns_are_explained(examine, table, uses, node):
    assert examine(table).faults.count
    first = examine(table, *uses)
    assert first.inventory().nodes == [node]
    assert examine(table, after=first).inventory().nodes == [node]


def test_a_value_keeps_its_own_unit_under_a_chosen_one(examine):
    assert examine("name,cpus,RAM\na,64,2 TB", "RAM=memory_mib").inventory().nodes == [Node("a", 64, 2048)]


def test_an_ignored_column_is_no_longer_warned_of(examine):
    assert examine("name,cpus,Owner\na,4,Ada", "Owner=ignore").inventory().warnings == []


def test_labels_take_a_workbooks_dates_and_lines_beside_the_column_of_labels(examine):
    rows = [
        ["name", "cpus", "labels", "Bought on", "Notes"],
        ["a", 4, "team=ml", date(2024, 5, 1), "loud\nfan"],
        ["b", 4],
    ]
    nodes = examine(xlsx(workbook(Servers=rows)), "Bought on=label", "Notes=label").inventory().nodes
    assert [node.labels for node in nodes] == [{"team": "ml", "bought_on": "2024-05-01", "notes": "loud fan"}, {}]


def test_the_titles_of_sections_are_named_in_a_warning_and_can_label_the_rows_below(examine):
    table = "name,cpus,ram\na,4,\nRack A,,\nb,4,\nc,4,\nRack B\nd,4,"
    warning = 'These are taken for the titles of sections: row 3 ("Rack A"), row 6 ("Rack B").'
    assert examine(table).inventory().warnings == [warning]
    nodes = examine(table, "Section titles=label").inventory().nodes
    assert [node.labels.get("section") for node in nodes] == [None, "Rack A", "Rack A", "Rack B"]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ("Memory=memory_gib", 'The table has no column "Memory". Its columns: "name", "cpus", "RAM".'),
        (
            "RAM=memory",
            '"RAM" cannot be read as "memory". Choose one of ignore, label, name, cpus, cpu_milli, memory_gib',
        ),
        ("Rows of totals=cpus", "Choose one of ignore, auto."),
        ("RAM", 'Write it like "RAM=memory_mib"'),
    ],
)
def test_a_choice_that_cannot_be_followed_is_refused(examine, use, words):
    with pytest.raises(InvalidInput) as caught:
        examine("name,cpus,RAM\na,4,8", use).inventory()
    assert words in str(caught.value)


def test_two_columns_chosen_for_one_field_are_a_question(examine):
    [(question, *headings)] = questions(examine("name,A,B,cpus\na,4,8,1", "A=cpus", "B=cpus"))
    assert ("both give cpus" in question, headings) == (True, ["A", "B"])


def test_a_choice_follows_its_heading_to_another_place_and_spelling(examine):
    report = examine("SPEICHER ,Neu,kerne,Rechner\n2048,x,4,b", after=examine(GERMAN, *IN_GERMAN))
    assert report.inventory().nodes == [Node("b", 4, 2)]
    assert report.inventory().warnings == ['These columns are not read: "Neu".']


def test_a_chosen_column_that_is_gone_is_named_once_and_known_when_it_returns(examine):
    short = "Rechner;Typ;Kerne\na;Server;64"
    second = examine(short, after=examine(GERMAN, *IN_GERMAN, "Typ=ignore"))
    assert second.inventory().warnings == ['The last file\'s column "speicher" (Memory, in MB) is not in this one.']
    third = examine(short, after=second)
    assert third.inventory().warnings == []
    assert examine(GERMAN, after=third).inventory().nodes == [Node("a", 64, 512)]


def test_a_chosen_column_that_may_have_been_renamed_is_a_question(examine):
    first, renamed = examine(GERMAN, *IN_GERMAN), GERMAN.replace("Speicher", "Hauptspeicher")
    [(question, heading)] = questions(examine(renamed, after=first))
    assert ('may now be "Hauptspeicher"' in question, heading) == (True, "Hauptspeicher")
    assert examine(renamed, "Hauptspeicher=memory_mib", after=first).inventory().nodes == [Node("a", 64, 512)]
    assert examine(renamed, "Hauptspeicher=ignore", after=first).inventory().nodes == [Node("a", 64)]


@pytest.mark.parametrize(("was", "use", "now", "size"), [(524288, "mib", 512, "small"), (512, "gib", 524288, "large")])
def test_a_remembered_unit_is_doubted_when_the_figures_no_longer_fit_it(examine, was, use, now, size):
    first = examine(f"name,cpus,Speicher\na,64,{was}", f"Speicher=memory_{use}")
    [(question, heading)] = questions(examine(f"name,cpus,Speicher\na,64,{now}", after=first))
    assert (f"is unusually {size}" in question, heading) == (True, "Speicher")


def test_a_remembered_unit_gives_way_to_a_new_row_of_units(examine):
    first = examine("name,cpus,RAM\na,4,8192", "RAM=memory_mib")
    assert examine("name,cpus,RAM\n,,GB\na,4,8", after=first).inventory().nodes == [Node("a", 4, 8)]


def test_a_choice_that_gives_an_unusual_figure_is_followed_with_a_warning(examine):
    inventory = examine("name,cpus,RAM\na,64,512", "RAM=memory_mib").inventory()
    assert inventory.nodes == [Node("a", 64, 0.5)]
    assert inventory.warnings[0].startswith('Row 2, column "RAM": "512" is unusually small')


def test_a_choice_by_place_holds_only_for_the_very_same_headings(examine):
    first = examine("name,cpus,,\na,4,16,100", "Column 3=memory_gib", "Column 4=disk_gib")
    assert examine("name,cpus,,\nb,4,8,50", after=first).inventory().nodes == [Node("b", 4, 8, 50)]
    assert "may now be" in questions(examine("name,cpus,,,\nb,4,1,8,50", after=first))[0][0]


def test_a_new_choice_takes_a_field_from_a_remembered_one_and_auto_forgets(examine):
    table = "name,Threads,Kerne\na,128,64"
    first = examine(table, "Kerne=cpus")
    for use in ("Threads=cpus", "Kerne=auto"):
        second = examine(table, use, after=first)
        assert second.inventory().nodes == examine(table, after=second).inventory().nodes == [Node("a", 128)]


def test_one_of_several_sheets_is_chosen_and_remembered(examine):
    book = xlsx(workbook(Now=TABLE, Before=TABLE[:2], Empty=[]))
    assert "Choose the sheet" in questions(examine(book))[0][0]
    assert 'The sheet "Empty" holds no table' in questions(examine(book, sheet="Empty"))[0][0]
    inventory = examine(book, after=examine(book, sheet="Before")).inventory()
    assert ([node.name for node in inventory.nodes], inventory.warnings) == (
        ["a"],
        ['Only the sheet "Before" is read.'],
    )


def test_a_price_table_takes_choices_too(examine):
    uses = ("Anbieter=provider", "Typ=instance_type", "Kerne=cpus", "Preis=usd_per_hour")
    [offer] = (
        examine("Anbieter;Typ;Kerne;Preis\naws;t3.small;2;0,02", *uses, read=examine_price_table).inventory().nodes
    )
    assert (offer.name, offer.cpus, offer.usd_per_hour) == ("aws t3.small", 2, 0.02)
