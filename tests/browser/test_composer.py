import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import asyncssh
import pytest
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.catalog.models import MachineTemplate
from dashboard.machines.models import Machine
from scheduler_core.model.node import Workload
from tests.fixtures import host

NODES = (
    host("a100", gpus=4, cpus=64, memory_gib=512, usd_per_hour=8),
    host("t4", gpus=2, model="T4", gpu_memory_gib=16, cpus=16, memory_gib=64, usd_per_hour=1),
    host("plain"),
)


@pytest.fixture
def compose(page_as, load, member):
    load("lab", *NODES)

    def open_composer(query="", user=member, unfolded=True, **options):
        page = page_as(user, **options)
        page.goto(f"/compose/{query}")
        if unfolded:
            page.get_by_text("More options").click()
        return page

    return open_composer


def field(page, name):
    return page.locator(f"#id_{name}")


def verdict(page):
    return expect(page.locator("#verdict"))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_results_and_errors_follow_typing_and_leave_the_field_alone(compose):
    page = compose()
    verdict(page).to_have_text("3 nodes fit now")
    field(page, "cpus").press_sequentially("4")
    expect(page).to_have_url(re.compile(r"\?cpus=4$"))
    page.keyboard.type("0")
    verdict(page).to_have_text("1 node fits now")
    page.keyboard.type("x")
    expect(page.locator("#id_cpus_error")).to_contain_text("Enter a number")
    expect(field(page, "cpus")).to_have_value("40x")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page.locator("#id_cpus_error")).to_have_count(0)
    expect(field(page, "cpus")).to_be_focused()
    assert not Machine.objects.exists()


def test_a_slow_answer_keeps_the_last_result_and_never_undoes_later_typing(compose):
    MachineTemplate.objects.create(name="one", request={"resources": {"gpus": 1}})
    page, held = compose(), []
    page.route("**/compose/", lambda route: held.append(route), times=1)
    field(page, "template").select_option("one")
    expect(page.get_by_text("Updating…")).to_be_visible()
    verdict(page).to_have_text("3 nodes fit now")
    field(page, "machine_name").fill("typed-meanwhile")
    held[0].continue_()
    verdict(page).to_have_text("2 nodes fit now")
    expect(field(page, "machine_name")).to_have_value("typed-meanwhile")
    expect(field(page, "machine_name")).to_be_focused()


def test_results_follow_the_fleet(compose, load):
    page = compose()
    field(page, "gpus").fill("4")
    verdict(page).to_have_text("1 node fits now")
    load("lab", host("a100", gpus=4, cpus=64, memory_gib=512, workloads=(Workload("w", gpus=1),)))
    verdict(page).to_contain_text("Nothing fits now")
    expect(page.locator(".field.is-blocking input")).to_have_id("id_gpus")
    expect(field(page, "gpus")).to_be_focused()


def test_the_fair_share_follows_the_gpus_until_the_user_types(compose):
    page = compose("?gpu_models=A100")
    field(page, "gpus").fill("1")
    expect(field(page, "cpus")).to_have_value("16")
    field(page, "cpus").fill("")
    field(page, "gpus").fill("2")
    expect(field(page, "memory_gib")).to_have_value("256")
    page.reload()
    field(page, "gpus").fill("3")
    expect(field(page, "memory_gib")).to_have_value("384")
    expect(field(page, "cpus")).to_have_value("")


def test_a_suggestion_applies_in_one_click_and_back_undoes_it(compose):
    page = compose("?gpus=8")
    field(page, "startup_script").fill("echo kept")
    press(page, "Apply: 4 GPUs instead of 8")
    verdict(page).to_have_text("1 node fits now")
    expect(field(page, "gpus")).to_have_value("4")
    expect(page.locator(".is-blocking")).to_have_count(0)
    expect(page.locator("#results")).to_be_focused()
    page.go_back()
    verdict(page).to_contain_text("Nothing fits now")
    expect(field(page, "gpus")).to_have_value("8")
    expect(field(page, "startup_script")).to_have_value("echo kept")


def test_the_builder_narrows_the_results(compose):
    page = compose()
    press(page, "+ Condition")
    page.get_by_label("What to test").select_option("$free_gpus")
    page.get_by_label("Value", exact=True).fill("2")
    verdict(page).to_have_text("2 nodes fit now")
    press(page, "Not")
    verdict(page).to_have_text("1 node fits now")
    expect(page.locator("#api-body")).to_contain_text('"$free_gpus"')


