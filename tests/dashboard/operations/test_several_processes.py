"""Servers, workers and commands as processes of their own, on a real PostgreSQL and a real Redis."""

import json
import re
import signal
import sys
from contextlib import contextmanager

import httpx
import pytest
from websockets.sync.client import connect

from tests.rigs.installation import Installation, api_client, health, update_in
from tests.rigs.ports import free_port
from tests.rigs.postgres import Postgres
from tests.rigs.redis_server import Redis
from tests.rigs.waiting import until

pytestmark = pytest.mark.slow


def import_a_node(nodeyard, name):
    (file := nodeyard.folder / "nodes.csv").write_text(f"name,cpus\n{name},4\n")
    nodeyard.run("import", file, "--source", "lab", "--simulate")


def run_a_machine(api, name):
    request = {"filters": {"sources": ["lab"]}, "machine": {"name": name}}
    [machine] = api.post("/machines", json=request).raise_for_status().json()["items"]
    until(lambda: api.get(f"/machines/{machine['id']}").json()["state"] == "running", "the machine runs")


@contextmanager
def open_socket(nodeyard, port, *fragments):
    link = re.sub(r":\d+/", f":{port}/", nodeyard.run("login", "admin").stdout.strip())
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as browser:
        browser.get(link)
        headers = {"Cookie": f"nodeyard_session={browser.cookies['nodeyard_session']}"}
    site = f"127.0.0.1:{port}"
    with connect(f"ws://{site}/live", origin=f"http://{site}", additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps([{"name": name, "query": "", "token": "t", "digest": ""} for name in fragments]))
        yield socket


def await_text(socket, *texts):
    while not all(map(update_in(socket.recv(timeout=120))["html"].__contains__, texts)):
        pass


def test_processes_that_start_together_share_one_installation_and_outlast_its_servers(tmp_path):
    with (
        Redis() as redis,
        Postgres() as postgres,
        Installation(tmp_path, DATABASE_URL=postgres.url(), REDIS_URL=redis.url, SECRET_KEY="k" * 50) as nodeyard,
    ):
        (one, _), (other, _) = nodeyard.serve(), nodeyard.serve(DATA_DIR=tmp_path / "second")
        worker = nodeyard.spawn("worker", "--local", DATA_DIR=tmp_path / "third", COMPUTER="gpu-3")
        nodeyard.await_health(one)
        nodeyard.await_health(other)
        api = api_client(one, nodeyard.token())
        until(lambda: "ok" in [one["status"] for one in api.get("/sources").json()["items"]], "its computer is read")
        assert [project["name"] for project in api.get("/projects").json()["items"]] == ["default"]
        assert "another secret key" in nodeyard.run("worker", check=False, SECRET_KEY="other").stderr
        with open_socket(nodeyard, other, "node-table", "machine-table") as socket:
            import_a_node(nodeyard, "imported-1")
            await_text(socket, "imported-1")
            postgres.crash()
            redis.crash()
            assert health(one) == 503
            assert api.get("/me").json()["code"] == "no_database"
            postgres.start()
            redis.start()
            until(lambda: api.get("/me").is_success, "the database is back")
            run_a_machine(api, "afterwards")
            await_text(socket, "afterwards", "Running")
        celery = Installation(tmp_path, [sys.executable, "-m", "celery", "--app", "dashboard"], **nodeyard.settings)
        name = f"nodeyard-{worker.pid}@gpu-3"
        [stats] = json.loads(
            celery.run("inspect", "--json", "--timeout", "60", "--destination", name, "stats").stdout
        ).values()
        assert stats["total"].keys() >= {"nodeyard.reconcile", "nodeyard.read_source"}
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(120) == 0
        assert "Traceback" not in nodeyard.log.read_text()


def test_postgres_alone_is_one_server_that_does_its_own_work(tmp_path):
    with Postgres() as postgres, Installation(tmp_path, DATABASE_URL=postgres.url()) as nodeyard:
        nodeyard.await_health(port := nodeyard.serve()[0])
        import_a_node(nodeyard, "n0")
        run_a_machine(api_client(port, nodeyard.token()), "alone")
        assert "A worker needs NODEYARD_REDIS_URL" in nodeyard.run("worker", check=False).stderr


def test_redis_alone_shares_the_sqlite_file_and_is_unhealthy_without_a_worker(tmp_path):
    with Redis() as redis, Installation(tmp_path, REDIS_URL=redis.url) as nodeyard:
        port, _ = nodeyard.serve()
        assert until(lambda: health(port), "the server answers") == 503
        nodeyard.spawn("worker")
        nodeyard.await_health(port)
        import_a_node(nodeyard, "n0")
        run_a_machine(api_client(port, nodeyard.token()), "beside")


def test_a_database_that_does_not_answer_is_one_sentence(tmp_path):
    nodeyard = Installation(tmp_path, DATABASE_URL=f"postgres://yard:hidden@127.0.0.1:{free_port()}/yard")
    [line] = nodeyard.run("token", "ci", check=False).stderr.splitlines()
    assert "Cannot connect to PostgreSQL" in line
    assert "hidden" not in line
