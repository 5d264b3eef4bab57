"""Entries as format version 1 stored them: under a user's name, and a launch's without its subject at first."""

import json
from contextlib import ExitStack

import pytest

from tests.rigs.installation import Installation
from tests.rigs.postgres import Postgres

pytestmark = pytest.mark.slow

STORE = """
from datetime import timedelta
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

released = [("accounts", "0003_identities_and_audit"), ("machines", "0005_runs_from_events")]
apps = MigrationExecutor(connection).migrate(released).apps
day = lambda number: timezone.now() - timedelta(days=30 - number)
users, entries = (apps.get_model("accounts", name).objects for name in ("User", "AuditEntry"))
ada = users.create(username="ada", date_joined=day(5))
users.create(username="bo", date_joined=day(0))
launch = apps.get_model("machines", "Launch").objects.create(
    owner=ada, project=apps.get_model("accounts", "Project").objects.create(name="vision"),
    document={}, owner_was_admin=False, has_own_key=False,
)
for number in (1, 2, 3):
    launch.machines.create(number=number, name=f"train-{number}", resources={}, scheduling={})
entries.create(at=day(1), username="ada", action="stopped machine", subject="of an earlier ada")
entries.create(at=day(2), username="bo", action="stopped machine", subject="of an earlier bo")
entries.create(at=day(3), username="gone", action="changed user", subject="bo", detail="Changed Username.", via="admin")
entries.create(at=day(4), username="bo", action="stopped machine", subject="own")
entries.create(at=day(6), username="ada", action="launched", launch_id=launch.pk)
"""
READ = """
import json
from dashboard.teams.audit.trail import entries
print(json.dumps({name: [str(entry) for entry in entries(user=name)] for name in ("", "ada", "bo", "gone")}))
"""


@pytest.fixture(params=["sqlite", "postgres"])
def nodeyard(request, tmp_path):
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url() if request.param == "postgres" else ""
        yield Installation(tmp_path, DATABASE_URL=url)


def test_each_entry_is_kept_and_goes_to_the_user_who_had_its_name_at_the_time(nodeyard):
    nodeyard.run("shell", "--no-imports", "-c", STORE)
    nodeyard.run("migrate")
    found = json.loads(nodeyard.run("shell", "--no-imports", "-c", READ).stdout)
    assert found["ada"] == ["ada launched train-1 and 2 more"]
    assert found["bo"] == ["bo stopped machine own"]
    assert found["gone"] == ["gone changed user bo"]
    assert found[""][-2:] == ["bo stopped machine of an earlier bo", "ada stopped machine of an earlier ada"]
