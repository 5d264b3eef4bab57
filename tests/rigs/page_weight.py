"""What a page makes the browser fetch, by the browser's own count."""

from dataclasses import dataclass

MAIN_PAGES = ("/", "/nodes/", "/compose/", "/machines/", "/sources/", "/usage/", "/admin/catalog/machinetemplate/add/")
ENTRIES = """() => [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
    .map(entry => ({url: entry.name, bytes: entry.transferSize, began_ms: entry.startTime}))"""


@dataclass(frozen=True)
class Weight:
    own_bytes: int
    plotly_bytes: int
    plotly_ms_after_first_paint: list[float]  # for each request for it
    to_others: list[str]


def weigh(page, path):
    assert page.goto(path).ok
    if (plots := page.locator(".plot:visible")).count():
        plots.first.scroll_into_view_if_needed()
        page.wait_for_function("() => window.Plotly")
    page.wait_for_load_state("networkidle")
    painted_ms = page.evaluate("() => performance.getEntriesByName('first-contentful-paint')[0].startTime")
    entries, origin = page.evaluate(ENTRIES), page.evaluate("() => location.origin")
    plotly = [entry for entry in entries if "/plotly-" in entry["url"]]
    return Weight(
        own_bytes=sum(entry["bytes"] for entry in entries if entry not in plotly),
        plotly_bytes=sum(entry["bytes"] for entry in plotly),
        plotly_ms_after_first_paint=[entry["began_ms"] - painted_ms for entry in plotly],
        to_others=[entry["url"] for entry in entries if not entry["url"].startswith(f"{origin}/")],
    )
