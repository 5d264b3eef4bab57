import pytest


@pytest.fixture
def get(client_as, member):
    client = client_as(member)

    def page(query="", path="/nodes/"):
        response = client.get(f"{path}?{query}")
        assert response.status_code == 200
        return response.text

    return page
