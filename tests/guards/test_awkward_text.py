"""A fleet full of awkward text, walked over every page, download and shell line."""

import csv
import io
import json
import os
import subprocess
from dataclasses import asdict, replace
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.live import registry
from dashboard.machines.logging_in import connection_to
from dashboard.machines.models import Machine
from dashboard.machines.runs import add_card_hours
from dashboard.notifications import mail
from dashboard.notifications.models import Notification
from tests.guards.walking import send
from tests.guards.who_may import BODIES, FRAGMENTS, ROUTES
from tests.guards.world import AWKWARD, StubProvider
from tests.programs import need

pytestmark = pytest.mark.slow

TYPED = dict.fromkeys(("q", "gpu", "source", "region", "page", "sort", "user", "by", "next", "name", "why"), AWKWARD)
OTHER_VIEWS = (
    "/nodes/?view=charts",
    "/nodes/{simulated_node}/",
    "/machines/{waiting}/",
    "/machines/?state=ended",
    "/machines/selected/?action=stop&machine={machine}&machine={waiting}",
    "/compose/?template=big&gpus=8",
    "/usage/?by=project",
    "/sources/broken/settings/",
    "/nowhere/",
)


class Markup(HTMLParser):
    """Finds text that became markup, what the content security policy would block, and forms without a CSRF token."""

    def __init__(self, html):
        super().__init__()
        self.faults, self.text, self.fields, self.open_form = [], "", [], None
        self.has_button = False
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attributes = {name: value or "" for name, value in pairs}
        if tag == "x-mark" or "x-mark" in attributes:
            self.faults.append(f"text became markup: {self.get_starttag_text()[:100]}")
        if tag == "script" and "src" not in attributes and attributes.get("type") != "application/json":
            self.faults.append("an inline script")
        for name, value in attributes.items():
            if name.startswith(("on", "hx-on")) or value.lower().startswith("javascript:"):
                self.faults.append(f"a script in {name}")
        loaded = attributes.get("href" if tag == "link" else "src", "/")
        if not loaded.startswith(("/", "data:")) or loaded.startswith("//"):
            self.faults.append(f"loads {loaded}")
        if tag == "form" and attributes.get("method", "").lower() == "post":
            self.open_form = attributes.get("action", "")
            self.has_button = False
        self.has_button |= tag == "button"
        if attributes.get("name") == "csrfmiddlewaretoken" and attributes.get("value"):
            self.open_form = None
        if tag in ("input", "textarea") and "name" in attributes and attributes.get("type") != "file":
            self.fields.append(attributes["name"])

    def handle_endtag(self, tag):
        if tag == "form":
            if self.open_form is not None and self.has_button:
                self.faults.append(f"no CSRF token in the form {self.open_form}")
            self.open_form = None

    def handle_data(self, data):
        self.text += data
        if "x-mark>777" in data:
            self.faults.append("text was run as a template")


def pages_of(world, client):
    for route in [*(route for route, rules in ROUTES.items() if rules.keys() & {"GET", "*"}), *OTHER_VIEWS]:
        yield route, send(world, client, "GET", route)[0]
        if route in ("/nodes/", "/machines/", "/compose/", "/usage/", "/people/", "/audit/", "/accounts/login/"):
            yield route, send(world, client, "GET", route, query_params=TYPED)[0]


@pytest.mark.parametrize("person", ["nobody", "owner", "admin"])
def test_every_page_keeps_text_as_text_and_has_no_inline_script(world, person):
    faults, showing = [], set()
    for route, reply in pages_of(world, world.browser(person)):
        faults += [f"{route}: in the header {name}" for name, value in reply.items() if "<x-mark" in value]
        if reply.get("Content-Type", "").startswith("text/html"):
            policy = reply["Content-Security-Policy"]
            assert "default-src 'self'" in policy
            assert "script-src" not in policy
            page = Markup(reply.words)
            faults += [f"{route}: {fault}" for fault in page.faults]
            showing |= {route} if AWKWARD in page.text else set()
        assert reply["X-Content-Type-Options"] == "nosniff"
    assert not faults, "\n".join(faults)
    if person != "nobody":
        assert showing >= {"/", "/nodes/", "/nodes/?view=charts", "/machines/{machine}/", "/sources/", "/usage/"}


