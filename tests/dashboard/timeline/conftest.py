from datetime import UTC, datetime

import pytest
import time_machine

from tests.fixtures import host


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(datetime(2031, 3, 3, 8, tzinfo=UTC), tick=False) as clock:
        yield clock


@pytest.fixture
def lab(load):
    return load("lab", host("a", gpus=4), host("plain"))


@pytest.fixture
def launch(lab, api_as, member, step):
    def launch(name, gpus, limit=None, **more):
        scheduling = {"scheduling": {"max_run_duration": limit}} if limit else {}
        body = {"machine": {"name": name}, "resources": {"gpus": gpus}} | scheduling | more
        reply = api_as(member).post("/machines", json=body)
        assert reply.status_code == 202, reply.content
        step(), step()
        return reply.json()["items"][0]["id"]

    return launch
