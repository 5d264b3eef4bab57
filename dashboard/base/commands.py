"""What every Nodeyard command does around its own work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from dashboard import data_folder
from dashboard.base.installation import require_own_key
from dashboard.base.refusals import Refusal
from dashboard.base.transactions import unhurried
from dashboard.logs import first_line
from scheduler_core.model.errors import InvalidInput

MIGRATION_LOCK = int.from_bytes(b"migrates")


def migrate_if_needed() -> None:
    with _only_migrator(), unhurried():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _only_migrator() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with data_folder.set_up_lock(settings.DATA_DIR):
            yield
        return
    import psycopg

    # Outside the pool, which would hide why a connection failed. Closing it releases the lock.
    try:
        session = psycopg.connect(**connection.get_connection_params(), autocommit=True)
    except psycopg.Error as error:
        raise CommandError(
            f"Cannot connect to PostgreSQL: {first_line(error)}. Check that it runs, and NODEYARD_DATABASE_URL."
        ) from None
    with session:
        if (encoding := session.info.parameter_status("server_encoding")) != "UTF8":
            raise CommandError(f"The database's encoding is {encoding}. Make one with createdb -E UTF8 -T template0.")
        session.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        yield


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
    checks_key = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.uses_database:
                migrate_if_needed()
                if self.checks_key:
                    require_own_key()
            return super().execute(*args, **options)
        except (Refusal, InvalidInput, OSError, DatabaseError) as error:
            raise CommandError(error) from error
