"""The main job: one click, a real machine on this computer, and the page's own lines to log in."""

import os
import re
import socket
import subprocess
import time

import pytest
from playwright.sync_api import expect

from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.models import Machine
from dashboard.operations.first_start import set_up_once
from tests.fixtures import host
from tests.programs import need
from tests.rigs.installation import update_in

PATIENCE_MS = 60_000


@pytest.fixture
def first_start(site, admin):
    set_up_once()
    yield
    for machine in Machine.objects.all():
        delete_machine(admin, machine.id)
    deadline = time.monotonic() + 60
    while Machine.objects.alive().exists():
        assert time.monotonic() < deadline, "a machine was left behind"
        time.sleep(0.1)


def paste(line, home):
    """Runs a line as a user would. ssh ignores $HOME, so its files are pointed there by hand."""
    line = line.replace("ssh -p", f"ssh -F /dev/null -o BatchMode=yes -o UserKnownHostsFile={home}/known_hosts -p")
    done = subprocess.run(
        ["sh", "-c", line], env=os.environ | {"HOME": str(home)}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_one_click_gives_a_machine_that_the_pages_lines_log_in_to(first_start, page_as, admin, tmp_path):
    need("ssh")
    small = MachineTemplate.objects.get(name="small")
    small.request["machine"] = {"startup_script": "echo first; until [ -e ~/go ]; do sleep 0.1; done; echo second"}
    small.save()
    page = page_as(admin)
    page.goto("/")
    page.get_by_role("button", name="Launch a machine: small").click(timeout=PATIENCE_MS)
    page.wait_for_url(re.compile("/machines/.+"))
    page.evaluate("window.notReloaded = true")
    expect(page.locator("#machine-state")).to_have_text("Running", timeout=PATIENCE_MS)
    expect(page.locator("#log .xterm-rows")).to_have_text("first", timeout=PATIENCE_MS)

    paste(page.locator("#save-key").get_attribute("data-copy"), tmp_path)
    assert paste(page.locator("#ssh-line pre").inner_text() + " 'touch ~/go; echo inside'", tmp_path) == "inside\n"
    expect(page.locator("#log")).to_contain_text("second", timeout=PATIENCE_MS)
    assert page.evaluate("window.notReloaded")

    port = Machine.objects.get().ssh.port
    page.get_by_role("link", name="Delete…").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#machine-state")).to_have_text("Deleted", timeout=PATIENCE_MS)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_page_says_that_it_is_cut_off_and_catches_up(page_as, member, load):
    load("lab", host("n0"))
    page, sockets, cut_off = page_as(member), [], False

    def relay(route):
        sockets.append(route)
        route.close(code=1012) if cut_off else route.connect_to_server()

    page.route_web_socket("**/live", relay)
    page.goto("/machines/")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    expect(page.get_by_text("Worker healthy")).to_be_visible(timeout=PATIENCE_MS)
    cut_off = True
    sockets[0].close(code=1012)
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    launch(member, LaunchRequest({"machine": {"name": "meanwhile"}}))
    cut_off = False
    expect(page.get_by_role("link", name="meanwhile")).to_be_visible(timeout=PATIENCE_MS)


def test_a_page_past_the_limit_says_that_it_is_not_updating(page_as, member, monkeypatch):
    monkeypatch.setattr("dashboard.live.consumer.MAX_SOCKETS", 1)
    first = page_as(member)
    first.goto("/machines/")
    expect(first.get_by_text("Live", exact=True)).to_be_visible()
    second = first.context.new_page()
    second.goto("/machines/")
    expect(second.get_by_text("Not updating.")).to_be_visible()
    expect(second.get_by_text("The limit on one user's open pages is 1. Close another.")).to_be_visible()
    first.close()
    second.get_by_role("link", name="Reload").click()
    expect(second.get_by_text("Worker healthy")).to_be_visible(timeout=PATIENCE_MS)
    expect(second.get_by_text("Not updating.")).to_be_hidden()


def test_an_update_keeps_half_typed_text_and_moves_no_row_under_the_pointer(page_as, member, load):
    load("lab", host("n0"))
    launch(member, LaunchRequest({"machine": {"name": "job-old"}}))
    page, received = page_as(member), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame)))
    page.goto("/machines/")
    page.get_by_role("searchbox").fill("job")
    page.wait_for_url(re.compile("q=job"))
    page.get_by_role("link", name="job-old").hover()
    launch(member, LaunchRequest({"machine": {"name": "job-new"}}))
    deadline = time.monotonic() + 60
    while not any("job-new" in update_in(frame)["html"] for frame in received):
        assert time.monotonic() < deadline
        page.wait_for_timeout(50)
    expect(page.locator("[data-row] .name")).to_have_text(["job-old"])
    page.mouse.move(0, 0)
    expect(page.locator("[data-row] .name")).to_have_text(["job-new", "job-old"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("job")
