"""The product's settings on a throwaway data folder. With TEST_DATABASE=postgres, on a private PostgreSQL."""

import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path

gc.set_threshold(50_000)  # at Python's own threshold, a tenth of the time goes to looking for garbage

_folder = tempfile.mkdtemp(prefix="nodeyard-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith("NODEYARD_")]:
    del os.environ[_name]
os.environ.update(NODEYARD_DATA_DIR=_folder, NODEYARD_LOCAL_RUNTIME="process")
# So that no cloud SDK, here or in a child process, looks for a metadata service.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's spare threads would spin in every process that starts

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES  # noqa: E402

_database = os.environ.get("TEST_DATABASE", "sqlite")
if _database == "postgres":
    from dashboard.servers import database
    from tests.rigs.postgres import Postgres

    _server = Postgres().__enter__()
    atexit.register(_server.__exit__)
    TEST_DATABASE_URL = _server.url()
    DATABASES["default"] = database(TEST_DATABASE_URL, Path(_folder))
    WRITER_SILENCE_SECONDS = 0  # a whole test may be one transaction
elif _database == "sqlite":
    TEST_DATABASE_URL = ""
    # A file, so that server threads and the test share it; no test needs to survive a power cut.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL;PRAGMA synchronous=OFF"
else:
    raise SystemExit("TEST_DATABASE must be sqlite or postgres.")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
