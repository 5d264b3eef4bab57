"""Imports in real processes, which are signalled at a chosen statement."""

import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from dashboard.inventory.readings import BATCH_ROWS
from tests.rigs.installation import NODEYARD, Installation

pytestmark = pytest.mark.slow

ROWS = BATCH_ROWS + 500
# Nodeyard's command, which signals itself once the first transaction that holds some statement has ended.
SIGNALLED = """
import os, sys
from django.db.backends.signals import connection_created
from dashboard.cli import main

number, statement = int(sys.argv.pop(1)), [sys.argv.pop(1)]

def watch(execute, sql, params, many, context):
    if statement and statement[0] in sql:
        statement.clear()
        context["connection"].on_commit(lambda: os.kill(os.getpid(), number))
    return execute(sql, params, many, context)

def connect(connection, **signal):
    connection.execute_wrappers.append(watch)

connection_created.connect(connect)
main()
"""
FIRST_BATCH = 'INTO "inventory_reading"'
SWEEP = """
import datetime, time_machine
from dashboard.inventory.readings import discard_abandoned_readings
with time_machine.travel(datetime.timedelta(minutes={minutes})):
    discard_abandoned_readings()
"""
SEEN = """
import json
from dashboard.accounts.first_users import ensure_admin
from dashboard.accounts.tokens import make_token
from django.test import Client
client = Client(headers={"Authorization": f"Bearer {make_token(ensure_admin(), 'tests')}", "Host": "localhost"})
sources, entries = (client.get(f"/api/v1/{path}").json()["items"] for path in ("sources", "audit?q=source"))
print(json.dumps([{one["name"]: one["node_count"] for one in sources}, [one["action"] for one in entries]]))
"""
IMPORTED = "imported a file into source"


class Yard(Installation):
    def file(self, rows, prefix="n", prices=False):
        path = self.folder / f"{prefix}-{rows}.csv"
        if prices:
            lines = ["provider,region,instance_type,cpus,memory_gib,usd_per_hour"]
            lines += [f"aws,us-east-1,{prefix}{number}.large,2,8,0.1" for number in range(rows)]
        else:
            lines = ["name,cpus", *(f"{prefix}{number},4" for number in range(rows))]
        path.write_text("\n".join(lines))
        return [path, "--prices"] if prices else [path]

    def signalled(self, number, statement, *words):
        self.program = [sys.executable, "-c", SIGNALLED, str(int(number)), statement]
        process, self.program = self.spawn(*words), NODEYARD
        return process

    def shell(self, code):
        return self.run("shell", "--no-imports", "-c", code).stdout

    def seen(self):
        """The sources with their node counts, and the audit trail's actions on sources."""
        return json.loads(self.shell(SEEN))

    def stored(self):
        with closing(sqlite3.connect(self.folder / "data/nodeyard.sqlite3")) as database:
            tables = ("source", "node", "reading")
            return [database.execute(f"SELECT count(*) FROM inventory_{name}").fetchone()[0] for name in tables]


@pytest.fixture(scope="module")
def new_data_folder(tmp_path_factory):
    """Copied for each test, since migrating takes longer than the test does."""
    installation = Installation(tmp_path_factory.mktemp("new"))
    installation.token()
    return installation.settings["DATA_DIR"]


@pytest.fixture
def yard(new_data_folder, tmp_path):
    shutil.copytree(new_data_folder, tmp_path / "data")
    with Yard(tmp_path) as installation:
        yield installation


@pytest.mark.parametrize("prices", [False, True])
def test_a_killed_first_import_shows_nowhere_frees_its_name_at_once_and_is_swept_away(yard, prices):
    words = "import", *yard.file(ROWS, prices=prices), "--source", "lab"
    assert yard.signalled(signal.SIGKILL, FIRST_BATCH, *words).wait() == -signal.SIGKILL, yard.log.read_text()
    assert yard.stored() == [1, BATCH_ROWS, BATCH_ROWS]
    assert yard.seen() == [{}, []]
    yard.run(*words)
    yard.shell(SWEEP.format(minutes=3))
    assert yard.seen() == [{"lab": ROWS}, [IMPORTED]]
    assert yard.stored() == [1, ROWS, ROWS]


def test_a_killed_second_import_leaves_the_first_and_is_swept_away_even_after_the_clock_went_back(yard):
    yard.run("import", *yard.file(3), "--source", "lab")
    yard.signalled(signal.SIGKILL, FIRST_BATCH, "import", *yard.file(ROWS, "other"), "--source", "lab").wait()
    assert yard.stored() == [1, 3 + BATCH_ROWS, 3 + BATCH_ROWS]
    yard.shell(SWEEP.format(minutes=-24 * 60))
    assert (yard.seen(), yard.stored()) == ([{"lab": 3}, [IMPORTED]], [1, 3, 3])


def test_an_import_under_way_is_harmed_by_neither_the_sweep_nor_another_import(yard):
    paused = yard.signalled(signal.SIGSTOP, FIRST_BATCH, "import", *yard.file(ROWS), "--source", "lab")
    os.waitpid(paused.pid, os.WUNTRACED)
    yard.shell(SWEEP.format(minutes=0))
    yard.run("import", *yard.file(3), "--source", "other")
    paused.send_signal(signal.SIGCONT)
    assert paused.wait() == 0, yard.log.read_text()
    assert yard.seen() == [{"lab": ROWS, "other": 3}, [IMPORTED] * 2]


def test_of_two_first_imports_under_one_name_the_slower_is_refused_and_leaves_nothing(yard):
    paused = yard.signalled(signal.SIGSTOP, FIRST_BATCH, "import", *yard.file(ROWS), "--source", "lab")
    os.waitpid(paused.pid, os.WUNTRACED)
    yard.run("import", *yard.file(3), "--source", "LAB")
    paused.send_signal(signal.SIGCONT)
    assert (paused.wait(), "A source named LAB already exists." in yard.log.read_text()) == (1, True)
    assert yard.stored() == [1, 3, 3]


def test_the_demo_is_whole_from_the_first_moment_at_which_a_kill_leaves_any_of_it(yard):
    add = "from dashboard.overview.demo import add_demo; add_demo()"
    killed = yard.signalled(signal.SIGKILL, 'INTO "inventory_source"', "shell", "--no-imports", "-c", add)
    assert killed.wait() == -signal.SIGKILL
    sources, nodes, _ = yard.stored()
    assert (sources, yard.seen()[0]) == (1, {"demo": nodes})
    count = "from dashboard.catalog.tenancy.models import NodeGroup; print(NodeGroup.objects.get().members.count())"
    assert yard.shell(count) == "2\n"
