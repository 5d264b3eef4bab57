from playwright.sync_api import expect

from tests.browser.test_accessibility import FIND_FAULTS, RULES_BY_SCHEME, axe_script  # noqa: F401

TABLE = "Asset,CPU,Cores,RAM,GPU,GPU count,Owner\nRack A,,,,,,\na,Xeon,64,524288,H100,4,Ada\nb,EPYC,16,65536,,0,Bo\n"


def upload(page, text):
    page.get_by_label("File").set_input_files({"name": "lab.csv", "mimeType": "text/csv", "buffer": text.encode()})
    page.get_by_role("button", name="Preview").click()


def test_columns_are_explained_by_keyboard_and_remembered(page_as, admin):
    page = page_as(admin)
    page.goto("/sources/import/")
    upload(page, TABLE)
    expect(page.locator(".verdict")).to_have_text("2 things to settle first")
    expect(page.get_by_role("button", name="Import", exact=True)).to_be_disabled()
    page.get_by_label("Asset").select_option(label="Name")
    expect(page.locator("#announced")).to_have_text("1 thing to settle first")
    page.get_by_role("link", name="Go to “RAM”").press("Enter")
    page.keyboard.type("Memory, in M")
    expect(page.locator(".verdict")).to_have_text("2 nodes with 80 CPUs and 4 GPUs")
    expect(page.get_by_role("row", name="a 64 512")).to_be_visible()
    expect(page.get_by_label("RAM", exact=True)).to_be_focused()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Imported 2 nodes into the source lab.")).to_be_visible()

    page.goto("/sources/")
    page.get_by_role("link", name="Replace…").click()
    upload(page, TABLE.replace("65536", "32768"))
    expect(page.get_by_role("row", name="b 16 32")).to_be_visible()


def test_the_preview_has_no_serious_fault_and_fits_a_phone(page_as, admin, axe_script):  # noqa: F811
    page = page_as(admin, viewport={"width": 390, "height": 900})
    page.add_init_script(path=axe_script)
    for table in (TABLE, f"name,cpus,{'w' * 200}\na,4,{'w' * 200}"):
        page.goto("/sources/import/")
        upload(page, table)
        page.locator("#preview").wait_for()
        for scheme, rules in RULES_BY_SCHEME.items():
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(FIND_FAULTS, rules) == []
