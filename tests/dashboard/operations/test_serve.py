"""The command itself, in a process of its own."""

import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.rigs.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory):
    """Shared, since migrating it is most of a start."""
    return tmp_path_factory.mktemp("serve") / "data"


@pytest.fixture
def nodeyard(data_folder):
    started = []

    def start(*words):
        environment = os.environ | {"NODEYARD_DATA_DIR": str(data_folder)}
        command = [sys.executable, "-c", "from dashboard.cli import main; main()", *words]
        started.append(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_the_printed_link_signs_in_and_an_import_beside_the_server_is_seen(nodeyard, data_folder, tmp_path):
    server = nodeyard("serve", "--port", "0")
    link = next(line.strip() for line in server.stdout if line.strip().startswith("http"))
    with httpx.Client(
        base_url=re.match("http://[^/]+", link)[0], follow_redirects=True, trust_env=False, timeout=60
    ) as browser:
        assert "Welcome to Nodeyard" in browser.get(link).text
        (tmp_path / "nodes.csv").write_text("name,cpus\nimported-1,4\n")
        assert nodeyard("import", tmp_path / "nodes.csv", "--source", "lab").wait() == 0
        assert "imported-1" in browser.get("/nodes/").text
        until(lambda: browser.get("/healthz").is_success, "the background work runs")
    assert data_folder.stat().st_mode & 0o777 == 0o700
    server.send_signal(signal.SIGINT)
    assert "Traceback" not in server.communicate(timeout=60)[1]
    assert server.returncode == 0


def test_a_port_in_use_names_the_fix(nodeyard):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        server = nodeyard("serve", "--port", str(port))
        errors = server.communicate(timeout=120)[1]
    assert server.returncode == 1
    assert f"--port {port + 1}" in errors
    assert "Traceback" not in errors


def test_a_start_loads_no_ssh_library_and_no_celery(tmp_path):
    program = "import sys, dashboard.asgi, dashboard.urls; print(*{'asyncssh', 'celery'} & sys.modules.keys())"
    own = {"NODEYARD_DATA_DIR": str(tmp_path), "DJANGO_SETTINGS_MODULE": "dashboard.settings"}
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | own, text=True).split() == []
