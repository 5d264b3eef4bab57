import html
import re
from types import SimpleNamespace

from dashboard.catalog.models import MachineTemplate
from dashboard.composer.exchange.held import held, hold
from dashboard.composer.kept_scripts import keep_scripts, kept_scripts
from tests.dashboard.composer.pages import Page

SCRIPT = "#!/bin/sh\necho precious"


def reopened(client, address):
    return Page(client, client.get(address, follow=True))


def address_of(page):
    return page.response.context["draft"].address


def test_the_address_brings_its_authors_script_back_without_holding_it(compose):
    page = compose("cpus=2").submit(startup_script=SCRIPT)
    assert "precious" not in address_of(page)
    assert reopened(page.client, address_of(page)).value("startup_script") == SCRIPT


def test_the_way_back_from_an_export_keeps_the_script(compose):
    page = compose().submit(startup_script=SCRIPT, export="")
    back = html.unescape(re.search(r'href="(/compose/\?[^"]+)"', page.html)[1])
    assert reopened(page.client, back).value("startup_script") == SCRIPT


def test_both_ends_of_a_shared_link_are_told_that_it_leaves_the_script_out(compose, client_as, admin):
    assert "link leaves out" not in compose().text
    page = compose().submit(startup_script=SCRIPT)
    assert "Share link leaves out the start-up script." in page.text
    theirs = reopened(client_as(admin), address_of(page))
    assert (theirs.value("startup_script"), "This link leaves out a start-up script" in theirs.text) == (None, True)


def test_typing_on_one_page_does_not_push_out_another_pages_script(compose):
    first = compose().submit(startup_script=SCRIPT)
    second = Page.open(first.client)
    for number in range(11):
        second.submit(startup_script=f"echo {number}")
    assert reopened(first.client, address_of(first)).value("startup_script") == SCRIPT


def test_choosing_a_template_that_locks_the_script_says_that_it_took_yours_out(compose):
    MachineTemplate.objects.create(name="fixed", request={}, locked=["machine.startup_script"])
    MachineTemplate.objects.create(name="open", request={"machine": {"startup_script": "echo theirs"}})
    typed = compose().submit(startup_script=SCRIPT)
    assert typed.submit(template="open").value("startup_script") == SCRIPT
    assert "Your start-up script was taken out" in typed.submit(template="fixed").text
    assert reopened(typed.client, address_of(typed)).value("startup_script") == SCRIPT
    assert "taken out" not in compose().submit(template="fixed").text


def test_a_slow_request_that_keeps_a_script_does_not_undo_a_later_export(client_as, member):
    browser = client_as(member)
    slow, later = (SimpleNamespace(session=browser.session) for _ in range(2))
    assert slow.session.items()  # it has read the session by now
    export = hold(later, "export", {"request": {}})
    script = keep_scripts(slow, "page", [SCRIPT])
    after = SimpleNamespace(session=browser.session)
    assert (held(after, "export", export), kept_scripts(after, script)) == ({"request": {}}, [SCRIPT])
    assert not slow.session.modified
