from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from django.utils import timezone
from playwright.sync_api import expect

from tests.fixtures import host


def test_a_booking_appears_on_the_readers_clock_and_the_stretch_after_it_is_picked(page_as, member, api_as, load):
    load("lab", host("a", gpus=4), host("plain"))
    page = page_as(member, timezone_id="Asia/Kolkata")
    page.goto("/plan/")
    page.locator(".plot .scatterlayer .trace").wait_for(timeout=90_000)  # loading Plotly holds up the whole page
    page.get_by_role("checkbox", name="A100").check()
    expect(page.locator(".plan-node")).to_have_count(1)
    expect(page.locator(".plan-axis span").first).to_be_visible()
    start = (timezone.now() + timedelta(days=2)).replace(hour=9, minute=0, second=0, microsecond=0)
    booking = {"machine": {"name": "paper"}, "resources": {"gpus": 4}, "scheduling": {"max_run_duration": "1d"}}
    assert api_as(member).post("/machines", json=booking | {"starts_at": start.isoformat()}).status_code == 202
    expect(page.locator("a.is-booked")).to_contain_text("14:30")

    page.locator("a.is-empty").first.focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("a.is-booked")).to_be_focused()
    expect(page.locator(".plan-tip")).to_contain_text("paper")

    box = page.locator("a.is-empty").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + box["height"] * 0.6, steps=3)
    with page.expect_request("**/compose/?*") as opened:
        page.mouse.up()
    picked = {name: value for name, [value] in parse_qs(urlsplit(opened.value.url).query).items()}
    first, last = (datetime.fromisoformat(picked[name]).astimezone(UTC) for name in ("starts_at", "until"))
    assert (picked["gpus"], first.minute, last.minute) == ("3", 30, 30)
    assert start + timedelta(days=2) < first < last < first + timedelta(days=2)

    page.wait_for_url("**/compose/?*")
    page.goto("/nodes/")
    assert page.locator("td .gpu.is-limited").first.get_attribute("title").endswith("14:30")
