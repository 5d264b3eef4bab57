import asyncssh
import pytest

from tests.dashboard.composer.pages import Page
from tests.fixtures import host


@pytest.fixture
def lab(load):
    load(
        "lab",
        host("a100", gpus=4, cpus=64, memory_gib=512, usd_per_hour=8, country="Belgium"),
        host("t4", gpus=2, model="T4", gpu_memory_gib=16, cpus=16, memory_gib=64, usd_per_hour=1),
        host("plain"),
    )


@pytest.fixture
def compose(lab, client_as, member):
    return lambda query="", user=member: Page.open(client_as(user), query)


@pytest.fixture
def private_key():
    return asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