def test_a_shared_link_gives_the_same_request_without_the_script(compose, viewer):
    page = compose(permissions=["clipboard-read", "clipboard-write"])
    field(page, "startup_script").fill("echo private")
    field(page, "gpus").fill("1")
    page.get_by_text("Compare with the others").click()
    press(page, "Cheapest")
    expect(page).to_have_url(re.compile("policy=cheapest"))
    press(page, "Share link")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link == page.url
    assert re.search(r"/\?gpus=1&cpus=8&memory_gib=32&policy=cheapest&fair=cpus,memory_gib&script=[0-9a-f]{12}$", link)
    other = compose(link[link.index("?") :], viewer)
    expect(other.locator(".ranked .name")).to_have_text(["t4", "a100"])
    expect(other.get_by_text("This link leaves out a start-up script")).to_be_visible()
    expect(field(other, "startup_script")).to_be_empty()


def test_a_query_is_saved_loaded_and_deleted(compose):
    page = compose("?cpus=40")
    field(page, "startup_script").fill("echo saved")
    page.get_by_text("Save", exact=True).click()
    page.get_by_label("Name of the query").fill("big")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_have_text("Saved as big.")
    expect(page.get_by_label("Name of the query")).to_be_hidden()
    expect(page.locator("#results")).to_be_focused()
    page.goto("/compose/")
    page.get_by_text("Saved queries").click()
    page.get_by_role("link", name="big").click()
    verdict(page).to_have_text("1 node fits now")
    expect(field(page, "startup_script")).to_have_value("echo saved")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_text("Saved queries").click()
    press(page, "Delete big")
    expect(page.locator("#saved-queries")).to_contain_text("None yet")


def test_a_row_launches_with_the_key_kept_through_a_new_template_and_a_refusal(compose):
    MachineTemplate.objects.create(name="one", request={"resources": {"gpus": 1}}, locked=["resources.gpus"])
    key = asyncssh.generate_private_key("ssh-ed25519")
    page = compose()
    field(page, "ssh_private").fill(key.export_private_key().decode())
    field(page, "template").select_option("one")
    expect(field(page, "gpus")).to_be_disabled()
    page.get_by_role("heading", name="Cloud").click()
    field(page, "aws_subnet_id").fill("subnet-1")
    expect(page).to_have_url(re.compile("subnet-1"))
    page.get_by_text("Compare with the others").click()
    press(page, "Launch on t4")
    expect(page.locator("#id_aws_subnet_id_error")).to_contain_text("only what an admin listed")
    field(page, "aws_subnet_id").fill("")
    press(page, "Launch on t4")
    expect(page).to_have_url(re.compile("/machines/."))
    machine = Machine.objects.get()
    assert (machine.node_name, machine.resources["gpus"]) == ("t4", 1)
    assert key.export_public_key().decode().strip() == machine.launch.ssh_public


def test_an_admin_saves_the_request_as_a_template(compose, admin):
    page = compose("?cpus=2", admin)
    field(page, "startup_script").fill("echo carried")
    page.get_by_text("Save", exact=True).click()
    press(page, "Save as template")
    field(page, "name").fill("mine")
    press(page, "Save")
    expect(page).to_have_url(re.compile("/admin/"))
    expected = {"resources": {"cpus": 2}, "machine": {"startup_script": "echo carried"}}
    assert MachineTemplate.objects.get(name="mine").request == expected


def test_without_javascript_enter_searches_and_a_row_launches(compose):
    page = compose(java_script_enabled=False)
    field(page, "gpus").fill("4")
    page.keyboard.press("Enter")
    verdict(page).to_have_text("1 node fits now")
    assert not Machine.objects.exists()
    press(page, "Launch on a100")
    expect(page).to_have_url(re.compile("/machines/."))
    assert Machine.objects.get().resources["cpus"] == 64


def test_two_gpus_until_friday_take_one_field_and_two_buttons(compose):
    page = compose(unfolded=False, timezone_id="Asia/Tokyo")
    expect(page.locator("#workspace :is(input, select, textarea):visible")).to_have_count(3)
    field(page, "gpus").fill("2")
    press(page, "Friday")
    expect(page).to_have_url(re.compile("until="))
    launch = page.get_by_role("button", name="Launch")
    expect(launch).to_be_in_viewport()
    launch.click()
    expect(page).to_have_url(re.compile("/machines/."))
    machine = Machine.objects.get()
    assert (machine.resources["gpus"], f"{machine.expires_at.astimezone(ZoneInfo('Asia/Tokyo')):%a}") == (2, "Fri")
    assert machine.expires_at < timezone.now() + timedelta(days=7)


def test_a_folded_value_is_marked_when_it_blocks_and_leads_to_its_field(compose):
    page = compose("?country=Peru", unfolded=False)
    expect(page.locator("#folded-values .is-blocking")).to_have_text("Country: Peru")
    page.get_by_role("link", name="Country: Peru").press("Enter")
    expect(field(page, "country")).to_be_focused()
    field(page, "country").fill("")
    verdict(page).to_have_text("3 nodes fit now")
    page.get_by_text("More options").click()
    expect(page.locator("#folded-values")).to_be_hidden()
