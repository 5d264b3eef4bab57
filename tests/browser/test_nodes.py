from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.samples.recording import record_cards
from dashboard.search.history import take_snapshots
from scheduler_core.model.node import Gpu, Node, Workload
from scheduler_core.model.use import CardUse
from tests.browser.test_accessibility import FIND_FAULTS, axe_script  # noqa: F401
from tests.fixtures import host


@pytest.fixture
def lab(site, load):
    def with_held(gpus):
        alder = host("alder", 8, workloads=(Workload("job", "speech", gpus=gpus),))
        load("lab", alder, host("birch", 4, model="L4", gpu_memory_gib=24), host("cedar", 4, status="down"))

    with_held(3)
    return with_held


def names(page):
    return page.locator(".nodes a.name")


def opened(page, address):
    page.goto(address)
    expect(page.locator('[data-connection="live"]')).to_be_visible()
    return page


def charted(page, address):
    opened(page, address).locator(".plot svg").first.wait_for()
    return page


def click_on(page, mark):
    """Plotly listens on a layer above its marks."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)


def test_search_and_facets_keep_the_focus_and_back_and_reload_restore_them(lab, page_as, viewer):
    page = opened(page_as(viewer), "/nodes/")
    search = page.get_by_role("searchbox")
    search.press_sequentially("a1")
    expect(names(page)).to_have_text(["alder", "cedar"])
    page.keyboard.type("00")
    expect(page).to_have_url("/nodes/?q=a100")
    expect(search).to_be_focused()

    page.get_by_role("checkbox", name="Offline").check()
    expect(names(page)).to_have_text(["cedar"])
    expect(page).to_have_url("/nodes/?q=a100&availability=offline")
    expect(page.locator("#facet-availability-offline")).to_be_focused()
    page.reload()
    expect(page.locator("#facet-availability-offline")).to_be_checked()

    page.go_back()
    expect(names(page)).to_have_text(["alder", "cedar"])
    expect(search).to_have_value("a100")
    expect(page.locator("#facet-availability-offline")).not_to_be_checked()
    page.go_back()
    expect(names(page)).to_have_count(3)
    expect(search).to_have_value("")


def test_a_chip_says_how_typed_words_were_read_and_takes_them_out_of_the_box(lab, page_as, viewer):
    page = opened(page_as(viewer, viewport={"width": 1280, "height": 800}), "/nodes/")
    page.get_by_role("searchbox").fill("5x a100|l4")
    expect(names(page)).to_have_text(["alder"])
    page.get_by_role("link", name="At least 5 free GPUs").click()
    expect(page.get_by_role("searchbox")).to_have_value("A100 or L4")
    expect(names(page)).to_have_count(3)
    expect(page.get_by_role("link", name="Place")).to_be_in_viewport()
    expect(page.get_by_role("link", name="Age", exact=True)).to_be_in_viewport(ratio=1)


def test_a_bad_range_is_explained_beside_it_until_it_is_mended(lab, page_as, viewer):
    page = opened(page_as(viewer), "/nodes/")
    least = page.get_by_label("Free GPUs, at least")
    least.fill("many")
    expect(page.locator("#free_gpus-errors")).to_contain_text("Enter a number")
    expect(least).to_have_value("many")
    least.fill("5")
    expect(names(page)).to_have_text(["alder"])
    expect(page.locator("#free_gpus-errors")).to_be_empty()


def test_the_filter_works_without_scripts(lab, page_as, viewer):
    page = page_as(viewer, java_script_enabled=False)
    page.goto("/nodes/?sort=-name")
    page.get_by_role("checkbox", name="A100 80 GB").check()
    page.get_by_role("button", name="Apply").click()
    expect(names(page)).to_have_text(["cedar", "alder"])


def test_a_phone_sorts_and_filters_without_scrolling_sideways(lab, page_as, viewer):
    page = opened(page_as(viewer, viewport={"width": 390, "height": 844}), "/nodes/")
    page.get_by_label("Sort by").select_option("-name")
    expect(names(page)).to_have_text(["cedar", "birch", "alder"])
    page.get_by_role("button", name="Filters").click()
    page.get_by_role("checkbox", name="Has a free GPU").check()
    expect(names(page)).to_have_text(["birch", "alder"])
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#facets")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_pushed_update_waits_for_the_pointer_to_leave_before_it_moves_rows(lab, page_as, viewer):
    page = opened(page_as(viewer), "/nodes/")
    page.get_by_role("searchbox").fill("lab")
    expect(page).to_have_url("/nodes/?q=lab")
    names(page).first.hover()
    lab(8)
    expect(page.locator('.facet-row[data-row="busy"]')).to_contain_text("1 simulated")
    expect(names(page)).to_have_text(["alder", "birch", "cedar"])
    page.mouse.move(0, 0)
    expect(names(page)).to_have_text(["birch", "alder", "cedar"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    assert page.evaluate("typeof Plotly") == "undefined"


def test_the_node_page_follows_its_node(lab, page_as, viewer):
    page = page_as(viewer)
    page.goto("/nodes/")
    page.get_by_role("link", name="alder").click()
    expect(page.locator(".headline").first).to_have_text("5")
    lab(7)
    expect(page.locator(".headline").first).to_have_text("1")


def test_a_click_on_a_chart_filters_the_nodes_page_and_leads_there_from_the_overview(lab, page_as, viewer):
    page = charted(page_as(viewer), "/")
    click_on(page, page.locator("#chart-models + .plot .bartext", has_text="5"))
    expect(page).to_have_url("/nodes/?gpu=A100+80+GB&availability=free_gpu")
    expect(names(page)).to_have_text(["alder"])

    charted(page, "/nodes/?view=charts")
    click_on(page, page.locator("#chart-fits + .plot .annotation-text").nth(6))
    expect(page).to_have_url("/nodes/?gpu=L4+24+GB&min_free_gpus=4&view=charts")
    expect(page.locator("#chart-models + .plot .bartext")).to_have_text(["4"])
    expect(page.get_by_role("checkbox", name="L4 24 GB")).to_be_checked()
    expect(page.locator('script[src*="plotly"]')).to_have_count(1)


def test_no_figure_beside_a_chart_is_cut_off_on_a_phone(site, load, page_as, viewer):
    load("lab", *(host(f"n{number}", 8, memory_gib=2048, disk_gib=700_000) for number in range(9)))
    page = opened(page_as(viewer, viewport={"width": 390, "height": 800}), "/nodes/?view=charts")
    rows = page.locator("#chart-capacity .chart-rows > li")
    expect(rows.last).to_contain_text("6,300,000 of 6,300,000 free")
    assert rows.locator(".note").evaluate_all("notes => notes.every(note => note.scrollWidth <= note.clientWidth)")
    assert len({round(row.bounding_box()["height"]) for row in rows.all()}) == 1  # as the bars beside them are


def test_a_pushed_update_redraws_only_the_charts_that_changed(lab, page_as, viewer):
    page = charted(page_as(viewer), "/nodes/?view=charts")
    count_draws = "plot => { plot.draws = 0; plot.on('plotly_react', () => plot.draws++) }"
    plots = [page.locator(f"#chart-{name} + .plot") for name in ("models", "capacity")]
    for plot in plots:
        plot.evaluate(count_draws)
    lab(7)
    expect(plots[0].locator(".bartext").first).to_have_text("7")
    assert [plot.evaluate("plot => plot.draws") for plot in plots] == [1, 0]


def test_history_leaves_a_gap_where_nothing_was_recorded_and_keeps_its_period(lab, page_as, viewer):
    for hours in (30, 10, 0):
        take_snapshots(timezone.now() - timedelta(hours=hours))
    page = charted(page_as(viewer), "/nodes/?view=charts")
    outlines = "n => document.querySelector('#chart-history + .plot').data?.[0].x.filter(x => !x).length === n"
    plot = page.locator("#chart-history + .plot")
    expect(plot).to_contain_text("9 obtainable")
    assert page.evaluate(outlines, 3)
    page.get_by_role("link", name="24 h").click()
    expect(page).to_have_url("/nodes/?view=charts&period=day")
    assert page.evaluate(outlines, 2)
    page.get_by_role("checkbox", name="L4 24 GB").check()
    expect(page).to_have_url("/nodes/?gpu=L4+24+GB&view=charts&period=day")
    expect(plot).to_contain_text("4 obtainable")


LAST_COLUMN = "() => document.querySelector('.plot').data?.[0].z.map((row) => row.at(-1) ?? row.at(-2))"


def test_a_nodes_use_is_pushed_to_its_squares_and_its_chart(load, page_as, viewer, axe_script):  # noqa: F811
    cards = tuple(Gpu("A100", memory_gib=80, device_id=name) for name in "abc")
    source = load("lab", Node("alder", 8, gpus=cards, workloads=(Workload("w", gpus=3),)), simulate=False)
    page = page_as(viewer)
    page.goto(f"/nodes/{source.nodes.get().pk}/")
    expect(page.locator("#cards .gpu.is-in_use")).to_have_count(3)
    expect(page.locator(".chart")).to_be_hidden()

    record_cards(source, {"alder": [CardUse("a", 90), CardUse("b", 0)]}, timezone.now())
    expect(page.locator("#cards .gpu")).to_have_class(["gpu is-busy", "gpu is-idle", "gpu is-in_use"])
    assert page.wait_for_function(LAST_COLUMN).json_value() == [90, 0, None]

    page.get_by_role("link", name="Month").click()
    page.wait_for_function("() => document.querySelector('.plot').data[0].z[0].length === 91")
    assert page.url.endswith("?period=month")
    record_cards(source, {"alder": [CardUse("c", 40)]}, timezone.now())
    page.wait_for_function(f"() => ({LAST_COLUMN})()[2] === 40")

    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate(Path(axe_script).read_text())
    assert page.evaluate(FIND_FAULTS, {}) == []
