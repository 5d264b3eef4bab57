"""A source that was imported before its columns could be chosen."""

from contextlib import ExitStack

import pytest

from tests.rigs.installation import Installation
from tests.rigs.postgres import Postgres

pytestmark = pytest.mark.slow

STORE = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

apps = MigrationExecutor(connection).migrate([("inventory", "0010_holds")]).apps
apps.get_model("inventory", "Source").objects.create(name="lab", kind="file", status="ok")
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_it_takes_a_choice_and_keeps_it_for_the_next_import(tmp_path, database):
    (file := tmp_path / "lab.csv").write_text("name,cpus,RAM\na,16,65536\n")
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url() if database == "postgres" else ""
        nodeyard = Installation(tmp_path, DATABASE_URL=url)
        nodeyard.run("shell", "--no-imports", "-c", STORE)
        nodeyard.run("import", file, "--source", "LAB", "--column", "RAM=memory_mib")
        printed = nodeyard.run("import", file, "--source", "lab").stdout
    assert printed == 'Imported 1 node into the source lab.\nColumns: "RAM" as memory_mib.\n'
