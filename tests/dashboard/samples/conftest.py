import pytest
import time_machine
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from dashboard.accounts.tokens import make_token


@pytest.fixture
def clock(db):
    with time_machine.travel(timezone.now().replace(second=0), tick=False) as clock:
        yield clock


@pytest.fixture
def exported(client, viewer):
    """`exported("gpu_held", "node", "card")` has that metric's values, by those labels."""
    token = make_token(viewer, "prometheus")

    def exported(name, *labels):
        text = client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        [family] = (it for it in text_string_to_metric_families(text) if it.name == f"nodeyard_{name}")
        return {" ".join(it.labels[label] for label in labels): it.value for it in family.samples}

    return exported
