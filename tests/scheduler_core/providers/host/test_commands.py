import pytest

from scheduler_core.providers.host.commands import last_line

ID = "0123456789ab" + "c" * 52


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("", ""),
        ("docker: no such image.\nSee 'docker run --help'.\n", "docker: no such image"),
        ("Cannot connect to docker.sock. Is the docker daemon running?", "Cannot connect to docker.sock"),
        (f"unable to start container {ID}: no space", "unable to start container 0123456789ab: no space"),
        (f"no image@sha256:{ID} in /store/{ID}", f"no image@sha256:{ID} in /store/{ID}"),
    ],
)
def test_a_failure_is_shown_by_its_cause(printed, shown):
    assert last_line(printed) == shown
