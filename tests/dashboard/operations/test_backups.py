"""Whole installations, through the installed command."""

import json
import shutil
import sys

import pytest

from tests.rigs.installation import Installation
from tests.rigs.postgres import Postgres

pytestmark = pytest.mark.slow

# Starting takes far longer than any of these commands, so those of one installation share a process.
IN_TURN = """
import contextlib, io, json, sys
from dashboard.cli import main
answers = []
for sys.argv[1:] in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit:
            answers.append("Refused: " + said.getvalue())
        else:
            answers.append(said.getvalue())
print(json.dumps(answers))
"""
FILL = """
from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project
from dashboard.inventory.sources import add_source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.overview.demo import add_demo
from dashboard.samples import store
demo = add_demo()
for at in 0.5, 60.5:
    store.add([store.Measurement("a node", demo.pk, {"a card": store.Part([98.5, None], at, 45)})], at)
Project.objects.create(name="over", deleted=True)
keys = {"access_key_id": "testing", "secret_access_key": "s3cret"}
add_source("cloud", "aws", keys | {"endpoint_url": "http://127.0.0.1:9"})
add_source("local", "local", {})
request = {"resources": {"gpus": 1}, "machine": {"startup_script": "é\\x1b"}}
launch(ensure_user("member", "member"), LaunchRequest(request, count=2))
"""
DIGEST = """
import hashlib, json
from django.apps import apps
from dashboard.inventory.models import Source
from dashboard.accounts.models import AuditEntry
AuditEntry.objects.filter(action="restored the backup").delete()
rows = {
    model._meta.label: sorted(json.dumps(row, default=str, sort_keys=True) for row in model._base_manager.values())
    for model in apps.get_models(include_auto_created=True)
    if model.__name__ != "Heartbeat"  # a new data folder adds its own name
}
print({label: (len(texts), hashlib.md5(str(texts).encode()).hexdigest()) for label, texts in rows.items()})
print(Source.objects.get(name="cloud").settings.secret_access_key.get_secret_value())
"""
UNCHECKED = """
from dashboard.machines.models import Machine
print(Machine.objects.filter(restored="unchecked").count())
"""
DIE_AT_MIGRATING = "import os, dashboard.operations.backups as it; it.migrate_if_needed = lambda os=os: os._exit(9)"
START = "from dashboard.operations.first_start import set_up_once; set_up_once()"
FILLING, DIGESTING, COUNTING, STARTING = (
    ("shell", "--no-imports", "-c", code) for code in (FILL, DIGEST, UNCHECKED, START)
)


def installation(folder, database_url="", key="k" * 50):
    return Installation(folder, [sys.executable, "-c", IN_TURN], DATABASE_URL=database_url, SECRET_KEY=key)


def attempt(nodeyard, *commands):
    """What each command said."""
    return json.loads(nodeyard.run(json.dumps(commands, default=str)).stdout)


def run(nodeyard, *commands):
    answers = attempt(nodeyard, *commands)
    assert not [answer for answer in answers if answer.startswith("Refused")]
    return answers


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    nodeyard = installation(tmp_path_factory.mktemp("original"))
    nodeyard.backup = nodeyard.folder / "backup"
    first_admin = ("token", "admin", "--role", "admin")
    *_, nodeyard.contents = run(nodeyard, first_admin, FILLING, ("backup", nodeyard.backup), DIGESTING)
    assert nodeyard.contents.endswith("s3cret\n")
    return nodeyard


def test_a_restored_backup_is_the_same_installation(original, tmp_path):
    said, contents = run(installation(tmp_path), ("restore", "--latest", original.backup), DIGESTING)
    assert "The source local belongs to the computer" in said
    assert (contents, original.backup.stat().st_mode & 0o077) == (original.contents, 0)


def test_restored_machines_are_unchecked(original, tmp_path):
    said, unchecked = run(installation(tmp_path), ("restore", original.backup), COUNTING)
    assert ("taken as it is found" in said, unchecked) == (True, "2\n")


def test_so_are_those_of_a_database_that_was_put_back_by_other_means(original, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(original.backup, tmp_path / "data/nodeyard.sqlite3")
    before, _, after = run(installation(tmp_path), COUNTING, ("restore", "--in-place"), COUNTING)
    assert (before, after) == ("0\n", "2\n")


def test_a_restore_that_was_cut_off_is_finished_by_the_next_start(original, tmp_path):
    dying = ("shell", "--no-imports", "-c", DIE_AT_MIGRATING)
    commands = json.dumps([dying, ("restore", original.backup)], default=str)
    assert installation(tmp_path).run(commands, check=False).returncode == 9
    before, _, after = run(installation(tmp_path), COUNTING, STARTING, COUNTING)
    assert (before, after) == ("0\n", "2\n")


def test_nothing_is_overwritten(original):
    restoring, backing_up = attempt(original, ("restore", original.backup), ("backup", original.backup))
    assert "in use" in restoring
    assert "exists already" in backing_up


def test_a_wrong_file_or_key_is_named(original, tmp_path):
    (tmp_path / "cut").write_bytes(original.backup.read_bytes()[:100_000])
    other = installation(tmp_path, key="another")
    [cut] = attempt(other, ("restore", tmp_path / "cut"))
    assert not (tmp_path / "data/restoring").exists()
    [whole] = attempt(other, ("restore", original.backup))
    assert "damaged" in cut
    assert "another secret key" in whole


def test_it_moves_to_postgresql_and_is_backed_up_and_restored_there(original, tmp_path):
    with Postgres() as postgres:
        run(
            installation(tmp_path, postgres.url()),
            ("restore", "--latest", original.backup),
            ("backup", tmp_path / "dump"),
        )
        again = installation(tmp_path, postgres.new_database("again"))
        _, contents, token = run(again, ("restore", "--latest", tmp_path / "dump"), DIGESTING, ("token", "newcomer"))
    assert contents == original.contents
    assert token  # so new rows find their ids free
