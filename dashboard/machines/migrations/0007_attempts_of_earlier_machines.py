"""A machine from before attempts is named at its provider by its own id, so that becomes the id of its one attempt."""

from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import F

BATCH_ROWS = 1000


def _status(state: str, reason: str) -> str:
    if state not in ("deleted", "failed"):
        return "open"
    return "lost" if reason == "lost" else "closed"


def add_attempts(apps: Any, schema_editor: Any) -> None:
    attempt, machines = apps.get_model("machines", "Attempt"), apps.get_model("machines", "Machine").objects
    # Whatever has the id of a machine that is on no node is then an orphan. After a restore, it may hold files.
    placed = machines.exclude(node_id=None)
    rows = placed.order_by().values_list("id", "refused_by", "state", "reason").iterator()
    while batch := list(islice(rows, BATCH_ROWS)):
        attempt.objects.bulk_create(
            attempt(id=pk, machine_id=pk, number=len(refused_by), status=_status(state, reason))
            for pk, refused_by, state, reason in batch
        )
    placed.update(attempt_id=F("id"))
    apps.get_model("inventory", "Claim").objects.update(attempt_id=F("id"))


class Migration(migrations.Migration):
    dependencies = [("machines", "0006_attempts"), ("inventory", "0009_attempts")]

    operations = [migrations.RunPython(add_attempts)]
