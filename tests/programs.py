"""System programs that some tests need."""

import os
import shutil

import pytest


def missing(what):
    """Skip on a developer's computer; fail in CI, which installs everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(*names):
    """The path of the first of these programs that is installed."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    return next(filter(None, (shutil.which(name, path=search_path) for name in names)), None) or missing(names[0])
