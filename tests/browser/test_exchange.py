from pathlib import Path

from playwright.sync_api import expect


def test_a_request_goes_out_as_pulumi_yaml_and_comes_back_as_a_template(page_as, admin):
    page = page_as(admin)
    page.goto("/compose/?gpus=2&country=Belgium")
    page.get_by_text("More options").click()
    page.get_by_role("textbox", name="Start-up script").fill("echo ${HOME}")
    page.locator("summary", has_text="Pulumi").click()
    page.get_by_role("button", name="Export this request").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download Pulumi.yaml").click()
    assert "echo $${HOME}" in Path(download.value.path()).read_text()

    page.goto("/admin/catalog/machinetemplate/")
    page.get_by_role("link", name="Import from Pulumi").click()
    page.get_by_label("Or choose a file").set_input_files(download.value.path())
    page.get_by_role("button", name="Read", exact=True).click()
    page.get_by_role("button", name="Open in the composer").click()
    page.locator("#share").wait_for()
    page.wait_for_load_state()
    page.get_by_role("link", name="Start-up script").click()
    expect(page.get_by_role("textbox", name="Start-up script")).to_have_value("echo ${HOME}")
    assert "HOME" not in page.url

    page.goto("/compose/import/")
    page.get_by_label("Paste it here").fill("name: pool\nregion: us-east1")
    page.get_by_role("button", name="Read", exact=True).click()
    page.get_by_role("button", name="iterative:Machine").click()
    page.get_by_role("button", name="Fill in a machine template").click()
    page.locator("#id_name").fill("east")
    page.get_by_role("button", name="Save and continue editing").click()
    page.get_by_role("link", name="Export", exact=True).click()
    expect(page.locator("pre", has_text="runtime: yaml")).to_contain_text("region: us-east1")
