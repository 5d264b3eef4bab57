import re
from datetime import timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.models import Machine
from tests.fixtures import host

ZONE = "Asia/Tokyo"


@pytest.fixture
def page(page_as, load, member):
    load("lab", host("n0", gpus=2, usd_per_hour=2))
    return page_as(member, timezone_id=ZONE)


def test_a_machine_is_launched_until_a_time_on_the_users_own_clock(page):
    end = (timezone.now().astimezone(ZoneInfo(ZONE)) + timedelta(days=3)).replace(hour=18, minute=0)
    page.goto("/compose/")
    until = page.get_by_label("Until", exact=True)
    until.press_sequentially("01012099")  # a date without a time
    page.get_by_role("button", name="Launch on n0").click()
    expect(until).to_be_focused()
    until.fill("2020-01-01T18:00")
    expect(page.locator("#id_until_error")).to_have_text("That time has already passed. Choose a later one.")
    until.fill(f"{end:%Y-%m-%dT%H:%M}")
    said = page.get_by_text(re.compile(rf"Stops\s+at {end:%a},? {end.day} \w+, 18:00 and keeps its files"))
    expect(said).to_be_visible()
    expect(page.locator("#id_until_error")).to_have_count(0)
    page.reload()
    expect(said).to_be_visible()
    page.get_by_role("button", name="Launch on n0").click()
    page.wait_for_url("**/machines/*/")
    assert Machine.objects.get().expires_at == end.replace(second=0, microsecond=0)


def test_a_link_with_an_offset_is_booked_on_the_users_own_clock(page):
    start = (timezone.now() + timedelta(days=3)).replace(hour=0, minute=0, second=0, microsecond=0)
    times = {"starts_at": start.isoformat(), "until": (start + timedelta(hours=9)).isoformat()}
    page.goto(f"/compose/?gpus=2&{urlencode(times)}")
    expect(page.get_by_label("Book from")).to_have_value(f"{start:%Y-%m-%d}T09:00")
    expect(page.locator("#verdict")).to_contain_text(re.compile("1 node fits from .* 09:00"))
    page.get_by_label("Until", exact=True).fill(f"{start:%Y-%m-%d}T20:00")
    expect(page.get_by_text(re.compile(r"Stops\s+at .* 20:00"))).to_be_visible()
    page.get_by_role("button", name="Book", exact=True).click()
    page.wait_for_url("**/machines/*/")
    booked = Machine.objects.get()
    assert (booked.starts_at, booked.expires_at) == (start, start + timedelta(hours=11))


def test_a_launch_waits_from_the_composer_until_its_machine_runs(page, member):
    [holder] = launch(member, LaunchRequest({"resources": {"gpus": 2}, "scheduling": {"max_run_duration": "2h"}}))
    page.goto("/compose/?gpus=2")
    expect(page.get_by_text("Free at about")).to_be_visible()
    holder.refresh_from_db()
    expect(page.get_by_text("Free at about")).to_contain_text(f"{holder.expires_at.astimezone(ZoneInfo(ZONE)):%H:%M}")
    page.get_by_role("button", name="Launch when free").click()
    page.wait_for_url("**/machines/*/")
    expect(page.locator("main .status").first).to_contain_text("Waiting")
    delete_machine(member, holder.id)
    expect(page.locator("main .status").first).to_contain_text("Running", timeout=15_000)
