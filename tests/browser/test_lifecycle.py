import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.inventory.models import Hold, Node
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine
from dashboard.machines.models import Machine
from tests.fixtures import host

PATIENCE_MS = 60_000
WHOLE = {"resources": {"gpus": 2}}


@pytest.fixture
def new_machine(site, load, member):
    load("lab", host("n0", gpus=2), host("n1"))
    return lambda **request: launch(member, LaunchRequest(request))[0]


def expect_state(page, state):
    expect(page.locator("#machine-state .status")).to_have_text(state, timeout=PATIENCE_MS)


def open_running(page, machine):
    page.goto(machine.get_absolute_url())
    expect_state(page, "Running")
    return page


@pytest.mark.parametrize(("zone", "scripts", "shown"), [("Asia/Tokyo", True, "18:00 it"), ("UTC", False, "18:00 UTC")])
def test_a_machine_is_extended_until_a_time_on_the_users_clock(new_machine, page_as, member, zone, scripts, shown):
    machine = new_machine(scheduling={"max_run_duration": "2h"})
    open_running(page_as(member), machine)
    page = open_running(page_as(member, timezone_id="Asia/Tokyo", java_script_enabled=scripts), machine)
    day = timezone.now().date() + timedelta(days=3)
    page.locator("#extend-menu summary").click()
    page.get_by_role("link", name="Another length, or until…").click()
    expect(page.locator("[data-zone-name]")).to_have_text(zone)
    page.get_by_label("Or until").fill(f"{day}T18:00")
    page.get_by_role("button", name="Extend").click()
    expect(page.locator("#time-left")).to_contain_text(shown)
    assert Machine.objects.get().expires_at == datetime.combine(day, time(18), ZoneInfo(zone))


def test_the_countdown_ticks_turns_amber_and_is_extended_once_by_a_double_click(new_machine, page_as, member):
    page = page_as(member)
    page.clock.install()
    open_running(page, new_machine(scheduling={"max_run_duration": "2h"}))
    left = page.locator("#time-left [data-left]")
    expect(left).to_have_text(re.compile("^1 h 5. min$"), timeout=PATIENCE_MS)
    expect(left).not_to_have_class("text-warn")
    # Only the browser's clock is wound on, so a redraw by the server would wind the countdown back.
    page.evaluate("addEventListener('htmx:wsBeforeMessage', (it) => (it.preventDefault(), it.stopPropagation()), true)")
    page.clock.fast_forward("01:30:00")
    expect(left).to_have_text(re.compile(r"^2. min \d+ s$"))
    expect(left).to_have_class("text-warn")
    expect(page.locator("#time-left .bar > *")).to_have_attribute("style", re.compile(r"width: 2[34]\."))
    expect(left).not_to_have_text(left.inner_text())

    end = Machine.objects.get().expires_at
    page.locator("#extend-menu summary").click()
    page.get_by_role("button", name="By 4 h").dblclick()
    expect(left).to_have_text(re.compile("^5 h 5. min$"))
    assert Machine.objects.get().expires_at == end + timedelta(hours=4)


def test_a_stopped_machine_whose_capacity_was_taken_waits_and_then_runs(new_machine, page_as, member):
    page = open_running(page_as(member, expected_statuses=[409]), new_machine(**WHOLE))
    page.get_by_role("button", name="Stop").click()
    expect_state(page, "Stopped")
    other = new_machine(scheduling={"max_run_duration": "2h"}, **WHOLE)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Nothing fits now")).to_be_visible()
    page.get_by_role("button", name="Wait for capacity").click()
    expect(page.locator("#waiting")).to_contain_text("Number 1 in line, free at about", timeout=PATIENCE_MS)
    expect(page.get_by_text("Running", exact=True)).to_have_count(0)
    delete_machine(member, other.id)
    expect_state(page, "Running")


def test_a_drain_is_previewed_and_open_pages_follow_it(new_machine, page_as, member, admin):
    mover = new_machine(resources={"cpus": 2}, policy="first_fit", machine={"name": "mover"})
    machine_page = open_running(page_as(member), mover)
    onlooker, page = page_as(member), page_as(admin)
    for opened in (onlooker, page):
        opened.goto(f"/nodes/{mover.node_id}/")
    page.get_by_role("link", name="Drain…").click()
    expect(page.locator("[data-row]")).to_contain_text("Moves, still running, to n1.")
    expect(onlooker.locator("#drain")).to_have_count(0)
    page.get_by_role("button", name="Drain").click()
    expect(onlooker.locator("#drain")).to_contain_text("Drained", timeout=PATIENCE_MS)
    expect(machine_page.get_by_role("heading", name="Why n1")).to_be_visible(timeout=PATIENCE_MS)
    page.get_by_role("button", name="Undrain").click()
    expect(onlooker.locator("#drain")).to_have_count(0, timeout=PATIENCE_MS)


def test_an_admin_reminds_the_owner_of_an_idle_machine_who_keeps_it(new_machine, page_as, member, admin):
    machine = new_machine(**WHOLE)
    owner, now = open_running(page_as(member), machine), timezone.now()
    waiting = launch(admin, LaunchRequest({"resources": {"gpus": 1}}, wait=True))[0]
    scheduling = Machine.objects.get(pk=machine.pk).scheduling | {"idle_timeout": 4 * 3600}
    idle = {"idle_since": now - timedelta(hours=3.5), "idle_warned_at": now, "scheduling": scheduling}
    Machine.objects.filter(pk=machine.pk).update(**idle)
    page = page_as(admin)
    page.goto("/machines/")
    page.get_by_role("link", name="Held and idle").click()
    expect(page.locator("#machine-rows")).to_contain_text(waiting.name)
    page.get_by_role("button", name="Remind").click()
    expect(page.locator("#machine-rows")).to_contain_text("Reminded")
    owner.get_by_role("button", name="Keep it running").click()
    expect(owner.locator("#idle")).to_have_count(0)
    expect(page.locator("#machines")).to_contain_text("No machine is idle")


def test_a_maintenance_window_is_planned_on_the_admins_own_clock(load, page_as, admin):
    load("lab", host("n0"))
    page = page_as(admin, timezone_id="Asia/Tokyo")
    page.goto(f"/nodes/{Node.objects.get().pk}/maintenance/")
    page.get_by_role("link", name="Plan it for later…").click()
    day = (timezone.now() + timedelta(days=3)).date()
    page.get_by_label("From").fill(f"{day}T18:00")
    page.get_by_label("Note").fill("New fans")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Drain at").click()
    expect(page.locator("#maintenance")).to_contain_text("New fans")
    assert Hold.objects.get().starts_at == datetime.fromisoformat(f"{day}T09:00Z").timestamp()
    page.get_by_role("button", name="Call off maintenance").click()
    expect(page.locator("#maintenance")).to_have_count(0)
