from playwright.sync_api import expect

from dashboard.inventory.providers import site_for
from scheduler_core.providers.local.folder import machines_root

COMMAND = r"""
printf '\033[31mred <b>\033[0m\n10%%%150s\r'
until [ -e go ]; do sleep 0.1; done
printf '100%%\ndone\n'; exit 3
"""


def test_a_log_streams_with_its_colours_and_progress_bars(real_machine, page_as, admin):
    machine = real_machine(command=COMMAND)
    page = page_as(admin)
    page.goto(machine.get_absolute_url())
    rows = page.locator("#log .xterm-rows > div")
    expect(rows.nth(1)).to_have_text("10%", timeout=60_000)
    expect(rows.first).to_have_text("red <b>")
    assert (
        len({row.locator("span").first.evaluate("span => getComputedStyle(span).color") for row in rows.all()[:2]}) == 2
    )
    (machines_root(site_for(machine.source)) / str(machine.attempt_id) / "home/go").touch()
    expect(rows.nth(2)).to_have_text("done", timeout=60_000)
    expect(rows.nth(1)).to_have_text("100%")
    expect(page.locator("#stopped")).to_contain_text("exit code 3", timeout=60_000)
