"""The `nodeyard` command."""

import gc
import os
import sys
from importlib.metadata import version

import django
from django.core.management import execute_from_command_line, get_commands, load_command_class

from dashboard.live import outbox


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    # The engine gives BLAS nothing large to do, and NumPy would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(5000)  # at Python's 700, the search for cycles takes a tenth of a start and of a busy server
    words = sys.argv[1:]
    if words in (["--version"], ["version"]):
        print(f"nodeyard {version('nodeyard')}")
        return
    try:
        django.setup()
    except OSError as error:
        sys.exit(f"Cannot use the data folder: {error}. Set NODEYARD_DATA_DIR to a folder that you can write to.")
    if words in ([], ["-h"], ["--help"], ["help"]):
        print(_usage())
    else:
        execute_from_command_line(sys.argv)
        outbox.flush_all()


def _usage() -> str:
    ours = {name: app for name, app in get_commands().items() if app.startswith("dashboard.")}
    names = sorted(ours, key=lambda name: (name != "serve", name))
    lines = [f"  {name:<12}{load_command_class(ours[name], name).help}" for name in names]
    return "\n".join(
        [
            "Usage: nodeyard COMMAND [options]",
            "",
            *lines,
            "",
            "`nodeyard COMMAND --help` shows a command's options.",
            "Django's own commands work too; `nodeyard help --commands` lists them.",
        ]
    )
