"""A page that comes back to another server than the one that holds its shell, on a real PostgreSQL and Redis."""

import re

import httpx
import pytest

from tests.rigs.gateway.terminal import Terminal
from tests.rigs.installation import Installation, api_client
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis
from tests.rigs.waiting import until

pytestmark = pytest.mark.slow


def test_a_shell_is_found_from_any_server_and_one_that_died_with_its_server_is_replaced(tmp_path):
    with (
        Redis() as redis,
        Postgres() as postgres,
        Installation(tmp_path, DATABASE_URL=postgres.url(), REDIS_URL=redis.url, SECRET_KEY="k" * 50) as nodeyard,
    ):
        (one, holder), (other, _) = nodeyard.serve(), nodeyard.serve()
        nodeyard.spawn("worker")
        nodeyard.await_health(one), nodeyard.await_health(other)
        api = api_client(other, nodeyard.token())
        until(lambda: api.get("/nodes").json()["count"])
        path = "/machines/" + (machine_id := api.post("/machines", json={}).json()["items"][0]["id"])
        try:
            until(lambda: api.get(path).json()["state"] == "running")
            with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as browser:
                browser.get(re.sub(r":\d+/", f":{one}/", nodeyard.run("login", "admin").stdout.strip()))

            def terminal(port, **options):
                return Terminal(f"http://127.0.0.1:{port}", machine_id, browser.cookies["nodeyard_session"], **options)

            with terminal(one) as first, terminal(other) as second:
                pid = first.run("echo $$")
                assert (first.number, second.number) == (1, 2)
                with terminal(other, shell=1) as relayed:
                    assert (relayed.run("echo $$"), first.end()[0]) == (pid, "taken")
                    assert relayed.run("head -c 3000000 /dev/zero | tr '\\0' x") == "x" * 3_000_000
                with terminal(one, shell=2) as relayed:
                    relayed.type("exit\n")
                    assert relayed.end()[0] == "exited"
            holder.kill()
            with terminal(other, shell=1) as new:
                assert new.run("echo $$") != pid
        finally:
            api.delete(path)
            until(lambda: api.get(path).json()["state"] == "deleted")
