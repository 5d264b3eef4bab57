import json

import pytest
from playwright.sync_api import expect

from dashboard.catalog.models import MachineTemplate

LIST = "/admin/catalog/machinetemplate/"


def box(scope, name):
    return scope.get_by_role("textbox", name=name, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).last.click()


def test_an_admin_makes_mends_and_duplicates_a_template(page_as, admin):
    page = page_as(admin)
    page.goto(f"{LIST}add/?gpus=2")
    page.locator("#id_name").fill("train")
    box(page, "CPUs").fill("1,5")
    page.get_by_label("Lock GPUs", exact=True).check()
    page.get_by_text("Restarts, maintenance and timeouts").click()
    maintenance = page.get_by_label("During maintenance", exact=True)
    maintenance.select_option("Move")
    press(page, "Save")
    expect(page.get_by_text("“During maintenance” conflicts with “GPUs”")).to_have_count(2)
    expect(box(page, "CPUs")).to_have_value("1,5")

    maintenance.select_option("Automatic")
    press(page, "Save")
    row = page.get_by_role("row").filter(has_text="train")
    expect(row).to_contain_text("2 GPUs · 1.5 CPUs")
    expect(row).not_to_contain_text("Checking…")

    row.get_by_role("link", name="train").click()
    page.get_by_role("link", name="Duplicate").click()
    press(page, "Save")
    expect(page.get_by_role("row").filter(has_text="train-copy")).to_be_visible()
    copy = MachineTemplate.objects.get(name="train-copy")
    assert (copy.request, copy.locked) == ({"resources": {"cpus": 1.5, "gpus": 2}}, ["resources.gpus"])


@pytest.fixture
def builder(page_as, admin):
    page = page_as(admin)
    page.goto(f"{LIST}add/?name=picky")
    return page.locator("query-builder")


def query_in(builder):
    return json.loads(builder.locator("textarea").input_value() or "null")


def test_the_builder_writes_a_nested_query_and_tells_the_form(builder):
    builder.evaluate("it => { window.heard = []; it.closest('form').oninput = event => heard.push(event.target.name) }")
    builder.get_by_role("button", name="+ Condition").press("Enter")
    builder.page.keyboard.press("Tab")
    builder.page.keyboard.press("Tab")
    builder.page.keyboard.type("0,5")
    assert query_in(builder) == [">=", "$free_gpus", 0.5]

    press(builder, "+ Group")
    press(builder, "Not")
    builder.get_by_label("What to test").last.select_option("Label")
    box(builder, "Label name").fill("team")
    builder.get_by_label("Comparison").last.select_option("is one of")
    box(builder, "Value").last.fill("vision, speech")
    query = ["and", [">=", "$free_gpus", 0.5], ["not", ["in", "$labels.team", "vision", "speech"]]]
    assert query_in(builder) == query
    assert set(builder.evaluate("() => heard")) == {"queries"}

    page = builder.page
    press(page, "Save")
    expect(page.get_by_role("row").filter(has_text="picky")).to_be_visible()
    assert MachineTemplate.objects.get(name="picky").request == {"hints": {"queries": query}}


def test_typed_json_redraws_the_builder_which_keeps_what_it_cannot_show(builder):
    kept = [["<", 4, "$vcpus_used", 16], ["not", ["or", ["=", "$labels.rack", 7], ["=", "$host_ip", "192.0.2.1"]]]]
    builder.locator("textarea").fill('["or", ')
    expect(builder.get_by_role("button", name="+ Condition")).to_be_disabled()
    builder.locator("textarea").fill(json.dumps(["or", [">", "$free_vcpus", 2], *kept]))
    expect(box(builder, "Value")).to_have_count(3)
    builder.get_by_role("button", name="Remove condition").first.click()
    assert query_in(builder) == ["or", *kept]
    press(builder, "Remove group")
    press(builder, "Remove condition")
    assert query_in(builder) is None
