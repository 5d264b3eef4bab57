"""A laptop that reaches only the server's HTTPS port gets into a container on a host that only the server reaches."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.programs import need
from tests.rigs.chromium import launch_options
from tests.rigs.gateway.apps import PATIENCE_MS, apps_folder, open_notebook, run_cell, script_that_adds_apps
from tests.rigs.installation import Installation, api_client
from tests.rigs.namespaces import Computer
from tests.rigs.nginx import APPS_DOMAIN, Nginx
from tests.rigs.podman import IMAGE, rootless_podman
from tests.rigs.sshd import Sshd, open_lab
from tests.rigs.waiting import until

pytestmark = pytest.mark.slow

# Each exists only inside these namespaces.
LAPTOP, SERVER, SERVER_INSIDE, HOST = "192.0.2.2", "192.0.2.1", "198.51.100.1", "198.51.100.2"


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def start_ssh_host(stack, computer):
    """The settings of a source for it. The tests' image gets its C library and JupyterLab from mounts."""
    lab, podman = stack.enter_context(open_lab()), stack.enter_context(rootless_podman())
    host = Sshd(lab.folder / "host", lab.key)
    host.name = f"{HOST}:{host.port}"
    host.install("podman", f'exec {podman.of_the_user} "$@"')
    lab.hosts.append(host)
    with computer.used():
        host.start()
    # Podman's user may not be able to enter the folders above the original.
    if subprocess.run(["cp", "-al", apps_folder(), lab.folder / "apps"], stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["cp", "-aT", apps_folder(), lab.folder / "apps"], check=True)
    libraries = [f"{Path(path).resolve()}:{path}:ro" for path in ("/lib", "/lib64") if Path(path).exists()]
    return lab.settings(host, default_image=IMAGE, mounts=[f"{lab.folder}/apps:{apps_folder()}:ro", *libraries])


def test_the_terminal_a_notebook_and_ssh_work_through_the_https_port_alone(stack, launch_browser, tmp_path):
    laptop, server, host = (stack.enter_context(Computer()) for _ in range(3))
    server.connect(SERVER, laptop, LAPTOP)
    server.connect(SERVER_INSIDE, host, HOST)
    source = {"name": "lab", "kind": "ssh", "config": start_ssh_host(stack, host), "allow_launch": True}
    stack.enter_context(server.used())
    nginx = Nginx()
    site = f"https://{SERVER}:{nginx.port}"
    nodeyard = stack.enter_context(Installation(tmp_path, URL=site, APPS_DOMAIN=APPS_DOMAIN))
    port, _ = nodeyard.serve()
    nginx.configure(tmp_path, f"http://127.0.0.1:{port}", also_at=SERVER)
    stack.enter_context(nginx)
    nodeyard.await_health(port)
    api = stack.enter_context(api_client(port, token := nodeyard.token()))
    api.post("/sources", json=source).raise_for_status()
    until(lambda: any(node["launchable"] for node in api.get("/nodes?source=lab").json()["items"]), seconds=300)
    script = f"{script_that_adds_apps()}; echo unset PYTHONHOME >> ~/.profile"  # which that image sets to mislead
    options = {"name": "far", "apps": ["jupyter"], "startup_script": script}
    launch = {"filters": {"sources": ["lab"]}, "resources": {"cpus": 1, "memory_gib": 2}, "machine": options}
    path = "/machines/" + api.post("/machines", json=launch).raise_for_status().json()["items"][0]["id"]
    until(lambda: api.get(path).json()["script_exit_code"] == 0, "it runs, and its script has ended")
    link = nodeyard.run("login", "admin").stdout.strip()

    def on_laptop(*command):
        given = {"NODEYARD_URL": site, "NODEYARD_TOKEN": token, "SSL_CERT_FILE": str(tmp_path / "fullchain.pem")}
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "laptop")} | given
        with laptop.used():
            return subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=180)

    for address, closed in ((HOST, source["config"]["hosts"][0].partition(":")[2]), (SERVER, port)):
        assert on_laptop(need("busybox"), "nc", "-w5", address, str(closed)).returncode

    chromium = launch_options(SERVER)
    (starter := tmp_path / "chromium").write_text(
        f'#!/bin/sh\nexec {need("nsenter")} --net={laptop.path} {chromium["executable_path"]} "$@"\n'
    )
    starter.chmod(0o755)
    browser = stack.enter_context(launch_browser(**chromium | {"executable_path": starter}))
    page = browser.new_page(ignore_https_errors=True)
    page.goto(link)
    page.goto(f"{site}{path}/terminal/")
    expect(page.locator("#terminal-status")).to_have_text("Connected", timeout=PATIENCE_MS)
    page.keyboard.type('echo "$FROM_IMAGE" | tee ~/typed\n')
    expect(page.locator(".xterm-rows")).to_contain_text("two words", timeout=PATIENCE_MS)

    page.goto(f"{site}{path}/apps/jupyter/")
    open_notebook(page)
    run_cell(page, "open('ran', 'w').write(open('typed').read().upper())")
    expect(page.locator(".jp-OutputArea-output")).to_have_text("10", timeout=PATIENCE_MS)

    done = on_laptop(Path(sys.executable).with_name("nyard"), "ssh", "far", "--", "cat ran; exit 7")
    assert (done.stdout, done.returncode) == ("TWO WORDS\n", 7), done.stderr
