"""axe-core on every page, light and dark, wide and on a phone. The pages come from the routes, so none is forgotten."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from dashboard.accounts.models import Project, User
from dashboard.background import runner
from dashboard.operations.first_start import set_up_once
from scheduler_core.providers.registry import KINDS
from tests.guards.walking import send
from tests.guards.who_may import ROUTES
from tests.guards.world import World, cut_off_providers
from tests.programs import missing

# What a route shows only with other ids, a query, or to someone else.
STATES = [
    ("admin", "/no-such-page/"),
    ("admin", "/machines/{waiting}/"),
    ("admin", "/machines/selected/?action=extend&machine={machine}&machine={waiting}"),
    ("admin", "/nodes/?q=nothing-has-this-name"),
    ("admin", "/compose/?template=big&gpus=99"),
    ("admin", "/usage/?first=never"),
    *(("admin", f"/sources/add/{name}/") for name, kind in KINDS.items() if kind.reader and not kind.only_one),
    ("owner", "/machines/{machine}/"),
    ("owner", "/notifications/"),
    ("owner", "/accounts/profile/"),
    ("viewer", "/"),
    ("viewer", "/people/"),
]
WIDTHS = (1440, 390)
# The rule `region` is slow, and finds nothing serious. In the dark, only colours differ.
RULES_BY_SCHEME = {
    "light": {"rules": {"region": {"enabled": False}}},
    "dark": {"runOnly": ["color-contrast", "link-in-text-block"]},
}

# Folded parts are opened, so that they are checked too.
FIND_FAULTS = """async (choice) => {
  for (const fold of document.querySelectorAll("details:not(.menu)")) fold.open = true;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...choice });
  const faults = violations.flatMap(({ id, nodes }) => nodes
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary.split("\\n")[1].trim()}`));
  const overflow = document.documentElement.scrollWidth - innerWidth;
  return overflow > 0 ? [...faults, `${overflow} px too wide`] : faults;
}"""


@pytest.fixture
def axe_script():
    return os.environ.get("AXE_SCRIPT") or missing("axe-core, with the path of its axe.min.js in AXE_SCRIPT")


@pytest.fixture(autouse=True)
def _nothing_dials_out(axe_script, monkeypatch):
    cut_off_providers(monkeypatch)
    monkeypatch.setattr(runner, "start", lambda works: None)
    monkeypatch.setattr(runner, "stop", lambda: None)


def pages_of_routes(world, clients):
    """Each route that answers with a page of its own, for the first person who gets one."""
    seen = set()
    for route, rules in ROUTES.items():
        readers = rules.get("GET", rules.get("*", ()))
        if person := next((person for person in ("nobody", "admin", "owner") if person in readers), None):
            reply, _ = send(world, clients[person], "GET", route)
            # The admin makes many pages, such as each model's history, from the very same templates.
            make = frozenset(one.name for one in reply.templates) if route.startswith("/admin/") else route
            leads_to_an_app = "/ports/" in route  # in a browser, which is on loopback
            if reply.status_code == 200 and not leads_to_an_app and "<html" in reply.words[:500] and make not in seen:
                seen.add(make)
                yield person, route


def faults_of(page, path):
    page.goto(path)
    page.locator("h1, h2").first.wait_for()  # the API's reference is drawn by a script
    found = {}
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 900})
        for scheme, rules in RULES_BY_SCHEME.items():
            page.emulate_media(color_scheme=scheme)
            for fault in page.evaluate(FIND_FAULTS, rules):
                found.setdefault(fault, f"{path} ({scheme}, {width} px): {fault}")
    return found.values()


def test_no_page_has_a_serious_fault_or_is_wider_than_a_phone(page_as, site, axe_script):
    with ThreadPoolExecutor(1) as thread:  # Django's client cannot share one with Playwright's event loop
        world = thread.submit(World).result()
        User.objects.filter(username="invited").update(username="w" * 150)
        Project.objects.create(name="w" * 63, max_gpus=1).members.set(User.objects.all())
        clients = {person: world.browser(person) for person in ("nobody", "admin", "owner", "viewer")}
        visits = [*thread.submit(list, pages_of_routes(world, clients)).result(), *STATES]
        thread.submit(connections.close_all)
    pages = {person: page_as(None, expected_statuses=[403, 404]) for person in clients}
    for person, page in pages.items():
        cookies = clients[person].cookies
        page.context.add_cookies([{"name": name, "value": cookies[name].value, "url": site} for name in cookies])
        page.add_init_script(path=axe_script)
    assert {("nobody", "/accounts/login/"), ("admin", "/nodes/"), ("admin", "/admin/")} < set(visits)
    faults = [fault for person, route in visits for fault in faults_of(pages[person], route.format_map(world.ids))]
    assert not faults, "\n".join(faults)


def test_nor_has_the_first_run(page_as, admin, axe_script):
    set_up_once()
    page = page_as(admin)
    page.add_init_script(path=axe_script)
    assert list(faults_of(page, "/")) == []
    assert page.title().startswith("Welcome")
