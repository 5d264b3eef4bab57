import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from scheduler_core.model.requests.request import Resources
from scheduler_core.model.source import Inventory
from scheduler_core.planning.replay import Replay
from tests.scheduler_core.placement.fleets import host


def test_a_departure_gives_its_capacity_back():
    replay = Replay(Inventory([host("n", 2, busy=1)]))
    placed = replay.offer(Resources(gpus=1))
    assert (replay.gpu_percent, replay.offer(Resources(gpus=1))) == (100, None)
    replay.release(placed)
    assert replay.gpu_percent == 50
    assert replay.offer(Resources(gpus=1)).claim.cards == (1,)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpus,gpus,gpu_model\na,16,2,T4\nb,16,2,A10\n")
    (tmp_path / "requests.csv").write_text("name,cpus,gpus,gpu_models\nr1,4,2,A10\n=r2,4,0.5,\nr3,4,2,\nr4,1,1,\n")
    return tmp_path / "nodes.csv", tmp_path / "requests.csv"


def simulate(*arguments):
    printed = StringIO()
    call_command("simulate", *map(str, arguments), stdout=printed)
    return printed.getvalue()


def test_simulate_reports_figures_and_placements_without_a_database(files, tmp_path):
    report = json.loads(simulate(*files, "--json", "--policy", "first_fit", "--placements", tmp_path / "out.csv"))
    assert report.pop("seconds") > 0
    assert report == {
        "policy": "first_fit",
        "requests": 4,
        "placed": 3,
        "gpu_percent_at_full_demand": 62.5,
        "gpu_percent_at_end": 87.5,
    }
    rows = (tmp_path / "out.csv").read_text().splitlines()
    assert rows == ["request,node,cards", "r1,b,0|1", "'=r2,a,0", "r3,,", "r4,a,1"]
    assert "Placed 3 of 4 requests with headroom" in simulate(*files)


def test_simulate_names_the_columns_that_it_does_not_read(files):
    files[0].write_text("name,cpus,colour\na,16,red\n")
    files[1].write_text("name,cpus,cards\nr1,4,2\n")
    call_command("simulate", *map(str, files), stdout=StringIO(), stderr=(warned := StringIO()))
    assert warned.getvalue().splitlines() == [
        'nodes.csv: These columns are not read: "colour".',
        'requests.csv: These columns are not read: "cards".',
    ]


def test_simulate_never_writes_over_a_file_that_it_reads(files):
    before = files[1].read_text()
    with pytest.raises(CommandError, match="would overwrite"):
        simulate(*files, "--placements", files[1])
    assert files[1].read_text() == before


def test_with_times_requests_wait_take_turns_and_leave(files, tmp_path):
    rows = ["a1,2,0,100,1 h,Ada", "a2,2,1,,200,ada", "a3,2,2,50,,ada", "b1,2,3,9 h,100,bo", "huge,9,4,1,1,"]
    files[0].write_text("name,cpus,gpus,gpu_model\nn,16,2,T4\n")
    files[1].write_text("\n".join(["name,gpus,arrives_s,runs_s,limit_s,owner", *rows]))
    report = json.loads(simulate(*files, "--json", "--placements", tmp_path / "out.csv"))
    starts = [row.split(",")[3] for row in (tmp_path / "out.csv").read_text().splitlines()]
    assert starts == ["starts_s", "0", "200", "400", "100", ""]
    assert (report["placed"], report["longest_wait_s"]) == (4, 398)
