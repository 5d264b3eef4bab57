"""Ticks, filters and the question, on a list that is redrawn meanwhile."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Machine
from tests.fixtures import host
from tests.rigs.notifications import tell
from tests.rigs.waiting import until


@pytest.fixture
def add(site, load, member):
    load("lab", host("n0", cpus=64))
    return lambda name, count=1: launch(member, LaunchRequest({"machine": {"name": name}}, count=count))


def opened(page, address):
    page.goto(address)
    expect(page.locator("[data-connection=live]")).to_be_visible()
    return page


def rows(page):
    return page.locator("[data-row] .name")


def test_typing_replaces_the_address_and_a_new_filter_starts_at_the_first_page(add, page_as, member):
    add("job", 52)
    page = opened(page_as(member), "/machines/?page=2&sort=name")
    entries = page.evaluate("history.length")
    for typed, so_far in (("j", "j"), ("ob", "job")):
        page.get_by_role("searchbox").press_sequentially(typed)
        expect(page).to_have_url(f"/machines/?q={so_far}&owner=all&sort=name")
    expect(rows(page)).to_have_count(50)
    page.get_by_label("Node", exact=True).select_option("n0")
    page.get_by_label("Mine").check()
    expect(page).to_have_url("/machines/?q=job&owner=me&node=n0&sort=name")
    assert page.evaluate("history.length") == entries
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Machines").click()
    expect(page).to_have_url("/machines/?owner=me")


def test_ticks_and_the_question_outlast_redraws_a_search_and_a_sort(add, page_as, member):
    add("job", 3), add("new-a")
    page = opened(page_as(member), "/machines/")
    page.get_by_label("Select job-1").check()
    page.get_by_label("Select job-3").click(modifiers=["Shift"])
    page.mouse.move(0, 0)
    add("new-b")
    expect(rows(page)).to_have_count(5)
    expect(page.get_by_label("Select job-3")).to_be_focused()
    page.get_by_role("link", name="Machine", exact=True).click()
    expect(rows(page).first).to_have_text("job-1")
    expect(page.locator("[data-row]:has(:checked) .name")).to_have_text(["job-1", "job-2", "job-3"])
    page.get_by_role("searchbox").fill("new")
    expect(rows(page)).to_have_text(["new-a", "new-b"])
    page.get_by_label("Select new-a").check()
    expect(page.locator("#ticked")).to_contain_text("4 selected, 3 not shown")

    page.get_by_role("button", name="Delete…").click()
    question = page.get_by_role("dialog", name="Delete 4 machines?")
    expect(question).to_be_visible()
    add("new-c")
    expect(rows(page)).to_have_count(3)
    question.get_by_role("button", name="Delete 4 machines").click()
    expect(page.locator("#report")).to_contain_text("Deleting 4 machines")
    expect(rows(page)).to_have_text(["new-b", "new-c"])
    assert set(Machine.objects.filter(reason="user").values_list("name", flat=True)) == {
        "job-1",
        "job-2",
        "job-3",
        "new-a",
    }


def test_a_row_is_stopped_by_keyboard_and_declining_gives_the_focus_back(add, page_as, member):
    add("job")
    page = opened(page_as(member), "/machines/")
    expect(page.locator("[data-row] .status")).to_have_text("Running")
    menu, question = page.get_by_label("Actions for job"), page.get_by_role("dialog", name="Stop job?")

    def ask():
        menu.press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(question).to_be_visible()

    ask()
    page.keyboard.press("Escape")
    expect(menu).to_be_focused()
    ask()
    question.get_by_role("button", name="Stop").press("Enter")
    expect(page.locator("[data-row] .status")).to_have_text("Stopped")


def test_on_a_phone_no_notification_covers_the_buttons_for_ticked_rows(add, page_as, member):
    add("job"), tell(member)
    page = opened(page_as(member, viewport={"width": 390, "height": 800}), "/machines/")
    expect(page.locator(".unread-card")).to_be_visible()
    page.get_by_label("Select job").check()
    page.locator("#ticked").get_by_role("button", name="Delete…").click()
    expect(page.get_by_role("heading", name="Delete job?")).to_be_visible()


def test_the_rows_menus_stay_in_view_at_1280_px_beside_a_long_time(add, page_as, member):
    [machine] = add("notebook-85fa")
    until(lambda: Machine.objects.filter(state="running").exists(), "it runs")
    later, scheduling = timezone.now() + timedelta(days=20), machine.scheduling | {"idle_timeout": 60}
    Machine.objects.update(idle_since=later, idle_warned_at=later, scheduling=scheduling, usd_per_hour=0.00833)
    page = opened(page_as(member, viewport={"width": 1280, "height": 800}), "/machines/")
    expect(page.get_by_text("Idle; stops at")).to_be_visible()
    assert page.locator("#machine-rows").evaluate("table => table.scrollWidth - table.clientWidth") == 0


def test_a_sort_outlasts_a_redraw_that_comes_before_its_answer(add, page_as, member):
    add("b"), add("c")
    page, held = opened(page_as(member), "/machines/"), []
    page.route("**/machines/?*sort=name*", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Machine", exact=True).press("Enter")
    with page.expect_event("console", lambda message: message.text == "pushed"):
        page.evaluate("document.addEventListener('htmx:wsBeforeMessage', () => console.log('pushed'))")
        add("a")
    page.wait_for_timeout(1000)  # for the redraw, were it not held back
    held[0].continue_()
    expect(rows(page)).to_have_text(["a", "b", "c"])
    expect(page.locator("#by-sort")).to_have_value("name")