def test_every_fragment_keeps_text_as_text(world):
    for name, (query, people) in FRAGMENTS.items():
        user = world.users["owner" if "owner" in people else "admin"]
        html = registry.FRAGMENTS[name].render(user, query.format_map(world.ids), "token")
        assert Markup(html).faults == [], name


def test_every_form_shows_awkward_input_again_as_text(world):
    client, faults = world.browser("admin"), []
    for route in (route for route, rules in ROUTES.items() if "POST" in rules and not route.startswith("/api/")):
        if fields := Markup(send(world, client, "GET", route)[0].words).fields:
            filled = {name: "1" if name.endswith("_FORMS") else AWKWARD for name in fields}
            reply, _ = send(world, client, "POST", route, filled)
            faults += [f"{route}: {fault}" for fault in Markup(reply.words).faults]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("things", ["sources", "projects", "templates", "node-templates", "node-groups"])
def test_a_name_that_goes_into_addresses_must_be_plain(world, things):
    route = f"/api/v1/{things}"
    reply, writes = send(world, world.browser("admin"), "POST", route, BODIES[route] | {"name": AWKWARD})
    assert (reply.status_code, reply.json()["fields"], writes) == (422, ["name"], [])


@pytest.mark.parametrize("route", ["/nodes/export.csv", "/usage/person.csv", "/usage/idle.csv"])
def test_no_cell_of_a_download_is_a_formula(world, route):
    add_card_hours([(world.machine, timedelta(hours=1), 1)], timezone.now())
    reply, _ = send(world, world.browser("admin"), "GET", route)
    cells = [cell for row in csv.reader(io.StringIO(reply.words)) for cell in row]
    assert any(AWKWARD in cell for cell in cells)
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []


def test_a_providers_error_is_stored_whatever_it_holds(world):
    assert Source.objects.get(name="broken").error == f"{AWKWARD}\r\nBcc: x? [secret]"
    reply, _ = send(world, world.browser("admin"), "POST", "/sources/real/settings/", {"test": ""})
    page = Markup(reply.words)
    assert (page.faults, AWKWARD in page.text) == ([], True)


def test_a_mail_has_only_our_own_headers(world, mailoutbox):
    world.owner.email = "member@example.org"
    world.owner.save()
    notification = Notification.objects.get(pk=world.ids["notification"])
    Notification.objects.update(title=f"{AWKWARD}\r\nBcc: x@example.org", due_at=notification.created_at)
    mail.send(notification.pk)
    [sent] = mailoutbox
    assert (sent.recipients(), sent.message()["Bcc"]) == (["member@example.org"], None)
    assert sent.subject == f"[Nodeyard] {AWKWARD} Bcc: x@example.org"


def arguments_of(line, program):
    """As a shell hands them to the program, in whose place a function prints them."""
    script = f"{program}() {{ printf '%s\\0' \"$@\"; }}; {line}"
    return subprocess.check_output([need("sh"), "-c", script], env={"PATH": os.devnull}, text=True).split("\0")[:-1]


def test_the_curl_line_sends_the_request_unchanged(world):
    export = send(world, world.browser("owner"), "POST", "/api/v1/pulumi/export", world.request)[0].json()
    assert json.loads(arguments_of(export["curl"], "curl")[-1])["machine"] == world.request["machine"]


def test_a_machines_name_adds_nothing_to_its_ssh_line_or_config(world):
    connection = connection_to(world.machine)
    assert arguments_of(connection.command, "ssh")[-1] == "member@192.0.2.7"
    assert connection.config_block.splitlines()[0].startswith("Host 1-1-x-mark-1-")
    assert set(connection.config_block + connection.command).isdisjoint("$'\"<>")


@pytest.mark.parametrize("part", ["host", "login", "jump"])
@pytest.mark.parametrize("text", ["-oSendEnv=x", "a\n  SendEnv x", "a b", "$(id)"])
def test_an_address_that_would_read_as_more_than_an_address_gives_no_ssh_line(part, text):
    machine = Machine(state="running", ssh_address=asdict(replace(StubProvider.address, **{part: text})))
    assert connection_to(machine) is None


@pytest.mark.parametrize(
    "change", [{"host": "2001:db8::7"}, {"login": "vision.1@example.org"}, {"jump": "lab@[2001:db8::1]:2222"}]
)
def test_a_usual_address_gives_an_ssh_line(change):
    assert connection_to(Machine(state="running", ssh_address=asdict(replace(StubProvider.address, **change))))
