from playwright.sync_api import expect

from tests.fixtures import host


def save(page):
    page.get_by_role("button", name="Save", exact=True).click()


def test_an_admin_sets_a_lab_server_aside_for_a_team(page_as, admin, load):
    load("lab", host("gpu-1", gpus=2), host("cpu-1"), simulate=False)
    page = page_as(admin)
    page.goto("/admin/catalog/nodetemplate/add/")
    page.locator("#id_name").fill("vision")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Add a node type").click()
    popup = opened.value
    popup.get_by_role("button", name="Add another choice of GPUs").click()
    typed = {"name": "lab-gpu", "cpus": "32", "memory_gib": "120", "gpu_sets-0-model": "a100", "gpu_sets-0-count": "2"}
    for name, text in typed.items():
        popup.locator(f"#id_{name}").fill(text)
    popup.get_by_role("button", name="Save", exact=True).click(no_wait_after=True)
    expect(page.locator("#id_node_type option:checked")).to_contain_text("lab-gpu")
    page.get_by_role("button", name="Add another label").click()
    page.locator("#id_labels-0-key").fill("team")
    page.locator("#id_labels-0-value").fill("vision")
    save(page)
    expect(page.get_by_role("row").filter(has_text="lab-gpu")).to_be_visible()

    page.goto("/admin/catalog/nodegroup/add/")
    page.locator("#id_name").fill("vision-servers")
    page.locator("#id_node_template").select_option(label="vision")
    page.locator("#id_source").select_option(label="lab")
    page.get_by_label("Nodes to adopt").fill("gpu-1, cpu-1")
    save(page)
    expect(page.get_by_text("cpu-1 has 0 × A100 and needs 2")).to_be_visible()
    page.get_by_label("Nodes to adopt").fill("gpu-1")
    page.get_by_role("button", name="Save and continue editing").click()
    page.get_by_role("link", name="gpu-1").click()
    expect(page.locator("dt:text-is('Node group') + dd")).to_have_text("vision-servers")
    expect(page.locator("dt:text-is('team') + dd")).to_have_text("vision")
