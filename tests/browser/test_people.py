from playwright.sync_api import expect

from dashboard.accounts.models import Project
from tests.rigs.oidc import site_with_oidc


def invite(page, name):
    page.get_by_role("link", name="People").click()
    page.get_by_label("Username").fill(name)
    page.get_by_role("button", name="Invite", exact=True).click()
    return page.locator(".copy-line pre").inner_text()


def test_an_invited_user_comes_in_and_disabling_them_closes_their_open_page(page_as, admin):
    boss, guest = page_as(admin), page_as(None, expected_statuses=[403])
    boss.goto("/projects/")
    guest.goto(invite(boss, "vision-1"))
    with guest.expect_websocket() as opened:
        guest.get_by_role("button", name="Continue as vision-1").click()
    expect(guest.locator(".nav-pulse")).to_contain_text("Live")
    boss.locator('[data-row="vision-1"]').get_by_role("link", name="Disable…").click()
    with opened.value.expect_event("close"):
        boss.get_by_role("button", name="Disable").click()
    expect(boss.get_by_text("This user is disabled")).to_be_visible()
    boss.goto("/audit/")
    boss.get_by_role("searchbox").fill("disabled")
    expect(boss.locator("#trail tbody tr")).to_have_count(1)


def test_a_rows_buttons_are_in_view_at_any_width(page_as, admin):
    page = page_as(admin)
    page.goto("/people/")
    invite(page, "alexandra.van-den-berg@example.org")
    for width in (1440, 1381, 1280, 1001, 768, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.locator(".table-scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0, width


def test_an_admin_makes_and_deletes_a_project(page_as, admin, member):
    page = page_as(admin)
    page.goto("/projects/add/")
    page.get_by_label("Name").fill("vision")
    page.get_by_label("GPUs for the project").fill("8")
    page.get_by_label("member", exact=True).check()
    page.get_by_role("button", name="Add the project").click()
    card = page.locator('[data-row="vision"]')
    expect(card).to_contain_text("0 / 8")
    card.get_by_role("link", name="Settings").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete…").click()
    expect(page.get_by_text("The project vision is deleted")).to_be_visible()
    assert Project.objects.get().name == "default"


def test_oidc_passes_the_content_security_policy(browser, tmp_path):
    def authorize():
        page.get_by_placeholder("sub").fill("id-1")
        page.get_by_role("button", name="Authorize").click()

    with site_with_oidc(tmp_path) as site, browser.new_context() as context:
        page, logged = context.new_page(), []
        context.route("https://**", lambda route: route.fulfill(body=""))  # the provider's style sheet
        page.on("console", lambda message: logged.append(message.text))
        page.goto(site.admin_link)
        page.goto(invite(page, "vision-1"))
        page.get_by_role("button", name="Continue as vision-1").click()
        page.get_by_role("button", name="Connect").click()
        authorize()
        expect(page.get_by_text("Connected. From now on")).to_be_visible(timeout=30_000)
        context.clear_cookies()
        page.goto(f"{site.url}/projects/")
        page.get_by_role("button", name="Continue with Lab ID").click()
        authorize()
        expect(page.get_by_role("heading", name="Projects")).to_be_visible(timeout=30_000)
    assert not [text for text in logged if "Content Security Policy" in text]
