"""With the back-forward cache that people's browsers have, and that Playwright turns off."""

import re

import pytest
from playwright.sync_api import expect

from dashboard.catalog.models import MachineTemplate
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from tests.fixtures import host


@pytest.fixture(scope="module")
def browser(launch_browser):
    with launch_browser(ignore_default_args=["--disable-back-forward-cache"]) as chromium:
        yield chromium


@pytest.fixture
def page(page_as, member, load):
    load("lab", host("a"))
    return page_as(member, expected_statuses=[409])


def wait_until_live(page):
    expect(page.locator("[data-connection=live]")).to_be_visible()


def go_back(page, path):
    """A page that comes out of that cache reloads itself."""
    with page.expect_response(lambda response: response.url.endswith(path)):
        page.evaluate("history.back()")
    page.wait_for_function("path => location.pathname === path", arg=path)
    wait_until_live(page)


def test_going_back_logs_no_error_and_the_page_is_live_again(page):
    page.goto("/machines/")
    wait_until_live(page)
    page.get_by_role("link", name="Nodes", exact=True).click()
    page.wait_for_url("**/nodes/")
    go_back(page, "/machines/")


def test_back_and_launch_again_makes_a_second_machine(page):
    MachineTemplate.objects.all().delete()
    MachineTemplate.objects.create(name="tiny", request={"resources": {"cpus": 1}})
    page.goto("/templates/")
    wait_until_live(page)
    for _ in range(2):
        page.get_by_role("button", name="Launch tiny").click()
        page.wait_for_url(re.compile("/machines/.+"))
        go_back(page, "/templates/")
    assert Machine.objects.count() == 2


def test_a_script_is_still_in_the_composer_after_a_look_at_a_node(page):
    page.goto("/compose/?cpus=2")
    wait_until_live(page)
    script = page.locator("[name=startup_script]")
    page.get_by_text("More options").click()
    script.fill("echo precious")
    expect(page.get_by_text("Share link leaves out the start-up script.")).to_be_visible()
    page.wait_for_url(re.compile("script="))
    page.get_by_role("link", name="a", exact=True).first.click()
    page.wait_for_url("**/nodes/*/")
    page.evaluate("history.back()")
    expect(script).to_have_value("echo precious")


def test_back_after_a_delete_does_not_ask_again(page, member):
    [machine] = launch(member, LaunchRequest({}))
    page.goto(path := machine.get_absolute_url())
    page.get_by_role("link", name="Delete…").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#machine-state")).to_contain_text("Deleted")
    go_back(page, path)
    expect(page.locator("#machine-state")).to_contain_text("Deleted")


def test_back_after_any_other_question_leads_to_the_page_that_it_was_about(page, page_as, admin):
    page = page_as(admin)
    page.goto("/sources/lab/delete/")
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url("**/sources/")
    go_back(page, "/sources/")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sources")


def test_back_to_the_answer_to_a_form_does_not_send_it_again(page, member):
    whole = LaunchRequest({"resources": {"cpus": 32}})
    [machine] = launch(member, whole)
    page.goto(path := machine.get_absolute_url())
    expect(page.locator("#machine-state")).to_contain_text("Running")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#machine-state")).to_contain_text("Stopped")
    launch(member, whole)
    page.get_by_role("button", name="Launch again").click()
    page.get_by_role("button", name="Wait for capacity").click()
    expect(page.locator("#machine-state")).to_contain_text("Waiting")
    go_back(page, path)
    expect(page.locator("#machine-state")).to_contain_text("Stopped")
    assert Machine.objects.count() == 3
