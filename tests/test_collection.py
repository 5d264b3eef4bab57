"""pytest-xdist runs nothing unless all its workers collect the same tests in the same order."""

import os
import subprocess
import sys

import pytest


def collected_ids(root, hash_seed):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "--quiet"],
        cwd=root,
        env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        capture_output=True,
        text=True,
        check=True,
    )
    return [line for line in done.stdout.splitlines() if "::" in line]


@pytest.mark.skipif(not os.environ.get("CI"), reason="collecting every test twice is left to CI")
def test_no_test_id_depends_on_the_clock_or_on_chance(pytestconfig):
    """Workers that start in the same second agree by luck. These two collections are seconds apart."""
    first = collected_ids(pytestconfig.rootpath, hash_seed=1)
    assert first
    assert collected_ids(pytestconfig.rootpath, hash_seed=2) == first
