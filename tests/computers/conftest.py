import pytest

from tests.computers.team import open_team
from tests.rigs.namespaces import Computer


@pytest.fixture(scope="module")
def offline():
    """What a module starts after this has a loopback of its own, and no other network."""
    with Computer() as computer, computer.used():
        yield


@pytest.fixture(scope="module")
def team(offline, tmp_path_factory):
    with open_team(tmp_path_factory.mktemp("server")) as team:
        yield team
