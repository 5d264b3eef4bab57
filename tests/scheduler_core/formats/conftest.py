import pytest

from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.price_tables import examine_price_table
from scheduler_core.model.errors import InvalidInput


def read_price_table(path):
    return examine_price_table(path).inventory()


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under a name that gives no format away."""

    def save(content):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def nodes_in(saved):
    return lambda content: read_node_file(saved(content)).nodes


@pytest.fixture
def refusal(saved):
    def message(content, read=read_node_file):
        with pytest.raises(InvalidInput) as caught:
            read(saved(content))
        return str(caught.value)

    return message
