"""What every Nodeyard command does around its own work."""

from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from dashboard import data_folder
from dashboard.base.refusals import Refusal
from scheduler_core.model.errors import InvalidInput


def migrate_if_needed() -> None:
    with data_folder.set_up_lock(settings.DATA_DIR):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


class NodeyardCommand(BaseCommand):
    """Migrates first, and reports a failure as its cause without a traceback."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--no-color",
        "--force-color",
    }
    uses_database = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.uses_database:
                migrate_if_needed()
            return super().execute(*args, **options)
        except (Refusal, InvalidInput, OSError, DatabaseError) as error:
            raise CommandError(error) from error
