import pytest

from dashboard.catalog.tenancy.models import NodeType


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def nodes(api):
    return lambda: {node["name"]: node for node in api.get("/nodes").json()["items"]}


@pytest.fixture
def team(api):
    """A node template that `tests.fixtures.host` meets."""
    NodeType.objects.create(name="lab-server", cpus=32, memory_gib=128)
    body = {"name": "team", "node_type": "lab-server", "node_affinity_labels": {"team": "vision"}}
    return api.post("/node-templates", json=body).json()
