"""The focus stays in sight, and near where it was."""

import pytest
from playwright.sync_api import expect

from tests.fixtures import host

PHONE = {"viewport": {"width": 390, "height": 750}}
ZOOMED_LAPTOP = {"viewport": {"width": 683, "height": 384}}
# The name of the focused field if something else is drawn over its middle.
COVERED_FIELD = """() => {
  const field = document.activeElement;
  const { x, y, width, height } = field.getBoundingClientRect();
  return document.elementFromPoint(x + width / 2, y + height / 2)?.closest(".form-foot, .nav") && field.name;
}"""


@pytest.fixture(autouse=True)
def _lab(site, load):
    load("lab", *(host(f"n{number:02}", 2) for number in range(60)))


def opened(page, address):
    page.goto(address)
    expect(page.locator('[data-connection="live"]')).not_to_have_attribute("hidden", "")
    return page


@pytest.mark.parametrize("screen", [PHONE, ZOOMED_LAPTOP], ids=["phone", "zoomed"])
def test_no_bar_covers_the_composers_focused_field(page_as, member, screen):
    page, covered = opened(page_as(member, **screen), "/compose/?gpus=2"), []
    page.get_by_text("More options").press("Enter")
    for _ in range(40):
        page.keyboard.press("Tab")
        covered.append(page.evaluate(COVERED_FIELD))
    assert list(filter(None, covered)) == []


@pytest.mark.parametrize(("button", "sheet"), [("Filters", "#facets"), ("More", "#nav-more")])
def test_a_sheet_closes_when_the_focus_leaves_it(page_as, member, button, sheet):
    page = opened(page_as(member, **PHONE), "/nodes/")
    page.get_by_role("button", name=button).press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(f"{sheet} :focus")).to_be_visible()
    page.locator(f"{sheet} :is(a, button, summary):visible").last.press("Tab")
    expect(page.locator(":popover-open")).to_have_count(0)


@pytest.mark.parametrize(
    ("link", "address", "next_stop"),
    [
        ("Next", "/nodes/?q=lab&page=2#pages", "Previous"),
        ("Node", "/nodes/?q=lab&sort=name#node-rows", "Node"),
        ("Clear", "/nodes/#node-views", "Table"),
    ],
)
def test_a_link_that_loads_the_page_again_resumes_where_it_was(page_as, viewer, link, address, next_stop):
    page = opened(page_as(viewer), "/nodes/?q=lab")
    page.get_by_role("link", name=link, exact=True).press("Enter")
    page.wait_for_url(address)
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name=next_stop, exact=True)).to_be_focused()


def test_the_same_link_under_the_mouse_opens_the_page_at_its_top(page_as, viewer):
    page = opened(page_as(viewer), "/nodes/")
    page.get_by_role("link", name="Next").click()
    expect(page).to_have_url("/nodes/?page=2")
