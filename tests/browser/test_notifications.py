import pytest
from playwright.sync_api import expect

from tests.rigs.notifications import tell

BOXES = (
    "[...document.querySelectorAll('main input, .nav-link, .user-menu')].map(e => e.getBoundingClientRect().toJSON())"
)


@pytest.mark.parametrize("width", [1440, 390])
def test_one_arrives_live_moves_nothing_takes_no_focus_and_is_read_by_following(page_as, member, admin, width):
    page = page_as(member, viewport={"width": width, "height": 900})
    page.goto("/accounts/profile/")
    expect(page.locator('[data-connection="live"]')).to_be_visible()
    page.get_by_label("Token name").focus()
    before = page.evaluate(BOXES)
    tell(admin, "not the member's")
    tell(member)
    count = page.locator(".unread-count:visible")
    expect(count).to_have_text("1 unread")
    expect(page.locator(".unread-card")).to_contain_text("train expires in an hour")
    expect(page.get_by_label("Token name")).to_be_focused()
    assert page.evaluate(BOXES) == before
    page.get_by_role("link", name="Extend").click()
    page.wait_for_url("**/machines/")
    expect(count).to_have_count(0)


def test_dismissing_reaches_the_users_other_pages(page_as, member):
    for title in ("first", "second", "third"):
        tell(member, title)
    listing, other = page_as(member), page_as(member)
    listing.goto("/notifications/")
    other.goto("/machines/")
    other.locator(".unread-card", has_text="third").get_by_role("button", name="Dismiss").click()
    expect(other.locator(".unread-card .name")).to_have_text(["second", "first"])
    expect(listing.locator("main").get_by_text("Unread")).to_have_count(2)
    listing.get_by_role("listitem").filter(has_text="first").get_by_role("button", name="Dismiss").click()
    expect(other.locator(".unread-count:visible")).to_have_text("1 unread")
    listing.get_by_role("button", name="Dismiss all").click()
    expect(other.locator(".unread-count")).to_have_count(0)
